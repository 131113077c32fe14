/* Chooses the links that put one file's probes into one process. */
#include "attach/internal.h"

static enum program_role image_role(const struct image *image)
{
	if (image->kind == IMAGE_LIBRARY)
		return PROGRAM_CALL;
	return image->kind == IMAGE_LOADER ? PROGRAM_GATE : PROGRAM_FORK_GATE;
}

static void watch_checkpoint_calls(struct tracer *tracer, struct image *image)
{
	struct link_request request = { .role = PROGRAM_CALL,
					.file = image->fd,
					.probes = &image->checkpoint_probes,
					.classic = !tracer->programs.multi_links };
	int error = request.probes->count
			    ? link_open(tracer->links, &request, &image->checkpoint_link)
			    : 0;

	if (error)
		say("cannot watch the cuCheckpointProcess calls (%s): use cuda-checkpoint, which "
		    "is seen",
		    strerror(-error));
}

/* With `process` NULL, or under --all, the link is the image's shared one. */
int attachment_open(struct tracer *tracer, struct attachment *attachment,
		    const struct process *process)
{
	struct image *image = image_hold(attachment->image);
	bool shared = tracer->programs.shared->all_flags;
	bool inherit = !shared && image->kind != IMAGE_LIBRARY && links_can_inherit(tracer->links);
	struct link_request request = {
		.role = image_role(image),
		.file = image->fd,
		.probes = &image->probes,
		.return_probes = &image->return_probes,
		.task = shared ? 0 : process->anchor,
		.classic = !tracer->programs.multi_links || inherit ||
			   (!shared && process->anchor != process->pid),
		.inherit = inherit,
	};
	int error = 0;

	tracer_long_heartbeat(tracer);
	if (image->attachments++ == 0)
		watch_checkpoint_calls(tracer, image);
	if (!shared) {
		error = link_open(tracer->links, &request, &attachment->link);
		attachment->inherited = inherit && !error;
		return error;
	}
	if (!image->shared_link)
		error = link_open(tracer->links, &request, &image->shared_link);
	attachment->shared = !error;
	image->shared_users += attachment->shared;
	return error;
}

void attachment_close(struct tracer *tracer, struct attachment *attachment)
{
	struct image *image = attachment->image;

	link_close(tracer->links, attachment->link);
	if (--image->attachments == 0) {
		link_close(tracer->links, image->checkpoint_link);
		image->checkpoint_link = NULL;
	}
	if (attachment->shared && --image->shared_users == 0) {
		link_close(tracer->links, image->shared_link);
		image->shared_link = NULL;
	}
	image_put(image);
}

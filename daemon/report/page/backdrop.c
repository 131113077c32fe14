#include "report/page/backdrop.h"

#include "record/json_write.h"

#define MILESTONE_LIMIT 200000
/* Of JSON, for each of the two lists. Escaping may make it six times as long. */
#define LIST_BYTES (64 << 10)

const char *milestone_action(const struct event *event, const char **fn)
{
	static const char *const actions[] = {
		[CHECKPOINT_TOGGLE] = "toggled",          [CHECKPOINT_LOCK] = "locked",
		[CHECKPOINT_CHECKPOINT] = "checkpointed", [CHECKPOINT_RESTORE] = "restored",
		[CHECKPOINT_UNLOCK] = "unlocked",
	};

	switch (event->type) {
	case EVENT_CHECKPOINT:
		*fn = event->checkpoint.fn ? event->checkpoint.fn : "checkpoint";
		return event->checkpoint.finished ? NULL : actions[event->checkpoint.action];
	case EVENT_DUMP:
		*fn = "criu dump";
		return event->dump.finished ? NULL : "dumped";
	case EVENT_RESTORE:
		*fn = event->restore.replayed ? "replay" : "criu restore";
		return "restored";
	case EVENT_EXIT:
		*fn = "exit";
		return event->exit.signal ? "killed" : "exited";
	default:
		return NULL;
	}
}

static void count_library(struct backdrop *backdrop, const struct library_event *library)
{
	struct buffer json = { 0 };
	size_t index = 0;

	json_open(&json, NULL, '{');
	json_put_string(&json, "library", api_library_name(library->library));
	json_put_string(&json, "path", library->path);
	json_put_string(&json, "build_id", library->build_id);
	json_put_string(&json, "version", library->version);
	while (index < backdrop->library_count &&
	       strcmp(backdrop->libraries[index].json, buffer_text(&json)) != 0)
		index++;
	if (index < ARRAY_SIZE(backdrop->libraries)) {
		if (index == backdrop->library_count)
			backdrop->libraries[backdrop->library_count++].json =
				must_strdup(buffer_text(&json));
		backdrop->libraries[index].loads++;
	}
	buffer_free(&json);
}

void backdrop_event(struct backdrop *backdrop, const struct faults *faults,
		    const struct event *event)
{
	const char *fn = NULL;
	const char *action = milestone_action(event, &fn);

	if (event->type == EVENT_LIBRARY && !event->library.unloaded)
		count_library(backdrop, &event->library);
	if (!action || !event->time || backdrop->milestone_count == MILESTONE_LIMIT)
		return;
	/* An exit that leads to a later finding is in that finding's history. */
	if (event->type == EVENT_EXIT && !faults_involve(faults, event->host, event->pid))
		return;
	backdrop->milestones =
		array_grow(backdrop->milestones, backdrop->milestone_count,
			   &backdrop->milestone_capacity, sizeof(*backdrop->milestones));
	backdrop->milestones[backdrop->milestone_count++] = (struct milestone){
		.action = action,
		.fn = must_strdup(fn),
		.host = event->host ? must_strdup(event->host) : NULL,
		.pid = event->pid,
		.time = event->time,
	};
}

static void put_libraries(struct buffer *out, const struct backdrop *backdrop)
{
	size_t start = out->length;

	json_open(out, "libraries", '[');
	for (size_t i = 0; i < backdrop->library_count; i++) {
		const struct loaded_library *library = &backdrop->libraries[i];

		if (out->length - start + strlen(library->json) > LIST_BYTES)
			break;
		buffer_printf(out, "%s%s", i ? "," : "", library->json);
		json_put_count(out, "loads", library->loads);
		json_close(out, '}');
	}
	json_close(out, ']');
}

static void put_milestones(struct buffer *out, const struct backdrop *backdrop,
			   const struct faults *faults)
{
	size_t start = out->length;

	json_open(out, "milestones", '[');
	for (size_t i = 0; i < backdrop->milestone_count; i++) {
		const struct milestone *milestone = &backdrop->milestones[i];
		size_t before = out->length;

		if (!faults_involve(faults, milestone->host, milestone->pid))
			continue;
		json_open(out, NULL, '{');
		json_put_string(out, "fn", milestone->fn);
		json_put_string(out, "action", milestone->action);
		json_put_time(out, "time", milestone->time);
		json_put_string(out, "host", milestone->host);
		json_put_int(out, "pid", milestone->pid);
		json_close(out, '}');
		if (out->length - start > LIST_BYTES) {
			out->length = before;
			break;
		}
	}
	json_close(out, ']');
}

void backdrop_to_json(struct buffer *out, const struct backdrop *backdrop,
		      const struct faults *faults)
{
	put_libraries(out, backdrop);
	put_milestones(out, backdrop, faults);
}

void backdrop_free(struct backdrop *backdrop)
{
	for (size_t i = 0; i < backdrop->milestone_count; i++) {
		free(backdrop->milestones[i].fn);
		free(backdrop->milestones[i].host);
	}
	for (size_t i = 0; i < backdrop->library_count; i++)
		free(backdrop->libraries[i].json);
	free(backdrop->milestones);
}

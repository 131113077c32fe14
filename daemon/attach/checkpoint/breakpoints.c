/*
 * Takes breakpoints out of one frozen process by writing the file's own bytes back, as the kernel
 * would. Closing links cannot do it: some serve every process, and closing waits for the held criu.
 * Only the kernel ever writes a breakpoint.
 */
#include "attach/checkpoint/parts.h"

#include "attach/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __aarch64__
static const uint8_t breakpoint[] = { 0xa0, 0x00, 0x20, 0xd4 };
#else
static const uint8_t breakpoint[] = { 0xcc };
#endif

struct visit {
	struct tracer *tracer;
	int32_t task;
	int memory;
	int error;
};

typedef void probe_visitor(struct visit *visit, const struct code_mapping *mapping,
			   const struct image *image, const struct probe_set *probes);

static void each_probe_set(struct visit *visit, probe_visitor *visitor)
{
	struct code_map map;

	procfs_code_map(visit->task, &map);
	for (size_t i = 0; i < map.count; i++) {
		tracer_long_heartbeat(visit->tracer);
		struct image *image =
			images_get(visit->tracer->images, visit->task, &map.mappings[i]);

		if (image && image->kind != IMAGE_OTHER) {
			visitor(visit, &map.mappings[i], image, &image->probes);
			visitor(visit, &map.mappings[i], image, &image->return_probes);
			visitor(visit, &map.mappings[i], image, &image->checkpoint_probes);
		}
		image_put(image);
	}
	code_map_free(&map);
	tracer_heartbeat(visit->tracer);
}

static void remove_set(struct visit *visit, const struct code_mapping *mapping,
		       const struct image *image, const struct probe_set *probes)
{
	const ssize_t size = sizeof(breakpoint);
	uint8_t bytes[sizeof(breakpoint)];

	for (size_t i = 0; i < probes->count; i++) {
		uint64_t distance = probes->offsets[i] - mapping->offset;
		off_t address = (off_t)(mapping->start + distance);

		if (distance >= mapping->end - mapping->start ||
		    pread(visit->memory, bytes, size, address) != size ||
		    memcmp(bytes, breakpoint, size) != 0)
			continue;
		if (pread(image->fd, bytes, size, (off_t)probes->offsets[i]) != size ||
		    pwrite(visit->memory, bytes, size, address) != size)
			visit->error = errno ? -errno : -EIO;
	}
}

int breakpoints_remove(struct tracer *tracer, int32_t pid)
{
	struct visit visit = { tracer, procfs_live_thread(pid, 0), -1, 0 };
	char path[32];

	if (!visit.task)
		return 0;
	snprintf(path, sizeof(path), "/proc/%d/mem", visit.task);
	visit.memory = open(path, O_RDWR | O_CLOEXEC);
	if (visit.memory < 0)
		return errno == ENOENT || errno == ESRCH ? 0 : -errno;
	each_probe_set(&visit, remove_set);
	close(visit.memory);
	return visit.error;
}

/* A new link writes its breakpoints, and on closing leaves those that another link wants. */
static void replace_set(struct visit *visit, const struct code_mapping *mapping,
			const struct image *image, const struct probe_set *probes)
{
	struct tracer *tracer = visit->tracer;
	struct link_request request = { .role = PROGRAM_CALL,
					.file = image->fd,
					.probes = probes,
					.task = visit->task,
					.classic = !tracer->programs.multi_links,
					.silent = true };
	bool is_wanted = probes == &image->checkpoint_probes
				 ? image->checkpoint_link != NULL
				 : image->shared_link || process_find(tracer, visit->task);
	struct link *link = NULL;

	(void)mapping;
	if (!probes->count || !is_wanted)
		return;
	visit->error = link_open(tracer->links, &request, &link) ?: visit->error;
	link_close(tracer->links, link);
}

void breakpoints_replace(struct tracer *tracer, int32_t pid)
{
	struct visit visit = { tracer, pid, -1, 0 };

	each_probe_set(&visit, replace_set);
	if (visit.error && visit.error != -ESRCH && process_find(tracer, pid))
		tracer_emit_gap(tracer, pid, "its probes could not be put back after criu");
}

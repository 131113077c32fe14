/*
 * The state file that goes beside CRIU's images: a recording of the dumped processes' history,
 * between a line that says whose it is and a line that shows it to be whole (docs/checkpoint.md).
 */
#pragma once

#include "event/event.h"

#define STATE_FILE_NAME     "gpuhandle-state.jsonl"
#define STATE_MAX_PROCESSES 65536

struct state_process {
	int32_t pid;       /* as the history numbers it */
	int32_t inner_pid; /* in its own PID namespace, where it keeps that number when restored */
};

/* One that was read owns its members, until state_header_free(). */
struct state_header {
	char *host;
	uint32_t images; /* from state_images_id() */
	struct state_process *processes;
	size_t process_count;
};

enum state_status {
	STATE_WHOLE,
	STATE_MISSING,
	STATE_UNREADABLE,
	STATE_CUT_OFF,
	STATE_DAMAGED,
	STATE_NEWER,
	STATE_OTHER_DUMP,
};

/* Completes "the state file ...". */
const char *state_status_text(enum state_status status);

/* Tells one dump in a folder from the next. 0 if the folder has no images. */
uint32_t state_images_id(int folder_fd);

/* `history` sends the events to the sink that it is given. Returns 0 or a negative errno. */
int state_write(int fd, const struct state_header *header,
		void (*history)(void *context, const struct event_sink *sink), void *context);

/*
 * Reads a regular file from its start. A part of a history could accuse a correct program, so
 * check with no `sink` first. `header` is filled only for STATE_WHOLE.
 */
enum state_status state_read(const struct api *api, int fd, const struct event_sink *sink,
			     struct state_header *header);
/* Opens and checks the state file of these images. `fd` is set only for STATE_WHOLE. */
enum state_status state_open(const struct api *api, int folder_fd, struct state_header *header,
			     int *fd);
void state_header_free(struct state_header *header);

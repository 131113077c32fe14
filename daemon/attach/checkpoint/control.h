/*
 * How criu's action script reaches the tracers on this machine. Each listens on an abstract Unix
 * socket, which leaves nothing behind. Each end talks only to root or to its own user.
 */
#pragma once

#include "base/base.h"

enum control_operation {
	/* Is this process, or a descendant, traced? */
	CONTROL_TRACES,
	/* This criu is about to dump: gate it, wherever it is installed. */
	CONTROL_GUARD,
	/* Write the history of what this criu has dumped to the file. More history scores higher.
	 */
	CONTROL_SAVE,
	/* This criu has restored from the folder: how many of its processes do you take on? */
	CONTROL_RESTORED,
};

struct control_request {
	enum control_operation operation;
	int32_t pid;     /* on each side, as that side numbers it */
	int fd;          /* the file or folder, or -1; lent */
	uint32_t images; /* for CONTROL_SAVE: see state_images_id() */
};

struct control;

/* What `serve` returns is the answer. NULL, with errno, if there can be no socket. */
struct control *control_open(int (*serve)(void *context, const struct control_request *request),
			     void *context);
void control_close(struct control *control);
/* Readable when control_poll() has work. That never blocks. */
int control_fd(const struct control *control);
void control_poll(struct control *control);

void control_each_tracer(void (*visit)(void *context, const char *name), void *context);
/* The answer, or a negative errno: -ETIMEDOUT if that tracer is stalled. */
int control_ask(const char *name, const struct control_request *request, int timeout_seconds);

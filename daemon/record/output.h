/* A file that text is written to. The first failure is told to the user, and ends the writing. */
#pragma once

#include "record/buffer.h"

struct output {
	struct buffer text; /* waiting for output_flush() */
	int fd;
	bool owns_fd;
	int error; /* 0, or a negative errno */
	char *name;
	const char *contents; /* for messages: "the recording" */
};

/* Creates or empties `path`; "-" is standard output. On failure it has told the user why. */
int output_open(struct output *output, const char *path, const char *contents);
/* The descriptor stays the caller's. Without a `name`, it is called by its number. */
void output_use_fd(struct output *output, int fd, const char *name, const char *contents);
/* These return `error`. */
int output_flush(struct output *output);
int output_close(struct output *output);

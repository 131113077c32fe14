/*
 * Reads recordings from files, plain or gzip, and merges them by time. Bad lines and skipped names
 * are told to the user as they are met.
 */
#pragma once

#include "record/decoder.h"
#include "record/progress.h"

struct record_read_options {
	const struct api *api;
	struct event_sink sink;
	/* Optional: takes the history of earlier runs, which otherwise goes to `sink`. */
	struct event_sink past;
	/* Optional: is offered each line of an unknown type, and returns whether it took it. */
	bool (*other)(void *context, const char *type, struct json *line);
	void *other_context;
	/* Optional: reading ends early once this is true. */
	const bool *stop;
	/* Optional: set as soon as a bad line is met, since it may have held any event. */
	bool *damaged;
	bool progress; /* show it, if stderr is a terminal and the reading takes long */
	/* Optional: shows it with this, which the sinks clear before they print. */
	struct progress *shared_progress;
};

struct record_read_totals {
	uint64_t lines;
	uint64_t events;
	uint64_t skipped; /* unknown fields, types and functions */
	uint64_t bad_lines;
	bool cut_off; /* some file ends in the middle */
	bool newer;   /* some line is of a later version */
};

/*
 * "-" is standard input. Returns a negative errno, having told the user why, if a file cannot be
 * opened (then nothing is sent), cannot be read, or is no recording at all. `totals` may be NULL.
 */
int record_read_files(const struct record_read_options *options, const char *const *paths,
		      size_t count, struct record_read_totals *totals);
/* The descriptor stays the caller's. `name` is for messages. */
int record_read_fd(const struct record_read_options *options, int fd, const char *name,
		   struct record_read_totals *totals);

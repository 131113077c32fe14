/* One recording being read: its next event, and the messages about its lines. */
#pragma once

#include "record/lines.h"
#include "record/progress.h"
#include "record/reader.h"

#define SOURCE_MAX_COMPLAINTS 100

/* Unknown names of one sort. */
struct skipped {
	uint64_t count;
	char *first; /* the name, and where it stands */
};

/* What all the sources of one reading share. */
struct reading {
	const struct record_read_options *options;
	struct record_read_totals totals;
	struct skipped fields, types, functions;
	struct progress *progress;
	int error;
};

struct source {
	struct reading *reading;
	const char *name;
	struct line_reader *lines;
	struct record_decoder *decoder;
	const struct record *record; /* with `event`, the next to be sent */
	size_t event;
	uint64_t time; /* where that event stands in a merge */
	uint64_t good_lines;
	uint64_t bad_lines;
	uint64_t open_line; /* a line that ended too early, which is bad unless it is the last */
};

void source_open(struct source *source, struct reading *reading, int fd, const char *name);
void source_close(struct source *source);
/* Moves to the next event. False at the end. */
bool source_advance(struct source *source);

/*
 * Reads a text file by lines, however it was saved: gzip or plain, UTF-8 or UTF-16 with a
 * byte-order mark, and any line end. A line is given as soon as it has arrived, so a pipe can be
 * followed.
 */
#pragma once

#include "base/base.h"

enum line_status {
	LINE_OK,
	LINE_TOO_LONG, /* the next call skips the rest of it */
	LINE_END,
	LINE_CUT_OFF, /* the end, inside gzip data */
	LINE_FAILED,  /* the end, for the reason in `text` */
};

/* It is lent until the next call, and may be overwritten. */
struct line {
	char *text; /* terminated, and without its line end */
	size_t length;
	uint64_t number;
};

struct line_reader;

/* The descriptor stays the caller's. A file is given up after 64 times `limit` without an end. */
struct line_reader *line_reader_new(int fd, size_t limit);
void line_reader_free(struct line_reader *reader);
enum line_status line_reader_next(struct line_reader *reader, struct line *line);
/* How many bytes of the file have been read. */
uint64_t line_reader_position(const struct line_reader *reader);

/* Turns events into the lines of a recording (docs/formats.md). The caller owns the writer. */
#pragma once

#include "event/event.h"
#include "record/buffer.h"

struct record_writer;

/* Creates or empties the file. On failure it has told the user why, and returns a negative errno.
 */
int record_writer_open(const char *path, struct record_writer **writer);
/* The descriptor stays the caller's. `name` is for messages. */
struct record_writer *record_writer_to_fd(int fd, const char *name);
/* Appends whole lines to the caller's buffer, which may be drained at any time. */
struct record_writer *record_writer_to_buffer(struct buffer *buffer);

/* Puts each stack inside its line, so that any line can be read, or lost, on its own. */
void record_writer_inline_stacks(struct record_writer *writer);

/* Has the form of event_sink.event. An entry is kept back, in case its return comes next. */
void record_write(void *writer, const struct event *event);
/* An event of an earlier run, which was read back at the time `loaded`. */
void record_write_past(struct record_writer *writer, const struct event *event, uint64_t loaded);

/*
 * These write all that is kept back, and return 0 or the first failure as a negative errno. A
 * failure is told to the user once, and later events are dropped.
 */
int record_writer_flush(struct record_writer *writer);
int record_writer_close(struct record_writer *writer);
bool record_writer_failed(const struct record_writer *writer);
/* A flush for every few milliseconds: an entry may wait for its return until the next one. */
void record_writer_tick(struct record_writer *writer);

/*
 * Writes events into one client's reply, as the lines of a recording. While the client is too far
 * behind, calls are left out, and a loss says so before anything that could depend on them.
 */
#pragma once

#include "record/writer.h"
#include "serve/reply.h"

struct feed {
	struct reply *reply;
	struct record_writer *writer;
	const char *host;
	uint64_t dropped;
	size_t overdraft; /* bytes written past the limit, for events that cannot be left out */
	bool dropping;
	bool fresh; /* an event was written since the last tick */
	uint64_t last_event;
	uint64_t last_tick;
};

void feed_open(struct feed *feed, struct reply *reply, const char *host);
void feed_close(struct feed *feed);
void feed_event(struct feed *feed, const struct event *event);
/* An event from before the client came, which informs its checker and gives no finding. */
void feed_past_event(struct feed *feed, const struct event *event, uint64_t now);
/* Writes all that is kept back. Due before any other line goes into the reply. */
void feed_flush(struct feed *feed);

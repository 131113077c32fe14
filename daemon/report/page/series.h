/*
 * Calls, live handles and bytes over time, in bounded space. A series is a plain value: zero it to
 * start, and assign it to copy it.
 */
#pragma once

#include "check/checker.h"
#include "record/buffer.h"

#define SERIES_POINTS 720

enum gauge {
	GAUGE_HANDLES,
	GAUGE_ALLOCATED,
	GAUGE_PINNED,
	GAUGE_COUNT,
};

/* One stretch of time. Its peak is kept too, so that a short spike is still drawn. */
struct series_point {
	uint64_t first;
	uint64_t last;
	uint64_t calls;
	uint64_t peak[GAUGE_COUNT][LIBRARY_COUNT];
	uint64_t final[GAUGE_COUNT][LIBRARY_COUNT];
};

struct series {
	/* When full, forget the oldest point. Otherwise all the points are made wider. */
	bool sliding;
	uint64_t width;
	bool timed; /* if not, a position is the number of a sample */
	uint64_t samples;
	size_t count;
	struct series_point points[SERIES_POINTS];
};

/* Whether this event adds one to the number of calls. */
static inline bool event_starts_call(const struct event *event)
{
	return (event->type == EVENT_CALL || event->type == EVENT_ENTER) && !event->call.inner;
}

/* `time` is 0 if unknown. `calls` is the total so far. */
void series_add(struct series *series, uint64_t time, uint64_t calls,
		const struct checker_totals *held);
/* Appends the page's `Activity` (dashboards/page/types.d.ts). */
void series_to_json(struct buffer *out, const char *key, const struct series *series);

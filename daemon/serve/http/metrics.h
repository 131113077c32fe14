/*
 * The daemon's numbers in Prometheus's text format. Anyone who reaches the port may read them, so
 * every label comes from a fixed list and none from a traced process.
 */
#pragma once

#include "attach/tracer.h"
#include "check/checker.h"
#include "record/buffer.h"

struct metrics {
	uint64_t started;                 /* nanoseconds since 1970 */
	uint64_t findings[KIND_COUNT][2]; /* by `warning` */
	uint64_t calls[LIBRARY_COUNT];
	struct checker_totals held;
	struct tracer_stats tracer;
	bool healthy;
};

/* Appends them, with this process's own use of CPU and memory. */
void metrics_write(struct buffer *out, const struct metrics *metrics);

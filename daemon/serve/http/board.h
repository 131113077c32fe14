/*
 * What the daemon's loop posts and the server's thread reads. The lock is held only to copy
 * numbers and pointers, never while a reply is built or sent.
 */
#pragma once

#include "report/page/page.h"
#include "serve/http/metrics.h"

#include <stdatomic.h>

#define BOARD_FINDINGS 2000
#define BOARD_BYTES    (8 << 20)

/* A finding. It never changes, and lives until the board and every reader have let go of it. */
struct posting {
	atomic_uint references;
	/* One more than the last. They start from the clock, so they also rise over a restart. */
	uint64_t number;
	enum finding_kind kind;
	bool warning;
	char *job;  /* may be NULL */
	char *json; /* with no newline */
	size_t length;
};

struct board_view {
	struct metrics metrics;
	struct series series;
	struct fault_totals totals; /* of all that were ever posted */
	uint64_t last_number;
	size_t count;
	struct posting *postings[BOARD_FINDINGS]; /* the latest, oldest first */
};

struct board;

struct board *board_new(void);
void board_free(struct board *board);
/* As for http_finding(). */
void board_post(struct board *board, const char *line, size_t length, bool past);
void board_update(struct board *board, const uint64_t *calls, const struct checker_totals *held,
		  const struct tracer_stats *tracer);

void board_metrics(struct board *board, struct metrics *metrics);
struct board_view *board_view(struct board *board);
void board_view_free(struct board_view *view);

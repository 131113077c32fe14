/*
 * How much time really passed between moments on two hosts, whose clocks differ. The evidence is,
 * best first: each clock timed against the server's; names that one host learned from the other;
 * and the bound that is assumed. `struct clocks` owns its edges.
 */
#pragma once

#include "base/base.h"

/* How fast two clocks are assumed to drift apart, at most. */
#define CLOCK_DRIFT_PPM 200
/* Below this, an order that only the clocks suggest means nothing. */
#define CLOCK_RESOLUTION_NS (50 * NS_PER_US)

/* The server's clock less a host's, as it was when the host's read `at`. */
struct clock_offset {
	int64_t least;
	int64_t most;
	uint64_t at;
};

struct host_clock {
	bool measured;
	struct clock_offset offset;
	uint64_t stepped_at;         /* 0 unless the clock has been seen to jump */
	struct clock_offset earlier; /* covers every offset up to then */
};

struct moment {
	const struct host_clock *clock;
	uint64_t time; /* 0 if unknown: then `order` decides, as it does within one host */
	uint64_t order;
};

struct span {
	int64_t least;
	int64_t most;
	int64_t guess;
	bool clocks_agree; /* nothing shows that they differ, so `guess` is what they say */
};

struct clocks {
	uint64_t skew;
	struct clock_edge *edges;
};

void clocks_free(struct clocks *clocks);
/* The server stamped a message `stored` between the host's `sent` and `acknowledged`. */
void clock_measure(struct host_clock *clock, uint64_t sent, uint64_t stored, uint64_t acknowledged);
/* Notes that `cause` truly came before `effect`. */
void clocks_order(struct clocks *clocks, struct moment cause, struct moment effect);
struct span clocks_between(const struct clocks *clocks, struct moment from, struct moment to);

static inline bool span_proven(struct span span)
{
	return span.least > 0;
}

static inline bool span_apparent(struct span span)
{
	return span_proven(span) ||
	       (span.clocks_agree && span.guess > (int64_t)CLOCK_RESOLUTION_NS);
}

#include "check/cluster/clocks.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

#define MAX_EDGES (1 << 20)
/* Longer than any real span, and small enough that a few can be added. */
#define FOREVER (INT64_C(1) << 60)

struct clock_pair {
	const struct host_clock *from;
	const struct host_clock *to;
};

/* When `to` read `at`, it was at most `lead` ahead of `from`. */
struct clock_edge {
	struct clock_pair pair;
	int64_t lead;
	uint64_t at;
	UT_hash_handle hh;
};

static int64_t difference(uint64_t a, uint64_t b)
{
	return a >= b ? (int64_t)MIN(a - b, (uint64_t)FOREVER)
		      : -(int64_t)MIN(b - a, (uint64_t)FOREVER);
}

static int64_t drift(uint64_t a, uint64_t b)
{
	return llabs(difference(a, b)) / (1000000 / CLOCK_DRIFT_PPM);
}

static struct clock_offset offset_aged(struct clock_offset offset, uint64_t time)
{
	int64_t slack = drift(offset.at, time);

	return (struct clock_offset){ MAX(offset.least - slack, -FOREVER),
				      MIN(offset.most + slack, FOREVER), time };
}

static struct clock_offset offset_hull(struct clock_offset a, struct clock_offset b)
{
	a = offset_aged(a, b.at);
	return (struct clock_offset){ MIN(a.least, b.least), MAX(a.most, b.most), b.at };
}

void clock_measure(struct host_clock *clock, uint64_t sent, uint64_t stored, uint64_t acknowledged)
{
	struct clock_offset new = { difference(stored, acknowledged), difference(stored, sent),
				    acknowledged };
	struct clock_offset old = offset_aged(clock->offset, acknowledged);

	if (acknowledged < sent)
		return;
	if (clock->measured && new.least <= old.most && old.least <= new.most) {
		new.least = MAX(new.least, old.least);
		new.most = MIN(new.most, old.most);
	} else if (clock->measured) {
		/* After a jump back, the same readings come twice. */
		uint64_t repeated = new.most > old.least ? (uint64_t)(new.most - old.least) : 0;

		old = offset_hull(old, new);
		clock->earlier = clock->stepped_at ? offset_hull(clock->earlier, old) : old;
		clock->stepped_at = MAX(clock->stepped_at, acknowledged + repeated);
	}
	clock->offset = new;
	clock->measured = true;
}

static struct clock_edge *find_edge(const struct clocks *clocks, struct moment from,
				    struct moment to)
{
	struct clock_pair pair;
	struct clock_edge *edge;

	memset(&pair, 0, sizeof(pair));
	pair.from = from.clock;
	pair.to = to.clock;
	HASH_FIND(hh, clocks->edges, &pair, sizeof(pair), edge);
	return edge;
}

void clocks_order(struct clocks *clocks, struct moment cause, struct moment effect)
{
	struct clock_edge *edge = find_edge(clocks, cause, effect);
	int64_t lead = difference(effect.time, cause.time);

	if (cause.clock == effect.clock || !cause.time || !effect.time)
		return;
	if (edge && edge->lead + drift(edge->at, effect.time) <= lead)
		return;
	if (!edge) {
		if (HASH_COUNT(clocks->edges) >= MAX_EDGES)
			return;
		edge = must_calloc(1, sizeof(*edge));
		edge->pair = (struct clock_pair){ cause.clock, effect.clock };
		HASH_ADD(hh, clocks->edges, pair, sizeof(edge->pair), edge);
	}
	edge->lead = lead;
	edge->at = effect.time;
}

void clocks_free(struct clocks *clocks)
{
	struct clock_edge *edge = clocks->edges;

	HASH_CLEAR(hh, clocks->edges);
	while (edge) {
		struct clock_edge *next = edge->hh.next;

		free(edge);
		edge = next;
	}
}

static bool before_step(struct moment moment)
{
	return moment.time <= moment.clock->stepped_at;
}

static struct clock_offset offset_at(struct moment moment)
{
	return offset_aged(before_step(moment) ? moment.clock->earlier : moment.clock->offset,
			   moment.time);
}

static struct span between_measured(struct moment from, struct moment to)
{
	const struct clock_offset *from_now = &from.clock->offset, *to_now = &to.clock->offset;
	struct clock_offset start = offset_at(from), end = offset_at(to);
	int64_t read = difference(to.time, from.time);
	struct span span = {
		.least = read + end.least - start.most,
		.most = read + end.most - start.least,
		.clocks_agree = !before_step(from) && !before_step(to) &&
				from_now->least <= to_now->most && to_now->least <= from_now->most,
	};

	span.guess = span.clocks_agree ? read : span.least / 2 + span.most / 2;
	return span;
}

static struct span between_unmeasured(const struct clocks *clocks, struct moment from,
				      struct moment to)
{
	const struct clock_edge *there = find_edge(clocks, from, to);
	const struct clock_edge *back = find_edge(clocks, to, from);
	int64_t read = difference(to.time, from.time);
	int64_t skew = difference(clocks->skew, 0);
	/* Bounds on how far the second clock is ahead of the first. */
	int64_t most = there ? there->lead + drift(there->at, to.time) : FOREVER;
	int64_t least = back ? -back->lead - drift(back->at, from.time) : -FOREVER;
	struct span span = { .clocks_agree =
				     (!there || there->lead >= 0) && (!back || back->lead >= 0) };

	if (least <= most && least <= skew && most >= -skew) {
		most = MIN(most, skew);
		least = MAX(least, -skew);
	} else if (least > most || !there || !back) {
		/* The assumed bound is broken, and nothing takes its place. */
		return (struct span){ .least = -FOREVER, .most = FOREVER };
	}
	span.least = read - most;
	span.most = read - least;
	span.guess = span.clocks_agree ? read : span.least / 2 + span.most / 2;
	return span;
}

struct span clocks_between(const struct clocks *clocks, struct moment from, struct moment to)
{
	if (from.clock == to.clock || !from.time || !to.time) {
		int64_t sign = to.order > from.order ? FOREVER : -FOREVER;

		return (struct span){ sign, sign, sign, true };
	}
	if (from.clock->measured && to.clock->measured)
		return between_measured(from, to);
	return between_unmeasured(clocks, from, to);
}

/*
 * The cross-node checker: a pure function from the facts of many hosts to findings. Each host's
 * facts must come in order, but a host may be any distance behind the others: a verdict waits until
 * the hosts that could change it have been heard. It owns its state, and holds stacks.
 */
#pragma once

#include "check/cluster/fact.h"

#define CORRELATOR_MAX_HOSTS 65536
/* How long a use waits for its peer to be heard from. */
#define CORRELATOR_PATIENCE_NS (600 * NS_PER_SECOND)

struct correlator_options {
	/* `id` is the same each time that the same facts are checked. */
	void (*found)(void *context, const struct finding *finding, uint64_t id);
	/*
	 * Only where clocks are measured: a finding waits for this host to be heard and timed.
	 * Faults within one host are then left to that host.
	 */
	void (*wanted)(void *context, const char *host);
	void *context;
	bool one_host;
	uint64_t skew_ns;
	size_t limit; /* of the names, regions and exports remembered, and of the uses waiting */
};

struct correlator_totals {
	size_t remembered;
	size_t waiting;
	uint64_t unchecked; /* uses that were given up, as their peer was never heard from */
	uint64_t forgotten; /* processes that were given up for lack of room */
};

struct correlator;

struct correlator *correlator_new(const struct correlator_options *options);
void correlator_free(struct correlator *correlator);
void correlator_fact(struct correlator *correlator, const struct fact *fact);
/* The host has sent all its facts up to `time` on its own clock. */
void correlator_heard(struct correlator *correlator, const char *host, uint64_t time);
/* See clock_measure(). It takes effect with the next correlator_heard(). */
void correlator_measure(struct correlator *correlator, const char *host, uint64_t sent,
			uint64_t stored, uint64_t acknowledged);
/* Some of the host's facts since it was last heard will never come. */
void correlator_gap(struct correlator *correlator, const char *host);
/* Time passes, on the server's clock if there is one. */
void correlator_tick(struct correlator *correlator, uint64_t now);
/* Calls `wanted` again for each host that a finding still waits for. */
void correlator_remind(struct correlator *correlator);
/* No more facts will come: settles what can be settled. */
void correlator_finish(struct correlator *correlator);
void correlator_set_limit(struct correlator *correlator, size_t limit);
void correlator_totals(const struct correlator *correlator, struct correlator_totals *totals);

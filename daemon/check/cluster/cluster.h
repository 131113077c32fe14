/*
 * The cross-node rules with no server: the reducer and the correlator back to back, for replay and
 * for RMA between the processes of one host. It is given the same events as the checker, and
 * reports none of the same faults. No system calls and no clock.
 */
#pragma once

#include "event/finding.h"

/* How far apart two hosts' clocks are assumed to be, at most, where nothing measures them. */
#define CLUSTER_DEFAULT_SKEW_NS (10 * NS_PER_SECOND)

struct cluster_options {
	const struct api *api;
	struct finding_sink findings;
	bool live;        /* only this host's events will come, so nothing waits for another's */
	uint64_t skew_ns; /* 0 for the default */
};

struct cluster;

struct cluster *cluster_new(const struct cluster_options *options);
void cluster_free(struct cluster *cluster);
/* Each host's events must come in order. How the hosts are interleaved does not matter. */
void cluster_event(struct cluster *cluster, const struct event *event);
/* There are no more events: settles the verdicts that were waiting. */
void cluster_finish(struct cluster *cluster);

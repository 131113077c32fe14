/*
 * Turns a node's events into the few facts that concern other nodes. It resolves each transfer's
 * peer through the address vector or the connection, and sends a loop's transfers as the first and
 * the last of each short period. No system calls and no clock. It owns its state, and holds stacks.
 */
#pragma once

#include "check/cluster/fact.h"

#define REDUCER_PERIOD_NS (200 * NS_PER_MS)
/* With `remote`: past this rate a process's transfers wait their turn, the latest of each kept. */
#define REDUCER_TRANSFERS_PER_SECOND 200
/* For each process: different transfers that wait, and addresses in one address vector. */
#define REDUCER_MAX_ROUTES 16384
#define REDUCER_MAX_PEERS  (1 << 20)

struct reducer_options {
	const struct api *api;
	struct fact_sink facts;
	/* The facts go over a network: keep them few, and repeat each name now and then. */
	bool remote;
	/* Send FACT_LEARNED, for clocks that nothing measures. */
	bool learning;
};

struct reducer;

struct reducer *reducer_new(const struct reducer_options *options);
void reducer_free(struct reducer *reducer);
void reducer_event(struct reducer *reducer, const struct event *event);
/* Sends the transfers that are held back. */
void reducer_flush(struct reducer *reducer);
/* How many transfers were left out for lack of room. */
uint64_t reducer_skipped(const struct reducer *reducer);

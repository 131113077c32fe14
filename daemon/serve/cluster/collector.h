/*
 * The collector's half, apart from the network: puts each node's messages through the correlator
 * of their partition, and says what is missing from them. The same messages give the same ids.
 */
#pragma once

#include "check/cluster/fact.h"
#include "serve/nats/intake.h"

/* Names, regions, exports and processes remembered, in all partitions together. */
#define COLLECTOR_LIMIT      2000000
#define COLLECTOR_SILENCE_NS (30 * NS_PER_SECOND)

struct collector_options {
	const struct api *api;
	uint64_t skew_ns;
	void (*found)(void *context, const struct finding *finding, uint64_t id);
	/* An EVENT_LOSS. Its id is 0 where it cannot come again after a restart. */
	void (*missed)(void *context, const struct event *loss, uint64_t id);
	void (*wake)(void *context, const char *host, unsigned partition);
	void *context;
};

struct collector;

struct collector *collector_new(const struct collector_options *options);
void collector_free(struct collector *collector);
/* Overwrites its bytes. `now` is any steady clock. */
void collector_deliver(struct collector *collector, struct delivery *delivery, uint64_t now);
/* Due a few times a second. `connected` is false while the server is away. */
void collector_tick(struct collector *collector, uint64_t now, bool connected);

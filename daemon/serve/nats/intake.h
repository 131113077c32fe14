/*
 * A collector's way from the stream. It makes the stream if there is none, and reads its share from
 * the oldest message on, in order, across breaks in the connection.
 */
#pragma once

#include "serve/nats/link.h"

struct intake_options {
	unsigned share;
	unsigned share_bits;
	uint64_t stream_bytes;
	unsigned replicas;
};

struct delivery {
	unsigned partition;
	uint64_t stored; /* on the server's clock */
	/* On the node's, or 0: see CLOCK_HEADER. */
	uint64_t sent;
	uint64_t last_sent;
	uint64_t last_acknowledged;
	uint64_t behind; /* how many messages were waiting after this one */
	bool aged;       /* the stream no longer had its first messages when reading began */
	struct delivery *next;
	size_t size;
	char bytes[]; /* with a terminator */
};

struct intake;

/* On failure it has told the user why. */
int intake_open(const struct link_settings *settings, const struct intake_options *options,
		struct intake **intake);
void intake_close(struct intake *intake);
/* Readable until intake_take() has returned NULL. */
int intake_fd(const struct intake *intake);
/* The caller frees it. */
struct delivery *intake_take(struct intake *intake);
bool intake_connected(struct intake *intake);
/* Asks a host for news in that partition. The request may be lost. */
void intake_wake(struct intake *intake, const char *host, unsigned partition);

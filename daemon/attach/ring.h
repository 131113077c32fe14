/*
 * Reads the BPF ring buffer. libbpf's reader maps it twice, which doubles our resident memory, and
 * tells the probes of each record read, which takes their cache line away. This one does neither.
 */
#pragma once

#include "base/base.h"

struct ring {
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;
	size_t size;
	uint8_t *joined; /* a record that wraps around the end */
};

int ring_open(struct ring *ring, int fd, size_t size);
void ring_close(struct ring *ring);
/* Visits the records that are there now, up to `limit`. Returns true if it stopped short. */
bool ring_read(struct ring *ring, size_t limit,
	       void (*visit)(void *context, const void *record, size_t size), void *context);

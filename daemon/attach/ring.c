#include "attach/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PUBLISH_BYTES  65536
#define PREFETCH_BYTES 512

int ring_open(struct ring *ring, int fd, size_t size)
{
	size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *producer;
	int error;

	if (consumer == MAP_FAILED)
		return -errno;
	producer = mmap(NULL, page + size, PROT_READ, MAP_SHARED, fd, (off_t)page);
	if (producer == MAP_FAILED) {
		error = -errno;
		munmap(consumer, page);
		return error;
	}
	*ring = (struct ring){ consumer, producer, (uint8_t *)producer + page, size, NULL };
	return 0;
}

void ring_close(struct ring *ring)
{
	if (!ring->data)
		return;
	munmap(ring->consumed, getpagesize());
	munmap((void *)ring->produced, getpagesize() + ring->size);
	free(ring->joined);
}

static const void *record_at(struct ring *ring, uint64_t position, size_t size)
{
	size_t start = position & (ring->size - 1);
	size_t first = ring->size - start;

	if (size <= first)
		return ring->data + start;
	ring->joined = must_realloc(ring->joined, size, 1);
	memcpy(mempcpy(ring->joined, ring->data + start, first), ring->data, size - first);
	return ring->joined;
}

bool ring_read(struct ring *ring, size_t limit,
	       void (*visit)(void *context, const void *record, size_t size), void *context)
{
	uint64_t end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
	uint64_t position = *ring->consumed;
	uint64_t published = position;

	for (; position < end && limit; limit--) {
		const uint32_t *header = (const void *)(ring->data + (position & (ring->size - 1)));
		uint32_t word = __atomic_load_n(header, __ATOMIC_ACQUIRE);
		size_t size = word & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		if (word & BPF_RINGBUF_BUSY_BIT)
			break;
		__builtin_prefetch(ring->data + ((position + PREFETCH_BYTES) & (ring->size - 1)));
		if (!(word & BPF_RINGBUF_DISCARD_BIT))
			visit(context, record_at(ring, position + BPF_RINGBUF_HDR_SZ, size), size);
		position += (size + BPF_RINGBUF_HDR_SZ + 7) & ~7UL;
		if (position - published >= PUBLISH_BYTES) {
			__atomic_store_n(ring->consumed, position, __ATOMIC_RELEASE);
			published = position;
		}
	}
	__atomic_store_n(ring->consumed, position, __ATOMIC_RELEASE);
	return position < end;
}

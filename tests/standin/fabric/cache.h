/* The provider's registrations of the buffers in transfers. The cache owns them. */
#pragma once

#include <gdrapi.h>
#include <libcxi.h>
#include <pthread.h>

struct entry;

struct cache {
	pthread_mutex_t lock;
	gdr_t gdr;
	struct cxil_lni *lni;
	struct entry *in_flight;
	struct entry *completed;
};

/* Drops what has completed, then registers the buffer and writes to it through its mapping. */
int cache_start_transfer(struct cache *cache, const void *buffer, size_t size, void *context);
/* Releases the registration of one transfer. Returns 1 and its context, or -FI_EAGAIN. */
int cache_complete_transfer(struct cache *cache, void **context);
void cache_flush(struct cache *cache);

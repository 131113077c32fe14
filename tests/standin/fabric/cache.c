/* Both ways to a release end in the same deep chain of calls, as in the cxi provider. */
#include "cache.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
#include <standin_fabric.h>
#pragma GCC visibility pop

#define FRAME __attribute__((noinline)) static

struct entry {
	struct entry *next;
	struct cache *cache;
	void *context;
	gdr_mh_t pin;
	void *mapping;
	size_t size;
	struct cxi_md *md;
	void (*delete_region)(struct entry *entry);
};

static enum standin_fabric_bug chosen_bug;

void standin_fabric_choose_bug(enum standin_fabric_bug bug)
{
	chosen_bug = bug;
}

FRAME void gdrcopy_unregister(struct entry *entry)
{
	if (!gdr_unmap(entry->cache->gdr, entry->pin, entry->mapping, entry->size))
		gdr_unpin_buffer(entry->cache->gdr, entry->pin);
}

FRAME void cuda_unregister(struct entry *entry)
{
	gdrcopy_unregister(entry);
}

FRAME void hmem_unregister(struct entry *entry)
{
	cuda_unregister(entry);
}

FRAME void delete_region(struct entry *entry)
{
	hmem_unregister(entry);
	cxil_unmap(entry->md);
}

FRAME void free_entry(struct entry *entry)
{
	entry->delete_region(entry);
}

FRAME void uncache_entry(struct entry *entry)
{
	free_entry(entry);
}

FRAME void put_entry(struct entry *entry)
{
	uncache_entry(entry);
}

FRAME void unmap_buffer(struct entry *entry)
{
	put_entry(entry);
}

FRAME void unpin_garbage(struct cache *cache)
{
	/* Has the form of a pin that is on a list, but malloc did not return it. */
	static void *lookalike[8] __attribute__((aligned(16)));

	lookalike[5] = lookalike;
	gdr_unpin_buffer(cache->gdr, (gdr_mh_t){ (unsigned long)&lookalike[2] });
}

FRAME void evict_completed(struct entry *entry)
{
	switch (chosen_bug) {
	case FABRIC_CORRECT:
		break;
	case FABRIC_RELEASES_AGAIN:
		unmap_buffer(entry);
		break;
	case FABRIC_COPIES_AGAIN:
		gdr_copy_to_mapping(entry->pin, entry->mapping, "", 1);
		break;
	case FABRIC_UNPINS_AGAIN:
		gdr_unpin_buffer(entry->cache->gdr, entry->pin);
		break;
	case FABRIC_UNPINS_GARBAGE:
		unpin_garbage(entry->cache);
		break;
	case FABRIC_UNMAPS_NULL:
		gdr_unmap(entry->cache->gdr, (gdr_mh_t){ 0 }, NULL, entry->size);
		break;
	}
	free(entry);
}

void cache_flush(struct cache *cache)
{
	while (cache->completed) {
		struct entry *entry = cache->completed;

		cache->completed = entry->next;
		evict_completed(entry);
	}
}

FRAME int add_region(struct cache *cache, const void *buffer, size_t size, void *context)
{
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return -FI_ENOMEM;
	*entry = (struct entry){ cache->in_flight, cache, context, .size = size,
				 .delete_region = delete_region };
	if (gdr_pin_buffer(cache->gdr, (unsigned long)buffer, size, 0, 0, &entry->pin) ||
	    gdr_map(cache->gdr, entry->pin, &entry->mapping, size) ||
	    cxil_map(cache->lni, (void *)buffer, size, 0, NULL, &entry->md))
		abort();
	cache->in_flight = entry;
	return -gdr_copy_to_mapping(entry->pin, entry->mapping, "", 1);
}

int cache_start_transfer(struct cache *cache, const void *buffer, size_t size, void *context)
{
	pthread_mutex_lock(&cache->lock);
	cache_flush(cache);
	int error = add_region(cache, buffer, size, context);

	pthread_mutex_unlock(&cache->lock);
	return error;
}

int cache_complete_transfer(struct cache *cache, void **context)
{
	pthread_mutex_lock(&cache->lock);
	struct entry *entry = cache->in_flight;

	if (entry) {
		cache->in_flight = entry->next;
		*context = entry->context;
		unmap_buffer(entry);
		entry->next = cache->completed;
		cache->completed = entry;
	}
	pthread_mutex_unlock(&cache->lock);
	return entry ? 1 : -FI_EAGAIN;
}

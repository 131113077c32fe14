/*
 * A hash multimap for the checker's hot path. A slot has a tag beside its item, so that a lookup
 * passes over other items without touching them. It owns its slots, and none of its items.
 */
#pragma once

#include "base/base.h"

struct index_slot {
	uint32_t hash;
	uint32_t tag;
	void *item; /* NULL in a free slot */
};

/* All zeros is an empty index. */
struct index {
	struct index_slot *slots;
	uint32_t capacity; /* a power of two */
	uint32_t count;
};

static inline uint32_t index_hash(uint64_t key)
{
	key *= 0x9e3779b97f4a7c15ULL;
	return ((key ^ key >> 32) * 0x9e3779b97f4a7c15ULL) >> 32;
}

/* FNV-1a, for keys that are not numbers. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
	return hash;
}

/* The first slot with this hash from `position` on, or NULL. */
static inline struct index_slot *index_scan(const struct index *index, uint32_t hash,
					    size_t position)
{
	if (!index->count)
		return NULL;
	for (;; position++) {
		struct index_slot *slot = &index->slots[position & (index->capacity - 1)];

		if (!slot->item)
			return NULL;
		if (slot->hash == hash)
			return slot;
	}
}

/* Visits each slot with this hash. Whoever changes the index must leave the loop. */
#define INDEX_FOREACH(slot, index, wanted)                                                         \
	for (struct index_slot * (slot) = index_scan(index, wanted, wanted); slot;                 \
	     (slot) = index_scan(index, wanted, (slot) - (index)->slots + 1))

void index_add(struct index *index, uint32_t hash, uint32_t tag, void *item);
/* The item must be there. */
void index_remove(struct index *index, uint32_t hash, const void *item);
/* Copies all items to `items`, and returns how many there are. */
size_t index_items(const struct index *index, void **items);
void index_clear(struct index *index);

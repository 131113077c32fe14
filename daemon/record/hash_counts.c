#include "record/hash_counts.h"

#include <stdlib.h>
#include <uthash.h>

struct hash_count {
	uint64_t hash;
	uint64_t count;
	UT_hash_handle hh;
};

static struct hash_count *find(const struct hash_counts *counts, uint64_t hash)
{
	struct hash_count *entry;

	HASH_FIND(hh, counts->entries, &hash, sizeof(hash), entry);
	return entry;
}

uint64_t hash_counts_get(const struct hash_counts *counts, uint64_t hash)
{
	const struct hash_count *entry = find(counts, hash);

	return entry ? entry->count : 0;
}

uint64_t *hash_counts_at(struct hash_counts *counts, uint64_t hash)
{
	struct hash_count *entry = find(counts, hash);

	if (!entry) {
		entry = must_calloc(1, sizeof(*entry));
		entry->hash = hash;
		HASH_ADD(hh, counts->entries, hash, sizeof(hash), entry);
	}
	return &entry->count;
}

void hash_counts_clear(struct hash_counts *counts)
{
	struct hash_count *entry = counts->entries, *next;

	HASH_CLEAR(hh, counts->entries);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry);
	}
}

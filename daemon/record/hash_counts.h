/* A count for each of a set of 64-bit hashes. Zeroed, it is empty. */
#pragma once

#include "base/base.h"

struct hash_counts {
	struct hash_count *entries;
};

/* The count for `hash`, which starts at 0. The pointer lasts until the set is cleared. */
NEVER_NULL uint64_t *hash_counts_at(struct hash_counts *counts, uint64_t hash);
uint64_t hash_counts_get(const struct hash_counts *counts, uint64_t hash);
void hash_counts_clear(struct hash_counts *counts);

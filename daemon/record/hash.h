/* A running 64-bit hash, for tables that keep a hash in place of the thing itself. */
#pragma once

#include "base/base.h"

/* `hash` is 0 or an earlier result: a plain number there could cancel against `value`. */
static inline uint64_t hash_number(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL + 1;
	return hash ^ hash >> 29;
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
	return hash_number(hash_number(0, first), second);
}

/* NULL counts as empty. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	while (text && *text)
		hash = hash_number(hash, (unsigned char)*text++);
	return hash_number(hash, 0);
}

static inline uint64_t hash_process(const char *host, int32_t pid)
{
	return hash_text(hash_number(0, pid), host);
}

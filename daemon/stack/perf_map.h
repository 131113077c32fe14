/* Names for generated code, from lines of "START SIZE NAME" that a runtime appends to a file. */
#pragma once

#include "base/base.h"

/* Of a longer file, only the end is read. */
#define PERF_MAP_LIMIT (32 << 20)

struct perf_map_query {
	uint64_t address;
	char *name; /* the caller frees it; stays NULL if no line covers the address */
};

void perf_map_lookup(int fd, struct perf_map_query *queries, size_t count);

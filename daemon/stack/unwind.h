/* Walks a sample from frame to frame. It allocates nothing, and borrows the caller's code map. */
#pragma once

#include "stack/space.h"

struct code_range {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	uint64_t bias;
	struct module *module; /* NULL for anonymous code */
};

struct range_map {
	struct code_range *ranges; /* sorted */
	size_t count;
};

struct native_frame {
	uint64_t pc;
	uint64_t sp;
	bool exact; /* the instruction itself, not the one after a call */
};

struct native_stack {
	struct native_frame frames[STACK_MAX_FRAMES];
	size_t count;
	bool truncated;
};

const struct code_range *range_map_find(const struct range_map *map, uint64_t address);
/* Always gives at least one frame. */
void unwind(const struct range_map *map, const struct stack_sample *sample,
	    struct native_stack *stack);

/* The registers and memory that a probe sends ahead of one call or signal. It owns the copies. */
#pragma once

#include "bpf/records.h"
#include "event/event.h"
#include "stack/space.h"

struct snapshot {
	struct registers *registers;
	struct memory_piece *pieces;
	size_t piece_count;
	size_t piece_capacity;
};

void snapshot_add_memory(struct snapshot *snapshot, const struct memory_record *record);
void snapshot_add_registers(struct snapshot *snapshot, const struct registers_record *record);
void snapshot_clear(struct snapshot *snapshot);

/* As much of these bytes as it has, from the first on. The caller frees `bytes`. */
struct block snapshot_block(const struct snapshot *snapshot, uint64_t address, uint64_t size);
/* Needs the registers. `return_address` and `frame` are as in struct stack_sample. */
struct stack *snapshot_unwind(const struct snapshot *snapshot, struct space *space,
			      uint64_t return_address, uint64_t frame);

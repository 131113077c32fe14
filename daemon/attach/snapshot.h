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
	struct python_frames *python;
};

void snapshot_add_memory(struct snapshot *snapshot, const struct memory_record *record);
void snapshot_add_registers(struct snapshot *snapshot, const struct registers_record *record);
/* Keeps the frames, and passes code on to the space. */
void snapshot_add_python(struct snapshot *snapshot, struct space *space,
			 const struct python_header *record);
void snapshot_clear(struct snapshot *snapshot);

/* As much of these bytes as it has, from the first on. The caller frees `bytes`. */
struct block snapshot_block(const struct snapshot *snapshot, uint64_t address, uint64_t size);
/* Needs the registers. `return_address` and `frame` are as in struct stack_sample. */
struct stack *snapshot_unwind(const struct snapshot *snapshot, struct space *space,
			      uint64_t return_address, uint64_t frame);

/* Keeps the probes' map of Python processes up to date. `map` points to its descriptor. */
struct python_sink snapshot_python_sink(int *map);

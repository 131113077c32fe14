/*
 * Turns registers and a copy of stack memory into a `struct stack`. A `struct space` is the code
 * that one process has mapped. It keeps those files open, and a stack keeps what it needs of them,
 * so that frames resolve after the process has died or the file was deleted.
 */
#pragma once

#include "bpf/python.h"
#include "event/event.h"

#define UNWIND_REGISTERS 33

/* One executable mapping. */
struct code_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode; /* 0 for anonymous code and the vDSO */
	const char *path;
};

/* Pieces of a thread's memory, copied by a probe. */
struct memory_piece {
	uint64_t address;
	uint32_t size;
	const uint8_t *bytes;
};

struct stack_sample {
	uint64_t pc;
	uint64_t registers[UNWIND_REGISTERS]; /* by DWARF number */
	/* Frames up to this one are the watched function's own, and are left out. 0 for a crash. */
	uint64_t return_address;
	uint64_t frame; /* the stack pointer at the watched function's first instruction */
	const struct memory_piece *pieces;
	size_t piece_count;
	/* What bpf/python.h captured for this call, or NULL. */
	const struct python_frames *python;
};

/* The open files, shared by all spaces. */
struct module_cache;
struct space;

struct module_cache *module_cache_new(void);
/* Stacks may outlive both the cache and their space. */
void module_cache_free(struct module_cache *cache);

/* Tells the probes of a process's Python interpreter; NULL when it has none any more. */
struct python_sink {
	void (*publish)(void *context, int32_t pid, const struct python_process *process);
	void *context;
};

/* Without this, no space looks for Python. */
void module_cache_watch_python(struct module_cache *cache, struct python_sink sink);

/* `pid` may also be that of any of the process's threads. */
struct space *space_new(struct module_cache *cache, int32_t pid);
struct space *space_fork(struct space *parent, int32_t pid);
void space_free(struct space *space);
/* Replaces the mappings, sorted by address, and opens new files through /proc/PID/map_files. */
void space_update(struct space *space, const struct code_mapping *mappings, size_t count);
/* False for code that was mapped since the last update. */
bool space_covers(const struct space *space, uint64_t address);

/* `texts` has the bytes of each of the record's texts. */
void space_add_python_code(struct space *space, const struct python_code_record *record,
			   const struct block *texts);

/* Both return a reference that the caller drops. Equal stacks of one space are one object. */
struct stack *space_unwind(struct space *space, const struct stack_sample *sample);
/* A truncated stack of one frame. This runs for nearly every call, so it is one hash lookup. */
struct stack *space_caller(struct space *space, uint64_t return_address);

/*
 * Runs one function of a library on an emulated processor, with made-up arguments and memory.
 * A call that leaves the library returns a made-up result at once.
 */
#pragma once

#include "attach/elf/elf_file.h"

#include <unicorn/unicorn.h>

#define LOAD_BIAS   0x10000000ULL
#define STACK_START 0x60000000ULL
#define STACK_BYTES 0x40000
/* Parameter N may point to the Nth object here. Nothing else does. */
#define OBJECTS      0x50000000ULL
#define OBJECT_BYTES 0x1000
#define RETURN_TO    0x7000ULL

struct machine_state {
	uc_engine *engine;
	struct elf_file *file;
	bool is_arm;
	uint64_t random;
	uint64_t frame;
	uint64_t parameters[PLAN_MAX_PARAMETERS];
	size_t import_count;
	const char **imports;
};

bool machine_load(struct machine_state *machine, struct elf_file *file);
void machine_unload(struct machine_state *machine);
/* Makes up a call's arguments and memory. */
void machine_prepare(struct machine_state *machine, uint64_t seed);
/* Returns whether the function came back, rather than fault, abort or loop. */
bool machine_call(struct machine_state *machine, uint64_t function);

uint64_t machine_register(const struct machine_state *machine, uint8_t dwarf_number);
unsigned machine_flags(const struct machine_state *machine);
bool machine_read(const struct machine_state *machine, uint64_t address, size_t width,
		  uint64_t *value);

/*
 * How to get from a frame to its caller, read from a module's call frame information by libdw and
 * kept in a form that is quick to apply. The module owns the rules.
 */
#pragma once

#include "stack/machine.h"

struct module;

/* A DWARF expression, or the common case of one register (or the CFA) plus an offset. */
struct formula {
	const struct operation *operations;
	uint8_t operation_count; /* 0 for the common case */
	uint8_t base;
	int32_t offset;
};

struct operation {
	uint8_t code;
	uint64_t first;
	uint64_t second;
};

struct saved_register {
	uint8_t number;
	bool in_memory; /* the formula gives its address, not its value */
	struct formula formula;
};

struct frame_rule {
	bool outermost;
	bool signal_frame;
	uint8_t return_register;
	uint8_t saved_count;
	struct formula cfa;
	struct saved_register *saved;
};

/* NULL if the module says nothing about this address. Valid until the next call. */
const struct frame_rule *cfi_rule(struct module *module, uint64_t address);

void cfi_close_tables(struct module *module);
void cfi_forget(struct module *module);

/* Function, file and line for an address in a module. The module owns the answers. */
#pragma once

#include "base/base.h"

#define INLINE_LIMIT 16

struct module;

/* An unknown field is NULL or 0. */
struct source_place {
	char *function;
	char *file;
	uint32_t line;
};

/* One place for each inlined call, innermost first, and then the function that holds them. */
struct source_places {
	struct source_place *places;
	size_t count; /* at least 1 */
};

const struct source_places *symbols_lookup(struct module *module, uint64_t address);

void symbols_close_tables(struct module *module);
void symbols_forget(struct module *module);

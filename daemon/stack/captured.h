/*
 * A stack as it was captured: addresses, and references to the modules that give them meaning.
 * A table keeps one object for each distinct stack of a process.
 */
#pragma once

#include "stack/process_view.h"
#include "stack/unwind.h"

enum site_kind {
	SITE_RETURN, /* the instruction after a call */
	SITE_EXACT,
	SITE_PYTHON,
};

/* One frame. It has no padding, since arrays of these are compared as bytes. */
struct site {
	union {
		uint64_t address;
		struct python_code *code;
	};
	uint32_t kind;
	uint32_t line; /* in Python */
};

struct site_list {
	uint64_t truncated;
	struct site sites[STACK_MAX_FRAMES];
	size_t count;
};

struct stack_table {
	struct captured_stack *stacks;
	size_t sweep_at;
};

/* Returns a reference. Stacks that nobody else holds are forgotten as the table fills. */
struct stack *stack_table_intern(struct stack_table *table, const struct site_list *list,
				 const struct range_map *map, struct process_view *view);
void stack_table_clear(struct stack_table *table);

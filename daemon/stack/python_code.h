/* The names and line table of one Python code object. Shared by reference count. */
#pragma once

#include "bpf/python.h"
#include "event/event.h"

struct python_code {
	uint32_t references;
	uint32_t first_line;
	char *file; /* each is NULL if it could not be read */
	char *function;
	uint8_t *line_table;
	size_t line_table_size;
};

/* `texts` has the bytes that the record points to, as far as they came. They are copied. */
struct python_code *python_code_new(const struct python_code_record *record,
				    const struct block *texts);
struct python_code *python_code_hold(struct python_code *code);
void python_code_drop(struct python_code *code);
/* The line of the instruction at this index, counted in code units, or 0 if it has none. */
uint32_t python_code_line(const struct python_code *code, int32_t instruction);

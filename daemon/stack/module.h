/*
 * One mapped file, held open and shared by reference count among spaces and stacks. Answers are
 * kept with the module. The tables that they come from are closed when the cache is over budget.
 */
#pragma once

#include "stack/elf_reader.h"
#include "stack/process_view.h"
#include "stack/space.h"

#include <uthash.h>

#define MODULE_MAX_SEGMENTS 8

struct module_segment {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

struct module {
	struct module_cache *cache;
	struct process_view *view; /* of the first process that mapped it */
	uint32_t references;
	int fd; /* -1 if it could not be opened */
	char *path;
	const char *name;
	struct stat status;
	struct build_id build_id;
	struct module_segment segments[MODULE_MAX_SEGMENTS]; /* the executable ones */
	size_t segment_count;

	struct python_process python; /* its `runtime` is 0 unless this is the interpreter */

	struct unwind_rule *rules;
	struct symbol *symbols;
	struct cfi_tables *cfi;
	struct debug_tables *debug;
	size_t table_bytes;
	struct module *prev, *next; /* among those with open tables, least recently used first */

	char *key; /* NULL once the file has been rewritten, and a new module has taken over */
	UT_hash_handle hh;
};

/* A reference to the module behind a mapping, or NULL for anonymous code. */
struct module *module_get(struct module_cache *cache, struct process_view *view, int32_t pid,
			  const struct code_mapping *mapping);
struct module *module_hold(struct module *module);
void module_drop(struct module *module);

/* What to subtract from an address in this mapping to get the address that the file uses. */
uint64_t module_bias(const struct module *module, const struct code_mapping *mapping);
/* Whether the file is open, and still has the contents that were mapped. */
bool module_readable(const struct module *module);
/* Notes a use of its tables, which grew by `bytes`. May close those of other modules. */
void module_used(struct module *module, size_t bytes);
/* Gives it a new epoch, unless it is NULL, and tells the probes. */
void module_cache_publish_python(struct module_cache *cache, int32_t pid,
				 struct python_process *process);
/* Closes tables until the cache is within its budget. */
void module_cache_trim(struct module_cache *cache);

/* Finds the watched functions in one library file, and plans their probes. */
#pragma once

#include "attach/elf/elf_file.h"
#include "attach/tracer.h"
#include "bpf/sites.h"

struct placed_site {
	uint64_t offset; /* in the file */
	bool at_return;
	struct site site;
};

struct survey {
	/* By offset, with the return probes last, and entries before exits. */
	struct placed_site *sites;
	size_t count;
	size_t capacity;
	bool incomplete; /* a function that creates or releases was left out */
	/* Lists of function names, or NULL. */
	char *without_entry;
	char *without_exit;
};

struct survey_request {
	const struct tracer_options *options;
	struct elf_file *file;
	enum api_library library;
	/* Its executable mapping, by file offset. */
	uint64_t code_offset;
	uint64_t code_size;
	bool checkpoint_calls; /* only those, in place of all the others */
};

void survey_library(const struct survey_request *request, struct survey *survey);
void survey_free(struct survey *survey);
/*
 * If `offset` is in an exported function that is watched, and comes before its entry probe: the
 * site that an entry probe there would have.
 */
bool survey_before_entry(const struct survey_request *request, uint64_t offset, struct site *site);

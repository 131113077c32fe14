/*
 * Opens untrusted ELF files for libdw. What is small is read into memory. What is large is mapped,
 * so that only the pages in use cost anything, and must be touched only under a truncation guard.
 */
#pragma once

#include "base/base.h"

#include <gelf.h>
#include <signal.h>

#define BUILD_ID_LIMIT 64

struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[BUILD_ID_LIMIT];
};

/* NULL unless it is a 64-bit ELF file. The caller keeps `fd` open until elf_end(). */
Elf *elf_reader_open(int fd);
/*
 * The same, for reading the sections whose names begin with `prefix`. NULL if there are none, or
 * if they would expand past the limit. Adds an estimate of the memory needed to `cost`.
 */
Elf *elf_reader_open_sections(int fd, const char *prefix, size_t *cost);

void elf_reader_build_id(Elf *elf, struct build_id *id);
bool build_id_equal(const struct build_id *a, const struct build_id *b);

/* Between these two, pages cut from the end of a mapped file read as zeros. */
void truncation_guard_begin(struct sigaction *saved);
void truncation_guard_end(const struct sigaction *saved);

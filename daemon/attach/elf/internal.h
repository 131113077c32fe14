/* What the parts of the ELF reader share. The `struct elf_file` owns everything below it. */
#pragma once

#include "attach/elf/elf_file.h"

#include <gelf.h>

#define ELF_MAX_SEGMENTS    64
#define ELF_MAX_SYMBOLS     (1U << 18)
#define ELF_MAX_STRINGS     (16U << 20)
#define ELF_MAX_RELOCATIONS (1U << 19)
#define ELF_CACHED_BLOCKS   64

struct block;

/* The entries of the dynamic segment that are used here; 0 for one that is missing. */
struct dynamic {
	uint64_t soname, strings, strings_size, symbols, versions, hash, gnu_hash;
	uint64_t rela, rela_size, relative_count, plt_rela, plt_rela_size, relr, relr_size;
};

/* A word that the loader fills in with an address. */
struct pointer {
	uint64_t address;
	uint64_t target; /* 0 if another file or a resolver decides */
	uint32_t symbol; /* 0 for none */
};

struct pointers {
	struct pointer *items; /* by address */
	size_t count, capacity;
};

struct elf_file {
	int fd;
	Elf *elf;
	struct code code;
	size_t segment_count;
	GElf_Phdr segments[ELF_MAX_SEGMENTS];
	struct block *blocks[ELF_CACHED_BLOCKS];
	struct dynamic dynamic;
	char soname[256];
	char build_id[129];

	bool symbols_read;
	size_t symbol_count;
	const Elf64_Sym *symbols;
	const Elf64_Half *versions;
	const char *strings;

	bool imports_read;
	struct pointers imports;
};

/* image.c: the file by virtual address. */
const GElf_Phdr *image_segment(const struct elf_file *file, uint64_t address);
const GElf_Phdr *image_segment_of_type(const struct elf_file *file, uint32_t type);
bool image_is_code(const struct elf_file *file, uint64_t address);
/* The result lasts until the next read, and has 16 bytes or more unless the segment ends. */
const uint8_t *image_read(struct elf_file *file, uint64_t address, size_t *size);
bool image_copy(struct elf_file *file, uint64_t address, void *buffer, size_t size);
/* The result lasts until the file is closed. */
const void *image_table(struct elf_file *file, uint64_t address, uint64_t size, Elf_Type type);

/* symbols.c */
const Elf64_Sym *symbols_at(struct elf_file *file, size_t index);
const char *symbols_name(const struct elf_file *file, const Elf64_Sym *symbol);
bool symbols_bounds(struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end);

/* unwind.c */
bool unwind_bounds(struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end);

/* pointers.c: only the GOT, unless `with_data`. The caller frees `items`. */
struct pointers pointers_read(struct elf_file *file, bool with_data);
const struct pointer *pointers_find(const struct pointers *pointers, uint64_t address);

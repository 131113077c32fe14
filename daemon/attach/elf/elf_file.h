/*
 * An untrusted ELF file, read for what probes need. It is read, never mapped, so that a file cut
 * short underneath it cannot kill the tracer. Strings live as long as the `struct elf_file`.
 */
#pragma once

#include "attach/place/plan.h"

struct elf_file;

/* Borrows `fd` until elf_file_close. NULL if it is no 64-bit ELF file of a known machine. */
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);

/*
 * These two read only a few headers, because they run for every library that a process maps.
 * Each gives NULL if the file has none.
 */
const char *elf_file_soname(struct elf_file *file);
const char *elf_file_build_id(struct elf_file *file); /* in hex */

const struct code *elf_file_code(struct elf_file *file);
/* Where a virtual address is in the file, as uprobes want it. */
bool elf_file_offset(struct elf_file *file, uint64_t address, uint64_t *offset);
/* The inverse, for code. */
bool elf_file_address(struct elf_file *file, uint64_t offset, uint64_t *address);

/* The address of an exported function or object, in its default version; 0 if there is none. */
uint64_t elf_file_symbol(struct elf_file *file, const char *name);
/* Visits each exported function, once for each of its symbol versions. */
void elf_file_each_export(struct elf_file *file,
			  void (*visit)(void *context, const char *name, uint64_t address),
			  void *context);

/* Data that has the form of a libfabric table: its own size, then code pointers or NULL. */
struct ops_table {
	uint64_t address;
	uint32_t size;
	const uint64_t *slots; /* size / 8 - 1 addresses; 0 for NULL or another file's function */
};

void elf_file_each_ops_table(struct elf_file *file,
			     void (*visit)(void *context, const struct ops_table *table),
			     void *context);

/*
 * For a dynamic loader: visits emulated instructions of which one runs after new libraries are
 * mapped and before their constructors, at start-up and in dlopen, and after dlclose.
 */
void elf_file_each_loader_gate(struct elf_file *file,
			       void (*visit)(void *context, uint64_t address), void *context);

/* Where a C library's fork can be gated, for kernels that cannot hold a new child themselves. */
#pragma once

#include "attach/elf/elf_file.h"

/*
 * Visits emulated instructions, of which a child passes one before fork returns. The parent passes
 * them too. Visits none in a file that has no fork.
 */
void elf_file_each_fork_gate(struct elf_file *file, void (*visit)(void *context, uint64_t address),
			     void *context);

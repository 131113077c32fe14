/* Reads the line table and the tree of inlined calls for one address. */
#pragma once

#include "stack/symbols.h"

#include <elfutils/libdw.h>

/* Fills from 1 to INLINE_LIMIT zeroed places, whose strings the caller frees. Adds to `cost` what
 * libdw may have allocated. */
size_t source_lines_lookup(Dwarf *dwarf, uint64_t address, struct source_place *places,
			   size_t *cost);

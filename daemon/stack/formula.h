/* Evaluates the formulas of an unwind rule against one frame and the copied stack. */
#pragma once

#include "stack/cfi.h"
#include "stack/space.h"

/* Each returns false if the answer is not in the sample. */
bool sample_read(const struct stack_sample *sample, uint64_t address, uint64_t *value);
/* `registers` has REGISTER_CFA too. */
bool formula_evaluate(const struct formula *formula, const struct stack_sample *sample,
		      const uint64_t *registers, uint64_t *value);

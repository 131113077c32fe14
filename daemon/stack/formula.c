#include "stack/formula.h"

#include <dwarf.h>
#include <string.h>

#define DEPTH_LIMIT 16

bool sample_read(const struct stack_sample *sample, uint64_t address, uint64_t *value)
{
	for (size_t i = 0; i < sample->piece_count; i++) {
		const struct memory_piece *piece = &sample->pieces[i];
		uint64_t offset = address - piece->address;

		if (offset < piece->size && piece->size - offset >= sizeof(*value)) {
			memcpy(value, piece->bytes + offset, sizeof(*value));
			return true;
		}
	}
	return false;
}

/* The operations that take nothing from the stack. */
static bool operand(const struct operation *operation, const uint64_t *registers, uint64_t *value)
{
	uint8_t code = operation->code;

	if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
		*value = code - DW_OP_lit0;
	else if (code >= DW_OP_const1u && code <= DW_OP_consts)
		*value = operation->first;
	else if (code >= DW_OP_breg0 && code < DW_OP_breg0 + REGISTER_COUNT)
		*value = registers[code - DW_OP_breg0] + operation->first;
	else if (code == DW_OP_bregx && operation->first < REGISTER_COUNT)
		*value = registers[operation->first] + operation->second;
	else if (code == DW_OP_call_frame_cfa)
		*value = registers[REGISTER_CFA];
	else
		return false;
	return true;
}

/* Those that compilers use for realigned stacks and linkers for the PLT. */
static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
	switch (code) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left = right < 64 ? *left << right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	case DW_OP_drop:
		return true;
	default:
		return false;
	}
}

bool formula_evaluate(const struct formula *formula, const struct stack_sample *sample,
		      const uint64_t *registers, uint64_t *value)
{
	uint64_t stack[DEPTH_LIMIT];
	size_t depth = 0;

	if (!formula->operation_count) {
		*value = registers[formula->base] + formula->offset;
		return true;
	}
	for (size_t i = 0; i < formula->operation_count; i++) {
		const struct operation *operation = &formula->operations[i];

		if (depth < DEPTH_LIMIT && operand(operation, registers, &stack[depth])) {
			depth++;
		} else if (depth && operation->code == DW_OP_plus_uconst) {
			stack[depth - 1] += operation->first;
		} else if (depth && operation->code == DW_OP_deref) {
			if (!sample_read(sample, stack[depth - 1], &stack[depth - 1]))
				return false;
		} else if (depth >= 2 &&
			   combine(operation->code, &stack[depth - 2], stack[depth - 1])) {
			depth--;
		} else {
			return false;
		}
	}
	if (depth)
		*value = stack[depth - 1];
	return depth > 0;
}

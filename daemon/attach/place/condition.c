/* Decides the conditions of cmov and setcc, or turns them into a guard for the probe. */
#include "attach/place/run.h"

struct guard guard_negated(struct guard guard)
{
	if (guard.kind == GUARD_FLAGS)
		guard.mask = ~guard.mask & UINT32_MAX;
	else if (guard.kind != GUARD_ALWAYS)
		guard.kind = guard.kind == GUARD_ZERO ? GUARD_NONZERO : GUARD_ZERO;
	return guard;
}

static bool holds_for(const struct run *run, uint32_t condition, uint64_t left, uint64_t right)
{
	uint64_t mask = run->compared_mask, sign = mask ^ mask >> 1;
	bool is_test = run->flags == FLAGS_OF_TEST;
	uint64_t result = (is_test ? left & right : left - right) & mask;
	unsigned flags = (result ? 0 : FLAG_ZERO) | (result & sign ? FLAG_SIGN : 0) |
			 (__builtin_parity(result & 0xff) ? 0 : FLAG_PARITY);

	if (!is_test && left < right)
		flags |= FLAG_CARRY;
	if (!is_test && ((left ^ right) & (left ^ result) & sign))
		flags |= FLAG_OVERFLOW;
	return condition >> flags & 1;
}

static bool is_plain(const struct value *value, bool is_constant)
{
	if (is_constant)
		return value->base == BASE_CONSTANT && !value->loads;
	return value->base < REG_GENERAL_COUNT && !value->loads && !value->offsets[0] &&
	       !value->is_signed;
}

/*
 * A guard can ask whether some bits of a register are zero. That covers a test of bits, and the
 * comparisons with 0 and 1 that ask whether the register is zero or negative.
 */
static bool guard_on_register(const struct run *run, uint32_t condition, struct guard *guard)
{
	size_t side = is_plain(&run->compared[0], true);
	const struct value *reg = &run->compared[side], *other = &run->compared[!side];
	uint64_t mask = run->compared_mask, sign = mask ^ mask >> 1, number = other->offsets[0];
	const uint64_t samples[] = { 0, 1, 2, 3, sign - 1, sign, sign + 1, mask };
	bool with_itself = run->flags == FLAGS_OF_TEST && value_equals(reg, other);
	unsigned outcomes = 0;

	if (!is_plain(reg, false) || !(with_itself || is_plain(other, true)) ||
	    condition == WHEN_PARITY || condition == ~WHEN_PARITY)
		return false;
	*guard = (struct guard){ GUARD_ZERO, reg->base, UINT64_MAX >> (64 - 8 * reg->width) };
	if (run->flags == FLAGS_OF_TEST && !with_itself) {
		guard->kind = condition == WHEN_ZERO ? GUARD_ZERO : GUARD_NONZERO;
		guard->mask &= number;
		return condition == WHEN_ZERO || condition == ~WHEN_ZERO;
	}
	if (!with_itself && number > 1)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		uint64_t right = with_itself ? samples[i] : number;

		outcomes |= (side ? holds_for(run, condition, right, samples[i])
				  : holds_for(run, condition, samples[i], right))
			    << i;
	}
	if (!(outcomes & 1)) {
		guard->kind = GUARD_NONZERO;
		outcomes ^= 0xff;
	}
	if (outcomes == 0x1f)
		guard->mask &= sign;
	return outcomes == 0x01 || outcomes == 0x1f;
}

static bool guard_equals(struct guard a, struct guard b)
{
	return a.kind == b.kind && a.reg == b.reg && a.mask == b.mask;
}

bool run_decide(struct run *run, uint32_t condition, bool *holds)
{
	struct guard guard = { .kind = GUARD_FLAGS, .mask = condition };

	if (run->flags == FLAGS_UNKNOWN)
		return false;
	if (run->flags != FLAGS_AT_START) {
		if (is_plain(&run->compared[0], true) && is_plain(&run->compared[1], true)) {
			*holds = holds_for(run, condition, run->compared[0].offsets[0],
					   run->compared[1].offsets[0]);
			return true;
		}
		if (!guard_on_register(run, condition, &guard))
			return false;
	}
	if (run->assumed.kind == GUARD_ALWAYS && run->may_assume)
		run->assumed = run->assumption ? guard : guard_negated(guard);
	*holds = guard_equals(run->assumed, guard);
	return *holds || guard_equals(run->assumed, guard_negated(guard));
}

/* Coarse knowledge that holds across a whole function: above all, where its frame is. */
#include "attach/place/planner.h"

#include <string.h>

#define MAX_CASES 1024

static struct fact fact_of_kind(enum fact_kind kind)
{
	return (struct fact){ .kind = kind };
}

bool fact_may_be_stack(struct fact fact)
{
	return fact.kind == FACT_STACK || fact.kind == FACT_MAYBE_STACK;
}

static bool is_in_file(struct fact fact)
{
	return fact.kind == FACT_FILE || fact.kind == FACT_IN_FILE;
}

bool fact_is_harmless(struct fact fact)
{
	return fact.kind == FACT_HARMLESS || fact.kind == FACT_DEAD || fact.kind == FACT_LOADED ||
	       is_in_file(fact);
}

/* What holds for a value that is one of these, or is computed from them. */
static struct fact blur(struct fact a, struct fact b)
{
	if (fact_may_be_stack(a) || fact_may_be_stack(b))
		return fact_of_kind(FACT_MAYBE_STACK);
	return fact_of_kind(fact_is_harmless(a) && fact_is_harmless(b) ? FACT_HARMLESS : FACT_ANY);
}

static struct fact add_unknown(struct fact a, struct fact b)
{
	struct fact base = b.kind == FACT_FILE || !is_in_file(a) ? b : a;

	if (!is_in_file(base) || fact_may_be_stack(a) || fact_may_be_stack(b))
		return blur(a, b);
	base.kind = FACT_IN_FILE;
	return base;
}

static struct fact add_constant(struct fact fact, int64_t amount)
{
	if (!amount || fact.kind == FACT_IN_FILE)
		return fact;
	if (fact.kind == FACT_INITIAL || fact.kind == FACT_MEMBER)
		return (struct fact){ fact.offset, FACT_MEMBER };
	if ((fact.kind == FACT_STACK || fact.kind == FACT_FILE) &&
	    !__builtin_add_overflow(fact.offset, amount, &fact.offset))
		return fact;
	return blur(fact, fact);
}

static struct fact of_register(const struct facts *facts, uint8_t reg)
{
	if (reg == REG_FILE)
		return fact_of_kind(FACT_FILE);
	return reg <= REG_TEMPORARY ? facts->registers[reg] : fact_of_kind(FACT_ANY);
}

static struct fact of_sum(const struct facts *facts, const struct operand *operand)
{
	struct fact sum = add_constant(of_register(facts, operand->reg), operand->offset);

	if (operand->index == REG_NONE)
		return sum;
	return add_unknown(sum, of_register(facts, operand->index));
}

static bool slot_is_listed(const struct facts *facts, int32_t offset)
{
	if (facts->slot_count > FACT_SLOTS)
		return true;
	for (size_t i = 0; i < facts->slot_count; i++)
		if (facts->slots[i] == offset)
			return true;
	return false;
}

static bool list_slot(struct facts *facts, int32_t offset)
{
	if (slot_is_listed(facts, offset))
		return false;
	if (facts->slot_count < FACT_SLOTS)
		facts->slots[facts->slot_count] = offset;
	facts->slot_count++;
	return true;
}

struct fact facts_of(const struct facts *facts, const struct operand *operand)
{
	struct fact sum = of_sum(facts, operand);

	if (operand->kind == OPERAND_CONSTANT || operand->width < 8)
		return fact_of_kind(FACT_HARMLESS);
	if (operand->kind != OPERAND_MEMORY)
		return sum;
	if (sum.kind == FACT_FILE)
		return (struct fact){ sum.offset, FACT_LOADED };
	if (sum.kind == FACT_IN_FILE)
		return fact_of_kind(FACT_HARMLESS);
	if (sum.kind == FACT_STACK ? slot_is_listed(facts, sum.offset)
				   : sum.kind == FACT_MAYBE_STACK && facts->slot_count)
		return fact_of_kind(FACT_MAYBE_STACK);
	return fact_of_kind(FACT_ANY);
}

void facts_start(const struct abi *abi, struct facts *facts)
{
	memset(facts, 0, sizeof(*facts));
	for (int reg = 0; reg < REG_GENERAL_COUNT; reg++)
		facts->registers[reg] = (struct fact){ reg, FACT_INITIAL };
	facts->registers[abi->stack_pointer] = fact_of_kind(FACT_STACK);
}

static struct fact compute(const struct facts *facts, const struct op *op)
{
	struct fact to = facts_of(facts, &op->to), from = facts_of(facts, &op->from);
	bool by_constant = op->from.kind == OPERAND_CONSTANT;

	if (op->to.width < 8)
		return op->to.width == 4 || op->to.kind == OPERAND_MEMORY
			       ? fact_of_kind(FACT_HARMLESS)
			       : blur(of_register(facts, op->to.reg), to);
	if (op->kind == OP_MOVE)
		return from;
	if (op->kind == OP_ADD)
		return by_constant ? add_constant(to, op->from.offset) : add_unknown(to, from);
	if (op->kind == OP_SUB && by_constant)
		return add_constant(to, -(uint64_t)op->from.offset);
	return blur(to, from);
}

/* Setting up a frame pointer takes no variable's address. Any other copy of an address may. */
static void note_exposure(const struct abi *abi, struct facts *facts, const struct op *op,
			  struct fact value)
{
	int32_t offset = value.kind == FACT_STACK ? value.offset : INT32_MIN;

	if (value.kind == FACT_MAYBE_STACK) {
		struct fact base = add_constant(of_register(facts, op->from.reg), op->from.offset);

		/* Unless it is an element of an array, it was noted when it was first made. */
		if (op->from.kind != OPERAND_SUM || base.kind != FACT_STACK)
			return;
		offset = base.offset;
	}
	if (op->to.kind == OPERAND_SUM && op->to.reg == abi->stack_pointer)
		return;
	if (op->to.kind == OPERAND_SUM && op->to.reg == abi->frame_pointer && offset == -8)
		return;
	if (offset < facts->exposed)
		facts->exposed = offset;
}

static void apply(const struct abi *abi, struct facts *facts, const struct op *op)
{
	struct fact value, place;

	if ((op->kind == OP_COMPARE || op->kind == OP_SUB) && op->from.kind == OPERAND_CONSTANT &&
	    (uint64_t)op->from.offset < MAX_CASES)
		facts->compared = op->from.offset + 1;
	if (op->kind == OP_COMPARE || op->kind == OP_TEST)
		return;
	value = compute(facts, op);
	if (fact_may_be_stack(value))
		note_exposure(abi, facts, op, value);
	if (op->to.kind == OPERAND_SUM && op->to.reg <= REG_TEMPORARY)
		facts->registers[op->to.reg] = value;
	if (op->to.kind != OPERAND_MEMORY || !fact_may_be_stack(value))
		return;
	place = of_sum(facts, &op->to);
	if (place.kind == FACT_STACK)
		list_slot(facts, place.offset);
	else if (place.kind == FACT_MAYBE_STACK)
		facts->slot_count = FACT_SLOTS + 1;
}

void facts_step(const struct abi *abi, struct facts *facts, const struct insn *insn)
{
	if (insn->clobbers_flags)
		facts->compared = 0;
	for (size_t i = 0; i < insn->op_count; i++)
		apply(abi, facts, &insn->ops[i]);
	for (int reg = 0; insn->clobbered >> reg; reg++)
		if (insn->clobbered >> reg & 1)
			facts->registers[reg] = blur(facts->registers[reg], fact_of_kind(FACT_ANY));
	if (insn->flow != FLOW_CALL)
		return;
	for (int reg = 0; reg < REG_GENERAL_COUNT; reg++)
		if (!(abi->preserved >> reg & 1))
			facts->registers[reg] = fact_of_kind(FACT_DEAD);
	facts->registers[abi->result] = fact_of_kind(FACT_ANY);
	facts->compared = facts->cases = 0;
}

void facts_branch(struct facts *facts, const struct insn *insn, bool taken)
{
	uint32_t condition = taken ? insn->taken.mask : ~insn->taken.mask;

	if (condition == (WHEN_CARRY | WHEN_ZERO))
		facts->cases = facts->compared;
	else
		facts->cases = condition == WHEN_CARRY && facts->compared ? facts->compared - 1 : 0;
}

static bool merge_number(uint16_t *number, uint16_t other)
{
	if (!*number || *number == other)
		return false;
	*number = 0;
	return true;
}

bool facts_merge(struct facts *facts, const struct facts *other)
{
	bool changed = merge_number(&facts->compared, other->compared);

	changed |= merge_number(&facts->cases, other->cases);
	for (size_t reg = 0; reg < ARRAY_SIZE(facts->registers); reg++) {
		struct fact *fact = &facts->registers[reg], old = *fact;

		if (old.kind == other->registers[reg].kind &&
		    old.offset == other->registers[reg].offset)
			continue;
		*fact = blur(old, other->registers[reg]);
		changed |= fact->kind != old.kind;
	}
	for (size_t i = 0; i < other->slot_count && i < FACT_SLOTS; i++)
		changed |= list_slot(facts, other->slots[i]);
	if (other->slot_count > FACT_SLOTS && facts->slot_count <= FACT_SLOTS) {
		facts->slot_count = FACT_SLOTS + 1;
		changed = true;
	}
	if (other->exposed < facts->exposed) {
		facts->exposed = other->exposed;
		changed = true;
	}
	return changed;
}

#include "attach/place/run.h"

/* A write of this many bytes leaves nothing of a register's old value. */
#define WHOLE_REGISTER 4

static struct value constant(uint64_t number)
{
	return value_at(BASE_CONSTANT, number);
}

static bool is_constant(const struct value *value)
{
	return value->base == BASE_CONSTANT && !value->loads;
}

bool run_is_stack(const struct run *run, const struct value *address)
{
	return !address->loads &&
	       (address->base == BASE_FRAME || address->base == run->abi->stack_pointer);
}

static bool may_be_stack(const struct run *run, const struct value *value)
{
	return value->may_be_stack || run_is_stack(run, value);
}

static struct value unknown(void)
{
	return value_at(BASE_UNKNOWN, 0);
}

/* Something that is computed from `a` and `b`. */
static struct value mixed(const struct run *run, const struct value *a, const struct value *b)
{
	struct value value = unknown();

	value.may_be_stack = may_be_stack(run, a) || may_be_stack(run, b);
	value.in_file = !value.may_be_stack && (a->in_file || b->in_file);
	return value;
}

static uint64_t mask_of(unsigned width)
{
	return width >= 8 ? UINT64_MAX : (1ULL << 8 * width) - 1;
}

static uint64_t sign_of(unsigned width)
{
	return mask_of(width) ^ mask_of(width) >> 1;
}

static struct value cut(struct value value, unsigned width, bool is_signed)
{
	if (width >= 8)
		return value;
	if (is_constant(&value)) {
		uint64_t low = value.offsets[0] & mask_of(width);

		return constant(is_signed ? (low ^ sign_of(width)) - sign_of(width) : low);
	}
	if (value.width < width)
		return value.is_signed && !is_signed ? unknown() : value;
	value.width = width;
	value.is_signed = is_signed;
	value.may_be_stack = value.in_file = false;
	return value;
}

/* The sum, right in its low `width` bytes. */
static struct value add(const struct run *run, struct value value, uint64_t amount, unsigned width)
{
	if (amount && value.width < width)
		return mixed(run, &value, &value);
	value.offsets[value.loads] = value.offsets[value.loads] + amount;
	return value;
}

static struct value read_register(const struct run *run, uint8_t reg)
{
	struct value file = value_at(REG_FILE, 0);

	file.in_file = true;
	if (reg == REG_FILE)
		return file;
	return reg < REG_COUNT ? run->registers[reg] : unknown();
}

static struct value sum_of(const struct run *run, const struct operand *operand, unsigned width)
{
	struct value sum = add(run, read_register(run, operand->reg), operand->offset, width);
	struct value index = read_register(run, operand->index);

	return operand->index == REG_NONE ? sum : mixed(run, &sum, &index);
}

bool run_is_exposed(const struct run *run, const struct value *address, unsigned width)
{
	for (size_t i = 0; i < ARRAY_SIZE(run->exposed); i++) {
		const struct span *span = &run->exposed[i];

		if (span->start < span->end && address->offsets[0] > span->start - (int64_t)width &&
		    address->offsets[0] < span->end)
			return true;
	}
	return address->base != BASE_FRAME;
}

/* For a write at no known distance from the address. */
static bool may_overlap(const struct run *run, const struct write *write,
			const struct value *address, unsigned width)
{
	bool reads_stack = run_is_stack(run, address),
	     wrote_stack = run_is_stack(run, &write->address);

	if (reads_stack && wrote_stack)
		return true;
	if (reads_stack)
		return write->address.may_be_stack && run_is_exposed(run, address, width);
	if (wrote_stack)
		return address->may_be_stack;
	return address->in_file == write->address.in_file;
}

static struct value load(const struct run *run, const struct value *address, unsigned width)
{
	struct value value = *address, lost = unknown();

	/* What the stack holds may be the address of something else there. */
	lost.may_be_stack = may_be_stack(run, address) && width == 8;
	for (size_t i = run->write_count; i-- > 0;) {
		const struct write *write = &run->writes[i];
		int64_t distance;

		if (!value_distance(address, &write->address, &distance)) {
			if (may_overlap(run, write, address, width))
				return lost;
		} else if (distance == 0 && width <= write->width) {
			return write->value;
		} else if (distance > -(int64_t)width &&
			   (!write->width || distance < write->width)) {
			return lost;
		}
	}
	if (run->lost_writes || value.base == BASE_UNKNOWN || value.loads == 2 || value.width < 8)
		return lost;
	if (run->memory_changed &&
	    (!run_is_stack(run, address) || run_is_exposed(run, address, width)))
		return lost;
	value.offsets[++value.loads] = 0;
	value.width = width;
	value.in_file = false;
	value.may_be_stack = lost.may_be_stack;
	return value;
}

struct value run_read(const struct run *run, const struct operand *operand)
{
	struct value value;

	if (operand->kind == OPERAND_CONSTANT)
		return constant(operand->offset);
	if (operand->kind == OPERAND_UNKNOWN || !operand->width || operand->width > 8)
		return unknown();
	value = sum_of(run, operand, operand->kind == OPERAND_SUM ? operand->width : 8);
	if (operand->kind == OPERAND_SUM && operand->width == 1 &&
	    operand->reg == run->low_byte_reg)
		value = constant(run->low_byte);
	if (operand->kind == OPERAND_MEMORY)
		value = load(run, &value, operand->width);
	return cut(value, operand->width, operand->is_signed);
}

static void write_operand(struct run *run, const struct operand *to, struct value value)
{
	struct value *reg;

	if (to->width)
		value = cut(value, to->width, false);
	if (to->kind == OPERAND_MEMORY) {
		if (run->write_count == RUN_MAX_WRITES) {
			run->lost_writes = true;
			run->write_count = 0;
		}
		run->writes[run->write_count++] =
			(struct write){ sum_of(run, to, 8), value, to->width };
		return;
	}
	if (to->kind != OPERAND_SUM || to->reg >= REG_COUNT)
		return;
	reg = &run->registers[to->reg];
	if (to->width >= WHOLE_REGISTER) {
		*reg = value;
	} else if (is_constant(reg) && is_constant(&value)) {
		*reg = constant((reg->offsets[0] & ~mask_of(to->width)) | value.offsets[0]);
	} else {
		/* setcc is followed by an instruction that reads only the byte that it set. */
		*reg = unknown();
		run->low_byte_reg = is_constant(&value) ? to->reg : REG_NONE;
		run->low_byte = value.offsets[0];
		return;
	}
	if (run->low_byte_reg == to->reg)
		run->low_byte_reg = REG_NONE;
}

static struct value compute(const struct run *run, const struct op *op)
{
	struct value to = run_read(run, &op->to), from = run_read(run, &op->from);
	uint64_t left = to.offsets[0], right = from.offsets[0];

	if (op->kind == OP_OR && is_constant(&from) && !(~right & mask_of(op->to.width)))
		return from;
	if (op->kind == OP_ADD && is_constant(&to))
		return add(run, from, left, op->to.width);
	if (!is_constant(&from))
		return mixed(run, &to, &from);
	if (op->kind == OP_ADD || op->kind == OP_SUB)
		return add(run, to, op->kind == OP_ADD ? right : -right, op->to.width);
	if (!is_constant(&to))
		return mixed(run, &to, &from);
	switch (op->kind) {
	case OP_AND:
		return constant(left & right);
	case OP_OR:
		return constant(left | right);
	case OP_XOR:
		return constant(left ^ right);
	case OP_SHIFT_LEFT:
		return constant(left << (right & (op->to.width == 8 ? 63 : 31)));
	default:
		return unknown();
	}
}

void run_apply(struct run *run, const struct op *op)
{
	bool holds;

	if (op->kind == OP_COMPARE || op->kind == OP_TEST) {
		run->flags = op->kind == OP_TEST ? FLAGS_OF_TEST : FLAGS_OF_COMPARE;
		run->compared[0] = run_read(run, &op->to);
		run->compared[1] = cut(run_read(run, &op->from), op->to.width, false);
		run->compared_mask = mask_of(op->to.width);
	} else if (op->kind == OP_MOVE) {
		write_operand(run, &op->to, run_read(run, &op->from));
	} else if (op->kind == OP_SELECT && run_decide(run, op->condition, &holds)) {
		write_operand(run, &op->to, run_read(run, holds ? &op->from : &op->to));
	} else {
		write_operand(run, &op->to, compute(run, op));
	}
}

void run_step(struct run *run, const struct insn *insn)
{
	if (insn->clobbers_flags)
		run->flags = FLAGS_UNKNOWN;
	for (size_t i = 0; i < insn->op_count; i++)
		run_apply(run, &insn->ops[i]);
	for (int reg = 0; insn->clobbered >> reg; reg++)
		if (insn->clobbered >> reg & 1)
			run->registers[reg] =
				mixed(run, &run->registers[reg], &run->registers[reg]);
	if (insn->clobbered)
		run->low_byte_reg = REG_NONE;
	for (int reg = REG_FIRST_LANE; insn->clobbers_lanes && reg < REG_COUNT; reg++)
		run->registers[reg] = unknown();
}

void run_start(struct run *run, const struct abi *abi)
{
	*run = (struct run){ .abi = abi,
			     .exposed = { { INT32_MIN, 0 } },
			     .low_byte_reg = REG_NONE };
	for (int reg = 0; reg < REG_COUNT; reg++)
		run->registers[reg] = reg < REG_GENERAL_COUNT ? value_at(reg, 0) : unknown();
}

void run_skip_call(struct run *run)
{
	for (int reg = 0; reg < REG_COUNT; reg++)
		if (reg >= REG_GENERAL_COUNT || !(run->abi->preserved >> reg & 1))
			run->registers[reg] = unknown();
	run->flags = FLAGS_UNKNOWN;
	run->low_byte_reg = REG_NONE;
}

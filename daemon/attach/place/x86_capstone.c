/* The x86-64 instructions that are not emulated, through capstone. */
#include "attach/place/x86.h"

#include <capstone/capstone.h>
#include <stdlib.h>

struct register_name {
	uint8_t reg;
	uint8_t width; /* 0 for a register that is not followed */
	bool is_high_byte;
};

struct x86_capstone {
	csh handle;
	cs_insn *decoded;
	struct register_name names[X86_REG_ENDING];
};

static void name_registers(struct register_name *names)
{
	static const x86_reg classic[][4] = {
		{ X86_REG_AL, X86_REG_AX, X86_REG_EAX, X86_REG_RAX },
		{ X86_REG_DL, X86_REG_DX, X86_REG_EDX, X86_REG_RDX },
		{ X86_REG_CL, X86_REG_CX, X86_REG_ECX, X86_REG_RCX },
		{ X86_REG_BL, X86_REG_BX, X86_REG_EBX, X86_REG_RBX },
		{ X86_REG_SIL, X86_REG_SI, X86_REG_ESI, X86_REG_RSI },
		{ X86_REG_DIL, X86_REG_DI, X86_REG_EDI, X86_REG_RDI },
		{ X86_REG_BPL, X86_REG_BP, X86_REG_EBP, X86_REG_RBP },
		{ X86_REG_SPL, X86_REG_SP, X86_REG_ESP, X86_REG_RSP },
	};
	static const x86_reg numbered[] = { X86_REG_R8B, X86_REG_R8W, X86_REG_R8D, X86_REG_R8 };
	static const x86_reg high[] = { X86_REG_AH, X86_REG_DH, X86_REG_CH, X86_REG_BH };

	for (uint8_t i = 0; i < 8; i++) {
		for (int size = 0; size < 4; size++) {
			names[classic[i][size]] = (struct register_name){ i, 1 << size, false };
			names[numbered[size] + i] =
				(struct register_name){ 8 + i, 1 << size, false };
		}
	}
	for (uint8_t i = 0; i < 4; i++)
		names[high[i]] = (struct register_name){ i, 1, true };
	for (uint8_t i = 0; i < 16; i++)
		names[X86_REG_XMM0 + i] =
			(struct register_name){ REG_FIRST_LANE + 2 * i, 16, false };
}

struct x86_capstone *x86_capstone_new(void)
{
	struct x86_capstone *decoder = must_calloc(1, sizeof(*decoder));

	name_registers(decoder->names);
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) == CS_ERR_OK &&
	    cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
		decoder->decoded = cs_malloc(decoder->handle);
	return decoder;
}

void x86_capstone_free(struct x86_capstone *decoder)
{
	if (decoder->decoded)
		cs_free(decoder->decoded, 1);
	cs_close(&decoder->handle);
	free(decoder);
}

static uint8_t general_register(const struct x86_capstone *decoder, x86_reg reg)
{
	const struct register_name *name = &decoder->names[reg];

	return name->width && name->width <= 8 ? name->reg : REG_NONE;
}

static struct operand memory_operand(const struct x86_capstone *decoder, const cs_x86_op *from)
{
	const cs_insn *decoded = decoder->decoded;
	const x86_op_mem *memory = &from->mem;
	struct operand operand =
		operand_memory(general_register(decoder, memory->base), memory->disp, from->size);

	operand.index = general_register(decoder, memory->index);
	if (memory->base == X86_REG_RIP) {
		operand.reg = REG_FILE;
		operand.offset = (uint64_t)memory->disp + decoded->address + decoded->size;
	} else if (memory->segment == X86_REG_FS || memory->segment == X86_REG_GS ||
		   decoded->detail->x86.addr_size != 8 ||
		   (memory->index != X86_REG_INVALID && operand.index == REG_NONE)) {
		operand.reg = REG_NONE;
	}
	return operand;
}

static struct operand convert(const struct x86_capstone *decoder, unsigned position)
{
	const cs_x86 *x86 = &decoder->decoded->detail->x86;
	const cs_x86_op *from = &x86->operands[position];
	const struct register_name *name;

	if (position >= x86->op_count)
		return operand_unknown();
	if (from->type == X86_OP_IMM)
		return operand_constant(from->imm);
	if (from->type == X86_OP_MEM)
		return memory_operand(decoder, from);
	name = &decoder->names[from->reg];
	if (!name->width || name->is_high_byte)
		return operand_unknown();
	return operand_register(name->reg, name->width);
}

static void clobber(const struct x86_capstone *decoder, struct insn *insn, x86_reg reg)
{
	uint8_t general = general_register(decoder, reg);

	if (general != REG_NONE)
		insn->clobbered |= 1ULL << general;
	else if (reg != X86_REG_EFLAGS)
		insn->clobbers_lanes = true;
}

/* capstone's account of what is written has gaps, so the first operand always counts. */
static void describe_unknown(const struct x86_capstone *decoder, struct insn *insn)
{
	const cs_detail *detail = decoder->decoded->detail;

	insn->clobbers_flags = true;
	for (unsigned i = 0; i < detail->regs_write_count; i++)
		clobber(decoder, insn, detail->regs_write[i]);
	for (unsigned i = 0; i < detail->x86.op_count && insn->op_count < INSN_MAX_OPS; i++) {
		const cs_x86_op *operand = &detail->x86.operands[i];
		struct operand to = convert(decoder, i);

		if (i > 0 && !(operand->access & CS_AC_WRITE))
			continue;
		if (to.kind == OPERAND_MEMORY || (to.kind == OPERAND_SUM && to.width <= 8))
			insn_add(insn, OP_MIX, to, operand_unknown());
		else if (operand->type == X86_OP_REG)
			clobber(decoder, insn, operand->reg);
	}
}

static struct operand half(struct operand operand, int which)
{
	if (operand.kind == OPERAND_MEMORY)
		operand.offset = (uint64_t)operand.offset + 8 * which;
	else
		operand.reg += which;
	operand.width = 8;
	return operand;
}

/* Compilers pair two parameters in a vector register to store them at once. */
static bool describe_vector_move(unsigned id, struct operand to, struct operand from,
				 struct insn *insn)
{
	switch (id) {
	case X86_INS_MOVQ:
		insn_add(insn, OP_MOVE, half(to, 0), half(from, 0));
		if (to.width == 16)
			insn_add(insn, OP_MOVE, half(to, 1), operand_constant(0));
		return true;
	case X86_INS_PUNPCKLQDQ:
	case X86_INS_MOVLHPS:
		insn_add(insn, OP_MOVE, half(to, 1), half(from, 0));
		return true;
	case X86_INS_MOVAPS:
	case X86_INS_MOVUPS:
	case X86_INS_MOVDQA:
	case X86_INS_MOVDQU:
		insn_add(insn, OP_MOVE, half(to, 0), half(from, 0));
		insn_add(insn, OP_MOVE, half(to, 1), half(from, 1));
		return true;
	default:
		return false;
	}
}

static void pop(struct insn *insn, struct operand to)
{
	insn_add(insn, OP_MOVE, operand_register(RSP, 8), operand_sum(RSP, to.width, 8));
	insn_add(insn, OP_MOVE, to, operand_memory(RSP, -to.width, to.width));
}

static void extend_sign(struct insn *insn, struct operand to, struct operand from)
{
	from.is_signed = true;
	insn_add(insn, OP_MOVE, to, from);
}

static bool describe_move(unsigned id, struct operand to, struct operand from, struct insn *insn)
{
	switch (id) {
	case X86_INS_LEA:
		from.kind = OPERAND_SUM;
		from.width = to.width;
		/* fall through */
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
		insn_add(insn, OP_MOVE, to, from);
		return true;
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		extend_sign(insn, to, from);
		return true;
	case X86_INS_POP:
		pop(insn, to);
		return true;
	default:
		return to.width >= 8 && from.width >= 8 && from.kind != OPERAND_UNKNOWN &&
		       describe_vector_move(id, to, from, insn);
	}
}

static bool describe_arithmetic(unsigned id, struct operand to, struct operand from,
				struct insn *insn)
{
	static const struct {
		unsigned id;
		enum op_kind kind;
	} plain[] = {
		{ X86_INS_ADD, OP_ADD },     { X86_INS_SUB, OP_SUB },
		{ X86_INS_AND, OP_AND },     { X86_INS_OR, OP_OR },
		{ X86_INS_XOR, OP_XOR },     { X86_INS_SHL, OP_SHIFT_LEFT },
		{ X86_INS_CMP, OP_COMPARE }, { X86_INS_TEST, OP_TEST },
	};
	bool with_itself = to.kind == OPERAND_SUM && from.kind == OPERAND_SUM && to.reg == from.reg;
	struct operand temporary = operand_register(REG_TEMPORARY, 8);

	if (with_itself && (id == X86_INS_XOR || id == X86_INS_SUB)) {
		insn_add(insn, OP_MOVE, to, operand_constant(0));
	} else if (with_itself && id == X86_INS_SBB) {
		insn_add(insn, OP_MOVE, to, operand_constant(0));
		insn_add(insn, OP_SELECT, to, operand_constant(-1))->condition = WHEN_CARRY;
		insn_add(insn, OP_COMPARE, operand_unknown(), operand_unknown());
		return true;
	} else if (id == X86_INS_NEG) {
		insn_add(insn, OP_MOVE, temporary, to);
		insn_add(insn, OP_MOVE, to, operand_constant(0));
		temporary.width = to.width;
		insn_add(insn, OP_COMPARE, to, temporary);
		insn_add(insn, OP_SUB, to, temporary);
	} else if (id == X86_INS_INC || id == X86_INS_DEC) {
		insn_add(insn, OP_ADD, to, operand_constant(id == X86_INS_INC ? 1 : -1));
	} else if (id == X86_INS_NOT) {
		insn_add(insn, OP_XOR, to, operand_constant(-1));
	}
	for (size_t i = 0; !insn->op_count && i < ARRAY_SIZE(plain); i++)
		if (plain[i].id == id)
			insn_add(insn, plain[i].kind, to, from);
	insn->clobbers_flags = insn->op_count > 0;
	return insn->op_count > 0;
}

static bool describe_conditional(const cs_x86 *x86, struct operand to, struct operand from,
				 struct insn *insn)
{
	uint8_t row = x86->opcode[0] == 0x0f ? x86->opcode[1] & 0xf0 : 0;

	if (row != 0x40 && row != 0x90)
		return false;
	if (row == 0x90) {
		insn_add(insn, OP_MOVE, to, operand_constant(0));
		from = operand_constant(1);
	}
	insn_add(insn, OP_SELECT, to, from)->condition = x86_condition(x86->opcode[1]);
	return true;
}

/* Instructions whose operands do not show all that they do. */
static bool describe_implicit(const struct x86_capstone *decoder, struct operand first,
			      struct insn *insn)
{
	uint8_t opcode = decoder->decoded->detail->x86.opcode[0];

	switch (decoder->decoded->id) {
	case X86_INS_NOP:
	case X86_INS_PAUSE:
	case X86_INS_VZEROUPPER:
	case X86_INS_PREFETCHT0:
	case X86_INS_PREFETCHW:
		return true;
	case X86_INS_PUSH:
		x86_push(insn, first);
		return true;
	case X86_INS_LEAVE:
		insn_add(insn, OP_MOVE, operand_register(RSP, 8), operand_register(RBP, 8));
		pop(insn, operand_register(RBP, 8));
		return true;
	case X86_INS_CDQE:
		extend_sign(insn, operand_register(RAX, 8), operand_register(RAX, 4));
		return true;
	case X86_INS_CMPXCHG:
	case X86_INS_CMPXCHG16B:
		insn->clobbered |= 1 << RAX | 1 << RDX;
		return false;
	case X86_INS_XCHG:
	case X86_INS_XADD:
		if (decoder->decoded->detail->x86.operands[1].type == X86_OP_REG)
			clobber(decoder, insn, decoder->decoded->detail->x86.operands[1].reg);
		return false;
	default:
		break;
	}
	if (opcode < 0xa4 || opcode > 0xaf || (opcode & 0xfe) == 0xa8)
		return false;
	/* A string instruction; of these, movs and stos write. */
	if ((opcode & 0xfe) == 0xa4 || (opcode & 0xfe) == 0xaa)
		insn_add(insn, OP_MOVE, operand_memory(RDI, 0, 0), operand_unknown());
	else
		insn->clobbered |= 1 << RAX;
	insn->clobbered |= 1 << RDI | 1 << RSI | 1 << RCX;
	insn->clobbers_flags = true;
	return true;
}

static enum flow flow_of(const struct x86_capstone *decoder)
{
	switch (decoder->decoded->id) {
	case X86_INS_JMP:
		return FLOW_JUMP;
	case X86_INS_CALL:
	case X86_INS_SYSCALL:
		return FLOW_CALL;
	case X86_INS_RET:
		return FLOW_RETURN;
	case X86_INS_UD2:
	case X86_INS_HLT:
	case X86_INS_INT3:
	case X86_INS_LJMP:
		return FLOW_STOP;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_XBEGIN:
		return FLOW_BRANCH;
	default:
		return cs_insn_group(decoder->handle, decoder->decoded, CS_GRP_JUMP) ? FLOW_BRANCH
										     : FLOW_NEXT;
	}
}

bool x86_capstone_decode(struct x86_capstone *decoder, const uint8_t *bytes, size_t size,
			 struct insn *insn)
{
	const cs_insn *decoded = decoder->decoded;
	uint64_t address = insn->address;
	struct operand to, from;

	if (!decoded || !cs_disasm_iter(decoder->handle, &bytes, &size, &address, decoder->decoded))
		return false;
	to = convert(decoder, 0);
	from = convert(decoder, 1);
	insn->size = decoded->size;
	insn->flow = flow_of(decoder);
	if (insn->flow == FLOW_BRANCH)
		insn->clobbered = 1 << RAX | 1 << RCX;
	if (insn->flow != FLOW_NEXT) {
		insn->target = to;
		return true;
	}
	if (describe_implicit(decoder, to, insn))
		return true;
	if (to.kind == OPERAND_UNKNOWN ||
	    !(describe_move(decoded->id, to, from, insn) ||
	      describe_arithmetic(decoded->id, to, from, insn) ||
	      describe_conditional(&decoded->detail->x86, to, from, insn)))
		describe_unknown(decoder, insn);
	return true;
}

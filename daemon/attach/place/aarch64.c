/*
 * aarch64 instructions, by their encoding classes. capstone 4 stops at Armv8.0, so it rejects the
 * atomics of every current server, whereas a class says what a new instruction can write.
 */
#include "attach/place/insn.h"

#include <string.h>

#define SP_OR_ZERO 31

static uint32_t bits(uint32_t word, int high, int low)
{
	return word >> low & ((2U << (high - low)) - 1);
}

static int64_t signed_bits(uint32_t word, int high, int low)
{
	int64_t sign = 1LL << (high - low);

	return (bits(word, high, low) ^ sign) - sign;
}

static uint8_t data_width(uint32_t word)
{
	return word >> 31 ? 8 : 4;
}

static struct operand source(uint32_t reg, uint8_t width)
{
	return reg == SP_OR_ZERO ? operand_constant(0) : operand_register(reg, width);
}

static void write_register(struct insn *insn, uint32_t reg, uint8_t width, struct operand from)
{
	if (reg != SP_OR_ZERO)
		insn_add(insn, OP_MOVE, operand_register(reg, width), from);
}

static void clobber(struct insn *insn, uint32_t reg)
{
	if (reg != SP_OR_ZERO)
		insn->clobbered |= 1ULL << reg;
}

static uint32_t condition_mask(uint32_t condition)
{
	const uint32_t v = 0xaaaa, c = 0xcccc, z = 0xf0f0, n = 0xff00;
	const uint32_t masks[] = { z, c, n, v, c & ~z, ~(n ^ v), ~(n ^ v) & ~z, ~0U };
	uint32_t mask = masks[condition >> 1];

	return (condition & 1 && condition != 15 ? ~mask : mask) & 0xffff;
}

static void transfer(struct insn *insn, enum flow flow, int64_t distance)
{
	insn->flow = flow;
	insn->emulated = true;
	insn->target = operand_constant(insn->address + distance * 4);
}

/* All of these are emulated, except the forms that authenticate their target. */
static void decode_control(uint32_t word, struct insn *insn)
{
	enum guard_kind test = word >> 24 & 1 ? GUARD_NONZERO : GUARD_ZERO;
	uint8_t reg = bits(word, 4, 0);

	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		transfer(insn, word >> 31 ? FLOW_CALL : FLOW_JUMP, signed_bits(word, 25, 0));
	} else if ((word & 0xff000000) == 0x54000000) { /* b.cond, bc.cond */
		transfer(insn, FLOW_BRANCH, signed_bits(word, 23, 5));
		insn->taken = (struct guard){ GUARD_FLAGS, 0, condition_mask(bits(word, 3, 0)) };
		insn->emulated = !(word & 0x10);
	} else if ((word & 0x7e000000) == 0x34000000) { /* cbz, cbnz */
		transfer(insn, FLOW_BRANCH, signed_bits(word, 23, 5));
		insn->taken = (struct guard){ test, reg, word >> 31 ? UINT64_MAX : UINT32_MAX };
		insn->emulated = reg != SP_OR_ZERO;
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		transfer(insn, FLOW_BRANCH, signed_bits(word, 18, 5));
		insn->taken =
			(struct guard){ test, reg, 1ULL << (word >> 31 << 5 | bits(word, 23, 19)) };
		insn->emulated = reg != SP_OR_ZERO;
	} else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
		static const enum flow flows[] = { FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_STOP };

		insn->flow = flows[bits(word, 22, 21)];
		insn->target = source(bits(word, 9, 5), 8);
		insn->emulated = (word & 0xff9ffc1f) == 0xd61f0000 && insn->flow != FLOW_STOP;
	} else if ((word & 0xff000000) == 0xd4000000) { /* svc, brk */
		insn->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_CALL : FLOW_STOP;
		insn->target = operand_unknown();
	} else if ((word & 0xffe00000) == 0xd5200000) { /* mrs */
		clobber(insn, reg);
	}
}

static void decode_immediate(uint32_t word, struct insn *insn)
{
	uint8_t to = bits(word, 4, 0), width = data_width(word);

	if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
		uint64_t distance = signed_bits(word, 23, 5) * 4 + bits(word, 30, 29);
		uint64_t address = word >> 31 ? (insn->address & ~0xfffULL) + (distance << 12)
					      : insn->address + distance;

		write_register(insn, to, 8, operand_sum(REG_FILE, address, 8));
		insn->emulated = true;
	} else if ((word & 0x1f800000) == 0x11000000) { /* add, sub */
		int64_t amount = bits(word, 21, 10) << (word >> 22 & 1 ? 12 : 0);

		if (to != SP_OR_ZERO || !(word >> 29 & 1))
			insn_add(insn, OP_MOVE, operand_register(to, width),
				 operand_sum(bits(word, 9, 5), word >> 30 & 1 ? -amount : amount,
					     width));
	} else if ((word & 0x3f800000) == 0x12800000) { /* movn, movz */
		uint64_t value = (uint64_t)bits(word, 20, 5) << 16 * bits(word, 22, 21);

		write_register(insn, to, width, operand_constant(word >> 30 & 1 ? value : ~value));
	} else if ((word & 0x1f800000) == 0x12000000 && bits(word, 30, 29) != 3) { /* may set sp */
		insn_add(insn, OP_MIX, operand_register(to, width),
			 source(bits(word, 9, 5), width));
	} else {
		write_register(insn, to, width, operand_unknown());
	}
}

static void decode_register(uint32_t word, struct insn *insn)
{
	uint8_t to = bits(word, 4, 0), width = data_width(word);
	struct operand sum = operand_sum(bits(word, 9, 5), 0, width);

	sum.index = bits(word, 20, 16);
	if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
		write_register(insn, to, width, source(sum.index, width));
	else if ((word & 0x3f200000) == 0x0b200000) /* add and sub, extended: may set sp */
		insn_add(insn, OP_MOVE, operand_register(to, width), sum);
	else if ((word & 0x7f200000) == 0x0b000000) /* add, shifted */
		write_register(insn, to, width, sum);
	else if ((word & 0x1fe00000) != 0x1a400000) /* all but ccmp and ccmn write a register */
		write_register(insn, to, width, operand_unknown());
}

static void access_memory(struct insn *insn, uint32_t word, uint32_t reg, struct operand memory,
			  bool loads)
{
	bool is_vector = word >> 26 & 1;

	if (!loads)
		insn_add(insn, OP_MOVE, memory,
			 is_vector ? operand_unknown() : source(reg, memory.width));
	else if (!is_vector)
		write_register(insn, reg, 8, memory);
}

static void write_back(struct insn *insn, uint8_t base, int64_t offset)
{
	insn_add(insn, OP_MOVE, operand_register(base, 8), operand_sum(base, offset, 8));
}

static void decode_pair(uint32_t word, struct insn *insn)
{
	uint32_t size = bits(word, 31, 30), mode = bits(word, 24, 23);
	uint8_t width = word >> 26 & 1 ? 4 << size : 4 << (size >> 1), base = bits(word, 9, 5);
	int64_t offset = signed_bits(word, 21, 15) * width;
	/* The first load may overwrite the base. */
	struct operand memory = operand_memory(REG_TEMPORARY, mode == 1 ? 0 : offset, width);

	memory.is_signed = size == 1;
	insn_add(insn, OP_MOVE, operand_register(REG_TEMPORARY, 8), operand_register(base, 8));
	access_memory(insn, word, bits(word, 4, 0), memory, word >> 22 & 1);
	memory.offset += width;
	access_memory(insn, word, bits(word, 14, 10), memory, word >> 22 & 1);
	if (mode & 1)
		write_back(insn, base, offset);
}

static void decode_single(uint32_t word, struct insn *insn)
{
	uint32_t operation = bits(word, 23, 22), mode = bits(word, 11, 10), reg = bits(word, 4, 0);
	bool is_vector = word >> 26 & 1, is_scaled = word >> 24 & 1;
	bool is_indexed = !is_scaled && (word >> 21 & 1);
	uint8_t width = is_vector && operation >= 2 ? 16 : 1 << bits(word, 31, 30);
	int64_t offset = is_scaled ? bits(word, 21, 10) * width : signed_bits(word, 20, 12);
	struct operand memory = operand_memory(bits(word, 9, 5), offset, width);

	if (is_indexed)
		memory.index = bits(word, 20, 16);
	if (is_indexed || (!is_scaled && mode == 1))
		memory.offset = 0;
	if (is_vector || operation < 2)
		access_memory(insn, word, reg, memory, operation & 1);
	else if (width < 8) /* a load that extends the sign; otherwise a prefetch */
		clobber(insn, reg);
	if (!is_scaled && !is_indexed && (mode & 1))
		write_back(insn, memory.reg, offset);
}

static void decode_memory(uint32_t word, struct insn *insn)
{
	uint8_t base = bits(word, 9, 5);
	bool is_atomic = (word & 0x01200000) == 0x00200000 && bits(word, 11, 10) != 2;

	if ((word & 0x3a000000) == 0x28000000) {
		decode_pair(word, insn);
	} else if ((word & 0x3a000000) == 0x38000000 && !is_atomic) {
		decode_single(word, insn);
	} else if ((word & 0x3b000000) == 0x18000000) { /* a load of a literal */
		clobber(insn, bits(word, 4, 0));
	} else { /* atomics, exclusives and vector structures */
		insn_add(insn, OP_MOVE, operand_memory(base, 0, 0), operand_unknown());
		clobber(insn, bits(word, 4, 0));
		clobber(insn, bits(word, 14, 10));
		clobber(insn, bits(word, 20, 16));
		if ((word & 0xbe800000) == 0x0c800000)
			insn->clobbered |= 1ULL << base;
	}
}

bool aarch64_decode(const uint8_t *bytes, size_t size, struct insn *insn)
{
	uint32_t word, class;

	if (size < sizeof(word) || insn->address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	class = bits(word, 28, 25);
	insn->size = sizeof(word);
	insn->clobbers_flags = true; /* so that the flags are only ever read at a probe */
	if ((class & 0xe) == 0xa)
		decode_control(word, insn);
	else if ((class & 0xe) == 0x8)
		decode_immediate(word, insn);
	else if ((class & 0x7) == 0x5)
		decode_register(word, insn);
	else if ((class & 0x5) == 0x4)
		decode_memory(word, insn);
	else if ((class & 0x7) != 0x7) /* SVE can move the stack pointer by any amount */
		return false;
	else if ((word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000 ||
		 (word & 0xbfe0ec00) == 0x0e002c00) /* conversions, smov and umov */
		clobber(insn, bits(word, 4, 0));
	return true;
}

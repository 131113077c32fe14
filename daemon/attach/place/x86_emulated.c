/* The instructions that every kernel since 4.16 emulates. Like the kernel, this goes by bytes. */
#include "attach/place/x86.h"

#include <string.h>

uint32_t x86_condition(uint8_t opcode)
{
	static const uint32_t masks[] = {
		WHEN_OVERFLOW,
		WHEN_CARRY,
		WHEN_ZERO,
		WHEN_CARRY | WHEN_ZERO,
		WHEN_SIGN,
		WHEN_PARITY,
		WHEN_SIGN ^ WHEN_OVERFLOW,
		WHEN_ZERO | (WHEN_SIGN ^ WHEN_OVERFLOW),
	};
	uint32_t mask = masks[opcode >> 1 & 7];

	return opcode & 1 ? ~mask : mask;
}

void x86_push(struct insn *insn, struct operand from)
{
	insn_add(insn, OP_MOVE, operand_memory(RSP, -8, 8), from);
	insn_add(insn, OP_MOVE, operand_register(RSP, 8), operand_sum(RSP, -8, 8));
}

static bool decode_push(const uint8_t *bytes, size_t size, struct insn *insn)
{
	static const uint8_t registers[] = { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };
	bool is_numbered = size > 1 && bytes[0] == 0x41;
	uint8_t opcode = bytes[is_numbered];

	if ((opcode & 0xf8) != 0x50)
		return false;
	insn->size = 1 + is_numbered;
	x86_push(insn, operand_register(is_numbered ? 8 + (opcode & 7) : registers[opcode & 7], 8));
	return true;
}

/* The kernel refuses many prefixes. Only the two that linkers put here are let through. */
static bool decode_transfer(const uint8_t *bytes, size_t size, struct insn *insn)
{
	size_t prefix = size > 1 && (bytes[0] == 0x67 || bytes[0] == 0xf2);
	bool is_escaped = size > prefix + 1 && bytes[prefix] == 0x0f;
	size_t operand = prefix + is_escaped + 1;
	uint8_t opcode = bytes[operand - 1];
	bool is_branch = (opcode & 0xf0) == (is_escaped ? 0x80 : 0x70);
	bool is_long = is_escaped || opcode == 0xe8 || opcode == 0xe9;
	int32_t distance;

	if ((!is_branch && (is_escaped || !(is_long || opcode == 0xeb))) ||
	    size < operand + (is_long ? sizeof(distance) : 1))
		return false;
	if (is_long)
		memcpy(&distance, bytes + operand, sizeof(distance));
	else
		distance = (bytes[operand] ^ 0x80) - 0x80;
	insn->size = operand + (is_long ? sizeof(distance) : 1);
	insn->target = operand_constant(insn->address + insn->size + distance);
	insn->flow = opcode == 0xe8 ? FLOW_CALL : FLOW_JUMP;
	if (is_branch) {
		insn->flow = FLOW_BRANCH;
		insn->taken = (struct guard){ .kind = GUARD_FLAGS, .mask = x86_condition(opcode) };
	}
	return true;
}

bool x86_decode_by_bytes(const uint8_t *bytes, size_t size, struct insn *insn)
{
	/* Not emulated, but older versions of capstone do not know it. */
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

	if (size >= sizeof(endbr64) && memcmp(bytes, endbr64, sizeof(endbr64)) == 0) {
		insn->size = sizeof(endbr64);
		return true;
	}
	if (bytes[0] == 0x90)
		insn->size = 1;
	else if (!decode_push(bytes, size, insn) && !decode_transfer(bytes, size, insn))
		return false;
	insn->emulated = true;
	return true;
}

/* Decoding of x86-64. A decoder is owned by its planner. */
#pragma once

#include "attach/place/insn.h"

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP
};

struct x86_decoder;

struct x86_decoder *x86_decoder_new(void);
void x86_decoder_free(struct x86_decoder *decoder);
bool x86_decode(struct x86_decoder *decoder, const uint8_t *bytes, size_t size, struct insn *insn);

struct x86_capstone;

struct x86_capstone *x86_capstone_new(void);
void x86_capstone_free(struct x86_capstone *decoder);
bool x86_capstone_decode(struct x86_capstone *decoder, const uint8_t *bytes, size_t size,
			 struct insn *insn);

/* Decodes the emulated instructions, and endbr64. False, with `insn` untouched, for any other. */
bool x86_decode_by_bytes(const uint8_t *bytes, size_t size, struct insn *insn);
/* A guard's mask, from the low four bits of the opcode of a jcc, setcc or cmovcc. */
uint32_t x86_condition(uint8_t opcode);
void x86_push(struct insn *insn, struct operand from);

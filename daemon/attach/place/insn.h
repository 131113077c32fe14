/*
 * Instructions of either machine, reduced to what placement needs: where control goes, and a few
 * simple operations on registers and memory. Registers have their DWARF numbers.
 */
#pragma once

#include "attach/place/plan.h"

#define REG_GENERAL_COUNT 32
#define REG_TEMPORARY     32
#define REG_FIRST_LANE    33 /* the two low 64-bit halves of each of 16 vector registers */
#define REG_COUNT         (REG_FIRST_LANE + 32)
#define REG_NONE          0xff
#define REG_FILE          0xfe /* as a base: the file's load bias */

#define INSN_MAX_OPS 5

enum operand_kind {
	OPERAND_UNKNOWN,
	OPERAND_CONSTANT, /* offset */
	OPERAND_SUM,      /* reg + index + offset */
	OPERAND_MEMORY,   /* *(reg + index + offset) */
};

struct operand {
	int64_t offset;
	uint8_t kind;
	uint8_t reg;
	uint8_t index; /* a register, perhaps scaled, that makes the sum unknown; or REG_NONE */
	uint8_t width; /* 0 for a write to memory whose length is not known */
	bool is_signed;
};

enum op_kind {
	OP_MOVE, /* to = from */
	OP_ADD,  /* to += from */
	OP_SUB,  /* and so on */
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_SHIFT_LEFT,
	OP_MIX,     /* to = some function of to and from */
	OP_SELECT,  /* if (condition) to = from */
	OP_COMPARE, /* flags of to - from */
	OP_TEST,    /* flags of to & from */
};

/* A write of 4 bytes to a register clears the rest of it; a shorter write keeps the rest. */
struct op {
	struct operand to, from;
	uint32_t condition; /* a mask, as in a guard */
	uint8_t kind;
};

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_STOP,
};

struct insn {
	uint64_t address;
	/* A constant for a direct jump or call; otherwise the value that control goes to. */
	struct operand target;
	struct guard taken; /* of a branch; GUARD_ALWAYS if no guard can express it */
	uint64_t clobbered; /* a bit for each general register that becomes unknown after `ops` */
	uint8_t size;
	uint8_t flow;
	uint8_t op_count;
	bool emulated;
	bool clobbers_flags; /* before `ops` */
	bool clobbers_lanes;
	struct op ops[INSN_MAX_OPS];
};

struct abi {
	uint8_t stack_pointer;
	uint8_t frame_pointer;
	uint8_t result;
	uint8_t link; /* holds the return address; REG_NONE if a call pushes it */
	uint8_t parameter_count;
	uint8_t parameters[PLAN_MAX_PARAMETERS];
	uint32_t preserved; /* a bit for each register that a call leaves as it was */
	uint8_t alignment;
};

const struct abi *abi_of(enum machine machine);

static inline struct operand operand_constant(int64_t value)
{
	return (struct operand){ value, OPERAND_CONSTANT, REG_NONE, REG_NONE, 8, false };
}

static inline struct operand operand_sum(uint8_t reg, int64_t offset, uint8_t width)
{
	return (struct operand){ offset, OPERAND_SUM, reg, REG_NONE, width, false };
}

static inline struct operand operand_register(uint8_t reg, uint8_t width)
{
	return operand_sum(reg, 0, width);
}

static inline struct operand operand_memory(uint8_t reg, int64_t offset, uint8_t width)
{
	return (struct operand){ offset, OPERAND_MEMORY, reg, REG_NONE, width, false };
}

static inline struct operand operand_unknown(void)
{
	return (struct operand){ 0, OPERAND_UNKNOWN, REG_NONE, REG_NONE, 8, false };
}

static inline struct op *insn_add(struct insn *insn, enum op_kind kind, struct operand to,
				  struct operand from)
{
	struct op *op = &insn->ops[insn->op_count++];

	*op = (struct op){ .kind = kind, .to = to, .from = from };
	return op;
}

/* The flags as x86-64 guards pack them. */
enum {
	FLAG_CARRY = 1 << 0,
	FLAG_PARITY = 1 << 1,
	FLAG_ZERO = 1 << 2,
	FLAG_SIGN = 1 << 3,
	FLAG_OVERFLOW = 1 << 4,
};

/* The masks of the conditions that hold when one flag is set. */
#define WHEN_CARRY    0xaaaaaaaaU
#define WHEN_PARITY   0xccccccccU
#define WHEN_ZERO     0xf0f0f0f0U
#define WHEN_SIGN     0xff00ff00U
#define WHEN_OVERFLOW 0xffff0000U

/* Each machine's decoder fills in an `insn` that is zero but for its address. */
bool aarch64_decode(const uint8_t *bytes, size_t size, struct insn *insn);

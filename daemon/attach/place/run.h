/*
 * Symbolic evaluation of one path through some code. Values are expressed by the registers and
 * memory as they were where the path begins. A run is a plain value.
 */
#pragma once

#include "attach/place/insn.h"

#define RUN_MAX_WRITES 48

/* Besides registers and REG_FILE, a value can be based on these. */
#define BASE_UNKNOWN  REG_NONE
#define BASE_CONSTANT 0xfd
#define BASE_FRAME    0xfc

/* base + offsets[0]; then, `loads` times, *value + offsets[i]; then cut to `width` bytes. */
struct value {
	int64_t offsets[3];
	uint8_t base;
	uint8_t loads;
	uint8_t width;
	bool is_signed;
	bool may_be_stack; /* it may point into a frame, though it is not based on one */
	bool in_file;      /* it points into this file's own data, though it may be unknown */
};

struct write {
	struct value address, value;
	uint32_t width; /* 0 if it is not known */
};

struct span {
	int64_t start, end;
};

enum flags_source {
	FLAGS_AT_START,
	FLAGS_UNKNOWN,
	FLAGS_OF_COMPARE,
	FLAGS_OF_TEST,
};

struct run {
	const struct abi *abi;
	struct value registers[REG_COUNT];
	struct write writes[RUN_MAX_WRITES]; /* oldest first */
	size_t write_count;
	uint8_t low_byte_reg, low_byte; /* of a register that is otherwise unknown */
	bool lost_writes;               /* there were too many */

	/* The parts of each frame that a pointer can reach. The caller keeps these up to date. */
	struct span exposed[PLAN_MAX_CALLERS + 1];
	bool memory_changed; /* by a call, in those parts and outside the stack */

	enum flags_source flags;
	struct value compared[2];
	uint64_t compared_mask;
	/* The first condition that only the probe can decide is taken as `assumption` says. */
	bool may_assume, assumption;
	struct guard assumed; /* GUARD_ALWAYS until then */
};

static inline struct value value_at(uint8_t base, int64_t offset)
{
	return (struct value){ .base = base, .offsets = { offset }, .width = 8 };
}

bool value_equals(const struct value *a, const struct value *b);
/* Whether `a` is a known distance above `b`. */
bool value_distance(const struct value *a, const struct value *b, int64_t *distance);
/* `frame` says where BASE_FRAME is. */
struct location value_location(const struct value *value, const struct location *frame);

void run_start(struct run *run, const struct abi *abi);
/* Applies an instruction's operations. Calls and returns are left to the caller. */
void run_step(struct run *run, const struct insn *insn);
struct value run_read(const struct run *run, const struct operand *operand);
void run_apply(struct run *run, const struct op *op);
/* Whether the condition holds now. False if that is unknown, even with the run's assumption. */
bool run_decide(struct run *run, uint32_t condition, bool *holds);
/* The effect on registers of a call that is not followed. */
void run_skip_call(struct run *run);
/* Whether the address is based on the frame or on the stack pointer. */
bool run_is_stack(const struct run *run, const struct value *address);
/* Whether a pointer can reach that place on the stack. */
bool run_is_exposed(const struct run *run, const struct value *address, unsigned width);
struct guard guard_negated(struct guard guard);

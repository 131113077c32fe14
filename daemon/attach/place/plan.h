/*
 * Probe placement: a pure function from machine code to the places where the kernel emulates the
 * probed instruction, and to where each value is when a probe there fires. Plans are plain values.
 */
#pragma once

#include "base/base.h"

#define PLAN_MAX_PARAMETERS 8 /* in registers: 6 on x86-64, 8 on aarch64 */
#define PLAN_MAX_ENTRIES    4
#define PLAN_MAX_EXITS      32
#define PLAN_MAX_STORES     4
#define PLAN_MAX_CALLERS    3

/* For `wanted`: nothing is read through a parameter at the return, so only the result matters. */
#define PLAN_NO_OUTPUTS (1U << PLAN_MAX_PARAMETERS)
/* For `wanted`: outputs are read through parameter N. With none of these, through any. */
#define PLAN_OUTPUT(n)       (PLAN_NO_OUTPUTS << 1 << (n))
#define PLAN_OUTPUT_ON_STACK PLAN_OUTPUT(PLAN_MAX_PARAMETERS)

enum machine {
	MACHINE_X86_64,
	MACHINE_AARCH64,
};

enum location_kind {
	LOCATION_UNKNOWN,
	LOCATION_CONSTANT, /* offset */
	LOCATION_REGISTER, /* reg + offset */
	LOCATION_MEMORY,   /* *(reg + offset) + addend */
	LOCATION_INDIRECT, /* *(*(reg + offset) + inner) + addend */
};

/* A value, in terms of the state just before the probed instruction runs. */
struct location {
	enum location_kind kind;
	uint8_t reg; /* by DWARF number */
	/* The last read is this wide, and the sum is cut to it. A wider parameter is unknown. */
	uint8_t width;
	bool is_signed; /* the bytes above `width` repeat its top bit; otherwise they are 0 */
	int64_t offset;
	int32_t inner;
	int32_t addend;
};

enum guard_kind {
	GUARD_ALWAYS,
	/* Bit N of `mask` is set if the path is taken when the flags, packed, are N. They pack as
	 * CF | PF << 1 | ZF << 2 | SF << 3 | OF << 4 on x86-64, and as NZCV on aarch64. */
	GUARD_FLAGS,
	GUARD_ZERO,    /* (reg & mask) == 0 */
	GUARD_NONZERO, /* (reg & mask) != 0 */
	GUARD_CASES,   /* bit (reg & 63) of mask is set: reg is the index into a jump table */
};

/* A probe on a conditional branch fires both ways: the guard says when it counts. */
struct guard {
	enum guard_kind kind;
	uint8_t reg;
	uint64_t mask;
};

struct entry_probe {
	uint64_t address;
	struct location frame; /* the stack pointer at the function's first instruction */
	struct location return_address;
	struct location parameters[PLAN_MAX_PARAMETERS];
	/* Bit N: the Nth word of the arguments on the stack has been overwritten by then. */
	uint32_t stack_words_lost;
};

/*
 * A write that the function makes between the probe and its return, oldest first. The address is
 * always known. If the value is not, or the write covers an output in part, that output is unknown.
 */
struct pending_store {
	struct location address;
	struct location value;
	uint8_t width;
};

/* The 8 bytes at frame + offset must be `address`, moved by the file's load bias. */
struct caller_check {
	int32_t offset;
	uint64_t address;
};

/*
 * Several exits may share an address, with each other and with an entry, which then comes first.
 * An exit counts if both guards and all its caller checks hold, and at most one of a plan does.
 */
struct exit_probe {
	uint64_t address;
	struct guard guard;
	struct guard second_guard;
	struct location frame;  /* equal to the entry's frame, also in a function that was called */
	struct location result; /* may be unknown at one exit and known at the others */
	/* In a function that was called last: tells that call from earlier calls to it. */
	struct caller_check callers[PLAN_MAX_CALLERS];
	struct pending_store stores[PLAN_MAX_STORES];
	uint8_t caller_count;
	uint8_t store_count;
	/* Other memory may change too: only what `stores` gives a value is then known. */
	bool stores_unknown;
	bool early; /* a call that cannot be followed still runs before the return */
};

struct plan {
	/* Each call passes exactly one entry probe, and passes it once. None means no plan. */
	size_t entry_count;
	struct entry_probe entries[PLAN_MAX_ENTRIES];
	size_t exit_count;
	struct exit_probe exits[PLAN_MAX_EXITS];
	bool exits_complete;   /* each return after an entry probe passes an exit probe */
	const char *shortfall; /* why a part is missing, for the user; static text */
};

/* Machine code by virtual address, as a file has it. */
struct code {
	enum machine machine;
	/* The bytes at `address` (a whole instruction at least), until the next read; or NULL. */
	const uint8_t *(*read)(const void *context, uint64_t address, size_t *size);
	/* The bounds of the function that holds `address`, from the unwind tables. */
	bool (*bounds)(const void *context, uint64_t address, uint64_t *start, uint64_t *end);
	/* The symbol that a GOT slot binds to, and its address if this file defines it, or 0. */
	const char *(*import)(const void *context, uint64_t slot, uint64_t *defined_at);
	/* Copies constant data, for jump tables. */
	bool (*copy)(const void *context, uint64_t address, void *buffer, size_t size);
	const void *context;
};

struct planner;

struct planner *planner_new(const struct code *code);
void planner_free(struct planner *planner);
/* Bit N of `wanted` asks that parameter N be known at the entry probe. */
void planner_plan(struct planner *planner, uint64_t function, unsigned wanted, bool with_exits,
		  struct plan *plan);
/* As for an entry probe at `address`. False unless that comes before any emulated instruction. */
bool planner_describe_prologue(struct planner *planner, uint64_t function, uint64_t address,
			       struct entry_probe *entry);
/* The plan for --probes full: the first instruction, whatever it is, and a return probe. */
void plan_at_symbol(enum machine machine, uint64_t function, struct entry_probe *entry,
		    struct exit_probe *at_return);
/* Visits each emulated direct call or jump to `target` between `start` and `end`. */
void planner_find_calls(struct planner *planner, uint64_t start, uint64_t end, uint64_t target,
			void (*visit)(void *context, uint64_t address), void *context);

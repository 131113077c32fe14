/*
 * The planner's view of a file: its instructions, what a call leads to, and each function's graph.
 * A graph owns its nodes, and lasts until the plan that needed it is made.
 */
#pragma once

#include "attach/place/insn.h"

#include <uthash.h>

#define GRAPH_MAX_NODES 6000
#define FACT_SLOTS      6

struct planner {
	const struct code *code;
	const struct abi *abi;
	struct x86_decoder *x86;
	struct graph *graphs;
	/* Functions that were found to return. Hundreds of exports end in a call to one logger. */
	uint64_t returning[61];
};

bool planner_decode(struct planner *planner, uint64_t address, struct insn *insn);
/* Whether decoding from the start of the function around `address` arrives there. */
bool planner_is_boundary(struct planner *planner, uint64_t address);

/* What is true of a register at an instruction, on every path that leads there. */
enum fact_kind {
	FACT_ANY,         /* anything but an address in this function's frame */
	FACT_HARMLESS,    /* no caller's pointer: narrow, constant or global */
	FACT_DEAD,        /* whatever an earlier call left there */
	FACT_FILE,        /* the address `offset` in this file */
	FACT_IN_FILE,     /* that address plus something */
	FACT_LOADED,      /* what the word at that address holds */
	FACT_INITIAL,     /* what register `offset` held at the function's start */
	FACT_MEMBER,      /* that value plus a constant */
	FACT_STACK,       /* the frame plus `offset` */
	FACT_MAYBE_STACK, /* perhaps an address in the frame */
};

struct fact {
	int32_t offset;
	uint8_t kind;
};

struct facts {
	struct fact registers[REG_TEMPORARY + 1];
	/* Stack slots that may hold an address in the frame. If more do, any slot may. */
	int32_t slots[FACT_SLOTS];
	uint8_t slot_count;
	/* The lowest offset in the frame whose address has been taken, or 0. */
	int32_t exposed;
	/* For jump tables: the constant compared last, and how many cases a branch then let by. */
	uint16_t compared, cases;
};

void facts_start(const struct abi *abi, struct facts *facts);
struct fact facts_of(const struct facts *facts, const struct operand *operand);
void facts_step(const struct abi *abi, struct facts *facts, const struct insn *insn);
void facts_branch(struct facts *facts, const struct insn *insn, bool taken);
/* Keeps what both agree on. Returns whether `facts` changed. */
bool facts_merge(struct facts *facts, const struct facts *other);
bool fact_may_be_stack(struct fact fact);
bool fact_is_harmless(struct fact fact);

struct callee {
	uint64_t address; /* 0 unless it is in this file */
	bool is_imported;
	bool never_returns;
	bool is_harmless; /* it is known to write no output of its caller, and nothing in its frame
			   */
};

/* Looks through the PLT and the GOT. */
struct callee callee_find(struct planner *planner, const struct insn *insn,
			  const struct facts *facts);

struct edge {
	struct node *from, *to;
	struct edge *next_in, *next_out;
	uint64_t
		cases; /* from a jump table of up to 64 cases: a bit for each that leads this way */
};

struct node {
	struct insn insn;
	struct facts facts; /* before it runs */
	struct callee callee;
	struct edge *in, *out;
	uint64_t function_end; /* 0 if unknown */
	bool is_tail_call;     /* a jump to code that cannot be followed, which returns for us */
	bool is_queued;
	struct node *next_queued;
	unsigned mark; /* for whoever walks the graph */
	UT_hash_handle hh;
};

struct graph {
	uint64_t function;
	struct node *start; /* NULL if there is no instruction there */
	struct node *nodes; /* by address */
	const char *gap;    /* why some paths are missing, or NULL */
	unsigned last_mark;
	struct graph *next;
};

/* All that can run from `function` until it returns, without what it calls. */
struct graph *graph_of(struct planner *planner, uint64_t function);
/* Whether all its paths end in abort() or the like. */
bool graph_never_returns(struct planner *planner, uint64_t function);
bool node_returns(const struct node *node);
void graph_free_all(struct planner *planner);

void entry_place(struct planner *planner, uint64_t function, unsigned wanted, struct plan *plan);
/* Saves each call a trap: moves the entry to the first branch, if an exit is there anyway. */
void entry_join_exit(struct planner *planner, uint64_t function, unsigned wanted,
		     struct plan *plan);
void exits_place(struct planner *planner, uint64_t function, unsigned wanted, struct plan *plan);

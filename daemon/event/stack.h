/*
 * A call stack, shared by reference count. Its frames are looked up only when someone asks, since
 * few stacks are ever shown. Not thread-safe.
 */
#pragma once

#include "base/base.h"

#define STACK_MAX_FRAMES 128

/* An unknown field is NULL or 0. The strings are untrusted, and live as long as the stack. */
struct frame {
	uint64_t address; /* 0 for a Python frame */
	uint64_t offset;  /* of `address` in the module, as addr2line wants it */
	const char *module;
	const char *function;
	const char *file;
	uint32_t line;
	bool python;
};

struct stack;

struct stack_ops {
	/* Fills `frames` and `frame_count`. Called at most once; NULL if they are filled already.
	 */
	void (*resolve)(struct stack *stack);
	void (*destroy)(struct stack *stack);
};

/* Each source of stacks embeds this in a struct of its own. */
struct stack {
	const struct stack_ops *ops;
	uint32_t references;
	bool resolved;
	bool truncated;     /* there were more callers than were captured */
	uint64_t serial;    /* from stack_init: never shared by two stacks of one run */
	uint64_t call_site; /* equal for two calls from one place in one process */
	struct frame *frames;
	size_t frame_count;
};

/* Sets the ops, the serial and one reference. */
void stack_init(struct stack *stack, const struct stack_ops *ops);

/* A stack with its own copy of `frames` and their strings. */
struct stack *stack_from_frames(const struct frame *frames, size_t count, bool truncated);

/* The frames, innermost first. These three accept NULL, which is an unknown stack. */
size_t stack_frames(struct stack *stack, const struct frame **frames);

static inline struct stack *stack_hold(struct stack *stack)
{
	if (stack)
		stack->references++;
	return stack;
}

static inline void stack_drop(struct stack *stack)
{
	if (stack && --stack->references == 0)
		stack->ops->destroy(stack);
}

/* The call site of resolved frames: the first frame, and the first Python frame if there is one. */
uint64_t stack_call_site(const struct frame *frames, size_t count);

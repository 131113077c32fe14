/* A checker, a short way to give it calls, and a record of what it found. */
#pragma once

#include "check/checker.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RIG_HOST "n1"

struct rig {
	struct api *api;
	struct checker *checker;
	struct checker_options options;
	uint64_t time;
	size_t findings;
	struct finding last; /* only its numbers are valid */
	char message[1024];
	char history[1024]; /* the steps' functions, with commas between */
};

struct rig_arg {
	const char *name;
	uint64_t value; /* of a block: the number that fills its first bytes */
};

#define RIG_ARGS(...) ((const struct rig_arg[]){ __VA_ARGS__, { 0 } })

/* cmocka's setup and teardown, with a `struct rig` as the state. */
int rig_setup(void **state);
int rig_teardown(void **state);
/* Starts again with a new checker, made from `options`. */
void rig_reset(struct rig *rig);
/* Replaces the checker with one that has only what the old one exports of these processes. */
void rig_carry_over(struct rig *rig, const int32_t *pids, size_t count);

/* Sets the host and the time. */
void rig_event(struct rig *rig, struct event event);
void rig_start(struct rig *rig, int32_t pid, bool complete);
/* `ret` may be NULL. Outputs are left out unless there is one. */
void rig_send(struct rig *rig, enum event_type type, int32_t pid, int32_t tid, const char *fn,
	      const struct rig_arg *args, const int64_t *ret);
void rig_call(struct rig *rig, int32_t pid, const char *fn, const struct rig_arg *args,
	      int64_t ret);

/* A seeded number below `count`. */
unsigned rig_pick(uint64_t *state, unsigned count);
/* How many seeds to try: SEEDS in the environment, or else `usual`. */
unsigned rig_seeds(unsigned usual);

/*
 * Puts held threads to sleep while the tracer is stuck behind them. A thread that waits in a gate
 * spins, and gives up its CPU only with its own mappings locked. Placing each probe needs that
 * lock, so with more held threads than CPUs, each probe would wait for a time slice.
 *
 * When a step has taken too long, each held thread is moved from its gate into a ptrace stop,
 * before it has run another instruction. Its parent sees nothing, and the stop ends with the
 * tracer.
 */
#pragma once

#include "base/base.h"
#include "bpf/shared.h"

struct parking;

/* Borrows `shared`. */
struct parking *parking_new(struct shared *shared);
/* Lets every parked thread go. */
void parking_free(struct parking *parking);
/* Around a step that held threads can slow down. No hold may be released in between. */
void parking_begin(struct parking *parking);
void parking_end(struct parking *parking);
/* Ends a hold, parked or not. Returns false if the thread had gone on by itself. */
bool parking_release(struct parking *parking, uint32_t ticket);

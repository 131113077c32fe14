/*
 * The tracer: keeps probes in the processes that it follows, and sends their events to a sink, in
 * order. It runs in the caller's event loop. Its probes end with it, however it ends. A function
 * that fails returns a negative errno; tracer_open() has then told the user why.
 */
#pragma once

#include "event/event.h"

/* tracer_poll() is due this often: the probes wake the tracer only when something is urgent. */
#define TRACER_POLL_MS 5

/* For state files. Without it, a dump saves no history and a restore loads none. */
struct tracer_history {
	/* Takes the events of an earlier run: see session_past_event(). */
	struct event_sink past;
	/* Is given past.context, and returns the checker that `sink` feeds. */
	struct checker *(*checker)(void *context);
};

struct tracer_options {
	const struct api *api;
	struct event_sink sink;
	struct tracer_history history;
	bool full_probes;    /* --probes full */
	bool full_stacks;    /* --stacks full */
	bool all_results;    /* also watch the return of FUNCTION_ENTRY_ONLY functions */
	const char *skip;    /* comma-separated globs of functions to leave out, or NULL */
	size_t buffer_bytes; /* 0 for the default */
};

struct tracer_stats {
	uint64_t records;
	uint64_t lost;
	uint64_t processes;
	uint64_t library_users; /* those of them that have a watched library */
	uint64_t probes;
	uint64_t holds;   /* times that a process waited for its probes */
	uint64_t hold_ns; /* and for how long in all */
};

struct tracer;

int tracer_open(const struct tracer_options *options, struct tracer **tracer);
/* Sends the last events, and then removes the probes. */
void tracer_close(struct tracer *tracer);

enum follow_flag {
	/* The process waits for the caller, and has not called any watched library yet. */
	FOLLOW_FROM_START = 1 << 0,
	/* Hold a call on a released handle until the sink has seen it, in children too. */
	FOLLOW_HOLD_SUSPECTS = 1 << 1,
	/* Also follow the children that it already has. */
	FOLLOW_DESCENDANTS = 1 << 2,
	/* For the tracer's own use: criu has it stopped, and an EVENT_RESTORE follows. */
	FOLLOW_RESTORED = 1 << 3,
};

/* Follows a process and its future children. The probes are in place on return. */
int tracer_follow(struct tracer *tracer, int32_t pid, unsigned flags);
/* Stops following one process, and sends a loss for it. Its breakpoints go in the background. */
void tracer_let_go(struct tracer *tracer, int32_t pid);
/* Every process, now or later, in this cgroup (version 2) or below it. */
int tracer_follow_cgroup(struct tracer *tracer, const char *path, unsigned flags);
void tracer_unfollow_cgroup(struct tracer *tracer, const char *path);
/* Every process, now or later, that maps a watched library. */
int tracer_follow_all(struct tracer *tracer, unsigned flags);
/* Every process that this criu, or one that it starts, restores. */
void tracer_expect_restore(struct tracer *tracer, int32_t criu, unsigned flags);

/* Readable when tracer_poll() is urgent. */
int tracer_fd(const struct tracer *tracer);
/* Sends what has happened, and a tick. Never blocks; returns true if there is more already. */
bool tracer_poll(struct tracer *tracer);

const char *tracer_host(const struct tracer *tracer);
void tracer_stats(const struct tracer *tracer, struct tracer_stats *stats);
/* Whether a blocked thread is still inside its last call whose return is unwatched. */
bool tracer_in_last_call(struct tracer *tracer, int32_t pid, int32_t tid);
/* Has the form of checker_options.suspect. */
void tracer_suspect(void *tracer, int32_t pid, uint64_t handle, uint64_t size, bool released);
/*
 * Stops the process for a debugger, from inside the sink. Returns 1 if the thread is still held
 * before the call that is being reported, and 0 if it has gone on.
 */
int tracer_stop_process(struct tracer *tracer, int32_t pid, int32_t tid);

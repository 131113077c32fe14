/*
 * Hosts, processes and threads. A process is a counted reference: when it has ended and its handles
 * are let go, what is left is the identity that other processes' histories name.
 */
#pragma once

#include "check/call.h"
#include "check/checkpoint.h"
#include "check/store.h"

#define MAX_NESTED_CALLS  4
#define RECENT_CALLS      4
#define RECENT_FAILURES   8
#define RECENT_FINDINGS   8
#define MAX_CONTEXT_DEPTH 16
#define MAX_DEVICES       64

/* After a host's name, this marks the processes that a state file has only as peers. */
#define PEER_SUFFIX "/peer"

struct host {
	struct host *next;
	char *name;        /* NULL if unknown */
	struct host *real; /* itself, unless the name has PEER_SUFFIX */
	struct index processes;
};

struct past_call {
	struct mark mark;
	bool has_handle;
	bool has_ret;
	bool return_unwatched;
	uint64_t handle;
	int64_t ret;
};

struct past_finding {
	struct mark mark;
	enum finding_kind kind;
	bool warning;
	bool has_handle;
	uint64_t handle;
	char *fn;
	char *message;
};

struct thread {
	struct thread *prev, *next;
	struct who *who;
	struct process *process;
	unsigned depth;
	struct call calls[MAX_NESTED_CALLS];
	struct past_call recent[RECENT_CALLS]; /* a ring */
	uint64_t recent_count;
	struct past_call outer;  /* one with an unwatched return, whose library may be the caller */
	struct verdict unproven; /* on the last call, whose result was not seen */
	uint64_t making;         /* the types that such a call may be creating */
	unsigned context_depth;  /* 0 if its context is not known */
	uint64_t contexts[MAX_CONTEXT_DEPTH];
};

struct library_copy {
	struct library_copy *next;
	struct library_event event; /* owns the strings */
	uint64_t time;
};

enum process_end {
	END_NONE,
	END_EXIT,
	END_EXEC,
	END_UNSEEN, /* its PID was used again, or a restore took its place */
};

struct process {
	uint32_t references;
	int32_t pid;
	struct checker *checker;
	struct host *host;
	struct process *prev, *next; /* among the running, or among the ended */
	struct process_event
		identity; /* owns the strings; `complete` says that nothing was missed */

	uint64_t started_at;
	uint64_t lost_at;                      /* what was made before this serial is not trusted */
	uint64_t unsure_types;                 /* some of these were made unseen */
	uint64_t unsure_releases;              /* some of these were released unseen */
	uint64_t unseen_at[HANDLE_TYPE_COUNT]; /* and the last time that this may have happened */
	uint64_t unsized_at;                   /* when it last got a range of unknown size */
	uint64_t lowest_unsized;
	uint64_t aliases_unseen_at; /* when it last got a region whose descriptor is not known */
	struct store store;

	struct index thread_index;
	struct thread *threads;
	struct thread *last_thread;
	struct library_copy *libraries;

	struct handle *primaries[MAX_DEVICES];
	struct handle *first_context;
	unsigned contexts_seen;
	struct mark last_reset; /* one that may have ended handles whose context is not known */
	unsigned captures;      /* stream captures under way */

	struct process *parent; /* that it was forked from */
	uint64_t forked_at;
	uint64_t fork_time;

	struct past_call failures[RECENT_FAILURES]; /* rings */
	uint64_t failure_count;
	struct past_finding findings[RECENT_FINDINGS];
	uint64_t finding_count;

	uint64_t restored_at; /* a serial, or 0 */
	struct checkpoint_state checkpoint;

	enum process_end end;
	struct exit_event exit;
	uint64_t end_time;
	uint64_t ended_at;

	unsigned incomplete_libraries;
	bool has_libraries;  /* it was traced, and is not from a hand-written log */
	bool caches_regions; /* its provider has returned one region twice */
	bool has_aliases;    /* and has descriptors that are not addresses */
	bool has_exported;
	bool has_green_contexts;
	bool has_survivors; /* of the last reset */
	bool crashed;
	bool disposed;
};

static inline struct process *process_hold(struct process *process)
{
	if (process)
		process->references++;
	return process;
}

void process_drop(struct process *process);

static inline bool process_trusts(const struct process *process, const struct handle *handle)
{
	return handle->made.serial > process->lost_at;
}

/* Whether it may have handles of these types, all of one library, that were not seen made. */
static inline bool process_has_gaps(const struct process *process, uint64_t types)
{
	return !process->identity.complete || (process->unsure_types & types) ||
	       process->incomplete_libraries & 1U << handle_types[first_type(types)].library;
}

static inline bool process_is_peer_only(const struct process *process)
{
	return process->host->real != process->host;
}

struct host *host_named(struct checker *checker, const char *name);
/* The running process, or NULL. */
struct process *process_running(struct checker *checker, struct host *host, int32_t pid);
/* The one with that PID that ended last, if it is still remembered. */
struct process *process_ended(struct checker *checker, const struct host *host, int32_t pid);
/* The running one, or else the ended one. */
struct process *process_known(struct checker *checker, const char *host_name, int32_t pid);
/* A new incarnation with partial history, which ends any earlier one. */
struct process *process_start(struct checker *checker, struct host *host, int32_t pid);
/* Takes the names that are given, and keeps the others. */
void process_rename(struct process *process, const struct process_event *identity);
/* It is remembered for a while, since a restore may continue it. */
void process_end(struct process *process, enum process_end end, uint64_t time);
/* Lets go of a process, running or ended. */
void process_dispose(struct process *process);
/* Calls went unseen: nothing that is known so far can be held against it. */
void process_lose_track(struct process *process);
/* Handles of these types may have been made up to serial `until`, with values not known. */
void process_missed_creation(struct process *process, uint64_t types, uint64_t until);
void process_actor(const struct process *process, struct actor *actor);
/* Tells the probes, if they listen. */
void process_suspect(const struct handle *handle, bool released);

struct thread *thread_find(struct process *process, int32_t tid);
/* Finds it, or starts it. */
struct thread *thread_get(struct process *process, int32_t tid);
void thread_end(struct thread *thread);
/* Its last call, if only the tracer can tell whether that has returned; or NULL. */
const struct past_call *thread_unwatched_call(const struct thread *thread);
/* Whatever the thread's last call made unseen, it has made by now. */
void thread_stop_making(struct thread *thread);

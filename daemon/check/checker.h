/*
 * The checker: a pure function from events to findings, with no system calls and no clock. It owns
 * its state, and holds the stacks of the handles that it remembers.
 */
#pragma once

#include "event/finding.h"

/* Past this many handles, the process that has most is forgotten, as if its events were lost. */
#define CHECKER_HANDLE_LIMIT 4000000
/* Released handles are remembered up to these counts, and then the oldest are forgotten. */
#define CHECKER_DEAD_PER_PROCESS 65536
#define CHECKER_DEAD_IN_ALL      131072
#define CHECKER_DEAD_AT_LEAST    1024 /* for each process, whatever the others have */
/* Ended processes are remembered, for a restore, up to these counts. */
#define CHECKER_ENDED_PROCESSES 128
#define CHECKER_ENDED_HANDLES   65536
/* The latest exports that an import can be matched with. */
#define CHECKER_EXPORTS 65536

struct checker_options {
	const struct api *api;
	struct finding_sink findings;
	bool leaks;
	/*
	 * Optional. Tells the probes what they cannot see for themselves: that a handle or a range
	 * (size > 0) ended with its owner or exporter, or is live after all. It also tells them of
	 * each range that is made or released, since they do not know its size.
	 */
	void (*suspect)(void *context, int32_t pid, uint64_t handle, uint64_t size, bool released);
	void *suspect_context;
	size_t handle_limit; /* 0 for CHECKER_HANDLE_LIMIT */
	/* Optional. Told when that limit makes the checker forget a process's handles. */
	void (*overflow)(const struct actor *process, size_t limit);
};

struct live_handle {
	const char *type; /* "gdr pin", "device memory" */
	enum api_library library;
	uint64_t handle;
	uint64_t size;
	const char *blocker; /* why it would not survive a checkpoint, or NULL */
	struct step_list history;
};

struct checker_totals {
	uint64_t processes;
	uint64_t live_handles[LIBRARY_COUNT];
	uint64_t live_bytes[LIBRARY_COUNT];   /* allocated memory */
	uint64_t pinned_bytes[LIBRARY_COUNT]; /* pins and registrations */
};

struct checker;

struct checker *checker_new(const struct checker_options *options);
void checker_free(struct checker *checker);
void checker_event(struct checker *checker, const struct event *event);
/* The process goes on, but is no longer traced: lets go of it without taking it for dead. */
void checker_forget(struct checker *checker, const char *host, int32_t pid);
/* There are no more events: settles the verdicts that were waiting. */
void checker_finish(struct checker *checker);
/* Whether a verdict waits for time to pass, so that a tick is worth sending and recording. */
bool checker_wants_tick(const struct checker *checker);
void checker_totals(const struct checker *checker, struct checker_totals *totals);

/* What one process holds and is doing. Each returns -ESRCH for a process that is not known. */
int checker_actor(struct checker *checker, const char *host, int32_t pid, int32_t tid,
		  struct actor *actor);
int checker_list_handles(struct checker *checker, const char *host, int32_t pid,
			 void (*visit)(void *context, const struct live_handle *handle),
			 void *context);
/* `return_unwatched` marks a thread's last call where only the tracer can tell if it has ended. */
int checker_list_calls(struct checker *checker, const char *host, int32_t pid,
		       void (*visit)(void *context, const struct step *call, bool return_unwatched),
		       void *context);

/*
 * Sends events that give a new checker the history of these processes, with the live and the
 * remembered handles and the peers that share them. They repeat no misuse, but may repeat a
 * checkpoint-blocker: feed them as past events. A process that has just ended is still known. A
 * peer comes under a host name of its own, so that it never takes the place of a real process.
 */
int checker_export(struct checker *checker, const char *host, const int32_t *pids, size_t count,
		   const struct event_sink *sink);

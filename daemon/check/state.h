/* The checker's own state, which only its parts see. */
#pragma once

#include "check/process.h"

/* How long a verdict waits for the library's answer. */
#define VERDICT_PATIENCE   NS_PER_SECOND
#define WORDING_CACHE_SIZE 64

/* The words of a recent finding, so that a fault in a loop is worded once. */
struct wording {
	uint64_t key;
	char *message;
	char *hint;
};

struct checker {
	struct checker_options options;
	uint64_t serial;
	struct host *hosts;
	struct index host_index;
	struct process *last_process;
	struct process *running;
	struct process *ended; /* oldest first */
	size_t handles;
	size_t dead_handles;
	size_t waiting_verdicts;
	bool checkpoints_seen;
	struct token *tokens;
	struct wording wordings[WORDING_CACHE_SIZE];
};

static inline uint64_t next_serial(struct checker *checker)
{
	return ++checker->serial;
}

/* crash.c, leaks.c and libraries.c */
void crash_report(struct process *process, const struct event *event);
void leaks_report(struct process *process, uint64_t time, bool exit_seen);
void libraries_event(struct process *process, const struct event *event);
void libraries_inherit(struct process *child, const struct process *parent);
void libraries_clear(struct process *process);

/* What the checker has to say. Like an event, a finding is lent for the length of one call. */
#pragma once

#include "event/event.h"

/* In the order in which a kind is chosen when several fit. */
enum finding_kind {
	KIND_TOGGLE_AFTER_RESTORE,
	KIND_STALE_AFTER_RESTORE,
	KIND_CHECKPOINT_BLOCKER,
	KIND_DOUBLE_UNMAP,
	KIND_USE_AFTER_UNPIN,
	KIND_DOUBLE_RELEASE,
	KIND_USE_AFTER_RELEASE,
	KIND_WRONG_RELEASE,
	KIND_FOREIGN_HANDLE,
	KIND_RELEASE_IN_USE,
	KIND_UNEXPORTABLE_MEMORY,
	KIND_LIBRARY_MISMATCH,
	KIND_LEAK,
	KIND_CRASH,
	KIND_COUNT,
};

const char *finding_kind_name(enum finding_kind kind);
/* The inverse, or -1. */
int finding_kind_named(const char *name);

/* Who did something. */
struct actor {
	const char *host;
	int32_t pid;
	int32_t tid;
	const char *thread;           /* its name */
	struct process_event process; /* comm, rank, job, container and user */
};

/* One moment in a handle's life, or one call in an account of a crash. */
struct step {
	const char *fn;     /* a function, or "exit", "fork", "criu dump" and the like */
	const char *action; /* completes "... by thread 143": "pinned", "unmapped", "exported" */
	const char *detail; /* "64 KiB of device memory at 0x7f3a00000000" */
	uint64_t time;
	struct actor actor;
	struct stack *stack;
	bool has_handle;
	uint64_t handle;
	bool has_ret;
	int64_t ret;
};

struct step_list {
	const struct step *steps;
	size_t count;
};

struct crash_detail {
	const struct crash_event *event;
	struct step_list in_flight;
	struct step_list recent; /* each thread's last few calls, by thread and then by time */
	struct step_list failed;
	struct step_list earlier; /* findings: `action` is the kind, and `detail` the message */
};

struct finding {
	enum finding_kind kind;
	bool warning;
	bool likely;
	uint64_t time;
	struct actor actor;
	const char *library; /* as api_library_name() gives it */
	const char *fn;
	bool has_handle;
	uint64_t handle;
	const char *reason; /* of a foreign-handle, and wherever else a kind has several causes */
	const char *message;
	const char *hint;
	struct stack *stack;
	struct step_list history; /* oldest first */
	const struct crash_detail *crash;
};

struct finding_sink {
	void (*finding)(void *context, const struct finding *finding);
	void *context;
};

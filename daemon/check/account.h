/*
 * The words and steps of a finding. These are plain values, which borrow from the checker's state
 * and so last only until the next event.
 */
#pragma once

#include "check/process.h"

#define TEXT_SIZE   1024
#define DETAIL_SIZE 192

/* Text that is cut short when it is full. */
struct text {
	size_t length;
	char data[TEXT_SIZE];
};

void text_start(struct text *text);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* "64 KiB" */
void text_add_size(struct text *text, uint64_t bytes);
/* " 2.1 ms earlier", or " earlier" if either time is unknown */
void text_add_earlier(struct text *text, uint64_t then, uint64_t now);
/* "rank 3 (solver[100])", with the host if `viewer` is on another */
void text_add_process(struct text *text, const struct process *process,
		      const struct process *viewer);
/* "thread 143", with its process if that is not `viewer` */
void text_add_who(struct text *text, const struct who *who, const struct process *viewer);
/* "64 KiB of device memory at 0x7f3a00000000", or "stream 0x55d0c0" */
void text_add_handle(struct text *text, const struct handle *handle);
/* "CUDA_ERROR_INVALID_VALUE (1)" */
void text_add_error(struct text *text, const struct api_function *function, int64_t ret);
/* "a stream", "an event", "device memory" */
void text_add_type(struct text *text, enum handle_type type);
/* The file name of the module that made a call, or NULL. */
const char *mark_module(const struct mark *mark);

struct history_entry {
	uint64_t serial;
	struct step step;
	char detail[DETAIL_SIZE];
};

/* All zeros is an empty one. */
struct history {
	uint64_t left_out; /* the serial of the call that the finding is about */
	struct history_entry *entries;
	size_t count;
	size_t capacity;
	struct step *steps;
};

/* `detail` may be NULL. The step is valid until the next is added. */
struct step *history_add(struct history *history, const struct mark *mark, const char *action,
			 const char *detail);
struct step *history_add_call(struct history *history, const struct past_call *call,
			      const char *action);
void history_add_in_flight(struct history *history, const struct thread *thread);
/* Its own life. Accepts NULL. */
void history_add_handle(struct history *history, const struct handle *handle);
/* Also that of what it stands for: a mapping's pin, a pin's memory, an import's export. */
void history_add_related(struct history *history, const struct handle *handle);
/* Who shares it in other processes. */
void history_add_peers(struct history *history, const struct handle *handle);
/* A step that is no call: an exit, a fork. */
struct step *history_add_event(struct history *history, const struct process *process,
			       uint64_t serial, uint64_t time, const char *fn, const char *action);
void history_add_end(struct history *history, const struct process *process);
void history_add_milestones(struct history *history, const struct process *process);
/* Oldest first, each once; or as they were added. */
struct step_list history_sorted(struct history *history);
struct step_list history_as_added(struct history *history);
void history_free(struct history *history);

void mark_actor(const struct mark *mark, struct actor *actor);
/* Sends a finding, and remembers it for the account of a crash. */
void finding_send(struct process *process, const struct finding *finding, const struct mark *call);

/* misuse_message.c and misuse_hint.c */
struct misuse {
	const struct process *process;
	const struct mark *call;
	const struct verdict *verdict;
	const struct handle *elsewhere; /* another process's handle with that value, or NULL */
};

void misuse_message(struct text *text, const struct misuse *misuse);
void misuse_hint(struct text *text, const struct misuse *misuse);

/* blockers.c: "2 IPC handles, 1 gdrcopy pin", and the first of them with its peer. */
void text_add_blockers(struct text *text, const struct blockers *blockers,
		       const struct process *process);
/* The handle in another process that it is shared with, or NULL. */
const struct handle *handle_peer(const struct handle *handle);
/* toggle.c: a CUDA error, or cuda-checkpoint's exit status. */
void text_add_action_error(struct text *text, const struct process *process,
			   const struct milestone *action);

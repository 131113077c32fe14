/* What the two halves of checker_export() share. */
#pragma once

#include "check/state.h"

/* One call to make again: a handle's creation, what a note says, or a creation that went unseen. */
struct entry {
	uint64_t serial;
	const struct mark *mark;
	const struct handle *handle;
	const struct note *note;
	const struct process *process;
	const struct api_function *maker;
};

struct export
{
	struct checker *checker;
	const struct event_sink *sink;
	char *peer_host;
	struct index members; /* the processes that were asked for */
	struct index peers;
	struct index handles;
	struct index threads; /* that have been named */
	struct entry *entries;
	size_t count, capacity;
};

static inline void set_arg(struct call_event *call, int index, uint64_t value)
{
	if (index < 0)
		return;
	call->args[index] = value;
	call->known |= 1U << index;
}

static inline void set_role(struct call_event *call, enum api_role role, uint64_t value)
{
	set_arg(call, call->function->effects->roles[role], value);
}

/* Returns whether `item` was not in the set yet. */
bool export_set_add(struct index *set, const void *item, uint32_t tag, bool add);
bool export_is_member(struct export *export, const struct process *process);
void export_send(struct export *export, const struct process *process, struct event event);
void export_name_thread(struct export *export, const struct process *process,
			const struct who *who);
void export_set_context(struct export *export, const struct process *process, int32_t tid,
			uint64_t time, uint64_t context);

/* Takes in the process's handles, with their owners and peers. */
void export_add_handles(struct export *export, struct process *process);
/* Sends the calls that made them what they are, in order. */
void export_send_handles(struct export *export);

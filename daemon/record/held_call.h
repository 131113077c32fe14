/* The entry of a call, kept until its return. Zeroed, it holds nothing. It owns its copy. */
#pragma once

#include "event/event.h"
#include "record/buffer.h"

struct held_call {
	bool held;
	struct event entry;
	struct buffer storage; /* the host and the blocks */
};

void held_call_set(struct held_call *call, const struct event *entry);
/* Lets go of the entry, and keeps the storage for the next one. */
void held_call_clear(struct held_call *call);
void held_call_free(struct held_call *call);

/* Whether `event` is the return of this call. */
bool held_call_ends_with(const struct held_call *call, const struct event *event);
/* One EVENT_CALL for the entry and its return. It borrows from both. */
struct event held_call_joined(const struct held_call *call, const struct event *end);

/* A bit for each argument that is known at the entry. */
uint32_t call_input_mask(const struct api_function *function);

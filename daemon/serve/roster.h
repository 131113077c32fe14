/* The processes that the tracer follows, with what the daemon must know of each. It owns them. */
#pragma once

#include "event/event.h"

#include <uthash.h>

struct followed {
	int32_t pid;
	bool has_uid;
	uint32_t uid;
	bool privileged; /* its user could not ptrace it */
	bool on_request; /* it is followed only for as long as a client wants it */
	struct library_event *libraries;
	size_t library_count;
	struct interest *interests; /* the relay's */
	UT_hash_handle hh;
};

struct roster {
	struct followed *processes;
};

struct followed *roster_find(const struct roster *roster, int32_t pid);
/* The PID must not be there yet. */
struct followed *roster_add(struct roster *roster, int32_t pid);
void roster_remove(struct roster *roster, struct followed *process);

void followed_inherit(struct followed *child, const struct followed *parent);
/* Takes note of a change of user, program or libraries. */
void followed_update(struct followed *process, const struct event *event);

/*
 * Passes each event to the clients that asked for its process and may see it. A child is seen by
 * whoever sees its parent, until it runs a program that is privileged.
 */
#pragma once

#include "attach/tracer.h"
#include "check/checker.h"
#include "serve/feed.h"
#include "serve/roster.h"

/* One client's tracing. The client's task owns it. */
struct subscriber {
	const struct request *request;
	const struct peer *peer;
	struct feed feed;
	struct interest *interests;
	size_t process_count;
	bool ends_when_empty;
	struct subscriber *prev, *next;
};

struct relay {
	struct tracer *tracer;
	struct checker *checker;
	struct roster roster;
	struct subscriber *subscribers;
	uint64_t latest;  /* the time of the last event */
	bool has_orphans; /* some process that was followed on request may be wanted no more */
	/* Who waits for the first event of which process, inside relay_join(). */
	struct subscriber *joining;
	const struct proc *joined;
};

/* Due before the checker sees the event. */
void relay_event(struct relay *relay, const struct event *event);
/* Polls the tracer until all that has happened by now is through. */
void relay_catch_up(struct relay *relay);
/* A process that was followed on request and that no client wants, or NULL. */
struct followed *relay_find_orphan(struct relay *relay);
void relay_free(struct relay *relay);

void relay_subscribe(struct relay *relay, struct subscriber *subscriber);
void relay_unsubscribe(struct relay *relay, struct subscriber *subscriber);
bool relay_has(const struct relay *relay, const struct subscriber *subscriber, int32_t pid);
/* Adds a process that the client has access to, with its history. Returns a negative errno. */
int relay_join(struct relay *relay, struct subscriber *subscriber, const struct proc *proc,
	       unsigned follow_flags);
/* Checks again that the client has access to a few of its processes, in rotation. */
void relay_recheck(struct relay *relay, struct subscriber *subscriber);

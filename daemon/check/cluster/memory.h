/*
 * What the correlator remembers, shared by its parts. A topic is something that processes refer to
 * by value, and has one life for each time that the value was given out. A process lasts while it
 * runs, or while a life or a use refers to it.
 */
#pragma once

#include "check/cluster/clocks.h"
#include "check/cluster/correlator.h"

#include <uthash.h>
#include <utlist.h>

struct node {
	char *host;
	struct host_clock clock;
	uint64_t timed_at; /* the server's time of the latest measurement */
	uint64_t heard;
	bool changed; /* it has sent facts since its waiting uses were judged */
	bool wanted;
	struct use *waiting;
	struct peer *running;
	UT_hash_handle hh;
};

/* A call, or an exit, dump or restore. It holds its stack. */
struct mark {
	struct moment when;
	const struct api_function *function;
	struct stack *stack;
	int32_t tid;
	char thread[16];
};

struct peer_key {
	struct node *node;
	int64_t pid;
};

struct report_digest {
	uint64_t site;
	uint64_t handle;
};

struct peer {
	struct peer_key key;
	uint64_t born;
	struct process_event identity; /* owns its strings */
	size_t references;
	bool listed; /* it is the latest incarnation of its PID */
	bool ended;
	bool was_blind;
	struct moment blind_from;
	struct moment blind_until;
	struct mark dumped;     /* `when.clock` is NULL if it was not */
	struct mark restored;   /* likewise: how this process began */
	struct node *came_from; /* the host of its dump */
	int32_t came_from_pid;
	struct peer *successor; /* the restored process that continues it */
	struct life *lives;
	struct report_digest *reported;
	size_t reported_count;
	size_t reported_capacity;
	struct peer *node_prev, *node_next;
	struct peer *restored_prev, *restored_next;
	struct peer *prev, *next; /* of the running, least recently heard first */
	UT_hash_handle hh;
};

enum topic_type {
	TOPIC_NAME,
	TOPIC_REGION,
	TOPIC_EXPORT,
};

struct topic_key {
	uint64_t type;
	uint64_t id;
	const struct peer *owner; /* only of a region: keys repeat between processes */
};

/* A name was learned before its owner was heard from. */
struct sighting {
	struct moment when;
	struct sighting *next;
};

struct topic {
	struct topic_key key;
	struct life *lives; /* oldest first */
	size_t life_count;
	struct use *waiting;
	struct sighting *sightings;
	UT_hash_handle hh;
};

enum ending {
	ENDING_NONE,
	ENDING_RELEASED,
	ENDING_EXITED,
	ENDING_UNSEEN,
};

struct life {
	struct topic *topic;
	struct peer *owner;
	uint64_t domain;
	uint64_t handle;
	uint64_t size;
	unsigned flags; /* of its facts */
	bool imported;
	enum ending ending;
	struct mark begin;
	struct mark end;
	struct life *prev, *next;
	struct life *owner_prev, *owner_next;
	struct life *ended_prev, *ended_next;
};

/* A transfer or an import that has no verdict yet. */
struct use {
	enum fact_type type;
	unsigned flags;
	struct peer *user;
	struct mark call;
	uint64_t id;
	uint64_t key;
	uint64_t learned;
	int64_t ret;
	uint64_t arrived;
	bool suspect;        /* it is a fault, unless what it waits for says otherwise */
	struct node *node;   /* what it waits for: this, */
	struct topic *topic; /* or this */
	struct use *prev, *next;
	struct use *age_prev, *age_next;
};

struct correlator {
	struct correlator_options options;
	struct correlator_totals totals;
	struct clocks clocks;
	uint64_t now;
	uint64_t order;
	size_t sighting_count;
	struct node *nodes;
	struct peer *peers;
	struct peer *running;
	struct peer *restored; /* those whose dump has not been heard of */
	struct topic *topics;
	struct life *ended; /* in the order in which they will be forgotten */
	struct use *uses;   /* oldest first */
};

/* memory.c */

/* NULL once there are too many. */
struct node *correlator_node(struct correlator *correlator, const char *host);
struct peer *peer_find(struct correlator *correlator, struct node *node, int32_t pid);
/* The process that a fact is from. */
struct peer *peer_get(struct correlator *correlator, struct node *node, const struct fact *fact);
void peer_drop(struct correlator *correlator, struct peer *peer);
/* `exit` is NULL if its end was not seen. */
void peer_end(struct correlator *correlator, struct peer *peer, const struct fact *exit);
void peer_blind(struct peer *peer, struct moment from, struct moment until);
/* Takes it off the list of those whose dump has not been heard of, if it is there. */
void peer_stop_seeking(struct correlator *correlator, struct peer *peer);
void mark_from_fact(struct mark *mark, struct node *node, const struct fact *fact);
struct topic *topic_find(const struct correlator *correlator, enum topic_type type, uint64_t id,
			 const struct peer *owner);
struct topic *topic_get(struct correlator *correlator, enum topic_type type, uint64_t id,
			const struct peer *owner);
void topic_free_if_unused(struct correlator *correlator, struct topic *topic);
void topic_free_sightings(struct correlator *correlator, struct topic *topic);
struct life *topic_life_begin(struct correlator *correlator, struct topic *topic,
			      struct peer *owner, const struct fact *fact);
void topic_life_end(struct correlator *correlator, struct life *life, enum ending ending,
		    const struct fact *fact);
/* Forgets the oldest of what is over, and then the quietest processes, down to the limit. */
void remembered_trim(struct correlator *correlator);
/* The uses must be gone already. */
void remembered_free(struct correlator *correlator);

/* verdict.c */

enum outcome {
	OUTCOME_LEGAL,
	OUTCOME_NO_OWNER,   /* nobody has given out that value, so far */
	OUTCOME_NO_RESTORE, /* its owner was dumped, and is nowhere so far */
	OUTCOME_CLOSED_KEY,
	OUTCOME_WITHDRAWN,
	OUTCOME_OTHER_HOST,
	OUTCOME_OWNER_MOVED,
	OUTCOME_USER_MOVED,
};

struct verdict {
	enum outcome outcome;
	const struct life *life;
	struct span after; /* from what made the use wrong, to the use */
	bool likely;
	bool reused; /* the key has had several lives */
	/* Hosts whose facts up to the time of the use could change the outcome. */
	struct node *witnesses[2];
};

/* By what is known so far. */
struct verdict verdict_on_use(struct correlator *correlator, const struct use *use);

/* account.c */

bool account_same_site(const struct use *a, const struct use *b);
bool account_is_repeat(const struct use *use, const struct verdict *verdict);
void account_report(struct correlator *correlator, const struct use *use,
		    const struct verdict *verdict);

/* waiting.c */

void uses_add(struct correlator *correlator, struct peer *user, const struct fact *fact);
void uses_wake_topic(struct correlator *correlator, struct topic *topic);
void uses_wake_node(struct correlator *correlator, struct node *node);
void uses_expire(struct correlator *correlator);
void uses_finish(struct correlator *correlator);
void uses_free(struct correlator *correlator);

/*
 * What the reducer knows of each process, shared by its parts. An object is one reference that the
 * process holds. Several may stand for one resource, which ends with the last of them.
 */
#pragma once

#include "check/cluster/reducer.h"

#include <uthash.h>
#include <utlist.h>

#define MAX_NESTED_CALLS 4
#define KEY_BUCKETS      1024

/* The arguments that matter, by their part in the call. */
enum part {
	PART_SUBJECT,
	PART_OBJECT,
	PART_KEY,
	PART_SIZE,
	PART_BYTES,
	PART_EXTRA,
	PART_ACCESS,
	PART_COUNT,
};

struct reducer;
struct tracked;
struct call;

struct role {
	const char *function;
	void (*enter)(struct reducer *reducer, struct tracked *process, struct call *call);
	void (*leave)(struct reducer *reducer, struct tracked *process, struct call *call);
	const char *parts[PART_COUNT];
	bool opens_endpoint;
};

#define SUBJECT(arg) .parts[PART_SUBJECT] = (arg)
#define OBJECT(arg)  .parts[PART_OBJECT] = (arg)
#define KEY(arg)     .parts[PART_KEY] = (arg)
#define SIZE(arg)    .parts[PART_SIZE] = (arg)
#define BYTES(arg)   .parts[PART_BYTES] = (arg)
#define EXTRA(arg)   .parts[PART_EXTRA] = (arg)
#define ACCESS(arg)  .parts[PART_ACCESS] = (arg)

/* A role, with the index in one function's arguments of each part, or -1. */
struct casting {
	const struct role *role;
	int16_t args[PART_COUNT];
};

/* What is kept of a call from its entry to its return. */
struct entered {
	const struct api_function *function;
	struct stack *stack;
	uint64_t time;
	uint64_t order;
	uint64_t import;         /* the digest of what it imports, or 0 */
	uint64_t inner;          /* the endpoint that the provider opened during it */
	struct object *released; /* taken out at entry, since the value may be given out again */
};

struct call {
	const struct event *event;
	const struct casting *casting;
	struct entered *entered;
};

struct thread {
	int32_t tid;
	char name[16];
	size_t depth;
	struct entered calls[MAX_NESTED_CALLS];
	UT_hash_handle hh;
};

struct remote_key {
	uint64_t domain;
	uint64_t key;
};

/* A remote key, or a CUDA allocation or pool. */
struct resource {
	struct remote_key name; /* only of a key */
	size_t references;
	uint64_t handle;
	uint64_t size;
	uint64_t since;
	unsigned flags;
	uint64_t exports[4];
	size_t export_count;
	UT_hash_handle hh;
};

struct address {
	uint64_t index;
	uint64_t id;
	uint64_t learned;
	UT_hash_handle hh;
};

struct endpoint {
	uint64_t domain;
	uint64_t vector;
	uint64_t parent;
	uint64_t inner;      /* the provider's own endpoint behind it */
	bool address_chosen; /* by the program, so that others may have known it beforehand */
	uint64_t name;
	uint64_t named;
	unsigned name_flags;
	uint64_t peer;
	uint64_t peer_learned;
};

struct vector {
	struct address *addresses;
	struct address *seen; /* by id, while it is counted */
	uint64_t inserted;
	bool counted; /* the next index of a table is `inserted` */
	bool removed;
	uint8_t context_bits;
};

enum object_space {
	SPACE_FID,
	SPACE_ALLOCATION,
	SPACE_MAPPING,
};

enum object_type {
	OBJECT_ENDPOINT,
	OBJECT_VECTOR,
	OBJECT_REGION,
	OBJECT_MEMORY,
};

struct object_key {
	uint64_t space;
	uint64_t value;
};

struct object {
	struct object_key key;
	enum object_type type;
	union {
		struct endpoint *endpoint;
		struct vector *vector;
		struct resource *resource;
	};
	uint64_t size;       /* of a mapping */
	struct object *next; /* released by the same call */
	UT_hash_handle hh;
};

struct route_key {
	uint64_t id;
	uint64_t key;
	uint64_t site;
	const struct api_function *function;
};

/* Transfers from one place in the code with one key to one peer. */
struct route {
	struct route_key key;
	uint64_t due;
	uint32_t key_changes;
	bool held; /* the rest is the latest transfer, which has not been sent */
	int32_t tid;
	uint64_t time;
	uint64_t order;
	uint64_t learned;
	struct stack *stack;
	struct route *prev, *next;
	UT_hash_handle hh;
};

struct tracked {
	int32_t pid;
	struct host *host;
	uint64_t born;
	uint64_t last_call;
	struct process_event identity; /* owns its strings */
	bool published;
	bool missed_calls;
	uint32_t name_size;
	struct thread *threads;
	struct object *objects;
	struct resource *keys;
	struct route *routes;
	struct route *queue; /* the same, soonest due first */
	uint64_t paid_until; /* how far ahead of its rate the process is */
	struct tracked *busy_prev, *busy_next;
	UT_hash_handle hh;
};

struct host {
	char *name;
	uint64_t now;
	uint64_t next_round;
	uint64_t next_reminder;
	struct tracked *processes;
	struct tracked *busy; /* those that have routes */
	UT_hash_handle hh;
};

struct reducer {
	struct reducer_options options;
	struct casting *castings; /* by function id */
	struct host *hosts;
	struct host *last_host;
	uint64_t order;
	uint64_t skipped;
	uint32_t key_changes[KEY_BUCKETS];
	uint64_t recent_exports[256];
};

/* Each ends with an empty role. */
extern const struct role fabric_roles[];
extern const struct role cuda_roles[];

/* tracking.c */

bool part_has(const struct call *call, enum part part);
/* 0 if unknown. */
uint64_t part_value(const struct call *call, enum part part);
/* Empty if unknown. */
struct block part_block(const struct call *call, enum part part);
bool role_failed(const struct call *call);
struct thread *tracked_thread(struct tracked *process, int32_t tid);
/* Fills in who it is from, and, unless set, its order. */
void fact_send(struct reducer *reducer, struct tracked *process, struct fact *fact);
/* Also fills in the call, as of its return. */
void fact_send_call(struct reducer *reducer, struct tracked *process, const struct call *call,
		    struct fact *fact);
struct object *tracked_find(const struct tracked *process, enum object_space space, uint64_t value);
struct object *tracked_add(struct tracked *process, enum object_space space, uint64_t value,
			   enum object_type type);
/* Moves it to the call's list of what it releases. */
void tracked_take(struct tracked *process, struct object *object, struct entered *call);
/* Finishes a release, or undoes one that failed. `last` hears of each thing that ends. */
void tracked_release(struct reducer *reducer, struct tracked *process, struct call *call,
		     void (*last)(struct reducer *, struct tracked *, const struct call *,
				  const struct object *));
void tracked_forget(struct tracked *process, struct object *object);
void entered_clear(struct tracked *process, struct entered *entered);
void vector_clear(struct vector *vector);

/* reduce_fabric.c */

struct object *fid_add(struct tracked *process, uint64_t fid, enum object_type type);
void names_repeat(struct reducer *reducer, struct tracked *process);

/* reduce_regions.c */

struct fact region_fact(enum fact_type type, const struct resource *key);
void region_registered(struct reducer *reducer, struct tracked *process, struct call *call);

/* reduce_cuda.c */

/* For an import that will never return. */
void import_abandon(struct reducer *reducer, struct tracked *process, int32_t tid,
		    const struct entered *entered);

/* routes.c */

void route_transfer(struct reducer *reducer, struct tracked *process, const struct call *call,
		    uint64_t id, uint64_t learned);
/* A region of this host gained or lost that key, so the next transfer with it is news. */
void routes_key_changed(struct reducer *reducer, uint64_t key);
void routes_send_due(struct reducer *reducer, struct tracked *process);
void routes_close(struct reducer *reducer, struct tracked *process, bool send);

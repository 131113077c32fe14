/* What the parts of the tracer share. The tracer owns its processes, and a process its threads. */
#pragma once

#include "attach/identity.h"
#include "attach/images.h"
#include "attach/parking.h"
#include "attach/ring.h"
#include "attach/snapshot.h"

#include <limits.h>

/* An executable mapping, with its file. */
struct region {
	struct code_mapping mapping; /* its path is ours, and is kept only for a watched library */
	struct image *image;
};

/* A file whose probes are in a process. */
struct attachment {
	struct image *image;
	struct link *link; /* NULL where the image's shared link serves, or linking failed */
	bool shared;
	bool inherited; /* a gate that passes to children, and outlives an exec */
};

struct process {
	int32_t pid;
	int32_t anchor;       /* the thread that its links are filtered by */
	uint64_t since;       /* older records with this PID are another process's */
	uint64_t started;     /* as the probes' process_state had it when we last looked */
	uint64_t blind_until; /* calls from before this came through links that were not whole */
	uint64_t library_blind_until[LIBRARY_COUNT];
	uint64_t linked_late_at; /* if not 0, only a hold from before this ends `unconfirmed` */
	uint64_t gated_at;       /* a child from before this has not inherited all its gates */
	struct identity identity;
	struct space *space;
	struct region *regions;
	size_t region_count;
	struct attachment *attachments;
	size_t attachment_count;
	size_t attachment_capacity;
	struct thread *threads;
	bool attached_late; /* it had a watched library before we followed it */
	bool has_gate;
	bool has_library;
	bool has_provider;
	/* A library was linked while the process may have been running. A hold that is released in
	 * time shows that it was not; a call before that means that others may have gone unseen. */
	bool unconfirmed;
	bool crashed;
	bool exited; /* its exit waits for word from a thread that may be in a signal handler */
	int wait_status;
	uint64_t mapped_at; /* when its mappings were last read */
	UT_hash_handle hh;
};

struct thread {
	int32_t tid;
	struct process *process;
	struct snapshot snapshot;
	/* The input blocks of the call that is open, kept for its return. */
	const struct api_function *block_function;
	struct block blocks[API_MAX_BLOCKS];
	/* The last call whose return is unwatched. */
	uint64_t unwatched_frame;
	uint64_t unwatched_return_address;
	struct event *handled_signal;
	struct thread *prev, *next;
	UT_hash_handle hh;
};

struct followed_cgroup {
	char *path;
	uint64_t id;
	unsigned flags;
	struct followed_cgroup *next;
};

/* A row of the API table, with what each record needs worked out beforehand. */
struct function_masks {
	const struct api_function *function;
	uint32_t inputs;
	uint32_t all;
	uint32_t blocks;
};

struct tracer {
	struct tracer_options options;
	struct programs programs;
	struct ring ring;
	int epoll;
	struct parking *parking;
	struct links *links;
	struct images *images;
	struct checkpoint *checkpoint;
	struct module_cache *modules;
	struct function_masks *functions;
	size_t function_count;
	char host[HOST_NAME_MAX + 1];

	struct process *processes;
	struct thread *threads;
	struct thread *last_thread;
	struct followed_cgroup *cgroups;
	/* Under --all: the loaders that keep their gate for processes that we do not follow. */
	struct attachment *loaders;
	size_t loader_count;
	size_t loader_capacity;

	int64_t time_namespace_offset;
	int64_t utc_offset; /* from the probes' clock */
	uint64_t last_time;
	uint32_t lost_seen;
	bool needs_recovery;
	uint64_t next_upkeep;
	uint64_t next_scan;
	const struct call_record *held_call; /* the one that the sink has now, if it waits */
	struct tracer_stats stats;
};

/* tracer.c */
uint64_t tracer_now(const struct tracer *tracer); /* on the probes' clock */
/* Fills in the host, and turns the probes' time into UTC. */
void tracer_emit(struct tracer *tracer, struct event *event);
void tracer_emit_gap(struct tracer *tracer, int32_t pid, const char *reason);
/* Deals with the records that are in the ring now. Never from inside the sink. */
void tracer_drain(struct tracer *tracer);
/* Keeps held threads waiting through long work. */
void tracer_heartbeat(struct tracer *tracer);
/* The same, before one step that can take seconds on a loaded machine. */
void tracer_long_heartbeat(struct tracer *tracer);
/* Returns false if the thread had gone on by itself. */
bool tracer_release(struct tracer *tracer, const struct record_header *header, uint32_t ticket);

/* process.c */
struct process *process_find(struct tracer *tracer, int32_t pid);
struct process *process_new(struct tracer *tracer, int32_t pid, uint64_t since);
void process_free(struct tracer *tracer, struct process *process);
void process_announce(struct tracer *tracer, struct process *process, enum event_type type,
		      bool complete, uint64_t time);
/* False if the probes no longer follow that PID. */
bool process_state_get(struct tracer *tracer, int32_t pid, struct process_state *state);
/* NULL stops following it. */
int process_state_set(struct tracer *tracer, int32_t pid, const struct process_state *state);
/* NULL if its process is not followed. */
struct thread *thread_of(struct tracer *tracer, const struct record_header *header);
void thread_free(struct tracer *tracer, struct thread *thread);

/* placement.c */
/* Reads the mappings, and brings the links into line. Returns whether a library was linked. */
bool process_sync(struct tracer *tracer, struct process *process);
/* The same from the parent's mappings, for a child. With `gate_only` it leaves libraries out. */
bool process_inherit(struct tracer *tracer, struct process *child, const struct process *parent,
		     bool gate_only);
void process_forget_regions(struct process *process);
/* For a static program: gates the system's loader, which a program that it runs will have. */
void process_expect_loader(struct tracer *tracer, struct process *process);
bool process_has_fork_gate(const struct process *process);
void process_unlink(struct tracer *tracer, struct process *process);
/* Only the links that are filtered by its anchor. */
void process_unlink_anchored(struct tracer *tracer, struct process *process);
/* Makes all its links again, filtered by `anchor`, and reports the gap. */
void process_relink(struct tracer *tracer, struct process *process, int32_t anchor,
		    const char *reason);

/* attachment.c */
int attachment_open(struct tracer *tracer, struct attachment *attachment,
		    const struct process *process);
void attachment_close(struct tracer *tracer, struct attachment *attachment);

/* calls.c */
void calls_init(struct tracer *tracer);
void calls_record(struct tracer *tracer, const struct call_record *record);

/* lifecycle.c */
void lifecycle_fork(struct tracer *tracer, const struct birth_record *record);
void lifecycle_exec(struct tracer *tracer, const struct birth_record *record);
void lifecycle_hold(struct tracer *tracer, const struct hold_record *record);
void lifecycle_thread(struct tracer *tracer, const struct thread_record *record);
void lifecycle_thread_exit(struct tracer *tracer, const struct record_header *header);
void lifecycle_exit(struct tracer *tracer, const struct exit_record *record);
/* Reports the gap of a process that is `unconfirmed`. */
void lifecycle_ran_first(struct tracer *tracer, struct process *process);
/* Sends its exit, and frees it. */
void lifecycle_end(struct tracer *tracer, struct process *process, uint64_t time);

/* signals.c */
void signals_record(struct tracer *tracer, const struct signal_record *record);
/* The handler of the thread's last signal has ended the process. */
void signals_report_handled(struct tracer *tracer, struct thread *thread);
void signals_forget(struct thread *thread);

/* follow.c */
int follow_one(struct tracer *tracer, int32_t pid, unsigned flags);
/* Takes up a running process that the probes follow already. NULL if they no longer do. */
struct process *follow_adopt(struct tracer *tracer, int32_t pid, bool from_start);
bool follow_maps_library(struct tracer *tracer, int32_t task);
unsigned follow_process_flags(unsigned follow_flags);

/* scope.c */
void scope_stranger(struct tracer *tracer, int32_t pid);
/* These two look for processes that have come into scope unannounced. */
void scope_scan_cgroups(struct tracer *tracer);
void scope_scan_all(struct tracer *tracer);
void scope_free(struct tracer *tracer);

/* upkeep.c */
/* Mends what no record tells of. Only when every record so far has been read. */
void upkeep_run(struct tracer *tracer, uint64_t now);

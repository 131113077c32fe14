/*
 * What happened in a traced process, from the probes or from a recording. An event and all that it
 * points to are lent for the length of one call; a receiver copies strings and holds stacks.
 */
#pragma once

#include "api/api.h"
#include "event/stack.h"

enum event_type {
	EVENT_PROCESS,  /* `process`: a new incarnation of this PID, which ends any earlier one */
	EVENT_IDENTITY, /* `process`: new names for the same incarnation; `complete` is unused */
	EVENT_FORK,     /* `fork`: a new incarnation, with a copy of its parent's memory */
	EVENT_EXEC,     /* `process`: the handles are gone, and history starts again */
	EVENT_EXIT,     /* `exit` */
	EVENT_THREAD,   /* `thread`: its name, before its first call and when that changes */
	EVENT_THREAD_EXIT, /* no payload */
	EVENT_LIBRARY,     /* `library` */
	EVENT_CALL,   /* `call`: entry and return at once, or an entry whose return is unwatched */
	EVENT_ENTER,  /* `call`: the inputs */
	EVENT_RETURN, /* `call`: inputs, outputs and result of the latest entry of that function */
	EVENT_CRASH,  /* `crash`: a signal that the process did not survive */
	EVENT_LOSS,   /* `loss`: of this process, or of the whole host if pid is 0 */
	EVENT_TICK,   /* no payload: time passed on this host */
	EVENT_CHECKPOINT, /* `checkpoint`: pid is the target, whoever acts on it */
	EVENT_DUMP,       /* `dump`: CRIU is about to dump this process */
	EVENT_RESTORE,    /* `restore`: this process continues a dumped one */
	EVENT_MAPPING,    /* `mapping`: part of the address space, sent before a dump */
};

struct process_event {
	bool complete; /* seen from its start */
	const char *comm;
	const char *job;
	const char *container;
	bool has_rank;
	int32_t rank;
	bool has_uid;
	uint32_t uid;
	/* It runs a set-uid, capable or unreadable program, which its own user may not inspect. */
	bool privileged;
};

struct fork_event {
	int32_t parent;
	bool complete; /* none of the child's own calls was missed */
};

struct exit_event {
	int32_t status; /* if `signal` is 0 */
	int32_t signal;
};

struct thread_event {
	const char *name;
};

struct library_event {
	enum api_library library;
	const char *path;
	const char *build_id;
	const char *version; /* from the file's name, such as "575.57.08" */
	uint64_t base;       /* tells two copies apart */
	bool provider;       /* a libfabric provider in its own file: not a second copy */
	bool unloaded;
	/* Some function that creates or releases has no probe, so absence proves nothing. */
	bool incomplete;
};

struct block {
	const uint8_t *bytes;
	uint32_t size;
};

struct call_event {
	const struct api_function *function;
	uint32_t known; /* a bit for each of `args` */
	bool has_ret;
	/* A create or release that the library made itself: never counted, shown or accused. */
	bool inner;
	int64_t ret;
	struct stack *stack;         /* NULL in a return */
	uint64_t args[API_MAX_ARGS]; /* an ARG_BLOCK has its index in `blocks` */
	struct block blocks[API_MAX_BLOCKS];
};

struct mapping_event {
	uint64_t start;
	uint64_t end;
	char permissions[5]; /* as in /proc/PID/maps */
	const char *name;
};

enum address_state {
	ADDRESS_NONE, /* the signal has no fault address */
	ADDRESS_UNKNOWN,
	ADDRESS_UNMAPPED,
	ADDRESS_MAPPED,
};

struct crash_event {
	int32_t signal;
	int32_t code; /* si_code */
	enum address_state address_state;
	uint64_t address;
	struct mapping_event mapping; /* with ADDRESS_MAPPED */
	bool handled;                 /* a handler ran, and ended the process */
	bool in_last_call;   /* the thread's last EVENT_CALL without a result had not returned */
	struct stack *stack; /* frame 0 is the faulting instruction */
};

struct loss_event {
	uint64_t count; /* 0 when calls may have gone unseen, but none was counted */
	const char *reason;
};

enum checkpoint_action {
	CHECKPOINT_TOGGLE,
	CHECKPOINT_LOCK,
	CHECKPOINT_CHECKPOINT,
	CHECKPOINT_RESTORE,
	CHECKPOINT_UNLOCK,
};

/* Sent when the action starts, and again when it has finished. */
struct checkpoint_event {
	enum checkpoint_action action;
	const char *fn; /* "cuCheckpointProcessLock", or "cuda-checkpoint --toggle" */
	int32_t caller;
	bool by_criu; /* the caller descends from criu: its CUDA plugin */
	bool finished;
	bool has_ret;
	int64_t ret; /* a CUDA error, or the program's exit status */
	struct stack *stack;
};

struct dump_event {
	bool finished; /* sent again afterwards, if that is known */
	bool failed;
};

/*
 * The old process's handles pass to this one. Its events came earlier, under its own host and PID;
 * old_pid is 0 when they are not known.
 */
struct restore_event {
	const char *old_host;
	int32_t old_pid;
	bool replayed; /* a new process that replays calls, so that no handle survived */
	bool complete; /* no call since the restore was missed */
};

struct event {
	enum event_type type;
	int32_t pid;
	int32_t tid;      /* 0 if unknown */
	uint64_t time;    /* nanoseconds since 1970, UTC; 0 if unknown */
	const char *host; /* NULL if unknown */
	union {
		struct process_event process;
		struct fork_event fork;
		struct exit_event exit;
		struct thread_event thread;
		struct library_event library;
		struct call_event call;
		struct crash_event crash;
		struct loss_event loss;
		struct checkpoint_event checkpoint;
		struct dump_event dump;
		struct restore_event restore;
		struct mapping_event mapping;
	};
};

struct event_sink {
	void (*event)(void *context, const struct event *event);
	void *context;
};

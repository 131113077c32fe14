/*
 * What the checker remembers of one handle, from its creation until some time after its release.
 * Handles are counted references: their process's store has one, and so has whatever points at one.
 */
#pragma once

#include "api/effects.h"
#include "event/stack.h"

#define TOKEN_SIZE 64

struct process;

/* A thread's identity, which outlives the thread and keeps its process's identity alive. */
struct who {
	uint32_t references;
	int32_t tid;
	struct process *process;
	char *name;
};

/* One call, as history. It holds its stack and its thread. */
struct mark {
	uint64_t serial; /* orders all marks of one checker; 0 for no mark */
	uint64_t time;
	struct stack *stack;
	struct who *who;
	const struct api_function *function;
};

/* How a handle was named to another process. */
struct sharing {
	uint8_t token[TOKEN_SIZE];
	uint32_t token_size;
	uint64_t file;             /* the open file's identity, or 0 */
	struct handle **importers; /* of an export; not held */
	size_t importer_count;
	size_t importer_capacity;
};

enum note_kind {
	NOTE_END, /* its release, or that of the owner that took it along */
	NOTE_FAILURE,
	NOTE_EXPORT,
	NOTE_IMPORT, /* has no mark: the import is the creation */
	NOTE_RETAIN,
	NOTE_DROP, /* of a reference that was not the last */
};

/* A handle has at most one note of each kind: the latest. */
struct note {
	struct note *next;
	enum note_kind kind;
	struct mark mark;
	union {
		int64_t ret;             /* of a failure */
		struct sharing *sharing; /* of an export or import */
	};
};

enum handle_state {
	HANDLE_LIVE,
	HANDLE_RELEASED,
	HANDLE_ENDED,     /* with its owner */
	HANDLE_FORGOTTEN, /* it was live when something showed that record to be out of date */
};

enum handle_flag {
	HANDLE_STORED = 1 << 0,
	HANDLE_HELD = 1 << 1,         /* in its process's totals, and in its owner's list */
	HANDLE_BURIED = 1 << 2,       /* in its process's list of the dead */
	HANDLE_INNER = 1 << 3,        /* a library made it for itself */
	HANDLE_ADOPTED = 1 << 4,      /* its creation was not seen */
	HANDLE_BORROWED = 1 << 5,     /* a getter returned it */
	HANDLE_UNPROVEN = 1 << 6,     /* its creation may have failed */
	HANDLE_RELEASING = 1 << 7,    /* the release has not returned */
	HANDLE_DOUBTFUL = 1 << 8,     /* released, but it may have survived that */
	HANDLE_UNCOUNTED = 1 << 9,    /* it may have more references than `count` */
	HANDLE_ALIASED = 1 << 10,     /* a memory region whose descriptor is not its address */
	HANDLE_SURVIVED = 1 << 11,    /* used with success after a reset that might have ended it */
	HANDLE_ANNOUNCED = 1 << 12,   /* as a blocker of the checkpoint that is under way */
	HANDLE_STALE = 1 << 13,       /* it did not survive a restore */
	HANDLE_MAYBE_STALE = 1 << 14, /* it may not have */
	HANDLE_LEFT_BEHIND = 1 << 15, /* it was live in a process that this one replays */
};

struct handle {
	uint64_t value;
	uint64_t size;    /* 0 if unknown */
	uint64_t address; /* ROLE_ADDRESS, or a context's device */
	struct process *process;
	struct handle *owner;
	struct handle *source; /* the memory that it pins, the allocation that it maps, or the
				  export that it imports */
	struct handle *children;
	struct handle *prev, *next; /* among its owner's children, or among the dead */
	struct note *notes;
	struct mark made;
	uint32_t references;
	uint32_t count;  /* releases that the program owes */
	uint16_t busy;   /* calls in flight that use it */
	uint16_t mapped; /* of an allocation: its live mappings */
	uint16_t flags;
	uint8_t type;
	uint8_t state;
};

struct who *who_new(struct process *process, int32_t tid);
void who_free(struct who *who);
void handle_free(struct handle *handle);

static inline void who_drop(struct who *who)
{
	if (who && --who->references == 0)
		who_free(who);
}

static inline struct mark mark_copy(const struct mark *mark)
{
	stack_hold(mark->stack);
	if (mark->who)
		mark->who->references++;
	return *mark;
}

static inline void mark_clear(struct mark *mark)
{
	stack_drop(mark->stack);
	who_drop(mark->who);
	*mark = (struct mark){ 0 };
}

/* These two accept NULL. */
static inline struct handle *handle_hold(struct handle *handle)
{
	if (handle)
		handle->references++;
	return handle;
}

static inline void handle_drop(struct handle *handle)
{
	if (handle && --handle->references == 0)
		handle_free(handle);
}

static inline const struct handle_type_info *handle_info(const struct handle *handle)
{
	return &handle_types[handle->type];
}

static inline bool handle_has(const struct handle *handle, unsigned traits)
{
	return handle_info(handle)->traits & traits;
}

static inline bool handle_is(const struct handle *handle, uint64_t types)
{
	return ONLY(handle->type) & types;
}

static inline bool handle_is_dead(const struct handle *handle)
{
	return handle->state == HANDLE_RELEASED || handle->state == HANDLE_ENDED;
}

static inline enum handle_type first_type(uint64_t types)
{
	return __builtin_ctzll(types);
}

/* The types whose values may be mistaken for this one's by the library itself. */
static inline uint64_t type_family(enum handle_type type)
{
	if (ONLY(type) & ANY_FID)
		return ANY_FID;
	return handle_types[type].family | ONLY(type);
}

static inline struct note *handle_note(const struct handle *handle, enum note_kind kind)
{
	struct note *note = handle->notes;

	while (note && note->kind != kind)
		note = note->next;
	return note;
}

/* A live handle in no store, with one reference. */
struct handle *handle_new(struct process *process, enum handle_type type, uint64_t value,
			  const struct mark *made);
/* Replaces the mark of that kind of note. An export or import note comes with its `sharing`. */
struct note *handle_set_note(struct handle *handle, enum note_kind kind, const struct mark *mark);
void handle_remove_note(struct handle *handle, enum note_kind kind);
void handle_set_source(struct handle *handle, struct handle *source);
/* The handle itself or its nearest owner that is one of `types`, or NULL. */
struct handle *handle_ancestor(struct handle *handle, uint64_t types);
/* The handle whose release ended this one: itself, or an owner. */
const struct handle *handle_end_cause(const struct handle *handle);
/* Whether the program made it, still has it, and is known to. */
bool handle_is_held(const struct handle *handle);
/* Whether a live record may be out of date, so that its value is now another handle's. */
bool handle_may_be_gone(const struct handle *handle);
/* Whether the memory that it pins, or the export that it imports, is gone. */
bool handle_source_is_gone(const struct handle *handle);

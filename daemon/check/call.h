/*
 * A call from its entry to its return. It is judged at its entry, where a release also takes
 * effect; everything else takes effect at its return. A call holds the handles that it names.
 */
#pragma once

#include "check/verdict.h"

#define GPU_PAGE_SIZE 0x10000ULL

struct checker;
struct thread;

struct call {
	struct mark mark;
	bool has_subject;
	uint64_t subject;                  /* the handle that it is about */
	struct handle *used[API_MAX_USES]; /* NULL where no handle is known */
	struct handle *target;             /* what it releases */
	enum release_step {
		RELEASE_NOTHING,
		RELEASE_REFERENCE, /* one of several */
		RELEASE_HANDLE,
		RELEASE_DISPUTED, /* the record says that it cannot work */
		RELEASE_UNSEEN,   /* its entry was lost */
	} step;
	bool reported;
	bool waiting;   /* its verdict has a deadline */
	bool overtaken; /* the thread has called this library again, so it may never return */
	struct verdict verdict;
};

enum outcome {
	OUTCOME_UNKNOWN,
	OUTCOME_SUCCESS,
	OUTCOME_FAILURE,
};

static inline bool call_arg(const struct call_event *event, int index, uint64_t *value)
{
	if (index < 0 || !(event->known & 1U << index))
		return false;
	*value = event->args[index];
	return true;
}

static inline bool call_role(const struct call_event *event, enum api_role role, uint64_t *value)
{
	return call_arg(event, event->function->effects->roles[role], value);
}

/* EVENT_CALL, EVENT_ENTER or EVENT_RETURN. */
void call_event(struct thread *thread, const struct event *event);
/* Settles the thread's calls in flight as ones whose result will never be known. */
void call_abandon_all(struct thread *thread);
void call_drop_verdict(struct thread *thread, struct call *call);
/* The thread crashed, which settles what was waiting for the library's answer. */
void call_crashed(struct thread *thread, bool in_last_call);
/* Reports the verdicts that have waited long enough. */
void call_tick(struct thread *thread, uint64_t now);

/* uses.c */
void judge_uses(struct thread *thread, struct call *call, const struct call_event *event);
/* Whether the call's gdr_t is the pin's own. */
void judge_connection(struct call *call, const struct call_event *event, struct handle *pin);
void judge_unmapped_pin(struct call *call, struct handle *pin, bool releasing);

/* judge.c: a handle that the process has a record of. `releasing` if this is its own release. */
void judge_known(struct call *call, struct handle *handle, uint64_t value, bool releasing);
/* A value that it has none of. `subject` if the call is about it, and not about its dependant. */
void judge_unknown(struct process *process, struct call *call, uint64_t value, uint64_t types,
		   bool subject);
void judge_source(struct call *call, struct handle *handle, uint64_t value, bool releasing);
/* Whether the libfabric object's memory holds a class, as that of a freed one seldom does. */
bool judge_valid_class(const struct call_event *event, uint64_t *class);
/* The record of a libfabric object, unless the object's own class shows that it is another. */
struct handle *judge_class(struct handle *handle, const struct call_event *event);
/* The library accepted a call that the verdict was against, so the record was wrong. */
void judge_overruled(struct process *process, const struct verdict *verdict);

/* release.c */
void release_begin(struct thread *thread, struct call *call, const struct call_event *event);
struct handle *release_find_binding(struct process *process, const struct call_event *event,
				    uint64_t value);
/* Whether the program may have more references to it than were seen. */
bool release_count_is_unsure(const struct handle *handle);
/* Gives up one reference to a live handle; the last one ends it. */
void release_reference(struct call *call, struct handle *handle);
void release_finish(struct thread *thread, struct call *call, const struct call_event *event,
		    enum outcome outcome);
/* Ends `handle` because its owner ended, and in turn what it owns. */
void release_with_owner(struct handle *handle, const struct mark *mark, bool doubtful);
void release_children(struct handle *owner, const struct mark *mark, bool doubtful);

/* release_rules.c: whether a live handle may be released by this call. */
/* Returns false if the call does not fit the handle, and so should not work. */
bool judge_release(struct thread *thread, struct call *call, const struct call_event *event,
		   struct handle *handle);
void judge_busy(struct thread *thread, struct call *call, struct handle *handle);

/* create.c */
void create_finish(struct thread *thread, struct call *call, const struct call_event *event,
		   enum outcome outcome);
/* The thread's call made one of `types`, or may have, with a value that is not known. */
void create_unseen(struct thread *thread, uint64_t types, enum outcome outcome);

/* source.c */
void judge_source_of_new(struct process *process, struct call *call,
			 const struct call_event *event);
void judge_unexportable(struct call *call, struct handle *memory, uint64_t value);
void source_attach(struct handle *handle, const struct call_event *event);

/* admit.c: a handle is prepared, filled in, and admitted. The store then owns it. */
struct handle *admit_prepare(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *call);
struct handle *admit(struct handle *handle);
struct handle *admit_created(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *call);
/* A live record for a handle whose creation was not seen. */
struct handle *admit_adopted(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *seen);
/* Forgets the dead handles with this value, which the library has shown to be valid. */
void admit_revealed(struct process *process, uint64_t value, uint64_t types);
void admit_inner(struct thread *thread, const struct event *event);

/* context.c: CUDA's current and primary contexts. */
void context_begin(struct thread *thread, struct call *call, const struct call_event *event);
void context_finish(struct thread *thread, struct call *call, const struct call_event *event,
		    enum outcome outcome);
/* The context that owns a `type` which this thread creates now, or NULL. */
struct handle *context_owner(struct thread *thread, enum handle_type type);
void context_created(struct thread *thread, struct handle *context, const struct call_event *event);
void context_destroyed(struct thread *thread, struct handle *context, const struct mark *mark);
/* Whether a reset or destroy that the checker could not place may have ended it. */
bool context_may_have_ended(const struct handle *handle);
/* Looks for the cause of a CUDA call's failure or crash in the contexts. */
void context_explain(struct thread *thread, struct call *call, bool context_error);

/* share.c: handles that cross between the processes of a host. */
void share_export(struct call *call, const struct call_event *event);
/* The exported handle that an import names, or NULL. */
struct handle *share_source(struct process *process, const struct call_event *event);
void share_imported(struct handle *handle, const struct call_event *event);
/* A live import of `handle` in a running process, or NULL. */
struct handle *share_importer(const struct handle *handle);
/* Tells the probes that the imports of `handle` are no longer valid. */
void share_withdraw(const struct handle *handle);
void share_forget_all(struct checker *checker);

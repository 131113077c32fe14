#include "check/state.h"

#include <stdlib.h>
#include <utlist.h>

void who_free(struct who *who)
{
	process_drop(who->process);
	free(who->name);
	free(who);
}

struct who *who_new(struct process *process, int32_t tid)
{
	struct who *who = must_calloc(1, sizeof(*who));

	*who = (struct who){ .references = 1, .tid = tid, .process = process_hold(process) };
	return who;
}

struct thread *thread_find(struct process *process, int32_t tid)
{
	uint32_t hash = index_hash(tid);

	if (process->last_thread && process->last_thread->who->tid == tid)
		return process->last_thread;
	INDEX_FOREACH(slot, &process->thread_index, hash)
	if (slot->tag == (uint32_t)tid)
		return process->last_thread = slot->item;
	return NULL;
}

struct thread *thread_get(struct process *process, int32_t tid)
{
	struct thread *thread = thread_find(process, tid);

	if (thread)
		return thread;
	thread = must_calloc(1, sizeof(*thread));
	thread->process = process;
	thread->who = who_new(process, tid);
	index_add(&process->thread_index, index_hash(tid), tid, thread);
	DL_APPEND(process->threads, thread);
	return process->last_thread = thread;
}

void thread_stop_making(struct thread *thread)
{
	struct process *process = thread->process;
	uint64_t types = thread->making;
	struct thread *other;

	thread->making = 0;
	DL_FOREACH(process->threads, other)
		types &= ~other->making;
	for (; types; types &= types - 1)
		process->unseen_at[first_type(types)] = process->checker->serial;
}

void thread_end(struct thread *thread)
{
	struct process *process = thread->process;

	call_abandon_all(thread);
	if (thread->making)
		thread_stop_making(thread);
	verdict_clear(&thread->unproven);
	mark_clear(&thread->outer.mark);
	for (size_t i = 0; i < RECENT_CALLS; i++)
		mark_clear(&thread->recent[i].mark);
	index_remove(&process->thread_index, index_hash(thread->who->tid), thread);
	DL_DELETE(process->threads, thread);
	process->last_thread = NULL;
	who_drop(thread->who);
	free(thread);
}

const struct past_call *thread_unwatched_call(const struct thread *thread)
{
	const struct past_call *last = &thread->recent[(thread->recent_count - 1) % RECENT_CALLS];

	if (!thread->recent_count || !last->return_unwatched ||
	    (thread->depth && thread->calls[thread->depth - 1].mark.serial > last->mark.serial))
		return NULL;
	return last;
}

/* What a process holds and is doing, for those who ask. */
#include "check/account.h"
#include "check/state.h"

#include <errno.h>
#include <utlist.h>

int checker_actor(struct checker *checker, const char *host, int32_t pid, int32_t tid,
		  struct actor *actor)
{
	struct process *process = process_known(checker, host, pid);
	const struct thread *thread = process ? thread_find(process, tid) : NULL;

	if (!process)
		return -ESRCH;
	process_actor(process, actor);
	actor->tid = tid;
	actor->thread = thread ? thread->who->name : NULL;
	return 0;
}

int checker_list_handles(struct checker *checker, const char *host, int32_t pid,
			 void (*visit)(void *context, const struct live_handle *handle),
			 void *context)
{
	struct process *process = process_running(checker, host_named(checker, host), pid);
	struct handle_list list;

	if (!process)
		return -ESRCH;
	list = store_list(process);
	for (size_t i = 0; i < list.count; i++) {
		const struct handle *handle = list.handles[i];
		struct history history = { 0 };

		if (handle->state != HANDLE_LIVE ||
		    handle->flags & (HANDLE_INNER | HANDLE_ADOPTED | HANDLE_BORROWED))
			continue;
		if (handle_has(handle, TRAIT_IMPORTED))
			history_add_related(&history, handle);
		else
			history_add_handle(&history, handle);
		history_add_peers(&history, handle);
		visit(context, &(struct live_handle){ .type = handle_info(handle)->name,
						      .library = handle_info(handle)->library,
						      .handle = handle->value,
						      .size = handle->size,
						      .blocker = handle_blocker(handle),
						      .history = history_sorted(&history) });
		history_free(&history);
	}
	handle_list_free(&list);
	return 0;
}

void history_add_in_flight(struct history *history, const struct thread *thread)
{
	for (unsigned i = 0; i < thread->depth; i++) {
		const struct call *call = &thread->calls[i];

		if (!call->overtaken)
			history_add_call(history,
					 &(struct past_call){ call->mark, call->has_subject,
							      .handle = call->subject },
					 "entered");
	}
}

int checker_list_calls(struct checker *checker, const char *host, int32_t pid,
		       void (*visit)(void *context, const struct step *call, bool return_unwatched),
		       void *context)
{
	struct process *process = process_running(checker, host_named(checker, host), pid);
	const struct thread *thread;

	if (!process)
		return -ESRCH;
	DL_FOREACH(process->threads, thread) {
		const struct past_call *unwatched = thread_unwatched_call(thread);
		struct history history = { 0 };
		struct step_list calls;

		history_add_in_flight(&history, thread);
		if (unwatched)
			history_add_call(&history, unwatched, "entered");
		calls = history_as_added(&history);
		for (size_t i = 0; i < calls.count; i++)
			visit(context, &calls.steps[i], unwatched && i + 1 == calls.count);
		history_free(&history);
	}
	return 0;
}

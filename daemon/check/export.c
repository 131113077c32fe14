/* Turns what is remembered of some processes back into events. */
#include "check/export.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

bool export_set_add(struct index *set, const void *item, uint32_t tag, bool add)
{
	uint32_t hash = index_hash((uintptr_t)item);

	INDEX_FOREACH(slot, set, hash)
	if (slot->item == item && slot->tag == tag)
		return false;
	if (add)
		index_add(set, hash, tag, (void *)item);
	return true;
}

bool export_is_member(struct export *export, const struct process *process)
{
	return !export_set_add(&export->members, process, 0, false);
}

void export_send(struct export *export, const struct process *process, struct event event)
{
	event.pid = process->pid;
	event.host = export_is_member(export, process) ? process->host->name : export->peer_host;
	export->sink->event(export->sink->context, &event);
}

void export_name_thread(struct export *export, const struct process *process, const struct who *who)
{
	if (who->name && export_set_add(&export->threads, who, process->pid, true))
		export_send(
			export, process,
			(struct event){ EVENT_THREAD, .tid = who->tid, .thread = { who->name } });
}

void export_set_context(struct export *export, const struct process *process, int32_t tid,
			uint64_t time, uint64_t context)
{
	struct event event = { EVENT_CALL, .tid = tid, .time = time };

	event.call.function = api_find(export->checker->options.api, "cuCtxSetCurrent");
	event.call.has_ret = true;
	set_arg(&event.call, 0, context);
	export_send(export, process, event);
}

/* Whether every handle that the process may name will be in the events. */
static bool is_told_in_full(struct process *process)
{
	struct handle_list list = store_list(process);
	bool full = !process->unsure_types && !process->parent;

	for (size_t i = 0; i < list.count; i++)
		full &= !(list.handles[i]->flags & (HANDLE_UNCOUNTED | HANDLE_ADOPTED)) &&
			!context_may_have_ended(list.handles[i]);
	handle_list_free(&list);
	return full;
}

static void send_start(struct export *export, struct process *process)
{
	const struct mark *version = &process->checkpoint.version;
	struct event event = { EVENT_PROCESS, .process = process->identity };
	const struct library_copy *copy;

	event.process.complete &= is_told_in_full(process);
	export_send(export, process, event);
	LL_FOREACH(process->libraries, copy)
		export_send(export, process,
			    (struct event){ EVENT_LIBRARY, .time = copy->time,
					    .library = copy->event });
	if (!version->serial)
		return;
	event = (struct event){ EVENT_CALL, .tid = version->who->tid, .time = version->time,
				.call = { .function = version->function, .has_ret = true } };
	set_role(&event.call, ROLE_HANDLE, process->checkpoint.cuda_version);
	export_send(export, process, event);
}

static bool is_current(const struct handle *handle)
{
	return handle &&
	       store_find(handle->process, handle->value, type_family(handle->type)) == handle;
}

static void send_threads(struct export *export, const struct process *process)
{
	const struct thread *thread;

	DL_FOREACH(process->threads, thread) {
		export_name_thread(export, process, thread->who);
		if (thread->context_depth)
			export_set_context(export, process, thread->who->tid, 0,
					   thread->contexts[thread->context_depth - 1]);
		for (unsigned i = 0; i < thread->depth; i++) {
			const struct call *call = &thread->calls[i];
			const struct api_effects *effects = call->mark.function->effects;
			struct event event = { EVENT_ENTER, .tid = thread->who->tid,
					       .time = call->mark.time,
					       .call = { .function = call->mark.function,
							 .stack = call->mark.stack } };

			/* A value that has been given out again would name the wrong handle. */
			if (effects->verb == VERB_RELEASE && is_current(call->target) &&
			    !call->reported)
				set_role(&event.call, ROLE_HANDLE, call->subject);
			for (size_t use = 0; use < effects->use_count && !call->reported; use++)
				if (is_current(call->used[use]))
					set_arg(&event.call, effects->uses[use].arg,
						call->used[use]->value);
			if (!call->overtaken)
				export_send(export, process, event);
		}
	}
}

static void send_action(struct export *export, const struct process *process,
			const struct milestone *action)
{
	struct event event = { EVENT_CHECKPOINT, .time = action->mark.time,
			       .checkpoint = action->event };

	event.checkpoint.fn = action->fn;
	event.checkpoint.stack = action->mark.stack;
	if (action->before == CUDA_STATE_UNKNOWN && action->event.action == CHECKPOINT_TOGGLE)
		event.checkpoint.has_ret = false;
	export_send(export, process, event);
}

/* The actions since CUDA last ran lead a new checker to the same state. */
static void send_checkpoint(struct export *export, const struct process *process)
{
	const struct checkpoint_state *state = &process->checkpoint;
	const struct milestone *dump = checkpoint_latest(process, MILESTONE_DUMP);
	size_t first = 0;

	for (size_t i = 0; i < state->log_count; i++)
		if (state->log[i].kind == MILESTONE_ACTION && state->log[i].before == CUDA_RUNNING)
			first = i;
	for (size_t i = first; i < state->log_count && state->state != CUDA_RUNNING; i++)
		if (state->log[i].kind == MILESTONE_ACTION)
			send_action(export, process, &state->log[i]);
	for (size_t i = 0; i < state->mapping_count; i++)
		export_send(export, process,
			    (struct event){ EVENT_MAPPING, .mapping = state->mappings[i] });
	if (dump && state->dump_seen)
		export_send(export, process, (struct event){ EVENT_DUMP, .time = dump->mark.time });
}

int checker_export(struct checker *checker, const char *host, const int32_t *pids, size_t count,
		   const struct event_sink *sink)
{
	struct export export = { checker, sink,
				 .peer_host = must_format("%s" PEER_SUFFIX, host ? host : "") };
	struct process **members = must_calloc(count, sizeof(*members));
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		struct process *process = process_known(checker, host, pids[i]);

		if (process && export_set_add(&export.members, process, 0, true))
			send_start(&export, members[found++] = process);
	}
	for (size_t i = 0; i < found; i++)
		export_add_handles(&export, members[i]);
	export_send_handles(&export);
	for (size_t i = 0; i < found; i++) {
		send_threads(&export, members[i]);
		send_checkpoint(&export, members[i]);
	}
	index_clear(&export.members);
	index_clear(&export.peers);
	index_clear(&export.handles);
	index_clear(&export.threads);
	free(export.entries);
	free(export.peer_host);
	free(members);
	return found || !count ? 0 : -ESRCH;
}

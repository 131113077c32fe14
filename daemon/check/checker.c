/* Hands each event to the part that deals with it. */
#include "check/state.h"

#include <stdlib.h>
#include <utlist.h>

struct checker *checker_new(const struct checker_options *options)
{
	struct checker *checker = must_calloc(1, sizeof(*checker));

	checker->options = *options;
	if (!options->handle_limit)
		checker->options.handle_limit = CHECKER_HANDLE_LIMIT;
	return checker;
}

void checker_free(struct checker *checker)
{
	struct host *host, *next;

	if (!checker)
		return;
	checker->options.findings.finding = NULL;
	checker->options.suspect = NULL;
	while (checker->running)
		process_dispose(checker->running);
	while (checker->ended)
		process_dispose(checker->ended);
	share_forget_all(checker);
	LL_FOREACH_SAFE(checker->hosts, host, next) {
		index_clear(&host->processes);
		free(host->name);
		free(host);
	}
	index_clear(&checker->host_index);
	for (size_t i = 0; i < WORDING_CACHE_SIZE; i++) {
		free(checker->wordings[i].message);
		free(checker->wordings[i].hint);
	}
	free(checker);
}

static struct process *process_get(struct checker *checker, struct host *host, int32_t pid)
{
	struct process *process = process_running(checker, host, pid);

	return process ? process : process_start(checker, host, pid);
}

static void start(struct checker *checker, struct host *host, const struct event *event)
{
	struct process *old = process_hold(process_running(checker, host, event->pid));
	struct process *process;

	if (old && event->type == EVENT_EXEC)
		process_end(old, END_EXEC, event->time);
	process = process_start(checker, host, event->pid);
	if (old && event->type == EVENT_EXEC)
		process_rename(process, &old->identity);
	process_rename(process, &event->process);
	process->identity.complete = event->process.complete;
	process_drop(old);
}

static void start_child(struct checker *checker, struct host *host, const struct event *event)
{
	struct process *parent = process_hold(process_running(checker, host, event->fork.parent));
	struct process *child = process_start(checker, host, event->pid);

	if (!parent)
		return;
	child->parent = parent;
	child->forked_at = child->started_at;
	child->fork_time = event->time;
	process_rename(child, &parent->identity);
	child->identity.complete = event->fork.complete && parent->identity.complete;
	child->unsure_types = parent->unsure_types;
	libraries_inherit(child, parent);
	if (!event->fork.complete)
		child->lost_at = child->started_at;
}

static void end(struct process *process, const struct event *event)
{
	process->exit = event->exit;
	while (process->threads)
		thread_end(process->threads);
	if (!event->exit.signal && !process->crashed)
		leaks_report(process, event->time, true);
	process_end(process, END_EXIT, event->time);
}

static void name_thread(struct thread *thread, const char *name)
{
	free(thread->who->name);
	thread->who->name = name ? must_strdup(name) : NULL;
}

static void lose(struct checker *checker, const struct host *host, int32_t pid)
{
	struct process *process;

	DL_FOREACH(checker->running, process)
		if ((process->host == host || (!pid && !host->name)) &&
		    (!pid || process->pid == pid))
			process_lose_track(process);
}

static void tick(struct checker *checker, const struct host *host, uint64_t now)
{
	struct process *process;
	struct thread *thread;

	if (!checker_wants_tick(checker))
		return;
	DL_FOREACH(checker->running, process) {
		if (process->host != host && host->name)
			continue;
		DL_FOREACH(process->threads, thread)
			call_tick(thread, now);
		checkpoint_tick(process, now);
	}
}

static void enforce_limit(struct checker *checker)
{
	struct process *process, *largest = checker->running;
	struct actor actor;

	if (checker->ended) {
		process_dispose(checker->ended);
		return;
	}
	DL_FOREACH(checker->running, process)
		if (process->store.count > largest->store.count)
			largest = process;
	process_lose_track(largest);
	store_clear(largest);
	process_actor(largest, &actor);
	if (checker->options.overflow)
		checker->options.overflow(&actor, checker->options.handle_limit);
}

/* An action may finish after its target has died of it. */
static void checkpoint_action(struct checker *checker, struct host *host, const struct event *event)
{
	struct process *process = process_running(checker, host, event->pid);

	if (!process && event->checkpoint.finished)
		process = process_ended(checker, host, event->pid);
	if (!process || (process->end != END_NONE && !process->checkpoint.acting))
		process = process_start(checker, host, event->pid);
	checkpoint_event(process, event);
}

static void event_of_known(struct process *process, const struct event *event)
{
	struct thread *thread = process ? thread_find(process, event->tid) : NULL;

	if (process && event->type == EVENT_EXIT)
		end(process, event);
	else if (thread && event->type == EVENT_THREAD_EXIT)
		thread_end(thread);
}

static void event_of(struct process *process, const struct event *event)
{
	switch (event->type) {
	case EVENT_IDENTITY:
		process_rename(process, &event->process);
		break;
	case EVENT_THREAD:
		name_thread(thread_get(process, event->tid), event->thread.name);
		break;
	case EVENT_LIBRARY:
		libraries_event(process, event);
		break;
	case EVENT_CRASH:
		crash_report(process, event);
		break;
	case EVENT_DUMP:
		restore_dump(process, event);
		break;
	case EVENT_MAPPING:
		restore_mapping(process, &event->mapping);
		break;
	default:
		break;
	}
}

void checker_event(struct checker *checker, const struct event *event)
{
	struct host *host = host_named(checker, event->host);

	switch (event->type) {
	case EVENT_CALL:
	case EVENT_ENTER:
	case EVENT_RETURN:
		call_event(thread_get(process_get(checker, host, event->pid), event->tid), event);
		if (checker->handles > checker->options.handle_limit)
			enforce_limit(checker);
		break;
	case EVENT_PROCESS:
	case EVENT_EXEC:
		start(checker, host, event);
		break;
	case EVENT_FORK:
		start_child(checker, host, event);
		break;
	case EVENT_EXIT:
	case EVENT_THREAD_EXIT:
		event_of_known(process_running(checker, host, event->pid), event);
		break;
	case EVENT_LOSS:
		lose(checker, host, event->pid);
		break;
	case EVENT_TICK:
		tick(checker, host, event->time);
		break;
	case EVENT_CHECKPOINT:
		checkpoint_action(checker, host, event);
		break;
	case EVENT_RESTORE:
		restore_event(checker, event);
		break;
	default:
		/* The end of a dump may come after the end of the process. */
		if (event->type != EVENT_DUMP || !event->dump.finished)
			event_of(process_get(checker, host, event->pid), event);
	}
}

void checker_forget(struct checker *checker, const char *host, int32_t pid)
{
	struct process *process = process_running(checker, host_named(checker, host), pid);

	if (!process)
		return;
	process_lose_track(process);
	process_dispose(process);
}

void checker_finish(struct checker *checker)
{
	struct process *process;
	struct thread *thread;

	DL_FOREACH(checker->running, process) {
		DL_FOREACH(process->threads, thread)
			call_abandon_all(thread);
		checkpoint_tick(process, UINT64_MAX);
		/* A hand-written log has no exits, but ends where its program did. */
		if (!process->has_libraries && !process->crashed &&
		    !process->checkpoint.dump_seen && !process_is_peer_only(process))
			leaks_report(process, 0, false);
	}
}

bool checker_wants_tick(const struct checker *checker)
{
	const struct process *process;

	if (checker->waiting_verdicts)
		return true;
	if (!checker->checkpoints_seen)
		return false;
	DL_FOREACH(checker->running, process)
		if (checkpoint_wants_tick(process))
			return true;
	return false;
}

void checker_totals(const struct checker *checker, struct checker_totals *totals)
{
	const struct process *process;

	*totals = (struct checker_totals){ 0 };
	DL_FOREACH(checker->running, process) {
		const struct checker_totals *own = &process->store.totals;

		if (process_is_peer_only(process))
			continue;
		totals->processes++;
		for (int library = 0; library < LIBRARY_COUNT; library++) {
			totals->live_handles[library] += own->live_handles[library];
			totals->live_bytes[library] += own->live_bytes[library];
			totals->pinned_bytes[library] += own->pinned_bytes[library];
		}
	}
}

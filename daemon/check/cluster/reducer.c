#include "check/cluster/tracking.h"

#include <stdlib.h>

#define ROUND_NS (10 * NS_PER_MS)
/* A collector that starts late, or whose stream has moved on, learns the names again. */
#define REMINDER_NS (300 * NS_PER_SECOND)

static const struct role *role_of(const struct api_function *function)
{
	const struct role *role = function->library == LIBRARY_CUDA ? cuda_roles : fabric_roles;

	while (role->function && strcmp(role->function, function->name) != 0)
		role++;
	return role->function ? role : NULL;
}

struct reducer *reducer_new(const struct reducer_options *options)
{
	struct reducer *reducer = must_calloc(1, sizeof(*reducer));
	size_t count = api_function_count(options->api);

	reducer->options = *options;
	reducer->castings = must_calloc(count, sizeof(*reducer->castings));
	for (size_t id = 0; id < count; id++) {
		const struct api_function *function = api_function_at(options->api, id);
		const struct role *role = role_of(function);

		reducer->castings[id].role = role;
		for (int part = 0; role && part < PART_COUNT; part++)
			reducer->castings[id].args[part] =
				role->parts[part] ? api_arg_index(function, role->parts[part]) : -1;
	}
	return reducer;
}

static struct host *host_get(struct reducer *reducer, const char *name)
{
	struct host *host = reducer->last_host;

	name = name ?: "";
	if (host && strcmp(host->name, name) == 0)
		return host;
	HASH_FIND_STR(reducer->hosts, name, host);
	if (!host) {
		host = must_calloc(1, sizeof(*host));
		host->name = must_strdup(name);
		HASH_ADD_STR(reducer->hosts, name, host);
	}
	reducer->last_host = host;
	return host;
}

static struct tracked *process_find(const struct host *host, int32_t pid)
{
	struct tracked *process;

	HASH_FIND(hh, host->processes, &pid, sizeof(pid), process);
	return process;
}

static struct tracked *process_get(struct reducer *reducer, struct host *host, int32_t pid)
{
	struct tracked *process = process_find(host, pid);

	if (!process) {
		process = must_calloc(1, sizeof(*process));
		process->pid = pid;
		process->host = host;
		process->born = digest_word(host->now, reducer->order);
		HASH_ADD(hh, host->processes, pid, sizeof(pid), process);
	}
	return process;
}

static void thread_end(struct reducer *reducer, struct tracked *process, struct thread *thread,
		       bool send)
{
	for (size_t i = 0; i < thread->depth; i++) {
		if (send)
			import_abandon(reducer, process, thread->tid, &thread->calls[i]);
		entered_clear(process, &thread->calls[i]);
	}
	thread->depth = 0;
}

static void process_free(struct reducer *reducer, struct tracked *process)
{
	struct thread *thread = process->threads;

	routes_close(reducer, process, false);
	HASH_CLEAR(hh, process->threads);
	while (thread) {
		struct thread *next = thread->hh.next;

		thread_end(reducer, process, thread, false);
		free(thread);
		thread = next;
	}
	while (process->objects)
		tracked_forget(process, process->objects);
	identity_replace(&process->identity, &(struct process_event){ 0 });
	HASH_DEL(process->host->processes, process);
	free(process);
}

void reducer_free(struct reducer *reducer)
{
	struct host *host;

	if (!reducer)
		return;
	host = reducer->hosts;
	HASH_CLEAR(hh, reducer->hosts);
	while (host) {
		struct host *next = host->hh.next;

		while (host->processes)
			process_free(reducer, host->processes);
		free(host->name);
		free(host);
		host = next;
	}
	free(reducer->castings);
	free(reducer);
}

static void tell(struct reducer *reducer, struct tracked *process, enum fact_type type,
		 const struct event *event)
{
	struct fact fact = { .type = type, .time = event->time, .since = process->last_call };

	if (type == FACT_RESTORED) {
		fact.old_host = event->restore.old_host;
		fact.old_pid = event->restore.old_pid;
	} else if (!process->published) {
		return;
	}
	fact_send(reducer, process, &fact);
}

static void process_flush(struct reducer *reducer, struct tracked *process)
{
	routes_close(reducer, process, true);
	for (struct thread *thread = process->threads; thread; thread = thread->hh.next)
		thread_end(reducer, process, thread, true);
}

static void process_end(struct reducer *reducer, struct host *host, const struct event *event)
{
	struct tracked *process = process_find(host, event->pid);

	if (!process)
		return;
	process_flush(reducer, process);
	/* A PID that is met again says nothing of when, or whether, its last process ended. */
	if (event->type == EVENT_EXIT || event->type == EVENT_EXEC)
		tell(reducer, process, FACT_EXITED, event);
	else
		tell(reducer, process, FACT_BLIND, event);
	process_free(reducer, process);
}

static void process_begin(struct reducer *reducer, struct host *host, const struct event *event)
{
	struct tracked *before =
		process_find(host, event->type == EVENT_FORK ? event->fork.parent : event->pid);
	struct process_event identity = { 0 };

	if (event->type == EVENT_PROCESS || event->type == EVENT_EXEC)
		identity_replace(&identity, &event->process);
	else if (before)
		identity_replace(&identity, &before->identity);
	if (event->type == EVENT_FORK)
		identity.complete = event->fork.complete;
	if (event->type == EVENT_RESTORE)
		identity.complete = false;
	process_end(reducer, host, event);
	process_get(reducer, host, event->pid)->identity = identity;
}

/* Any address may now lead elsewhere, and any handle stand for something else. */
static void process_blind(struct reducer *reducer, struct tracked *process,
			  const struct event *event)
{
	struct object *object, *next;

	routes_close(reducer, process, true);
	for (struct thread *thread = process->threads; thread; thread = thread->hh.next)
		thread_end(reducer, process, thread, false);
	HASH_ITER(hh, process->objects, object, next) {
		if (object->type == OBJECT_VECTOR)
			vector_clear(object->vector);
		else if (object->type == OBJECT_ENDPOINT)
			object->endpoint->peer = 0;
		else
			tracked_forget(process, object);
	}
	process->missed_calls = true;
	tell(reducer, process, FACT_BLIND, event);
}

static void enter(struct reducer *reducer, struct tracked *process, struct call *call)
{
	const struct event *event = call->event;

	*call->entered = (struct entered){ .function = event->call.function,
					   .stack = stack_hold(event->call.stack),
					   .time = event->time,
					   .order = reducer->order };
	if (call->casting->role->enter)
		call->casting->role->enter(reducer, process, call);
}

static void follow_call(struct reducer *reducer, struct tracked *process, const struct event *event)
{
	struct entered whole = { .function = event->call.function, .time = event->time };
	struct call call = { event, &reducer->castings[event->call.function->id], &whole };
	const struct role *role = call.casting->role;
	struct thread *thread;
	size_t depth;

	if (event->call.inner) {
		thread = role->opens_endpoint ? tracked_thread(process, event->tid) : NULL;
		if (thread && thread->depth && part_has(&call, PART_OBJECT) && !role_failed(&call))
			thread->calls[thread->depth - 1].inner = part_value(&call, PART_OBJECT);
		return;
	}
	process->last_call = event->time;
	if (!role->leave) {
		if (event->type != EVENT_RETURN)
			role->enter(reducer, process, &call);
		return;
	}
	thread = tracked_thread(process, event->tid);
	if (event->type == EVENT_ENTER) {
		/* Calls are never nested this deep: those returns were jumped over. */
		if (thread->depth == MAX_NESTED_CALLS)
			thread_end(reducer, process, thread, true);
		call.entered = &thread->calls[thread->depth++];
		enter(reducer, process, &call);
		return;
	}
	depth = event->type == EVENT_RETURN ? thread->depth : 0;
	while (depth && thread->calls[depth - 1].function != event->call.function)
		depth--;
	if (depth) {
		whole = thread->calls[depth - 1];
		memmove(&thread->calls[depth - 1], &thread->calls[depth],
			(thread->depth-- - depth) * sizeof(whole));
	} else {
		enter(reducer, process, &call);
	}
	role->leave(reducer, process, &call);
	entered_clear(process, &whole);
}

static void follow_thread(struct reducer *reducer, struct tracked *process,
			  const struct event *event)
{
	struct thread *thread = tracked_thread(process, event->tid);
	const char *name = event->type == EVENT_THREAD ? event->thread.name : NULL;

	memset(thread->name, 0, sizeof(thread->name));
	if (name)
		memcpy(thread->name, name, strnlen(name, sizeof(thread->name) - 1));
	if (event->type == EVENT_THREAD)
		return;
	thread_end(reducer, process, thread, true);
	HASH_DEL(process->threads, thread);
	free(thread);
}

static void pass_time(struct reducer *reducer, struct host *host)
{
	struct tracked *process, *next;

	host->next_round = host->now + ROUND_NS;
	DL_FOREACH_SAFE2(host->busy, process, next, busy_next)
	routes_send_due(reducer, process);
	if (!reducer->options.remote || host->next_reminder - host->now - 1 < REMINDER_NS)
		return;
	host->next_reminder = host->now + REMINDER_NS;
	for (process = host->processes; process; process = process->hh.next)
		names_repeat(reducer, process);
}

static void follow_process(struct reducer *reducer, struct host *host, const struct event *event)
{
	struct tracked *process = process_find(host, event->pid);
	struct process_event identity;

	switch (event->type) {
	case EVENT_PROCESS:
	case EVENT_FORK:
	case EVENT_EXEC:
		process_begin(reducer, host, event);
		break;
	case EVENT_RESTORE:
		process_begin(reducer, host, event);
		if (event->restore.old_pid)
			tell(reducer, process_get(reducer, host, event->pid), FACT_RESTORED, event);
		break;
	case EVENT_IDENTITY:
		process = process_get(reducer, host, event->pid);
		identity = event->process;
		identity.complete = process->identity.complete;
		identity_replace(&process->identity, &identity);
		break;
	case EVENT_EXIT:
		process_end(reducer, host, event);
		break;
	case EVENT_THREAD:
		follow_thread(reducer, process_get(reducer, host, event->pid), event);
		break;
	case EVENT_THREAD_EXIT:
		if (process)
			follow_thread(reducer, process, event);
		break;
	case EVENT_LOSS:
		if (process)
			process_blind(reducer, process, event);
		for (process = host->processes; process && !event->pid; process = process->hh.next)
			process_blind(reducer, process, event);
		break;
	case EVENT_DUMP:
		if (process && !event->dump.finished)
			tell(reducer, process, FACT_DUMPED, event);
		break;
	default:
		break;
	}
}

void reducer_event(struct reducer *reducer, const struct event *event)
{
	bool is_call = event->type == EVENT_CALL || event->type == EVENT_ENTER ||
		       event->type == EVENT_RETURN;
	struct host *host;

	if (is_call && !reducer->castings[event->call.function->id].role)
		return;
	host = host_get(reducer, event->host);
	reducer->order++;
	host->now = event->time ?: host->now;
	if (host->next_round - host->now - 1 >= ROUND_NS)
		pass_time(reducer, host);
	if (is_call)
		follow_call(reducer, process_get(reducer, host, event->pid), event);
	else
		follow_process(reducer, host, event);
}

void reducer_flush(struct reducer *reducer)
{
	for (struct host *host = reducer->hosts; host; host = host->hh.next)
		for (struct tracked *process = host->processes; process; process = process->hh.next)
			process_flush(reducer, process);
}

uint64_t reducer_skipped(const struct reducer *reducer)
{
	return reducer->skipped;
}

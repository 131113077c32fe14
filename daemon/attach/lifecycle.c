/* Follows processes through fork, exec, dlopen and exit. */
#include "attach/internal.h"

#include "attach/procfs.h"

#include <stdio.h>
#include <sys/wait.h>
#include <utlist.h>

/* NULL also where the record is older than the process that has its PID now. */
static struct process *process_of(struct tracer *tracer, const struct record_header *header)
{
	struct process *process = process_find(tracer, header->pid);

	return process && header->time >= process->since ? process : NULL;
}

static void set_name(struct process *process, const char name[RECORD_NAME_SIZE])
{
	snprintf(process->identity.comm, sizeof(process->identity.comm), "%.*s",
		 RECORD_NAME_SIZE - 1, name);
}

/* NULL if we began to follow it by other means after this record was written. */
static struct process *begin_process(struct tracer *tracer, const struct record_header *header)
{
	struct process *earlier = process_find(tracer, header->pid);

	if (earlier && earlier->since > header->time)
		return NULL;
	if (earlier)
		lifecycle_end(tracer, earlier, header->time);
	return process_new(tracer, header->pid, header->time);
}

void lifecycle_ran_first(struct tracer *tracer, struct process *process)
{
	process->unconfirmed = false;
	tracer_emit_gap(tracer, process->pid, "it ran before its probes were in place");
}

void lifecycle_fork(struct tracer *tracer, const struct birth_record *record)
{
	const struct record_header *header = &record->header;
	struct process *parent = process_find(tracer, record->parent);
	struct event event = { .type = EVENT_FORK,
			       .pid = header->pid,
			       .time = header->time,
			       .fork = { .parent = record->parent, .complete = true } };
	struct process *child = begin_process(tracer, header);

	if (!child)
		return;
	if (!parent || header->flags & RECORD_ADOPTED) {
		process_free(tracer, child);
		follow_adopt(tracer, header->pid, false);
		return;
	}
	child->identity = parent->identity;
	child->identity.uid = record->uid;
	set_name(child, record->name);
	child->space = space_fork(parent->space, child->pid);
	tracer_emit(tracer, &event);
	process_announce(tracer, child, EVENT_IDENTITY, true, header->time);
	child->unconfirmed =
		process_inherit(tracer, child, parent, header->flags & RECORD_SHARES_MEMORY) ||
		parent->unconfirmed;
	if (child->unconfirmed && !process_has_fork_gate(child))
		lifecycle_ran_first(tracer, child);
}

/* Links outlive an exec, unless another thread took the leader's place. */
static void forget_program(struct tracer *tracer, struct process *process, bool anchor_lost)
{
	struct thread *thread, *next;

	DL_FOREACH_SAFE(process->threads, thread, next)
		thread_free(tracer, thread);
	if (anchor_lost || process->anchor != process->pid)
		process_unlink_anchored(tracer, process);
	process->anchor = process->pid;
	process_forget_regions(process);
	if (process->space)
		space_free(process->space);
	process->space = space_new(tracer->modules, process->pid);
	process->crashed = false;
	process->linked_late_at = 0;
	process->unconfirmed = false;
}

/* After an exec that may have had no gate, so that the program can be anywhere by now. */
static void catch_up_ungated(struct tracer *tracer, struct process *process)
{
	links_settle(tracer->links);
	process->unconfirmed = process_sync(tracer, process);
	if (process->unconfirmed)
		process->linked_late_at = tracer_now(tracer);
	else if (!procfs_live_thread(process->pid, 0))
		lifecycle_ran_first(tracer, process);
}

void lifecycle_exec(struct tracer *tracer, const struct birth_record *record)
{
	const struct record_header *header = &record->header;
	struct process *process = process_find(tracer, header->pid);
	bool is_new = !process || header->flags & RECORD_ADOPTED;
	/* A privileged exec ends every perf event of the task, and so its gates. */
	bool links_lost = header->flags & (RECORD_ANCHOR_LOST | RECORD_PRIVILEGED);
	struct process_state state;

	if (process && process->since > header->time)
		return;
	if (is_new)
		process = begin_process(tracer, header);
	if (!process)
		return;
	forget_program(tracer, process, links_lost);
	process->started = header->time;
	if (process_state_get(tracer, process->pid, &state) && state.started <= process->started)
		identity_read(&process->identity, process->pid);
	set_name(process, record->name);
	process->identity.uid = record->uid;
	process->identity.privileged = header->flags & RECORD_PRIVILEGED;
	process_announce(tracer, process, is_new ? EVENT_PROCESS : EVENT_EXEC, true, header->time);
	if ((is_new || links_lost) && !tracer->programs.shared->all_flags)
		catch_up_ungated(tracer, process);
	else /* It may be at the gate by now, and then the gate's record settles the matter. */
		process->unconfirmed = process_sync(tracer, process);
}

void lifecycle_hold(struct tracer *tracer, const struct hold_record *record)
{
	const struct record_header *header = &record->header;
	struct process *process = process_find(tracer, header->pid);
	bool linked, in_time;

	if (header->flags & RECORD_ADOPTED && (!process || process->since < header->time)) {
		if (process)
			lifecycle_end(tracer, process, header->time);
		process = follow_adopt(tracer, header->pid, true);
	}
	if (!process) {
		tracer_release(tracer, header, record->ticket);
		return;
	}
	linked = !(header->flags & RECORD_AT_BIRTH) && process_sync(tracer, process);
	in_time = tracer_release(tracer, header, record->ticket);
	if (process->unconfirmed && process->linked_late_at &&
	    header->time > process->linked_late_at)
		in_time = false;
	process->linked_late_at = 0;
	if (in_time)
		process->unconfirmed = false;
	else if (linked || process->unconfirmed || !procfs_live_thread(process->pid, 0))
		lifecycle_ran_first(tracer, process);
}

void lifecycle_thread(struct tracer *tracer, const struct thread_record *record)
{
	struct process *process = process_of(tracer, &record->header);
	char name[RECORD_NAME_SIZE];
	struct event event = { .type = EVENT_THREAD,
			       .pid = record->header.pid,
			       .tid = record->header.tid,
			       .time = record->header.time,
			       .thread.name = name };

	if (!process)
		return;
	if (strncmp(process->identity.comm, record->process_name, RECORD_NAME_SIZE - 1) != 0) {
		set_name(process, record->process_name);
		process_announce(tracer, process, EVENT_IDENTITY, true, record->header.time);
	}
	snprintf(name, sizeof(name), "%.*s", RECORD_NAME_SIZE - 1, record->name);
	tracer_emit(tracer, &event);
}

static bool awaits_handler(const struct process *process)
{
	const struct thread *thread;

	DL_FOREACH(process->threads, thread)
		if (thread->handled_signal && !process->crashed)
			return true;
	return false;
}

/* Links that are filtered by a task go blind when it exits, though its process lives on. */
static void move_anchor(struct tracer *tracer, struct process *process)
{
	int32_t anchor = procfs_live_thread(process->pid, process->anchor);
	struct process_state state;

	if (!anchor || !process_state_get(tracer, process->pid, &state) ||
	    state.started > process->started)
		return;
	state.anchor = anchor;
	process_state_set(tracer, process->pid, &state);
	if (tracer->programs.shared->all_flags)
		process->anchor = anchor;
	else
		process_relink(tracer, process, anchor, "its probes moved when a thread exited");
}

void lifecycle_thread_exit(struct tracer *tracer, const struct record_header *header)
{
	struct event event = { .type = EVENT_THREAD_EXIT,
			       .pid = header->pid,
			       .tid = header->tid,
			       .time = header->time };
	struct process *process = process_of(tracer, header);
	struct thread *thread = process ? thread_of(tracer, header) : NULL;

	if (!thread)
		return;
	if (header->flags & RECORD_IN_HANDLER)
		signals_report_handled(tracer, thread);
	thread_free(tracer, thread);
	tracer_emit(tracer, &event);
	if (process->exited && !awaits_handler(process))
		lifecycle_end(tracer, process, header->time);
	else if (header->flags & RECORD_ANCHOR_LOST)
		move_anchor(tracer, process);
}

void lifecycle_exit(struct tracer *tracer, const struct exit_record *record)
{
	struct process *process = process_of(tracer, &record->header);

	if (!process)
		return;
	process->exited = true;
	process->wait_status = (int)record->wait_status;
	/* The thread that ended it from a handler can be a moment behind the last thread. */
	if (!awaits_handler(process))
		lifecycle_end(tracer, process, record->header.time);
}

void lifecycle_end(struct tracer *tracer, struct process *process, uint64_t time)
{
	struct event event = { .type = EVENT_EXIT, .pid = process->pid, .time = time };

	if (process->unconfirmed)
		lifecycle_ran_first(tracer, process);
	if (WIFSIGNALED(process->wait_status))
		event.exit.signal = WTERMSIG(process->wait_status);
	else
		event.exit.status = WEXITSTATUS(process->wait_status);
	tracer_emit(tracer, &event);
	process_free(tracer, process);
}

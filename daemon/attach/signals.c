/* Decides which signals were crashes. A handled one is kept until its handler proves fatal. */
#include "attach/faulted_call.h"

#include <stdio.h>
#include <sys/mman.h>

#define VM_MAYSHARE 0x80

/* A thread's `handled_signal` points to one of these. */
struct crash {
	struct event event;
	struct event
		unseen_entry; /* of the call that faulted before its probe, if it has a function */
};

static void free_crash(struct event *event)
{
	if (!event)
		return;
	stack_drop(((struct crash *)event)->unseen_entry.call.stack);
	stack_drop(event->crash.stack);
	free((char *)event->crash.mapping.name);
	free(event);
}

void signals_forget(struct thread *thread)
{
	free_crash(thread->handled_signal);
	thread->handled_signal = NULL;
}

static struct mapping_event mapping_of(const struct signal_record *record)
{
	uint32_t flags = record->mapping_flags;

	return (struct mapping_event){
		.start = record->mapping_start,
		.end = record->mapping_end,
		.permissions = { flags & PROT_READ ? 'r' : '-', flags & PROT_WRITE ? 'w' : '-',
				 flags & PROT_EXEC ? 'x' : '-', flags & VM_MAYSHARE ? 's' : 'p' },
		.name = record->mapping_name[0]
				? must_format("%.*s", (int)sizeof(record->mapping_name),
					      record->mapping_name)
				: NULL,
	};
}

static struct event *crash_of(const struct tracer *tracer, struct thread *thread,
			      const struct signal_record *record)
{
	static const enum address_state states[] = {
		[FAULT_NO_ADDRESS] = ADDRESS_NONE,
		[FAULT_UNKNOWN] = ADDRESS_UNKNOWN,
		[FAULT_UNMAPPED] = ADDRESS_UNMAPPED,
		[FAULT_MAPPED] = ADDRESS_MAPPED,
	};
	struct space *space = thread->process->space;
	struct crash *crash = must_calloc(1, sizeof(*crash));
	struct event *event = &crash->event;

	event->type = EVENT_CRASH;
	event->pid = record->header.pid;
	event->tid = record->header.tid;
	event->time = record->header.time;
	crash->unseen_entry = *event;
	crash->unseen_entry.type = EVENT_ENTER;
	/* A signal from outside can find a thread anywhere, and a call that it cuts short is no
	 * fault. */
	if (record->mapping != FAULT_NO_ADDRESS)
		faulted_call_find(tracer, thread, &crash->unseen_entry.call);
	event->crash = (struct crash_event){
		.signal = record->signal,
		.code = record->code,
		.address_state = states[record->mapping],
		.address = record->address,
		.mapping = mapping_of(record),
		.handled = record->header.flags & RECORD_HANDLED,
		.in_last_call = record->header.flags & RECORD_IN_LAST_CALL,
		.stack = thread->snapshot.registers
				 ? snapshot_unwind(&thread->snapshot, space, 0, 0)
				 : space_caller(space, record->pc),
	};
	return event;
}

static void report(struct tracer *tracer, struct process *process, struct event *crash)
{
	struct event *entry = &((struct crash *)crash)->unseen_entry;

	if (!process->crashed && entry->call.function)
		tracer_emit(tracer, entry);
	if (!process->crashed)
		tracer_emit(tracer, crash);
	process->crashed = true;
}

void signals_report_handled(struct tracer *tracer, struct thread *thread)
{
	if (thread->handled_signal)
		report(tracer, thread->process, thread->handled_signal);
}

void signals_record(struct tracer *tracer, const struct signal_record *record)
{
	struct thread *thread = thread_of(tracer, &record->header);
	uint16_t flags = record->header.flags;

	if (!thread)
		return;
	/* When a handler gives up, the signal that it was handling is the one to explain. */
	if (flags & RECORD_HANDLED || !(flags & RECORD_IN_HANDLER) || !thread->handled_signal) {
		signals_forget(thread);
		thread->handled_signal = crash_of(tracer, thread, record);
	}
	if (!(flags & RECORD_HANDLED))
		report(tracer, thread->process, thread->handled_signal);
	snapshot_clear(&thread->snapshot);
}

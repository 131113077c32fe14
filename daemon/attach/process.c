/* The tables of followed processes and their threads. */
#include "attach/internal.h"

#include <bpf/bpf.h>
#include <utlist.h>

struct process *process_find(struct tracer *tracer, int32_t pid)
{
	struct process *process;

	HASH_FIND_INT(tracer->processes, &pid, process);
	return process;
}

struct process *process_new(struct tracer *tracer, int32_t pid, uint64_t since)
{
	struct process *process = must_calloc(1, sizeof(*process));

	process->pid = pid;
	process->anchor = pid;
	process->since = since;
	process->started = since;
	process->identity = UNKNOWN_IDENTITY;
	HASH_ADD_INT(tracer->processes, pid, process);
	return process;
}

void process_free(struct tracer *tracer, struct process *process)
{
	struct thread *thread, *next;

	DL_FOREACH_SAFE(process->threads, thread, next)
		thread_free(tracer, thread);
	process_unlink(tracer, process);
	process_forget_regions(process);
	if (process->space)
		space_free(process->space);
	HASH_DEL(tracer->processes, process);
	free(process->attachments);
	free(process);
}

void process_announce(struct tracer *tracer, struct process *process, enum event_type type,
		      bool complete, uint64_t time)
{
	struct event event = { .type = type,
			       .pid = process->pid,
			       .time = time,
			       .process = identity_event(&process->identity, complete) };

	tracer_emit(tracer, &event);
}

bool process_state_get(struct tracer *tracer, int32_t pid, struct process_state *state)
{
	return bpf_map_lookup_elem(tracer->programs.processes, &pid, state) == 0;
}

int process_state_set(struct tracer *tracer, int32_t pid, const struct process_state *state)
{
	int error = state ? bpf_map_update_elem(tracer->programs.processes, &pid, state, BPF_ANY)
			  : bpf_map_delete_elem(tracer->programs.processes, &pid);

	__atomic_add_fetch(&tracer->programs.shared->generation, 1, __ATOMIC_RELEASE);
	return error;
}

static struct thread *thread_new(struct tracer *tracer, struct process *process, int32_t tid)
{
	struct thread *thread = must_calloc(1, sizeof(*thread));

	thread->tid = tid;
	thread->process = process;
	DL_APPEND(process->threads, thread);
	HASH_ADD_INT(tracer->threads, tid, thread);
	return thread;
}

struct thread *thread_of(struct tracer *tracer, const struct record_header *header)
{
	struct thread *thread = tracer->last_thread;
	struct process *process;

	if (!thread || thread->tid != header->tid)
		HASH_FIND_INT(tracer->threads, &header->tid, thread);
	if (thread && thread->process->pid != header->pid) {
		/* Its exit was lost, and the number has gone to another process. */
		thread_free(tracer, thread);
		thread = NULL;
	}
	if (!thread && (process = process_find(tracer, header->pid)))
		thread = thread_new(tracer, process, header->tid);
	tracer->last_thread = thread;
	return thread;
}

void thread_free(struct tracer *tracer, struct thread *thread)
{
	if (tracer->last_thread == thread)
		tracer->last_thread = NULL;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it loses track of uthash's head */
	HASH_DEL(tracer->threads, thread);
	DL_DELETE(thread->process->threads, thread);
	snapshot_clear(&thread->snapshot);
	signals_forget(thread);
	for (size_t i = 0; i < API_MAX_BLOCKS; i++)
		free((void *)thread->blocks[i].bytes);
	free(thread);
}

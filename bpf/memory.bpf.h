/* Copies of a thread's stack, and how often a thread may afford one. */
#pragma once

#include "bpf/python.bpf.h"

/* A main thread's frames end at its arguments, and another thread's at its thread-local data. */
static __u64 stack_end(struct task_struct *task, __u64 sp)
{
	__u64 end = sp + MAX_STACK_PIECES * MEMORY_PIECE_SIZE;
	__u64 arguments = BPF_CORE_READ(task, mm, start_stack);
	__u64 locals = thread_pointer(task);

	if (arguments > sp && arguments < end)
		return arguments;
	return locals > sp && locals < end ? locals : end;
}

/* Sends the registers and the stack above `sp`. Returns what that cost, in pieces. */
VERIFIED_ALONE int send_stack(const struct thread *thread, __u64 sp)
{
	struct registers_record *record;
	int pieces;

	if (!thread)
		return 0;
	record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record)
		return 0;
	record->header = (struct record_header){ .type = RECORD_REGISTERS,
						 .lost = shared.lost,
						 .pid = thread->pid,
						 .tid = thread->tid };
	record->registers = thread->registers;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	pieces = send_memory(thread, sp - RED_ZONE, stack_end(bpf_get_current_task_btf(), sp));
	send_python_frames(thread);
	return pieces;
}

static __always_inline bool ring_has_room_for_stacks(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < settings.deep_stack_room;
}

/*
 * A thread may copy stacks in a burst, and then at a rate that keeps the cost negligible. So a
 * program that calls at a human pace always has whole stacks, and a hot loop pays for few.
 */
#define STACK_BURST_NS       (400 * NS_PER_MS)
#define ROUTINE_NS_PER_PIECE (2 * NS_PER_MS)
#define SUSPECT_NS_PER_PIECE (NS_PER_MS / 2)

static __always_inline bool may_copy_stack(__u64 full_at, __u64 now)
{
	return full_at < now + STACK_BURST_NS;
}

static __always_inline void charge_stack(__u64 *full_at, __u64 now, __u64 cost)
{
	*full_at = (*full_at > now ? *full_at : now) + cost;
}

/* Copies of a thread's memory: its stack, and arguments that are blocks of bytes. */
#pragma once

#include "bpf/machine.bpf.h"

#define SMALL_PIECE_SIZE 256
#define MAX_STACK_PIECES 32

static __always_inline int send_piece_in(const struct thread *thread, __u64 address, __u64 size,
					 const __u64 room)
{
	struct memory_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record) + room, 0);

	if (!record)
		return -1;
	OPAQUE(size);
	if (size > room || bpf_probe_read_user(record->bytes, size, (void *)address)) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		return -1;
	}
	record->header = (struct record_header){
		.type = RECORD_MEMORY, .lost = shared.lost, .pid = thread->pid, .tid = thread->tid
	};
	record->address = address;
	record->size = size;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

/* A piece that is not sent is no loss: it only leaves a stack short, or an argument unknown. */
VERIFIED_ALONE int send_piece(const struct thread *thread, __u64 address, __u64 size)
{
	if (!thread)
		return -1;
	if (size <= SMALL_PIECE_SIZE)
		return send_piece_in(thread, address, size, SMALL_PIECE_SIZE);
	return send_piece_in(thread, address, size, MEMORY_PIECE_SIZE);
}

/* Page by page, since the memory may end early. Returns the number of pieces. */
VERIFIED_ALONE int send_memory(const struct thread *thread, __u64 address, __u64 end)
{
	int pieces;

	for (pieces = 0; pieces < MAX_STACK_PIECES && address < end; pieces++) {
		__u64 next = (address | (MEMORY_PIECE_SIZE - 1)) + 1;

		if (next > end)
			next = end;
		/* After a stack overflow, the first page is the guard. */
		if (send_piece(thread, address, next - address) && pieces > 0)
			break;
		address = next;
	}
	return pieces;
}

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
	return send_memory(thread, sp - RED_ZONE, stack_end(bpf_get_current_task_btf(), sp));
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

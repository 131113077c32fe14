/* Sends copies of a thread's memory, in pieces of at most a page. */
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

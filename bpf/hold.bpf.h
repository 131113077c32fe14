/*
 * Holds a thread until the tracer has dealt with a record. It waits inside the kernel, so the job
 * sees no signal, and it goes on by itself if the tracer dies or stalls.
 */
#pragma once

#include "bpf/state.bpf.h"

#define MAX_LOOPS (1 << 23)

struct waiter {
	__u64 ticket;
	__u64 deadline;
};

static __always_inline __u64 *hold_slot(__u64 ticket)
{
	return &shared.holds[ticket & (HOLD_SLOTS - 1)];
}

static __always_inline __u32 take_ticket(void)
{
	/* The top bit keeps it from being 0, which means no ticket. */
	__u32 ticket = __sync_fetch_and_add(&shared.last_ticket, 1) | 1U << 31;

	*hold_slot(ticket) = ticket;
	return ticket;
}

static __always_inline bool wait_is_over(const struct waiter *waiter)
{
	__u64 now = bpf_ktime_get_ns();

	return *(volatile __u64 *)hold_slot(waiter->ticket) != waiter->ticket || shared.closing ||
	       now > waiter->deadline || now > shared.heartbeat + HOLD_SILENCE_NS;
}

/* BPF cannot yield, but this helper does, which lets a tracer on the same CPU run. */
static __always_inline void yield_cpu(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	char byte;

	bpf_copy_from_user_task(&byte, 1, (void *)BPF_CORE_READ(task, mm, start_stack), task, 0);
}

static long wait_a_moment(__u32 index, struct waiter *waiter)
{
	(void)index;
	if (wait_is_over(waiter))
		return 1;
	yield_cpu();
	return 0;
}

static long wait_a_while(__u32 index, struct waiter *waiter)
{
	(void)index;
	bpf_loop(MAX_LOOPS, wait_a_moment, waiter, 0);
	return callback_result(wait_is_over(waiter));
}

static __always_inline void wait_for_tracer(__u32 ticket)
{
	struct waiter waiter = { ticket, bpf_ktime_get_ns() + HOLD_LIMIT_NS };

	bpf_loop(MAX_LOOPS, wait_a_while, &waiter, 0);
	__sync_val_compare_and_swap(hold_slot(ticket), ticket, 0);
}

/* Such a thread may be parked: see daemon/attach/parking.h. */
static __always_inline void wait_in_gate(__u64 ticket, __s32 tid)
{
	shared.holders[ticket & (HOLD_SLOTS - 1)] = ticket << 32 | (__u32)tid;
	wait_for_tracer(ticket);
}

/* Waits while the tracer reads this process's mappings and places probes. */
static __always_inline void hold_for_probes(__s32 pid, __s32 tid, __u16 flags)
{
	struct hold_record record = { new_header(RECORD_HOLD, pid, tid), take_ticket() };

	record.header.flags = flags;
	if (send(&record, sizeof(record), true))
		wait_in_gate(record.ticket, tid);
}

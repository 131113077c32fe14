/* The maps, and each thread's state: who it is to the tracer, and which calls it is in. */
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/shared.h"

#define MAX_NESTED_CALLS 8
#define MAX_PID_LEVELS   8
#define NS_PER_MS        1000000ULL

/* A global function is verified once, not at each call: that keeps loading quick. */
#define VERIFIED_ALONE __attribute__((noinline))

/* Stops the compiler from reasoning about a value, so that the verifier sees its bounds check. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* Older verifiers must see for themselves that a loop's callback returns 0 or 1. */
static __always_inline long callback_result(long stop)
{
	OPAQUE(stop);
	return stop & 1;
}

struct open_call {
	__u64 frame;
	__u64 return_address;
	__u32 site;
	__u32 routine;
	__u32 mark_before; /* put back if a release fails */
	struct call_record record;
};

struct known_store {
	__u64 address;
	__u64 value;
	__u32 width;
	__u32 has_value;
};

struct handled_signal {
	__u64 time;
	__u64 pc;
	__u64 sp;
	__u32 signal;
	__u32 blocks_itself;
};

struct thread {
	__s32 pid;
	__s32 tid;
	__u32 generation;
	__u32 depth;
	__u32 store_count;
	bool memory_stale; /* only those stores tell what memory will hold at the return */
	struct process_state process;
	__u64 name[2];
	/* When the two allowances for copying stacks are full again. */
	__u64 routine_stacks_at;
	__u64 suspect_stacks_at;
	__u64 unwatched_frame;
	__u64 unwatched_return_address;
	union {
		struct registers registers;
		__u64 words[OPERAND_WORDS];
	};
	struct known_store stores[SITE_MAX_STORES];
	/* One more than can be open, for the call that is being read. */
	struct open_call calls[MAX_NESTED_CALLS + 1];
	struct handled_signal handled;
};

const volatile struct settings settings;
struct shared shared;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_SITES);
	__type(key, __u32);
	__type(value, struct site);
} sites SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __s32);
	__type(value, struct process_state);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

/* The number that the tracer's PID namespace gives a `struct pid`, or 0 if it cannot see it. */
VERIFIED_ALONE int local_id(__u64 kernel_pid)
{
	struct pid *pid = (struct pid *)kernel_pid;
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level < MAX_PID_LEVELS && level <= deepest; level++) {
		struct upid *number =
			(void *)&pid->numbers[0] + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __s32 task_tid(struct task_struct *task)
{
	return local_id((__u64)BPF_CORE_READ(task, thread_pid));
}

static __s32 task_pid(struct task_struct *task)
{
	return task_tid(BPF_CORE_READ(task, group_leader));
}

static void count_loss(void)
{
	__sync_fetch_and_add(&shared.lost, 1);
}

static __always_inline struct record_header new_header(__u16 type, __s32 pid, __s32 tid)
{
	return (struct record_header){ .type = type,
				       .lost = shared.lost,
				       .pid = pid,
				       .tid = tid,
				       .time = bpf_ktime_get_ns() };
}

/* Waking the tracer costs more than a probe does, so only urgent records do it. */
static __always_inline bool send(void *record, __u64 size, bool urgent)
{
	if (bpf_ringbuf_output(&ring, record, size,
			       urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP)) {
		count_loss();
		return false;
	}
	return true;
}

static __noinline struct thread *refresh_thread(struct task_struct *task)
{
	__u32 generation = shared.generation;
	__s32 pid = task_pid(task);
	struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
	struct thread *thread;

	if (!process)
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		count_loss();
		return NULL;
	}
	if (thread->process.started != process->started) {
		thread->pid = pid;
		thread->tid = task_tid(task);
		thread->depth = 0;
		thread->name[0] = -1;
	}
	thread->process = *process;
	thread->generation = generation;
	return thread;
}

/* NULL if its process is not followed. */
static __always_inline struct thread *current_thread(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (thread && thread->generation == shared.generation)
		return thread;
	return refresh_thread(task);
}

static __noinline void send_name(struct thread *thread, struct task_struct *task)
{
	struct thread_record record = { .header = new_header(RECORD_THREAD, thread->pid,
							     thread->tid) };

	BPF_CORE_READ_INTO(&record.name, task, comm);
	BPF_CORE_READ_INTO(&record.process_name, task, group_leader, comm);
	if (send(&record, sizeof(record), false))
		__builtin_memcpy(thread->name, record.name, sizeof(thread->name));
}

static __always_inline void send_name_if_new(struct thread *thread, struct task_struct *task)
{
	const __u64 *name = (const __u64 *)task->comm;

	if (name[0] != thread->name[0] || name[1] != thread->name[1])
		send_name(thread, task);
}

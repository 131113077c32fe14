/* Watches criu and cuda-checkpoint, and holds criu while the tracer deals with its processes. */
#pragma once

#include "bpf/hold.bpf.h"
#include "bpf/machine.bpf.h"

#include "bpf/checkpoint.h"

#define MAX_ANCESTORS 4
/* Long enough for a tracer that is closing to have removed its breakpoints. */
#define CLOSING_PAUSE_NS (1000 * NS_PER_MS)

/* The running copies of the two programs, by the kernel's own PID. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_CHECKPOINTERS);
	__type(key, __s32);
	__type(value, __u8);
} checkpointers SEC(".maps");

/* Each criu that we have stopped, with its stage. The ring is no use here: it may be full. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __s32);
	__type(value, __u32);
} stopped_crius SEC(".maps");

static __always_inline bool is_named(struct task_struct *task, const char *wanted, const int length)
{
	char name[RECORD_NAME_SIZE] = "";
	char difference = 0;

	BPF_CORE_READ_INTO(&name, task, comm);
	for (int i = 0; i < length; i++)
		difference |= name[i] ^ wanted[i];
	return !difference;
}

static __always_inline bool is_criu(struct task_struct *task)
{
	return is_named(task, "criu", 4);
}

VERIFIED_ALONE int begin_checkpoint_record(struct checkpoint_record *record, __u32 stage,
					   __s64 value)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *innermost = (void *)&pid->numbers[0] +
				 BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

	if (!record)
		return 0;
	*record = (struct checkpoint_record){
		.header = new_header(RECORD_CHECKPOINT, task_pid(task), task_tid(task)),
		.stage = stage,
		.uid = BPF_CORE_READ(task, cred, euid.val),
		.pid_namespace = BPF_CORE_READ(innermost, ns, ns.inum),
		.value = value,
	};
	for (int i = 0; i < MAX_ANCESTORS && !record->criu; i++) {
		task = BPF_CORE_READ(task, real_parent);
		if (is_criu(task))
			record->criu = task_pid(task);
	}
	return 0;
}

VERIFIED_ALONE int send_stage(__u32 stage, __s64 value)
{
	struct checkpoint_record record = {};

	begin_checkpoint_record(&record, stage, value);
	return record.header.pid && send(&record, sizeof(record), true);
}

static __always_inline void expect_exit(void)
{
	__s32 pid = bpf_get_current_pid_tgid() >> 32;
	__u8 nothing = 0;

	bpf_map_update_elem(&checkpointers, &pid, &nothing, BPF_ANY);
}

static __always_inline void send_command(struct task_struct *task)
{
	struct command_record *command = bpf_ringbuf_reserve(&ring, sizeof(*command), 0);
	__u64 start = BPF_CORE_READ(task, mm, arg_start);
	__u64 size = BPF_CORE_READ(task, mm, arg_end) - start;

	if (!command) {
		count_loss();
		return;
	}
	struct checkpoint_record record = {};

	OPAQUE(size);
	if (size > sizeof(command->arguments) ||
	    bpf_probe_read_user(command->arguments, size, (void *)start))
		size = 0;
	begin_checkpoint_record(&record, STAGE_COMMAND, size);
	command->record = record;
	bpf_ringbuf_submit(command, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void notice_checkpointer(struct task_struct *task)
{
	if (is_criu(task)) {
		expect_exit();
		send_stage(STAGE_CRIU_STARTS, 0);
	} else if (is_named(task, "cuda-checkpoint", 15)) {
		expect_exit();
		send_command(task);
	}
}

static __always_inline void notice_checkpointer_exit(struct task_struct *task)
{
	struct signal_struct *group = task->signal;
	__s32 pid = task->tgid;

	if (group->live.counter == 0 && !bpf_map_delete_elem(&checkpointers, &pid))
		send_stage(STAGE_EXIT, group->flags & SIGNAL_GROUP_EXIT ? group->group_exit_code
									: task->exit_code);
}

/* The thread of a checkpoint call. One that is not followed gets state that serves only here. */
static __always_inline struct thread *checkpoint_caller(struct task_struct *task,
							struct thread *thread)
{
	if (!send_stage(STAGE_CALLER, 0))
		return NULL;
	if (thread)
		return thread;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (thread) {
		thread->pid = task_pid(task);
		thread->tid = task_tid(task);
		thread->process = (struct process_state){};
	}
	return thread;
}

static __always_inline bool may_have_breakpoints(const struct checkpoint_record *record)
{
	__s32 pid = record->value;

	return shared.all_flags || record->pid_namespace != settings.pid_namespace ||
	       bpf_map_lookup_elem(&processes, &pid);
}

static long pause_a_moment(__u32 index, __u64 *deadline)
{
	(void)index;
	yield_cpu();
	return callback_result(bpf_ktime_get_ns() > *deadline);
}

/* Going on would put breakpoints in the images, and then kill the job. The tracer wakes it. */
static __always_inline void stop_criu(const struct checkpoint_record *record)
{
	bpf_send_signal(SIGSTOP);
	bpf_map_update_elem(&stopped_crius, &record->header.pid, &record->stage, BPF_ANY);
	__sync_fetch_and_add(&shared.criu_stops, 1);
}

static __always_inline void pass_criu_gate(struct pt_regs *regs, __u32 stage)
{
	struct checkpoint_record record = {};
	__s32 first = first_parameter(regs), second = second_parameter(regs);
	__u64 deadline;

	/* One read at a computed offset would be refused by 6.1. */
	OPAQUE(first);
	OPAQUE(second);
	begin_checkpoint_record(&record, stage, stage == STAGE_THAW ? second : first);
	if (!record.header.pid)
		return;
	expect_exit();
	record.ticket = stage == STAGE_SUCCESS ? 0 : take_ticket();
	if (send(&record, sizeof(record), true) && record.ticket)
		wait_in_gate(record.ticket, record.header.tid);
	if (stage > STAGE_FROZEN || *hold_slot(record.ticket) & (HOLD_RELEASED | HOLD_PARKED))
		return;
	deadline = bpf_ktime_get_ns() + CLOSING_PAUSE_NS;
	if (shared.closing)
		bpf_loop(MAX_LOOPS, pause_a_moment, &deadline, 0);
	else if (may_have_breakpoints(&record))
		stop_criu(&record);
}

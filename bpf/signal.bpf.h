/* Signals that end a program unless it handles them, and whether a handler then ended it. */
#pragma once

#include "bpf/memory.bpf.h"

#define FAULT_SIGNALS (1U << SIGILL | 1U << SIGBUS | 1U << SIGFPE | 1U << SIGSEGV)
#define CRASH_SIGNALS (FAULT_SIGNALS | 1U << SIGTRAP | 1U << SIGABRT | 1U << SIGSYS)

/* The least that the kernel pushes for a handler. */
#define SIGNAL_FRAME_SIZE 1024
#define HANDLER_LIMIT_NS  (30000 * NS_PER_MS)

/* No tracepoint marks a handler's end, so this looks at what a running handler leaves behind. */
static __always_inline bool is_in_handler(const struct thread *thread, struct task_struct *task,
					  __u64 sp)
{
	const struct handled_signal *handled = &thread->handled;

	if (!handled->signal)
		return false;
	if (handled->blocks_itself ? !(task->blocked.sig[0] >> (handled->signal - 1) & 1)
				   : bpf_ktime_get_ns() > handled->time + HANDLER_LIMIT_NS)
		return false;
	return sp - task->sas_ss_sp < task->sas_ss_size || sp + SIGNAL_FRAME_SIZE < handled->sp;
}

/* A thread that is killed while it waits in a handler, as Julia's do, has not crashed. */
static __always_inline bool exits_from_handler(const struct thread *thread,
					       struct task_struct *task)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

	/* Without a blocked signal to go by, a clean exit from deep in the stack proves nothing. */
	if (!thread->handled.blocks_itself && !task->signal->group_exit_code)
		return false;
	return system_call(regs) == SYS_EXIT_GROUP && is_in_handler(thread, task, regs->sp);
}

static long describe_mapping(struct task_struct *task, struct vm_area_struct *area,
			     struct signal_record *record)
{
	struct file *file = area->vm_file;

	(void)task;
	record->mapping_start = area->vm_start;
	record->mapping_end = area->vm_end;
	record->mapping_flags = area->vm_flags;
	if (file)
		bpf_probe_read_kernel_str(record->mapping_name, sizeof(record->mapping_name),
					  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return 0;
}

static __always_inline void describe_fault(struct signal_record *record, struct task_struct *task,
					   struct kernel_siginfo *info)
{
	long found;

	record->code = BPF_CORE_READ(info, si_code);
	if (!(FAULT_SIGNALS >> record->signal & 1) || record->code <= 0 ||
	    record->code == SI_KERNEL)
		return;
	record->address = (__u64)BPF_CORE_READ(info, _sifields._sigfault._addr);
	found = bpf_find_vma(task, record->address, describe_mapping, record, 0);
	record->mapping = !found ? FAULT_MAPPED : found == -ENOENT ? FAULT_UNMAPPED : FAULT_UNKNOWN;
}

/* A call is still open while its return address is where it was, above the stack pointer. */
static __always_inline bool is_in_last_call(const struct thread *thread, __u64 sp)
{
	__u64 word = 0;

	if (sp > thread->unwatched_frame)
		return false;
	bpf_probe_read_user(&word, sizeof(word), (void *)thread->unwatched_frame);
	return word == thread->unwatched_return_address;
}

/* A handler often restores the default action, and then faults again or raises the signal. */
static __always_inline bool repeats_handled(const struct thread *thread,
					    const struct signal_record *record)
{
	const struct handled_signal *handled = &thread->handled;

	if (handled->signal != (__u32)record->signal ||
	    record->header.time > handled->time + HANDLER_LIMIT_NS)
		return false;
	return record->code <= 0 || (handled->pc == thread->registers.pc &&
				     handled->sp == thread->registers.general[STACK_POINTER]);
}

static __always_inline void handle_signal(int signal, struct kernel_siginfo *info,
					  struct k_sigaction *action)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 handler = (__u64)BPF_CORE_READ(action, sa.sa_handler);
	struct signal_record record = { .signal = signal };
	struct thread *thread;
	__u64 sp, now;

	if (signal > SIGSYS || !(CRASH_SIGNALS >> signal & 1) || handler == SIG_IGN)
		return;
	thread = current_thread(task);
	if (!thread)
		return;
	send_name_if_new(thread, task);
	record.header = new_header(RECORD_SIGNAL, thread->pid, thread->tid);
	describe_fault(&record, task, info);
	load_registers(&thread->registers, (struct pt_regs *)bpf_task_pt_regs(task));
	sp = thread->registers.general[STACK_POINTER];
	now = record.header.time;
	if (is_in_last_call(thread, sp))
		record.header.flags |= RECORD_IN_LAST_CALL;

	if (is_in_handler(thread, task, sp) ||
	    (handler == SIG_DFL && repeats_handled(thread, &record)))
		record.header.flags |= RECORD_IN_HANDLER;
	if (handler != SIG_DFL) {
		record.header.flags |= RECORD_HANDLED;
		if (record.header.flags & RECORD_IN_HANDLER && thread->handled.blocks_itself)
			return;
		thread->handled = (struct handled_signal){ now, thread->registers.pc, sp, signal,
							   !(BPF_CORE_READ(action, sa.sa_flags) &
							     SA_NODEFER) };
	}
	/* A JVM takes thousands of these a second. */
	if (handler == SIG_DFL ||
	    (may_copy_stack(thread->suspect_stacks_at, now) && ring_has_room_for_stacks()))
		charge_stack(&thread->suspect_stacks_at, now,
			     send_stack(thread, sp) * SUSPECT_NS_PER_PIECE);
	record.pc = thread->registers.pc;
	send(&record, sizeof(record), handler == SIG_DFL);
}

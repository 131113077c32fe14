/* The programs. None knows a library or a function: the sites tell them what to read. */
#include "bpf/checkpoint.bpf.h"
#include "bpf/exit.bpf.h"
#include "bpf/lifecycle.bpf.h"
#include "bpf/loader.bpf.h"

#include "bpf/classic.h"

/* The kernel lends the helpers that read memory only to programs under a compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline bool link_is_live(__u64 cookie)
{
	return shared.links[cookie >> 32 & (MAX_LINKS - 1)] == LINK_LIVE;
}

/* Returns a ticket to wait on, or a smaller number. */
VERIFIED_ALONE int run_sites(struct thread *thread, __u32 index)
{
	__u32 entered = 0;

	for (int i = 0; i < MAX_SITE_CHAIN && index; i++) {
		const struct site *site = bpf_map_lookup_elem(&sites, &index);

		if (!site)
			break;
		if (site->kind == SITE_EXIT)
			leave_call(thread, site);
		else if (site->kind == SITE_ENTRY && !entered)
			entered = enter_call(thread, site, index);
		index = site->next;
	}
	return entered;
}

SEC("uprobe.s")
int on_call(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cookie = probe_cookie(regs);
	struct thread *thread;
	__u32 ticket;

	if (!link_is_live(cookie))
		return 0;
	thread = current_thread(task);
	if (cookie & COOKIE_FROM_ANY_PROCESS)
		thread = checkpoint_caller(task, thread);
	if (!thread)
		return 0;
	send_name_if_new(thread, task);
	load_registers(&thread->registers, regs);
	ticket = run_sites(thread, cookie & ~COOKIE_FROM_ANY_PROCESS);
	if (ticket > 1)
		wait_for_tracer(ticket);
	return 0;
}

/* In the dynamic loader. The cookie has the distance to its _r_debug, or 0. */
static __always_inline int pass_loader_gate(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cookie = probe_cookie(regs);
	__u64 r_debug = program_counter(regs) + (__s32)cookie;
	__u16 flags = 0;
	__s32 pid;

	if (!link_is_live(cookie) || ((__s32)cookie && loader_is_midway(r_debug)))
		return 0;
	pid = task_pid(task);
	if (!bpf_map_lookup_elem(&processes, &pid)) {
		if (!shared.all_flags || ((__s32)cookie && !lists_watched_library(r_debug)) ||
		    !follow(pid, shared.all_flags, bpf_ktime_get_ns()))
			return 0;
		flags = RECORD_ADOPTED;
	}
	hold_for_probes(pid, task_tid(task), flags);
	return 0;
}

SEC("uprobe.s")
int on_gate(struct pt_regs *regs)
{
	return pass_loader_gate(regs);
}

/* A program is loaded for one kind of link, and only classic links can be inherited. */
SEC("uprobe.s")
int on_classic_gate(struct pt_regs *regs)
{
	return pass_loader_gate(regs);
}

/* In the C library's fork, just after the system call. */
SEC("uprobe.s")
int on_fork_gate(void)
{
	__s32 pid = task_pid(bpf_get_current_task_btf());
	struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

	if (!process || !(process->flags & PROCESS_NEWBORN))
		return 0;
	process->flags &= ~PROCESS_NEWBORN;
	hold_for_probes(pid, pid, RECORD_AT_BIRTH);
	return 0;
}

SEC("uprobe.s")
int on_criu_gate(struct pt_regs *regs)
{
	__u64 cookie = probe_cookie(regs);

	if (link_is_live(cookie))
		pass_criu_gate(regs, cookie);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	handle_fork((void *)arguments[0], (void *)arguments[1]);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	handle_exec((void *)arguments[0], arguments[1], (void *)arguments[2]);
	notice_checkpointer((void *)arguments[0]);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_task_exit(__u64 *arguments)
{
	notice_checkpointer_exit((void *)arguments[0]);
	handle_exit((void *)arguments[0]);
	return 0;
}

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *arguments)
{
	handle_signal(arguments[0], (void *)arguments[1], (void *)arguments[2]);
	return 0;
}

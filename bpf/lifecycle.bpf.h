/* Forks, execs and exits of the followed processes, and which others come into scope. */
#pragma once

#include "bpf/hold.bpf.h"
#include "bpf/signal.bpf.h"

#define MAX_CGROUP_DEPTH 32

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_CGROUPS);
	__type(key, __u64);
	__type(value, __u32);
} cgroups SEC(".maps");

/* The process flags of a followed cgroup that the current task is in, or 0. */
VERIFIED_ALONE int cgroup_flags(void)
{
	for (int level = 0; level < MAX_CGROUP_DEPTH && shared.cgroup_count; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);
		__u32 *flags = bpf_map_lookup_elem(&cgroups, &id);

		if (flags || !id)
			return flags ? *flags : 0;
	}
	return 0;
}

static __always_inline bool follow(__s32 pid, __u32 flags, __u64 now)
{
	struct process_state process = { flags, pid, now };

	if (!pid || pid == settings.tracer)
		return false;
	if (!bpf_map_update_elem(&processes, &pid, &process, BPF_ANY))
		return true;
	count_loss();
	return false;
}

/* Fills in how a process is followed: like the process `heir_of`, or through its cgroup. */
static __always_inline bool begin_birth(struct birth_record *record, struct task_struct *task,
					__s32 heir_of, __u32 more_flags)
{
	struct process_state *process = bpf_map_lookup_elem(&processes, &heir_of);
	__u32 flags = process ? process->flags & ~PROCESS_NEWBORN : (__u32)cgroup_flags();

	if (!flags)
		return false;
	if (!process)
		record->header.flags |= RECORD_ADOPTED;
	BPF_CORE_READ_INTO(&record->name, task, comm);
	record->uid = BPF_CORE_READ(task, cred, uid.val);
	return follow(record->header.pid, flags | more_flags, record->header.time);
}

static __always_inline void handle_fork(struct task_struct *parent, struct task_struct *child)
{
	struct birth_record record = {};
	__s32 pid;

	if (child->pid != child->tgid)
		return;
	pid = task_tid(child);
	record.header = new_header(RECORD_FORK, pid, pid);
	record.parent = task_pid(parent);
	if (child->mm == parent->mm)
		record.header.flags |= RECORD_SHARES_MEMORY;
	if (begin_birth(&record, child, record.parent, record.header.flags ? 0 : PROCESS_NEWBORN))
		send(&record, sizeof(record), true);
}

static __always_inline bool is_privileged(struct task_struct *task, struct linux_binprm *program)
{
	return BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
	       program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP ||
	       BPF_CORE_READ(task, cred, uid.val) != BPF_CORE_READ(task, cred, euid.val);
}

static __always_inline void handle_exec(struct task_struct *task, int old_tid,
					struct linux_binprm *program)
{
	__s32 pid = task_tid(task);
	struct birth_record record = { .header = new_header(RECORD_EXEC, pid, pid) };

	if (!begin_birth(&record, task, pid, 0)) {
		/* It may bring a loader that has no gate yet. */
		record.header.type = RECORD_STRANGER;
		if (shared.all_flags && pid)
			bpf_ringbuf_output(&ring, &record.header, sizeof(record.header),
					   BPF_RB_FORCE_WAKEUP);
		return;
	}
	bpf_task_storage_delete(&threads, task);
	if (is_privileged(task, program))
		record.header.flags |= RECORD_PRIVILEGED;
	if (old_tid != task->pid)
		record.header.flags |= RECORD_ANCHOR_LOST;

	send(&record, sizeof(record), true);
}

static __always_inline void handle_exit(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct signal_struct *group = task->signal;
	bool all_exit = group->flags & SIGNAL_GROUP_EXIT;
	bool last = group->live.counter == 0;
	__s32 pid = task_pid(task);
	struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
	struct exit_record record = {};

	if (pid == settings.tracer && all_exit)
		shared.closing = true;
	/* The compiler would join two tests of pointers by arithmetic, which 6.1 refuses. */
	if (!process) {
		OPAQUE(thread);
		if (!thread)
			return;
	}
	record.header = new_header(RECORD_THREAD_EXIT, pid, task_tid(task));
	if (process && process->anchor == record.header.tid && !last && !all_exit &&
	    !group->group_exec_task)
		record.header.flags |= RECORD_ANCHOR_LOST;
	if (thread && exits_from_handler(thread, task))
		record.header.flags |= RECORD_IN_HANDLER;
	if (thread || record.header.flags)
		send(&record.header, sizeof(record.header), record.header.flags != 0);

	/* Two threads may both see that none is left. The one that deletes the entry speaks. */
	if (!last || bpf_map_delete_elem(&processes, &pid))
		return;

	record.header.type = RECORD_EXIT;
	record.header.flags = 0;
	record.wait_status = (__u32)(all_exit ? group->group_exit_code : task->exit_code);
	send(&record, sizeof(record), true);
}

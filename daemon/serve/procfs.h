/*
 * What /proc says of a process. A `struct proc` pins one incarnation: once that has ended, reads
 * fail, and never tell of a later process with the same PID.
 */
#pragma once

#include "base/base.h"

#include <sys/types.h>

#define PID_NAMESPACE_DEPTH 33

struct proc {
	int32_t pid;
	int pidfd;
	int directory;
};

struct proc_status {
	int32_t parent;
	uid_t uids[3]; /* real, effective and saved */
	gid_t gids[3];
	uint64_t permitted;
	uint64_t effective;
	uint64_t ambient;
	bool dumpable;
	int32_t pids[PID_NAMESPACE_DEPTH]; /* from our PID namespace down to its own */
	size_t pid_count;
};

/* False if there is no such process. */
bool proc_open(struct proc *proc, int32_t pid);
void proc_close(struct proc *proc);
bool proc_alive(const struct proc *proc);
/* False for a process that is ending or has ended, and for a kernel thread. */
bool proc_read_status(const struct proc *proc, struct proc_status *status);
/* The same for whichever process has this PID now. */
bool pid_read_status(int32_t pid, struct proc_status *status);
/* Whether it is in the cgroup with this id, or below it. */
bool proc_in_cgroup(const struct proc *proc, uint64_t id);

/* The id of a directory in a version 2 hierarchy, or 0 with errno set. */
uint64_t cgroup_id(const char *path);

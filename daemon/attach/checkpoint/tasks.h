/* What /proc says about the processes around a checkpoint. PIDs are as we number them. */
#pragma once

#include "record/state.h"

/* Every tracer gates these from its start. */
#define USUAL_CRIU_PLACES                                                                          \
	"/usr/sbin/criu", "/usr/bin/criu", "/usr/local/sbin/criu", "/usr/local/bin/criu"

/* Returns a positive PID, or else 0. */
int32_t task_of_pidfd(int pidfd);
/* A process counts as its own descendant. */
bool task_descends_from(int32_t pid, int32_t ancestor);
/* Its number in the PID namespace with this inode, or 0 if it is not in that one or below it. */
int32_t task_number_in(int32_t pid, uint64_t pid_namespace);
/* Whether CRIU made this process, or one that it was forked from. */
bool task_was_restored(int32_t pid);
bool task_runs_usual_criu(int32_t pid);

/* The processes that criu holds with ptrace. The caller frees the array. */
size_t tasks_held_by(int32_t criu, struct state_process **held);

/* What the probes say of criu and of the processes that checkpoint CUDA, followed or not. */
#pragma once

#include "bpf/records.h"

#define MAX_CHECKPOINTERS    4096
#define CHECKPOINT_ARGUMENTS 512
/* In the cookie of a checkpoint call, which counts from whichever process makes it. */
#define COOKIE_FROM_ANY_PROCESS (1U << 31)

enum checkpoint_stage {
	/* The gates in criu, which are also their cookies. `value` is given for each. */
	STAGE_DUMP,     /* the root process; the tasks still run */
	STAGE_PRE_DUMP, /* the same */
	STAGE_FROZEN,   /* a process; all are frozen, and none of this one's pages has been read */
	STAGE_THAW,     /* criu's number for the state that they are about to be put in */
	STAGE_SUCCESS,
	STAGE_RESTORED, /* the tasks are whole, and still stopped */

	STAGE_CRIU_STARTS,
	STAGE_COMMAND, /* cuda-checkpoint starts: a command_record, and the size of its arguments */
	STAGE_EXIT,    /* of either program: the wait status */
	STAGE_CALLER,  /* of the checkpoint call that this thread's next record may be */
};

struct checkpoint_record {
	struct record_header header;
	__u32 stage;
	__u32 ticket;
	__u64 uid;
	__u32 pid_namespace;
	__s32 criu; /* its nearest ancestor of that name, or 0 */
	__s64 value;
};

struct command_record {
	struct checkpoint_record record;
	char arguments[CHECKPOINT_ARGUMENTS];
};

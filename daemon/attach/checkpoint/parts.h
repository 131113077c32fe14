/* What the parts of the checkpoint module share. */
#pragma once

#include "attach/checkpoint/checkpoint.h"
#include "attach/checkpoint/control.h"
#include "attach/checkpoint/tasks.h"

/* What one running criu is doing. */
struct criu_run {
	int32_t criu;
	bool pre_dump;
	bool frozen;   /* `held` has no breakpoints */
	bool unjudged; /* its dump has been announced, and how it ended has not */
	bool restored; /* `held` has been dealt with, if it restores */
	struct state_process *held;
	size_t held_count;
	size_t adopted;
	struct criu_run *next;
};

struct checkpoint {
	struct tracer *tracer;
	struct control *control;
	struct guarded_program *programs;
	bool unguarded; /* criu is gated only when its action script asks */
	struct criu_run *runs;
	struct action *actions;        /* under way, by thread */
	struct action *plugin_actions; /* on processes that criu may be restoring */
	uint32_t stops_seen;
	uint64_t links_seen;
	int32_t expected_criu;
	unsigned expected_flags;
};

/* checkpoint.c */
struct criu_run *run_of(struct checkpoint *checkpoint, int32_t criu);

/* guard.c */
void guard_installed(struct checkpoint *checkpoint);
/* Gates the program that this process runs. Returns 0 or a negative errno. */
int guard_process(struct checkpoint *checkpoint, int32_t pid);
void guard_close(struct checkpoint *checkpoint);

/* breakpoints.c; both are for a stopped process. */
/* Takes our breakpoints out of its memory, and leaves every link as it is. */
int breakpoints_remove(struct tracer *tracer, int32_t pid);
/* Gives it the breakpoints of every link that covers it. */
void breakpoints_replace(struct tracer *tracer, int32_t pid);

/* dump.c */
void dump_frozen(struct checkpoint *checkpoint, struct criu_run *run);
/* After a link was made meanwhile, which may have reached the frozen processes. */
void dump_clean_again(struct checkpoint *checkpoint, const struct criu_run *run);
void dump_thaw(struct checkpoint *checkpoint, struct criu_run *run, bool killed);
/* They ran on before their breakpoints were back. */
void dump_missed_thaw(struct checkpoint *checkpoint, const struct criu_run *run);
void dump_finished(struct checkpoint *checkpoint, struct criu_run *run, bool failed);
/* As CONTROL_SAVE. */
int dump_save(struct checkpoint *checkpoint, const struct criu_run *run, int fd, uint32_t images);

/* restore.c */
/* As CONTROL_RESTORED. `folder` is -1 where no action script has named the images. */
int restore_adopt(struct checkpoint *checkpoint, struct criu_run *run, int folder);
void restore_missed(struct checkpoint *checkpoint, const struct criu_run *run);

/* actions.c */
void actions_caller(struct checkpoint *checkpoint, const struct checkpoint_record *record);
void actions_command(struct checkpoint *checkpoint, const struct command_record *command);
void actions_exit(struct checkpoint *checkpoint, const struct checkpoint_record *record);
/* Sends what this criu's plugin did to a process before we followed it. */
void actions_replay(struct checkpoint *checkpoint, int32_t criu, int32_t pid);
void actions_close(struct checkpoint *checkpoint);

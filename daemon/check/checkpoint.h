/* A process's way through cuda-checkpoint and CRIU. The state owns what it points to. */
#pragma once

#include "check/store.h"

#define CHECKPOINT_LOG_SIZE 12
#define MAX_LISTED_BLOCKERS 12

enum cuda_state {
	CUDA_STATE_UNKNOWN,
	CUDA_RUNNING,
	CUDA_LOCKED,
	CUDA_CHECKPOINTED,
};

/* A step of the way. */
struct milestone {
	enum milestone_kind {
		MILESTONE_ACTION,
		MILESTONE_DUMP,
		MILESTONE_RESTORE,
	} kind;
	struct mark mark; /* its thread is only there to name the process */
	char fn[48];
	struct checkpoint_event event; /* of an action; `fn` and `stack` are not set */
	enum cuda_state before;
};

/* What a process holds that may not survive. */
struct blockers {
	size_t count;
	size_t listed;
	bool certain; /* at least one is known not to */
	size_t by_obstacle[OBSTACLE_COUNT];
	struct handle *handles[MAX_LISTED_BLOCKERS];
};

struct checkpoint_state {
	enum cuda_state state;
	unsigned driver;       /* its major version, or 0 */
	struct mark version;   /* the call that told it, if no file name did */
	uint32_t cuda_version; /* as that call gave it */
	bool used_cuda;

	struct milestone *log; /* since CUDA last ran undisturbed */
	size_t log_count;
	bool acting; /* the last action in the log has not finished */
	bool action_reported;
	int32_t direct_caller; /* its actions come as events, so its calls are not counted again */

	bool dump_seen;
	bool dumped_running;            /* CUDA had not been checkpointed */
	struct mapping_event *mappings; /* as they were at the dump */
	size_t mapping_count;
	size_t mapping_capacity;

	struct process *origin; /* the process that this one continues, if it is known */
	bool replayed;
	bool restore_judged;
	struct blockers held; /* at the dump */
	bool resumed_by_criu;
	bool suspended_again; /* by a toggle that was probably meant to resume */
	bool hangs;
	uint64_t hangs_since;
};

enum survival {
	SURVIVES,
	MAY_NOT_SURVIVE,
	DOES_NOT_SURVIVE,
};

/* checkpoint.c: the CUDA state machine. */
void checkpoint_event(struct process *process, const struct event *event);
/* A recorded call of cuCheckpointProcessLock or the like, made by `caller`. */
void checkpoint_call(struct process *caller, const struct event *event);
/* The process made a CUDA call, which has not returned or whose return is not watched. */
void checkpoint_call_waits(struct process *process, uint64_t time);
/* A CUDA call that needs a running driver succeeded. */
void checkpoint_cuda_runs(struct process *process, const struct mark *call);
/* Settles what has waited long enough; everything if `now` is UINT64_MAX. */
void checkpoint_tick(struct process *process, uint64_t now);
bool checkpoint_wants_tick(const struct process *process);
struct milestone *checkpoint_log(struct process *process, enum milestone_kind kind, const char *fn,
				 uint64_t time);
/* The latest of that kind, or NULL. */
struct milestone *checkpoint_latest(const struct process *process, enum milestone_kind kind);
void checkpoint_clear_mappings(struct checkpoint_state *state);
void checkpoint_clear(struct checkpoint_state *state);

/* toggle.c: the findings about an action. Each says whether it made one. */
bool toggle_judge_unsafe(struct process *process, const struct milestone *action);
bool toggle_judge_failure(struct process *process, const struct milestone *action);
void toggle_report_hang(struct process *process);
/* Whether the action leads back towards running. */
bool toggle_resumes(const struct process *process, const struct milestone *action);

/* blockers.c */
unsigned driver_of_cuda_version(uint32_t cuda_version);
enum survival handle_survival(const struct handle *handle);
const char *obstacle_text(const struct handle *handle);
/* The same if it may not survive, or else NULL. */
const char *handle_blocker(const struct handle *handle);
/* Those that are not yet announced, or all. */
void blockers_collect(struct process *process, bool all, struct blockers *blockers);
void blockers_clear(struct blockers *blockers);
/* Reports those that are not yet announced, if there are any. */
bool blockers_announce(struct process *process, const struct milestone *milestone);
void blockers_forget_announced(struct process *process);

/* restore.c */
void restore_dump(struct process *process, const struct event *event);
void restore_mapping(struct process *process, const struct mapping_event *mapping);
void restore_event(struct checker *checker, const struct event *event);

/* The CUDA state of a process: running, locked, checkpointed, locked, running. */
#include "check/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* How long CUDA calls may hang after a toggle before it is clear that no dump is coming. */
#define DUMP_PATIENCE (5 * NS_PER_SECOND)

static void drop_milestones(struct checkpoint_state *state, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		mark_clear(&state->log[i].mark);
	state->log_count -= count;
	if (state->log_count > first)
		memmove(&state->log[first], &state->log[first + count],
			(state->log_count - first) * sizeof(*state->log));
}

struct milestone *checkpoint_log(struct process *process, enum milestone_kind kind, const char *fn,
				 uint64_t time)
{
	struct checkpoint_state *state = &process->checkpoint;
	struct milestone *milestone;

	if (!state->log)
		state->log = must_calloc(CHECKPOINT_LOG_SIZE, sizeof(*state->log));
	/* The first steps say how it began, and the last how it stands. */
	if (state->log_count == CHECKPOINT_LOG_SIZE)
		drop_milestones(state, CHECKPOINT_LOG_SIZE / 2, 1);
	milestone = &state->log[state->log_count++];
	*milestone = (struct milestone){
		.kind = kind,
		.mark = { next_serial(process->checker), time, .who = who_new(process, 0) },
		.before = state->state,
	};
	snprintf(milestone->fn, sizeof(milestone->fn), "%s", fn ? fn : "cuda-checkpoint");
	process->checker->checkpoints_seen = true;
	return milestone;
}

struct milestone *checkpoint_latest(const struct process *process, enum milestone_kind kind)
{
	const struct checkpoint_state *state = &process->checkpoint;

	for (size_t i = state->log_count; i; i--)
		if (state->log[i - 1].kind == kind)
			return &state->log[i - 1];
	return NULL;
}

void checkpoint_clear_mappings(struct checkpoint_state *state)
{
	for (size_t i = 0; i < state->mapping_count; i++)
		free((char *)state->mappings[i].name);
	state->mapping_count = 0;
}

void checkpoint_clear(struct checkpoint_state *state)
{
	drop_milestones(state, 0, state->log_count);
	free(state->log);
	checkpoint_clear_mappings(state);
	free(state->mappings);
	blockers_clear(&state->held);
	mark_clear(&state->version);
	process_drop(state->origin);
	*state = (struct checkpoint_state){ .dump_seen = state->dump_seen };
}

void checkpoint_cuda_runs(struct process *process, const struct mark *call)
{
	struct checkpoint_state *state = &process->checkpoint;

	state->used_cuda = true;
	/* Calls block while CUDA is suspended, so one that began since then shows a resume. */
	if (state->state != CUDA_RUNNING && !state->acting &&
	    (!state->log_count || call->serial > state->log[state->log_count - 1].mark.serial)) {
		state->state = CUDA_RUNNING;
		state->suspended_again = state->hangs = false;
	}
}

void checkpoint_call_waits(struct process *process, uint64_t time)
{
	if (process->checkpoint.hangs)
		return;
	process->checkpoint.hangs = true;
	process->checkpoint.hangs_since = time;
}

static void start(struct process *process, const struct checkpoint_event *event, uint64_t time)
{
	struct checkpoint_state *state = &process->checkpoint;
	bool suspends = event->action == CHECKPOINT_LOCK || event->action == CHECKPOINT_TOGGLE;
	const struct milestone *last = checkpoint_latest(process, MILESTONE_ACTION);
	struct milestone *action;

	/* A new cycle, unless what a restore left behind may still need explaining. */
	if (suspends && state->state == CUDA_RUNNING && !state->resumed_by_criu &&
	    !(last && last->event.ret))
		drop_milestones(state, 0, state->log_count);
	action = checkpoint_log(process, MILESTONE_ACTION, event->fn, time);
	action->mark.stack = stack_hold(event->stack);
	action->event = (struct checkpoint_event){ .action = event->action,
						   .caller = event->caller,
						   .by_criu = event->by_criu };
	state->acting = true;
	state->action_reported = false;
	state->suspended_again = state->hangs = false;
	if (!toggle_resumes(process, action))
		state->action_reported = blockers_announce(process, action);
}

static enum cuda_state state_after(const struct process *process, const struct milestone *action)
{
	switch (action->event.action) {
	case CHECKPOINT_LOCK:
	case CHECKPOINT_RESTORE:
		return CUDA_LOCKED;
	case CHECKPOINT_CHECKPOINT:
		return CUDA_CHECKPOINTED;
	case CHECKPOINT_UNLOCK:
		return CUDA_RUNNING;
	default:
		if (action->before == CUDA_STATE_UNKNOWN)
			return CUDA_STATE_UNKNOWN;
		return toggle_resumes(process, action) ? CUDA_RUNNING : CUDA_CHECKPOINTED;
	}
}

static void watch_for_hang(struct process *process, uint64_t time)
{
	const struct thread *thread;

	process->checkpoint.suspended_again = true;
	DL_FOREACH(process->threads, thread) {
		const struct past_call *last = thread_unwatched_call(thread);
		const struct milestone *toggle = checkpoint_latest(process, MILESTONE_ACTION);

		if ((thread->depth &&
		     thread->calls[thread->depth - 1].mark.function->library == LIBRARY_CUDA) ||
		    (last && last->mark.function->library == LIBRARY_CUDA &&
		     last->mark.serial > toggle->mark.serial))
			checkpoint_call_waits(process, time);
	}
}

static void finish(struct process *process, const struct checkpoint_event *event, uint64_t time)
{
	struct checkpoint_state *state = &process->checkpoint;
	struct milestone *action = checkpoint_latest(process, MILESTONE_ACTION);

	state->acting = false;
	action->event.finished = true;
	action->event.has_ret = event->has_ret;
	action->event.ret = event->has_ret ? event->ret : 0;
	if (!state->action_reported && !toggle_judge_unsafe(process, action) && action->event.ret)
		toggle_judge_failure(process, action);
	if (action->event.ret)
		return;
	state->state = event->has_ret ? state_after(process, action) : CUDA_STATE_UNKNOWN;
	if (state->state == CUDA_CHECKPOINTED && state->resumed_by_criu &&
	    action->event.action == CHECKPOINT_TOGGLE)
		watch_for_hang(process, time);
	if (state->state != CUDA_LOCKED)
		state->resumed_by_criu = state->state == CUDA_RUNNING && action->event.by_criu &&
					 process->restored_at;
	if (state->state == CUDA_RUNNING)
		blockers_forget_announced(process);
}

static void act(struct process *process, const struct checkpoint_event *event, uint64_t time)
{
	const struct milestone *last = checkpoint_latest(process, MILESTONE_ACTION);

	if (!process->checkpoint.acting || !last || last->event.action != event->action ||
	    last->event.caller != event->caller)
		start(process, event, time);
	if (event->finished)
		finish(process, event, time);
}

void checkpoint_event(struct process *process, const struct event *event)
{
	process->checkpoint.direct_caller = event->checkpoint.caller;
	act(process, &event->checkpoint, event->time);
}

void checkpoint_call(struct process *caller, const struct event *event)
{
	const struct call_event *call = &event->call;
	struct process *target = NULL;
	uint64_t pid;

	if (call_role(call, ROLE_HANDLE, &pid))
		target = process_known(caller->checker, caller->host->name, (int32_t)pid);
	if (!target || target->checkpoint.direct_caller == caller->pid ||
	    (target->end != END_NONE && !target->checkpoint.acting))
		return;
	act(target,
	    &(struct checkpoint_event){
		    .action = CHECKPOINT_LOCK + (call->function->effects->verb - VERB_LOCK),
		    .fn = call->function->name,
		    .caller = caller->pid,
		    .finished = event->type != EVENT_ENTER,
		    .has_ret = call->has_ret,
		    .ret = call->ret,
		    .stack = call->stack,
	    },
	    event->time);
}

static bool awaits_result(const struct process *process)
{
	const struct checkpoint_state *state = &process->checkpoint;
	const struct milestone *action = checkpoint_latest(process, MILESTONE_ACTION);

	return state->acting && !state->action_reported && state->held.count &&
	       !state->restore_judged && action && toggle_resumes(process, action);
}

bool checkpoint_wants_tick(const struct process *process)
{
	return awaits_result(process) || process->checkpoint.hangs;
}

void checkpoint_tick(struct process *process, uint64_t now)
{
	struct checkpoint_state *state = &process->checkpoint;
	const struct milestone *action = checkpoint_latest(process, MILESTONE_ACTION);

	if (action && awaits_result(process) && now - VERDICT_PATIENCE >= action->mark.time)
		state->action_reported = toggle_judge_unsafe(process, action);
	if (state->hangs && now >= state->hangs_since + DUMP_PATIENCE) {
		toggle_report_hang(process);
		state->suspended_again = state->hangs = false;
	}
}

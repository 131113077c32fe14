/* Findings about a toggle, restore or unlock. */
#include "check/account.h"
#include "check/state.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

static const char *const state_names[] = { "in an unknown state", "running", "locked",
					   "checkpointed" };

struct toggle_report {
	struct text message, hint;
	struct history history;
	struct finding finding;
};

bool toggle_resumes(const struct process *process, const struct milestone *action)
{
	if (action->event.action != CHECKPOINT_TOGGLE)
		return action->event.action >= CHECKPOINT_RESTORE;
	if (action->before == CUDA_STATE_UNKNOWN)
		return process->restored_at && !process->checkpoint.restore_judged;
	return action->before != CUDA_RUNNING;
}

void text_add_action_error(struct text *text, const struct process *process,
			   const struct milestone *action)
{
	const struct api_function *function = api_find(process->checker->options.api, action->fn);

	if (function)
		text_add_error(text, function, action->event.ret);
	else
		text_add(text, "exit status %" PRId64, action->event.ret);
}

static void begin(struct toggle_report *report, const struct process *process,
		  const struct milestone *action, const char *reason)
{
	*report = (struct toggle_report){
		.finding = { .kind = KIND_TOGGLE_AFTER_RESTORE,
			     .time = action->mark.time,
			     .library = api_library_name(LIBRARY_CUDA),
			     .fn = action->fn,
			     .reason = reason,
			     .message = report->message.data,
			     .hint = report->hint.data,
			     .stack = action->mark.stack },
	};
	text_add(&report->message, "%s", action->fn);
	if (action->event.ret) {
		text_add(&report->message, " failed with ");
		text_add_action_error(&report->message, process, action);
	}
}

static bool send(struct toggle_report *report, struct process *process,
		 const struct milestone *action)
{
	history_add_milestones(&report->history, process);
	report->finding.history = history_sorted(&report->history);
	process_actor(process, &report->finding.actor);
	finding_send(process, &report->finding, &action->mark);
	history_free(&report->history);
	return true;
}

static bool is_restored(const struct process *peer)
{
	const struct process *process;

	DL_FOREACH(peer->checker->running, process) {
		const struct process *origin = process->checkpoint.origin;

		if (process == peer ? peer->restored_at
				    : origin && origin->pid == peer->pid &&
					      origin->host->real == peer->host->real)
			return true;
	}
	return false;
}

/* Returns whether the peer is missing. */
static bool tell_peer(struct text *text, const struct process *peer)
{
	if (is_restored(peer)) {
		text_add(text, "; that peer has been restored too, but what they shared has not");
		return false;
	}
	if (peer->end == END_NONE && !peer->checkpoint.dump_seen && !process_is_peer_only(peer))
		return false;
	if (peer->end != END_NONE && !peer->checkpoint.dump_seen && !process_is_peer_only(peer))
		text_add(text, "; that peer is gone");
	else
		text_add(text, "; that peer is gone or not yet restored");
	return true;
}

static bool report_held(struct process *process, const struct milestone *action)
{
	const struct blockers *held = &process->checkpoint.held;
	const struct handle *peer = handle_peer(held->handles[0]);
	struct toggle_report report;

	begin(&report, process, action, "held-blocker");
	report.finding.has_handle = true;
	report.finding.handle = held->handles[0]->value;
	report.finding.warning = report.finding.likely = !held->certain && !action->event.ret;
	text_add(&report.message, " on a restored process that held, when it was dumped, ");
	text_add_blockers(&report.message, held, process);
	if (peer && tell_peer(&report.message, peer->process))
		report.finding.reason = "peer-missing";
	text_add(&report.hint,
		 "%s, so these images cannot give a working process. Release such handles in every "
		 "rank before the checkpoint (with NCCL, destroy the communicators), and make them "
		 "again after the restore.",
		 obstacle_text(held->handles[0]));
	for (size_t i = 0; i < held->listed; i++) {
		history_add_related(&report.history, held->handles[i]);
		history_add_peers(&report.history, held->handles[i]);
	}
	return send(&report, process, action);
}

bool toggle_judge_unsafe(struct process *process, const struct milestone *action)
{
	struct checkpoint_state *state = &process->checkpoint;
	bool first = !state->restore_judged;

	if (!process->restored_at || !toggle_resumes(process, action))
		return false;
	state->restore_judged = true;
	return first && state->held.count && report_held(process, action);
}

/* The first failure since CUDA was last changed with success. */
static const struct milestone *earlier_failure(const struct process *process,
					       const struct milestone *action)
{
	const struct milestone *failure = NULL;

	for (const struct milestone *at = process->checkpoint.log; at < action; at++)
		if (at->kind == MILESTONE_ACTION)
			failure = !at->event.ret ? NULL : failure ? failure : at;
	return failure;
}

static bool is_in_wrong_state(const struct milestone *action)
{
	static const enum cuda_state needed[] = {
		[CHECKPOINT_LOCK] = CUDA_RUNNING,
		[CHECKPOINT_CHECKPOINT] = CUDA_LOCKED,
		[CHECKPOINT_RESTORE] = CUDA_CHECKPOINTED,
		[CHECKPOINT_UNLOCK] = CUDA_LOCKED,
	};

	if (action->event.action == CHECKPOINT_TOGGLE)
		return action->before == CUDA_LOCKED;
	return action->before != CUDA_STATE_UNKNOWN &&
	       action->before != needed[action->event.action];
}

static void tell_failure(struct toggle_report *report, const struct process *process,
			 const struct milestone *action, const struct milestone *earlier)
{
	const int out_of_memory = 2;

	if (is_in_wrong_state(action)) {
		report->finding.reason = "wrong-state";
		text_add(&report->message, ": CUDA in this process was %s",
			 state_names[action->before]);
		text_add(&report->hint,
			 "the order is lock, checkpoint, restore, unlock. Ask with cuda-checkpoint "
			 "--get-state first: CRIU's CUDA plugin restores and unlocks by itself.");
	} else if (earlier) {
		report->finding.reason = "earlier-failure";
		text_add(&report->message, ", because an earlier %s failed with ", earlier->fn);
		text_add_action_error(&report->message, process, earlier);
		text_add(&report->hint,
			 "a failed checkpoint or restore can leave the process broken, so a second "
			 "try cannot work. Fix the first failure%s, and start again from the "
			 "images.",
			 earlier->event.ret == out_of_memory ? " (free the GPU's memory)" : "");
	} else {
		text_add(&report->message,
			 process->restored_at ? " on a restored process" : " on this process");
		text_add(
			&report->message,
			process->identity.complete || process->checkpoint.origin
				? "; it was not seen to hold anything that a checkpoint cannot save"
				: "; what it held before the trace began is not known");
		text_add(&report->hint,
			 "check that the driver's version and the GPUs are as they were at the "
			 "checkpoint, and that enough memory is free. The process may now be "
			 "broken.");
	}
}

bool toggle_judge_failure(struct process *process, const struct milestone *action)
{
	const struct milestone *earlier = earlier_failure(process, action);
	bool resumes = toggle_resumes(process, action);
	bool saves = action->event.action != CHECKPOINT_LOCK && !resumes;
	struct toggle_report report;

	/* A lock may time out, a restore may be tried again, and the plugin tries every process. */
	if (resumes ? !process->restored_at && (!earlier || is_in_wrong_state(action))
		    : !saves || !(process->checkpoint.used_cuda || process->restored_at))
		return false;
	begin(&report, process, action, "failed");
	tell_failure(&report, process, action, earlier);
	if (!resumes && !process->restored_at) {
		report.finding.kind = KIND_CHECKPOINT_BLOCKER;
		report.finding.warning = true;
	}
	return send(&report, process, action);
}

void toggle_report_hang(struct process *process)
{
	const struct milestone *action = checkpoint_latest(process, MILESTONE_ACTION);
	const struct thread *thread;
	struct toggle_report report;

	begin(&report, process, action, "already-resumed");
	report.finding.warning = report.finding.likely = true;
	text_add(&report.message, " suspended a process that CRIU's CUDA plugin had already "
				  "resumed; its CUDA calls hang, and no dump has followed");
	text_add(&report.hint, "from CRIU 4.0, a restored process is running already. Toggle once "
			       "more to resume it, and leave this toggle out of the script.");
	DL_FOREACH(process->threads, thread)
		history_add_in_flight(&report.history, thread);
	send(&report, process, action);
}

#include "check/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum cuda_error {
	CUDA_INVALID_VALUE = 1,
	CUDA_NOT_INITIALIZED = 3,
	CUDA_DEINITIALIZED = 4,
	CUDA_NO_DEVICE = 100,
	CUDA_INVALID_CONTEXT = 201,
	CUDA_NOT_MAPPED = 211,
	CUDA_INVALID_HANDLE = 400,
	CUDA_NOT_READY = 600,
	CUDA_CONTEXT_IS_DESTROYED = 709,
	CUDA_NOT_REGISTERED = 713,
	CUDA_UNKNOWN_ERROR = 999,
};

#define FABRIC_TOO_SMALL 257

/* An answer that a correct program expects, and that says that its handles were good. */
static bool is_routine(const struct api_function *function, int32_t ret)
{
	if (function->library == LIBRARY_CUDA)
		return ret == CUDA_NOT_READY;
	return function->library == LIBRARY_FABRIC && (ret == -EAGAIN || ret == -FABRIC_TOO_SMALL);
}

/* Whether a failure says that a handle was bad, rather than that something else went wrong. */
static bool rejects_handle(const struct call *call, int32_t ret)
{
	const struct api_function *function = call->mark.function;

	if (function->library != LIBRARY_CUDA)
		return llabs(ret) != EBUSY && llabs(ret) != ENOMEM && llabs(ret) != ENOSYS;
	switch (ret) {
	case CUDA_INVALID_VALUE:
		return call->verdict.cause != CAUSE_MAYBE_RESET ||
		       function->flags & FUNCTION_RELEASES;
	case CUDA_NOT_INITIALIZED:
	case CUDA_NO_DEVICE:
	case CUDA_INVALID_CONTEXT:
	case CUDA_NOT_MAPPED:
	case CUDA_INVALID_HANDLE:
	case CUDA_CONTEXT_IS_DESTROYED:
	case CUDA_NOT_REGISTERED:
	case CUDA_UNKNOWN_ERROR:
		return true;
	default:
		return false;
	}
}

/* A driver that is shutting down answers every call alike, and frees everything anyway. */
static bool is_shutdown(const struct call_event *event)
{
	return event->has_ret && event->function->library == LIBRARY_CUDA &&
	       (int32_t)event->ret == CUDA_DEINITIALIZED;
}

static enum outcome outcome_of(const struct call_event *event)
{
	if (!event->has_ret || is_shutdown(event))
		return OUTCOME_UNKNOWN;
	return api_succeeded(event->function, event->ret) ? OUTCOME_SUCCESS : OUTCOME_FAILURE;
}

void call_drop_verdict(struct thread *thread, struct call *call)
{
	thread->process->checker->waiting_verdicts -= call->waiting;
	call->waiting = false;
	verdict_clear(&call->verdict);
}

static void report(struct thread *thread, struct call *call)
{
	verdict_report(thread->process, &call->mark, &call->verdict);
	call->reported = true;
	call_drop_verdict(thread, call);
}

/* The library's answer will not be known, or is too long in coming. */
static void report_unanswered(struct thread *thread, struct call *call)
{
	if (call->verdict.evidence != UNLESS_ACCEPTED)
		return;
	if (call->verdict.cause == CAUSE_NEVER_CREATED)
		call->verdict.warning = call->verdict.likely = true;
	report(thread, call);
}

static void settle_failure(struct thread *thread, struct call *call, int32_t ret)
{
	const struct verdict *verdict = &call->verdict;
	bool needs_rejection =
		verdict->evidence == IF_REJECTED || verdict->cause == CAUSE_NEVER_CREATED;

	if (call->mark.function->library == LIBRARY_CUDA && !call->reported &&
	    (ret == CUDA_INVALID_CONTEXT || ret == CUDA_CONTEXT_IS_DESTROYED ||
	     ret == CUDA_INVALID_HANDLE))
		context_explain(thread, call, ret != CUDA_INVALID_HANDLE);
	if (verdict->evidence > IF_ACCEPTED && (!needs_rejection || rejects_handle(call, ret)))
		report(thread, call);
}

/* Returns whether the library's answer proved the checker's record wrong. */
static bool settle(struct thread *thread, struct call *call, const struct call_event *event,
		   enum outcome outcome)
{
	const struct verdict *verdict = &call->verdict;

	if (outcome == OUTCOME_FAILURE && !is_routine(event->function, event->ret)) {
		settle_failure(thread, call, event->ret);
	} else if (verdict->evidence == NO_FAULT || is_shutdown(event)) {
		return false;
	} else if (outcome == OUTCOME_UNKNOWN) {
		report_unanswered(thread, call);
		if (verdict->evidence == IF_REJECTED)
			verdict_offer(&thread->unproven, verdict);
	} else if (outcome == OUTCOME_SUCCESS) {
		if (verdict->evidence != IF_ACCEPTED)
			return true;
		report(thread, call);
	}
	return false;
}

static void remember(struct past_call *past, const struct call *call,
		     const struct call_event *event)
{
	struct mark mark = mark_copy(&call->mark);

	mark_clear(&past->mark);
	*past = (struct past_call){
		.mark = mark,
		.has_handle = call->has_subject,
		.handle = call->subject,
		.has_ret = event->has_ret,
		.ret = event->ret,
	};
}

static void take_effect(struct thread *thread, struct call *call, const struct call_event *event,
			enum outcome outcome)
{
	switch (event->function->effects->verb) {
	case VERB_NONE:
		break;
	case VERB_RELEASE:
		release_finish(thread, call, event, outcome);
		break;
	case VERB_EXPORT:
		if (outcome != OUTCOME_FAILURE)
			share_export(call, event);
		break;
	case VERB_SET_CONTEXT ... VERB_RESET_PRIMARY:
		context_finish(thread, call, event, outcome);
		break;
	default:
		create_finish(thread, call, event, outcome);
	}
}

/* Ends the thread's innermost call. */
static void finish(struct thread *thread, const struct call_event *event)
{
	struct process *process = thread->process;
	struct call *call = &thread->calls[thread->depth - 1];
	enum outcome outcome = outcome_of(event);

	if (settle(thread, call, event, outcome))
		judge_overruled(process, &call->verdict);
	call_drop_verdict(thread, call);
	take_effect(thread, call, event, outcome);
	remember(&thread->recent[thread->recent_count++ % RECENT_CALLS], call, event);
	if (outcome == OUTCOME_FAILURE && !is_routine(event->function, event->ret))
		remember(&process->failures[process->failure_count++ % RECENT_FAILURES], call,
			 event);
	for (size_t i = 0; i < API_MAX_USES; i++) {
		if (call->used[i])
			call->used[i]->busy--;
		handle_drop(call->used[i]);
	}
	handle_drop(call->target);
	mark_clear(&call->mark);
	thread->depth--;
}

static void abandon_to(struct thread *thread, unsigned depth)
{
	while (thread->depth > depth) {
		struct call_event nothing = {
			.function = thread->calls[thread->depth - 1].mark.function,
		};

		finish(thread, &nothing);
	}
}

void call_abandon_all(struct thread *thread)
{
	abandon_to(thread, 0);
}

static bool subject_of(const struct call_event *event, uint64_t *subject)
{
	const struct api_effects *effects = event->function->effects;

	if (effects->verb == VERB_RELEASE)
		return call_role(event, ROLE_HANDLE, subject);
	for (size_t i = 0; i < effects->use_count; i++)
		if (!(effects->uses[i].flags & USE_OWNER) || i + 1 == effects->use_count)
			return call_arg(event, effects->uses[i].arg, subject);
	return false;
}

/*
 * A library's calls to itself are not passed on, so a thread that calls it again has left the
 * earlier call. But a libfabric provider's tail call looks like the application's.
 */
static void leave_earlier_calls(struct thread *thread, const struct call_event *event)
{
	uint64_t subject = 0;

	subject_of(event, &subject);
	for (unsigned i = 0; i < thread->depth; i++) {
		struct call *earlier = &thread->calls[i];

		if (earlier->mark.function->library != event->function->library)
			continue;
		earlier->overtaken = true;
		if (event->function->library != LIBRARY_FABRIC ||
		    (earlier->mark.function == event->function && earlier->subject == subject))
			abandon_to(thread, i);
	}
	if (thread->depth == MAX_NESTED_CALLS)
		abandon_to(thread, 0);
}

/* A transfer may make more calls into other libraries than the thread's last few can hold. */
static void keep_outer_call(struct thread *thread, enum api_library library)
{
	const struct past_call *last = &thread->recent[(thread->recent_count - 1) % RECENT_CALLS];

	if (library == LIBRARY_FABRIC) {
		mark_clear(&thread->outer.mark);
	} else if (last->return_unwatched && last->mark.function->library == LIBRARY_FABRIC) {
		mark_clear(&thread->outer.mark);
		thread->outer = *last;
		mark_copy(&last->mark);
	}
}

static struct call *push(struct thread *thread, const struct event *event)
{
	struct call *call;

	if (thread->depth)
		leave_earlier_calls(thread, &event->call);
	if (thread->making)
		thread_stop_making(thread);
	verdict_clear(&thread->unproven);
	keep_outer_call(thread, event->call.function->library);
	call = &thread->calls[thread->depth++];
	call->mark =
		mark_copy(&(struct mark){ next_serial(thread->process->checker), event->time,
					  event->call.stack, thread->who, event->call.function });
	call->subject = 0;
	call->has_subject = subject_of(&event->call, &call->subject);
	memset(call->used, 0, sizeof(call->used));
	call->target = NULL;
	call->step = RELEASE_NOTHING;
	call->reported = call->overtaken = false;
	return call;
}

static void enter(struct thread *thread, const struct event *event)
{
	struct call *call = push(thread, event);
	enum api_verb verb = event->call.function->effects->verb;

	judge_uses(thread, call, &event->call);
	if (verb == VERB_RELEASE)
		release_begin(thread, call, &event->call);
	else if (verb == VERB_RELEASE_PRIMARY || verb == VERB_RESET_PRIMARY)
		context_begin(thread, call, &event->call);
	if (call->verdict.evidence == AT_ONCE) {
		report(thread, call);
	} else if (call->verdict.evidence == UNLESS_ACCEPTED && event->time) {
		call->waiting = true;
		thread->process->checker->waiting_verdicts++;
	}
}

static void leave(struct thread *thread, const struct event *event)
{
	const struct api_function *function = event->call.function;

	for (unsigned depth = thread->depth; depth; depth--) {
		const struct api_function *entered = thread->calls[depth - 1].mark.function;

		if (entered == function || strcmp(entered->name, function->name) == 0) {
			abandon_to(thread, depth);
			thread->calls[depth - 1].mark.function = function;
			finish(thread, &event->call);
			return;
		}
	}
	/* Its entry was lost. What it made is real; what it released may have been made again. */
	push(thread, event)->step = RELEASE_UNSEEN;
	finish(thread, &event->call);
}

void call_event(struct thread *thread, const struct event *event)
{
	const struct call_event *call = &event->call;

	if (call->inner) {
		admit_inner(thread, event);
		return;
	}
	if (call->function->flags & FUNCTION_CHECKPOINT)
		checkpoint_call(thread->process, event);
	if (event->type == EVENT_RETURN) {
		leave(thread, event);
		return;
	}
	if (thread->process->checkpoint.suspended_again && !call->has_ret &&
	    call->function->library == LIBRARY_CUDA)
		checkpoint_call_waits(thread->process, event->time);
	enter(thread, event);
	if (event->type == EVENT_ENTER)
		return;
	finish(thread, call);
	thread->recent[(thread->recent_count - 1) % RECENT_CALLS].return_unwatched = !call->has_ret;
}

void call_crashed(struct thread *thread, bool in_last_call)
{
	for (unsigned i = 0; i < thread->depth; i++) {
		struct call *call = &thread->calls[i];

		if (call->mark.function->library == LIBRARY_CUDA && !call->reported)
			context_explain(thread, call, true);
		if (call->verdict.evidence > IF_ACCEPTED)
			report(thread, call);
	}
	if (in_last_call && thread->unproven.evidence != NO_FAULT)
		verdict_report(thread->process,
			       &thread->recent[(thread->recent_count - 1) % RECENT_CALLS].mark,
			       &thread->unproven);
	verdict_clear(&thread->unproven);
}

void call_tick(struct thread *thread, uint64_t now)
{
	for (unsigned i = 0; i < thread->depth; i++) {
		struct call *call = &thread->calls[i];

		if (call->waiting && now >= call->mark.time + VERDICT_PATIENCE)
			report_unanswered(thread, call);
	}
}

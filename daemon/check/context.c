/* CUDA's contexts: each thread's current one, each device's primary one, and what they own. */
#include "check/state.h"

#include <string.h>

static void push(struct thread *thread, uint64_t context)
{
	if (thread->context_depth == MAX_CONTEXT_DEPTH)
		memmove(thread->contexts, thread->contexts + 1,
			--thread->context_depth * sizeof(*thread->contexts));
	thread->contexts[thread->context_depth++] = context;
}

static void pop(struct thread *thread)
{
	if (thread->context_depth)
		thread->context_depth--;
}

static struct handle *current(struct thread *thread)
{
	if (!thread->context_depth)
		return NULL;
	return store_find(thread->process, thread->contexts[thread->context_depth - 1],
			  ANY_CONTEXT);
}

static void count_context(struct process *process, struct handle *context)
{
	if (process->contexts_seen++ == 0)
		process->first_context = handle_hold(context);
}

struct handle *context_owner(struct thread *thread, enum handle_type type)
{
	struct process *process = thread->process;
	struct handle *context;

	if (!(handle_types[type].traits & TRAIT_IN_CONTEXT))
		return NULL;
	context = current(thread);
	/* A log may leave out cuCtxSetCurrent, and with one context there is no doubt. */
	if (!thread->context_depth && process->contexts_seen == 1 &&
	    !process_has_gaps(process, ANY_CONTEXT))
		context = process->first_context;
	if (!context || context->state != HANDLE_LIVE)
		return NULL;
	/* A green context has streams of its own; the rest is its device's. */
	if (handle_is(context, ONLY(CUDA_GREEN_CONTEXT) | ONLY(CUDA_GREEN_VIEW)) &&
	    type != CUDA_STREAM)
		return NULL;
	return context;
}

static struct handle *primary_of(struct process *process, uint64_t device)
{
	struct handle *context = device < MAX_DEVICES ? process->primaries[device] : NULL;

	return context && context->flags & HANDLE_STORED ? context : NULL;
}

void context_created(struct thread *thread, struct handle *context, const struct call_event *event)
{
	struct handle *primary;
	uint64_t device;

	count_context(thread->process, context);
	if (context->type == CUDA_CONTEXT)
		push(thread, context->value);
	/* A green context keeps its device's primary context alive, by a count of its own. */
	if (context->type == CUDA_GREEN_CONTEXT) {
		thread->process->has_green_contexts = true;
		if (call_role(event, ROLE_DEVICE, &device) &&
		    (primary = primary_of(thread->process, device)))
			primary->flags |= HANDLE_UNCOUNTED;
	}
}

static void note_unplaced_reset(struct process *process, const struct mark *mark)
{
	struct handle_list list = { 0 };

	if (process->has_survivors)
		list = store_list(process);
	for (size_t i = 0; i < list.count; i++)
		list.handles[i]->flags &= ~HANDLE_SURVIVED;
	handle_list_free(&list);
	process->has_survivors = false;
	mark_clear(&process->last_reset);
	process->last_reset = mark_copy(mark);
}

void context_destroyed(struct thread *thread, struct handle *context, const struct mark *mark)
{
	note_unplaced_reset(thread->process, mark);
	if (context->type == CUDA_CONTEXT && thread->context_depth &&
	    thread->contexts[thread->context_depth - 1] == context->value)
		pop(thread);
}

bool context_may_have_ended(const struct handle *handle)
{
	const struct handle *top = handle;

	if (handle->made.serial >= handle->process->last_reset.serial ||
	    handle->flags & HANDLE_SURVIVED || handle_is(handle, ANY_CONTEXT))
		return false;
	while (top->owner && !handle_is(top, ANY_CONTEXT))
		top = top->owner;
	if (handle_is(top, ANY_CONTEXT))
		return top->flags & (HANDLE_ADOPTED | HANDLE_UNCOUNTED) ||
		       top->state == HANDLE_FORGOTTEN;
	return handle_has(top, TRAIT_IN_CONTEXT);
}

void context_begin(struct thread *thread, struct call *call, const struct call_event *event)
{
	struct handle *context;
	uint64_t device;

	if (!call_role(event, ROLE_DEVICE, &device) ||
	    !(context = primary_of(thread->process, device)) || context->state != HANDLE_LIVE)
		return;
	call->subject = context->value;
	call->has_subject = true;
	if (event->function->effects->verb == VERB_RESET_PRIMARY) {
		call->target = handle_hold(context);
		judge_busy(thread, call, context);
		return;
	}
	if (context->count == 1 && context->flags & HANDLE_UNCOUNTED)
		return;
	if (context->count == 1)
		judge_busy(thread, call, context);
	release_reference(call, context);
}

static void retain_primary(struct thread *thread, struct call *call, const struct call_event *event,
			   enum outcome outcome)
{
	struct process *process = thread->process;
	struct handle *context;
	uint64_t value, device = MAX_DEVICES;

	call_role(event, ROLE_DEVICE, &device);
	if (!call_role(event, ROLE_HANDLE, &value)) {
		create_unseen(thread, ANY_CONTEXT, outcome);
		if ((context = primary_of(process, device)))
			context->flags |= HANDLE_UNCOUNTED;
		return;
	}
	call->subject = value;
	call->has_subject = true;
	context = store_find(process, value, ANY_CONTEXT);
	if (context && context->flags & HANDLE_ADOPTED && context->state == HANDLE_LIVE) {
		/* Someone that no probe sees has retained it. */
		context->flags |= HANDLE_UNCOUNTED;
		context->count++;
	} else if (!context || context->type != CUDA_PRIMARY_CONTEXT ||
		   context->flags & (HANDLE_STALE | HANDLE_RELEASING)) {
		context = admit_created(process, CUDA_PRIMARY_CONTEXT, value, &call->mark);
		count_context(process, context);
		/* CUDA was at work already, so this is unlikely to be the first reference. */
		if (process->checkpoint.used_cuda && !process->identity.complete)
			context->count++;
	} else if (context->state == HANDLE_LIVE) {
		context->count++;
	} else {
		context->flags |= context->flags & HANDLE_DOUBTFUL ? HANDLE_UNCOUNTED : 0;
		store_revive(context);
		process_suspect(context, false);
	}
	if (process_has_gaps(process, ANY_CONTEXT) || process->has_green_contexts)
		context->flags |= HANDLE_UNCOUNTED;
	context->address = device;
	if (device < MAX_DEVICES) {
		handle_drop(process->primaries[device]);
		process->primaries[device] = handle_hold(context);
	}
	checkpoint_cuda_runs(process, &call->mark);
}

/* With no context ever named, everything is in the one that was reset. */
static void reset_only_context(struct process *process, const struct mark *mark, bool doubtful)
{
	struct handle_list list = store_list(process);

	for (size_t i = 0; i < list.count; i++) {
		struct handle *handle = list.handles[i];

		if (handle->state == HANDLE_LIVE && !handle->owner &&
		    handle->made.serial < mark->serial && handle_has(handle, TRAIT_IN_CONTEXT))
			release_with_owner(handle, mark, doubtful);
	}
	handle_list_free(&list);
}

static void reset_primary(struct process *process, const struct call *call, bool doubtful)
{
	note_unplaced_reset(process, &call->mark);
	if (call->target)
		release_children(call->target, &call->mark, doubtful);
	else if (!process->contexts_seen && !process_has_gaps(process, ANY_CONTEXT))
		reset_only_context(process, &call->mark, doubtful);
}

static void make_current(struct thread *thread, const struct call *call, uint64_t context)
{
	struct process *process = thread->process;

	if (!context)
		return;
	push(thread, context);
	if (!store_find(process, context, ANY_CONTEXT))
		count_context(process, admit_adopted(process, CUDA_CONTEXT, context, &call->mark));
}

static void switch_context(struct thread *thread, const struct call *call,
			   const struct call_event *event)
{
	enum api_verb verb = event->function->effects->verb;
	uint64_t context = call->subject;
	bool known = verb == VERB_GET_CONTEXT ? call_role(event, ROLE_HANDLE, &context)
					      : call->has_subject;

	if (verb != VERB_PUSH_CONTEXT)
		pop(thread);
	if (known)
		make_current(thread, call, context);
	else if (verb != VERB_POP_CONTEXT)
		thread->context_depth = 0;
}

void context_finish(struct thread *thread, struct call *call, const struct call_event *event,
		    enum outcome outcome)
{
	enum api_verb verb = event->function->effects->verb;

	if (verb == VERB_RELEASE_PRIMARY && call->target)
		release_finish(thread, call, event, outcome);
	else if (outcome == OUTCOME_FAILURE)
		return;
	else if (verb == VERB_RELEASE_PRIMARY)
		note_unplaced_reset(thread->process, &call->mark);
	else if (verb == VERB_RESET_PRIMARY)
		reset_primary(thread->process, call, outcome == OUTCOME_UNKNOWN);
	else if (verb == VERB_RETAIN_PRIMARY)
		retain_primary(thread, call, event, outcome);
	else
		switch_context(thread, call, event);
}

static void explain_two_contexts(struct call *call)
{
	const uint64_t plain = ONLY(CUDA_CONTEXT) | ONLY(CUDA_PRIMARY_CONTEXT);
	struct handle *first = handle_ancestor(call->used[0], plain);
	struct handle *second = call->used[1] ? handle_ancestor(call->used[1], plain) : NULL;

	if (first && second && first != second && first->state == HANDLE_LIVE &&
	    second->state == HANDLE_LIVE)
		verdict_offer(&call->verdict,
			      &(struct verdict){ IF_REJECTED, KIND_FOREIGN_HANDLE,
						 CAUSE_OTHER_CONTEXT, .value = call->used[0]->value,
						 .handle = call->used[0], .other = call->used[1] });
}

void context_explain(struct thread *thread, struct call *call, bool context_error)
{
	const struct api_function *function = call->mark.function;
	enum api_verb verb = function->effects->verb;
	struct handle *context = current(thread);

	if (function->effects->rules & RULE_ONE_CONTEXT)
		explain_two_contexts(call);
	if (!context_error || !context || !handle_is_dead(context) ||
	    function->flags & (FUNCTION_UNPROBED | FUNCTION_CHECKPOINT) ||
	    (verb >= VERB_SET_CONTEXT && verb <= VERB_RESET_PRIMARY) || context == call->target)
		return;
	verdict_offer(&call->verdict,
		      &(struct verdict){ IF_REJECTED, KIND_USE_AFTER_RELEASE, CAUSE_DEAD_CONTEXT,
					 .value = context->value, .handle = context });
}

/*
 * A release takes effect at its entry, since another thread may be handed the same value before it
 * returns. Its return confirms it, and ends what the handle owned; or it undoes it.
 */
#include "check/state.h"

#include <utlist.h>

#define MAPPING_GRANULE   (2ULL << 20)
#define MAX_MAPPING_STEPS 65536

static bool binds_offset(const struct handle *binding, const void *offset)
{
	return !offset || binding->address == *(const uint64_t *)offset;
}

struct handle *release_find_binding(struct process *process, const struct call_event *event,
				    uint64_t value)
{
	uint64_t offset;
	struct handle *binding =
		store_select(process, value, ONLY(CUDA_BINDING), binds_offset,
			     call_role(event, ROLE_ADDRESS, &offset) ? &offset : NULL);

	return binding && process_trusts(process, binding) ? binding : NULL;
}

static struct handle *find_memory(struct process *process, uint64_t value, uint64_t types)
{
	uint64_t family = type_family(first_type(types));
	struct handle *exact = store_find(process, value, family);
	struct handle *around;

	if (exact && (exact->state == HANDLE_LIVE || handle_is(exact, types)))
		return exact;
	around = store_find_around(process, value, family);
	if (around && around->state == HANDLE_LIVE)
		return around;
	around = around ? around : exact;
	return around && around->type != CUDA_REGISTERED_MEMORY ? around : NULL;
}

/* A mapping that went before the pin was made is an earlier pin's, unless the call names it. */
static struct handle *find_gdr_mapping(struct process *process, const struct call *call,
				       const struct call_event *event, uint64_t value)
{
	struct handle *mapping = store_find(process, value, ONLY(GDR_MAPPING));
	const struct handle *pin = call->used[1];
	uint64_t address;

	if (mapping && pin && handle_is_dead(mapping) && mapping->made.serial < pin->made.serial &&
	    (handle_note(pin, NOTE_FAILURE) ||
	     (call_role(event, ROLE_ADDRESS, &address) && address != mapping->address)))
		return NULL;
	return mapping;
}

static struct handle *find_target(struct process *process, const struct call *call,
				  const struct call_event *event, uint64_t value)
{
	uint64_t types = event->function->effects->types;

	if (types & ANY_RANGE)
		return find_memory(process, value, types);
	if (types == ONLY(CUDA_BINDING))
		return release_find_binding(process, event, value);
	if (types == ONLY(GDR_MAPPING))
		return find_gdr_mapping(process, call, event, value);
	return judge_class(store_find(process, value, type_family(first_type(types))), event);
}

bool release_count_is_unsure(const struct handle *handle)
{
	const struct process *process = handle->process;

	if (handle->flags & HANDLE_UNCOUNTED)
		return true;
	if (handle->type == FABRIC_REGION && !process->caches_regions)
		return false;
	if (handle_has(handle, TRAIT_COUNTED))
		return process_has_gaps(process, ONLY(handle->type));
	return handle_is(handle, ANY_ALLOCATION) &&
	       (handle->flags & HANDLE_ADOPTED ||
		process->unseen_at[handle->type] > handle->made.serial);
}

static void mark_ended(struct handle *handle, enum handle_state state, const struct mark *mark)
{
	handle->state = state;
	handle_set_note(handle, NOTE_END, mark);
}

void release_reference(struct call *call, struct handle *handle)
{
	call->target = handle_hold(handle);
	if (handle->count > 1) {
		handle->count--;
		call->step = RELEASE_REFERENCE;
		return;
	}
	call->step = RELEASE_HANDLE;
	mark_ended(handle, HANDLE_RELEASED, &call->mark);
	handle->flags |= HANDLE_RELEASING | (release_count_is_unsure(handle) ? HANDLE_DOUBTFUL : 0);
}

static enum handle_type type_of_unknown(const struct call_event *event)
{
	uint64_t types = event->function->effects->types;
	uint64_t class;

	if (types != ANY_FID)
		return first_type(types);
	for (types &= judge_valid_class(event, &class) ? ANY_FID : 0; types; types &= types - 1)
		if (handle_types[first_type(types)].classes & 1U << class)
			return first_type(types);
	return FABRIC_OTHER;
}

/* The release of a handle from before the trace is remembered, to catch a second one. */
static void release_adopted(struct process *process, struct call *call,
			    const struct call_event *event)
{
	enum handle_type type = type_of_unknown(event);
	struct handle *handle = admit_adopted(process, type, call->subject, &call->mark);

	call_role(event, ROLE_ADDRESS, &handle->address);
	if (type == GDR_MAPPING)
		store_set_owner(handle, call->used[1]);
	/* What was made unseen in full view may be made unseen again. */
	if (handle_has(handle, TRAIT_HIDDEN_ORIGIN) ||
	    (type != GDR_MAPPING && !process_has_gaps(process, ONLY(type))))
		handle->flags |= HANDLE_UNCOUNTED;
	release_reference(call, handle);
}

static void release_unknown(struct process *process, struct call *call,
			    const struct call_event *event)
{
	uint64_t types = event->function->effects->types;
	uint64_t class;

	if (types == ONLY(CUDA_BINDING))
		return;
	if (types == ONLY(GDR_MAPPING)) {
		if (call->used[1])
			judge_unmapped_pin(call, call->used[1], true);
	} else {
		judge_unknown(process, call, call->subject, types, true);
	}
	if (call->verdict.cause == CAUSE_NEVER_CREATED && judge_valid_class(event, &class))
		verdict_clear(&call->verdict);
	if (call->subject && call->verdict.evidence != AT_ONCE &&
	    (call->verdict.evidence == NO_FAULT || call->verdict.cause == CAUSE_NEVER_CREATED))
		release_adopted(process, call, event);
}

static void dispute(struct call *call, struct handle *handle)
{
	call->target = handle_hold(handle);
	call->step = RELEASE_DISPUTED;
}

void release_begin(struct thread *thread, struct call *call, const struct call_event *event)
{
	const struct api_effects *effects = event->function->effects;
	uint64_t value = call->subject;
	struct handle *handle;

	if (!call->has_subject) {
		call->step = RELEASE_UNSEEN;
		return;
	}
	if (!value && effects->rules & RULE_NULL_IS_HARMLESS)
		return;
	handle = find_target(thread->process, call, event, value);
	if (!handle) {
		release_unknown(thread->process, call, event);
	} else if (handle->flags & HANDLE_INNER) {
		store_remove(handle);
	} else if (handle->state != HANDLE_LIVE) {
		judge_known(call, handle, value,
			    handle->value == value && handle_is(handle, effects->types));
		dispute(call, handle);
	} else if (handle->type != CUDA_GRAPH_MEMORY) {
		/* Graph memory is allocated again by each launch of its graph. */
		judge_known(call, handle, value, true);
		if (judge_release(thread, call, event, handle))
			release_reference(call, handle);
		else
			dispute(call, handle);
	}
}

static void settle_end(struct handle *handle, bool doubtful)
{
	const struct mark *end = &handle_note(handle, NOTE_END)->mark;

	handle->flags &= ~HANDLE_RELEASING;
	if (doubtful)
		handle->flags |= HANDLE_DOUBTFUL;
	if (handle->children)
		release_children(handle, end, handle->flags & HANDLE_DOUBTFUL);
	if (handle->flags & HANDLE_STORED && !(handle->flags & HANDLE_DOUBTFUL) &&
	    (handle->state == HANDLE_ENDED || handle_is(handle, ANY_MEMORY)))
		process_suspect(handle, true);
	if (handle->process->has_exported)
		share_withdraw(handle);
	store_bury(handle);
}

void release_with_owner(struct handle *handle, const struct mark *mark, bool doubtful)
{
	mark_ended(handle, HANDLE_ENDED, mark);
	settle_end(handle, doubtful || handle_has(handle, TRAIT_LOOSELY_OWNED));
}

static bool outlives_owner(struct handle *child, const struct mark *mark)
{
	if (child->state != HANDLE_LIVE || child->made.serial > mark->serial ||
	    !process_trusts(child->process, child))
		return true;
	if (child->type == FABRIC_REGION && child->owner->type == FABRIC_ENDPOINT) {
		store_set_owner(child, handle_ancestor(child, ONLY(FABRIC_DOMAIN)));
		return true;
	}
	/* The driver still has a binding that it refused to undo. */
	return child->type == CUDA_BINDING && handle_note(child, NOTE_FAILURE);
}

void release_children(struct handle *owner, const struct mark *mark, bool doubtful)
{
	struct handle *child, *next;

	DL_FOREACH_SAFE(owner->children, child, next)
		if (!outlives_owner(child, mark))
			release_with_owner(child, mark, doubtful);
}

/* One cuMemUnmap may take several whole mappings. */
static void release_span(struct process *process, const struct call *call,
			 const struct call_event *event, bool doubtful)
{
	uint64_t size, offset = 0;

	if (event->function->effects->types != ONLY(CUDA_MAPPING) || !call->has_subject ||
	    !call_role(event, ROLE_SIZE, &size))
		return;
	for (int step = 0; step < MAX_MAPPING_STEPS && offset < size; step++) {
		struct handle *next =
			store_find(process, call->subject + offset, ONLY(CUDA_MAPPING));
		bool spanned =
			next && (next == call->target || (next->state == HANDLE_LIVE &&
							  next->made.serial < call->mark.serial));

		offset += spanned && next->size ? next->size : MAPPING_GRANULE;
		if (spanned && next != call->target && next->state == HANDLE_LIVE) {
			mark_ended(next, HANDLE_RELEASED, &call->mark);
			settle_end(next, doubtful);
		}
	}
}

/* Another thread was handed a counted handle again while its release was failing. */
static void pass_reference_on(struct handle *old)
{
	struct handle *current = store_find(old->process, old->value, ONLY(old->type));

	if (current)
		current->flags |=
			current->state == HANDLE_LIVE ? HANDLE_UNCOUNTED : HANDLE_DOUBTFUL;
}

static void take_reference_back(struct call *call, struct handle *handle)
{
	if (handle->state == HANDLE_LIVE) {
		handle->count++;
	} else if (call->step == RELEASE_REFERENCE) {
		handle->flags |= HANDLE_DOUBTFUL;
	} else if (!(handle->flags & HANDLE_STORED)) {
		handle->state = HANDLE_FORGOTTEN;
		pass_reference_on(handle);
	} else {
		store_revive(handle);
		/* A handle first seen in a release that failed may never have existed. */
		if (handle->made.serial > call->mark.serial)
			store_remove(handle);
	}
}

static void undo(struct call *call, struct handle *handle, int64_t ret)
{
	if (call->step == RELEASE_REFERENCE || call->step == RELEASE_HANDLE)
		take_reference_back(call, handle);
	if (handle->state != HANDLE_LIVE)
		return;
	handle_set_note(handle, NOTE_FAILURE, &call->mark)->ret = ret;
	process_suspect(handle, false);
}

/* A release of some handle that is not known: none of the live ones is sure to be leaked. */
static void release_unseen(struct process *process, const struct call_event *event)
{
	uint64_t value;
	struct handle *handle;

	if (!call_role(event, ROLE_HANDLE, &value) ||
	    event->function->effects->verb != VERB_RELEASE) {
		process->unsure_releases |= event->function->effects->types;
		return;
	}
	handle = store_find(process, value,
			    type_family(first_type(event->function->effects->types)));
	if (handle && handle->state == HANDLE_LIVE)
		handle->flags |= HANDLE_UNPROVEN;
}

void release_finish(struct thread *thread, struct call *call, const struct call_event *event,
		    enum outcome outcome)
{
	const struct api_effects *effects = event->function->effects;
	struct handle *handle = call->target;
	bool doubtful;

	/* An unmap fails only if there was no mapping. */
	if (effects->rules & RULE_ALWAYS_RELEASES ||
	    (outcome == OUTCOME_UNKNOWN && effects->types == ONLY(GDR_MAPPING)))
		outcome = OUTCOME_SUCCESS;
	doubtful = outcome == OUTCOME_UNKNOWN;
	if (outcome == OUTCOME_FAILURE) {
		if (handle)
			undo(call, handle, event->ret);
		return;
	}
	if (call->step == RELEASE_UNSEEN) {
		release_unseen(thread->process, event);
		return;
	}
	if (call->step == RELEASE_REFERENCE) {
		handle_set_note(handle, NOTE_DROP, &call->mark);
		if (doubtful)
			handle->flags |=
				handle_is_dead(handle) ? HANDLE_DOUBTFUL : HANDLE_UNCOUNTED;
		else if (handle->state == HANDLE_LIVE)
			process_suspect(handle, false);
	} else if (call->step == RELEASE_HANDLE && handle->flags & HANDLE_RELEASING) {
		if (handle_is(handle, ANY_CONTEXT))
			context_destroyed(thread, handle, &call->mark);
		settle_end(handle, doubtful);
	} else if (call->step == RELEASE_DISPUTED && doubtful && handle->state == HANDLE_LIVE) {
		handle->flags |= HANDLE_UNPROVEN;
	}
	release_span(thread->process, call, event, doubtful);
}

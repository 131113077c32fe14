/* A creation takes effect at its return, when its value is known. */
#include "check/state.h"

/* An owner from before the trace gets a record, so that its release can end what it owns. */
static struct handle *owner_of_new(struct thread *thread, const struct call *call,
				   const struct call_event *event, enum handle_type type)
{
	const struct api_effects *effects = event->function->effects;
	size_t use = type == GDR_MAPPING ? 1 : 0;
	struct handle *owner = call->used[use];
	uint64_t value;

	if (type != GDR_MAPPING && (!effects->use_count || !(effects->uses[0].flags & USE_OWNER)))
		return context_owner(thread, type);
	if (!call_arg(event, effects->uses[use].arg, &value) || !value)
		return NULL;
	if (!owner || !(owner->flags & HANDLE_STORED))
		owner = store_find(thread->process, value, effects->uses[use].types);
	if (!owner)
		return admit_adopted(thread->process, first_type(effects->uses[use].types), value,
				     &call->mark);
	return owner->state == HANDLE_LIVE || owner->flags & HANDLE_RELEASING ? owner : NULL;
}

static void attach_descriptor(struct handle *region, const struct call_event *event)
{
	struct handle *alias;
	uint64_t descriptor;

	if (!call_role(event, ROLE_DESCRIPTOR, &descriptor)) {
		/* Whatever it is, it may be one that a closed region had. */
		if (region->process->has_aliases)
			region->process->aliases_unseen_at = region->made.serial;
		return;
	}
	if (descriptor == region->value)
		return;
	region->flags |= HANDLE_ALIASED;
	if (!descriptor)
		return;
	region->process->has_aliases = true;
	alias = admit_prepare(region->process, FABRIC_DESCRIPTOR, descriptor, &region->made);
	alias->owner = handle_hold(region);
	admit(alias);
}

static void tell_range(struct handle *handle)
{
	struct process *process = handle->process;

	process_suspect(handle, false);
	if (handle->size)
		return;
	process->unsized_at = handle->made.serial;
	if (handle->value < process->lowest_unsized)
		process->lowest_unsized = handle->value;
}

static void create(struct thread *thread, struct call *call, const struct call_event *event,
		   enum handle_type type, unsigned flags)
{
	struct handle *owner = handle_hold(owner_of_new(thread, call, event, type));
	struct handle *handle = admit_prepare(thread->process, type, call->subject, &call->mark);
	uint64_t height;

	handle->owner = owner;
	handle->flags |= flags | (owner ? owner->flags & HANDLE_INNER : 0);
	call_role(event, ROLE_SIZE, &handle->size);
	if (event->function->effects->roles[ROLE_HEIGHT] >= 0)
		handle->size *= call_role(event, ROLE_HEIGHT, &height) ? height : 0;
	call_role(event, ROLE_ADDRESS, &handle->address);
	if (type == CUDA_MAPPING)
		handle_set_source(handle, call->used[0]);
	source_attach(handle, event);
	admit(handle);
	if (handle_is(handle, ANY_MEMORY))
		tell_range(handle);
	else if (handle_is(handle, ANY_CONTEXT))
		context_created(thread, handle, event);
	else if (type == FABRIC_REGION && !(handle->flags & HANDLE_INNER))
		attach_descriptor(handle, event);
}

/* The live handle that the library has returned once more, or NULL. */
static struct handle *returned_again(struct process *process, const struct call *call,
				     const struct call_event *event, enum handle_type type)
{
	struct handle *old;

	if (!(handle_types[type].traits & TRAIT_COUNTED))
		return NULL;
	if (type == CUDA_BINDING) {
		old = release_find_binding(process, event, call->subject);
		if (old && old->state != HANDLE_LIVE)
			store_remove(old);
		old = release_find_binding(process, event, call->subject);
	} else {
		old = store_find(process, call->subject,
				 type == CUDA_IMPORTED_ALLOCATION ? ANY_ALLOCATION : ONLY(type));
	}
	if (!old || old->state != HANDLE_LIVE ||
	    (handle_has(old, TRAIT_IMPORTED) && handle_source_is_gone(old)) ||
	    old->flags & (HANDLE_INNER | HANDLE_STALE | HANDLE_MAYBE_STALE | HANDLE_UNPROVEN) ||
	    context_may_have_ended(old))
		return NULL;
	/* A provider's tail call returned it first, within this call. */
	if (old->made.serial > call->mark.serial && old->made.who == call->mark.who)
		return NULL;
	return old;
}

static void create_or_count(struct thread *thread, struct call *call,
			    const struct call_event *event, unsigned flags)
{
	enum handle_type type = event->function->effects->type;
	struct handle *old = returned_again(thread->process, call, event, type);

	if (type == CUDA_POOL_MEMORY && thread->process->captures)
		type = CUDA_GRAPH_MEMORY;
	if (!old) {
		create(thread, call, event, type, flags);
		return;
	}
	if (flags & HANDLE_UNPROVEN) {
		old->flags |= HANDLE_UNCOUNTED;
		return;
	}
	old->count++;
	handle_set_note(old, NOTE_RETAIN, &call->mark);
	if (type == FABRIC_REGION) {
		thread->process->caches_regions = true;
		source_attach(old, event);
	}
}

/* cuMemRetainAllocationHandle also brings back a released allocation that is still mapped. */
static void retain(struct process *process, const struct call *call, enum handle_type type)
{
	struct handle *handle = store_find(process, call->subject, type_family(type));

	if (!handle || handle->flags & HANDLE_STALE) {
		admit_adopted(process, type, call->subject, &call->mark)->flags |= HANDLE_UNCOUNTED;
		return;
	}
	if (handle->state == HANDLE_LIVE) {
		handle->count++;
	} else {
		if (handle->flags & HANDLE_DOUBTFUL)
			handle->flags |= HANDLE_UNCOUNTED;
		store_revive(handle);
	}
	handle_set_note(handle, NOTE_RETAIN, &call->mark);
}

static bool is_known_live(struct process *process, uint64_t value, enum handle_type type)
{
	const struct handle *handle = store_find(process, value, type_family(type));

	return handle && handle->state == HANDLE_LIVE && !(handle->flags & HANDLE_STALE);
}

static void made(struct thread *thread, struct call *call, const struct call_event *event,
		 unsigned flags)
{
	const struct api_effects *effects = event->function->effects;
	struct process *process = thread->process;
	const struct handle *old;

	switch (effects->verb) {
	case VERB_CREATE:
		create_or_count(thread, call, event, flags);
		break;
	case VERB_FIND:
		/* A getter's earlier answer may have gone with an owner that was never seen. */
		old = store_find(process, call->subject, type_family(effects->type));
		if (!is_known_live(process, call->subject, effects->type) ||
		    (old->flags & HANDLE_BORROWED && old->owner != call->used[0]))
			create(thread, call, event, effects->type, HANDLE_BORROWED);
		break;
	case VERB_END_CAPTURE:
		if (!is_known_live(process, call->subject, effects->type))
			create(thread, call, event, effects->type, flags);
		break;
	case VERB_RETAIN:
		retain(process, call, effects->type);
		break;
	default:
		admit_revealed(process, call->subject, effects->types);
	}
}

static bool made_value(const struct call_event *event, uint64_t *value)
{
	if (event->function->result != RESULT_POINTER)
		return call_role(event, ROLE_HANDLE, value);
	*value = event->ret;
	return event->has_ret;
}

void create_unseen(struct thread *thread, uint64_t types, enum outcome outcome)
{
	/* With no return seen, the call may still be running. */
	if (outcome == OUTCOME_UNKNOWN)
		thread->making |= types;
	process_missed_creation(thread->process, types,
				outcome == OUTCOME_UNKNOWN ? UINT64_MAX
							   : thread->process->checker->serial);
}

static void finish_making(struct thread *thread, struct call *call, const struct call_event *event,
			  enum outcome outcome)
{
	const struct api_effects *effects = event->function->effects;
	int8_t arg = effects->roles[ROLE_HANDLE];
	bool is_input = arg >= 0 && !(event->function->args[arg].flags & ARG_OUTPUT);
	uint64_t value;

	if (outcome == OUTCOME_FAILURE) {
		if (effects->type == GDR_MAPPING && call->used[1])
			handle_set_note(call->used[1], NOTE_FAILURE, &call->mark)->ret = event->ret;
		return;
	}
	if (!made_value(event, &value)) {
		/* Most calls of fi_control make nothing. */
		if (effects->verb != VERB_REVEAL)
			create_unseen(thread, type_family(effects->type), outcome);
		return;
	}
	if (!value)
		return;
	call->subject = value;
	call->has_subject = true;
	made(thread, call, event, is_input && outcome == OUTCOME_UNKNOWN ? HANDLE_UNPROVEN : 0);
	if (event->function->library == LIBRARY_CUDA && outcome == OUTCOME_SUCCESS)
		checkpoint_cuda_runs(thread->process, &call->mark);
}

static void learn_version(struct process *process, const struct call *call,
			  const struct call_event *event)
{
	struct checkpoint_state *state = &process->checkpoint;
	uint64_t version;

	if (state->driver || !call_role(event, ROLE_HANDLE, &version))
		return;
	state->cuda_version = version;
	state->driver = driver_of_cuda_version(version);
	mark_clear(&state->version);
	state->version = mark_copy(&call->mark);
}

void create_finish(struct thread *thread, struct call *call, const struct call_event *event,
		   enum outcome outcome)
{
	const struct api_effects *effects = event->function->effects;
	struct process *process = thread->process;

	if (effects->verb == VERB_END_CAPTURE && process->captures)
		process->captures--;
	if (event->function->flags & FUNCTION_CREATES) {
		finish_making(thread, call, event, outcome);
	} else if (outcome == OUTCOME_FAILURE) {
		return;
	} else if (effects->verb == VERB_HIDE) {
		create_unseen(thread,
			      effects->types & ANY_MEMORY ? effects->types | ANY_MEMORY
							  : effects->types,
			      outcome);
	} else if (effects->verb == VERB_BEGIN_CAPTURE) {
		process->captures++;
	} else if (effects->verb == VERB_DRIVER_VERSION) {
		learn_version(process, call, event);
	} else if (effects->verb == VERB_BIND && outcome == OUTCOME_SUCCESS && call->used[0] &&
		   call->used[1] && call->used[1]->type == FABRIC_ENDPOINT &&
		   call->used[1]->state == HANDLE_LIVE) {
		store_set_owner(call->used[0], call->used[1]);
	}
}

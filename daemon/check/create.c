/* A creation takes effect at its return, when its value is known. */
#include "check/state.h"

#include <string.h>

/* The memory under a new pin. The pin may start early, at the start of a page. */
static struct handle *pinned_memory(struct process *process, const struct call_event *event)
{
	const uint64_t types = ANY_DEVICE | ONLY(CUDA_HOST_MEMORY);
	uint64_t address, size = 0;
	struct handle *first, *middle = NULL;

	if (!call_role(event, ROLE_ADDRESS, &address))
		return NULL;
	first = store_find_around(process, address, types);
	if (call_role(event, ROLE_SIZE, &size) &&
	    (!first || first->state != HANDLE_LIVE ||
	     first->value + first->size <= address + size / 2))
		middle = store_find_around(process, address + size / 2, types);
	if (middle && middle->state == HANDLE_LIVE && middle->value - address < GPU_PAGE_SIZE)
		return middle;
	return first;
}

void judge_unexportable(struct call *call, struct handle *memory, uint64_t value)
{
	if (memory->state == HANDLE_LIVE && !(memory->flags & HANDLE_ADOPTED))
		verdict_offer(&call->verdict,
			      &(struct verdict){ UNLESS_ACCEPTED, KIND_UNEXPORTABLE_MEMORY,
						 CAUSE_UNEXPORTABLE, .warning = true,
						 .value = value, .handle = memory });
}

static void judge_pinned(struct process *process, struct call *call, const struct call_event *event)
{
	uint64_t supported = event->function->effects->types;
	struct handle *memory = pinned_memory(process, event);
	uint64_t address = 0, size = 0;
	struct call trial = { .mark = call->mark };

	if (!memory)
		return;
	call_role(event, ROLE_ADDRESS, &address);
	call_role(event, ROLE_SIZE, &size);
	if (supported && !handle_is(memory, supported))
		judge_unexportable(call, memory, address);
	judge_known(&trial, memory, address, false);
	/* A NIC also takes host memory, which may be there now; and a page has neighbours. */
	if (trial.verdict.evidence > IF_REJECTED && handle_is_dead(memory) &&
	    (!supported || address + size > memory->value + memory->size))
		trial.verdict.evidence = IF_REJECTED;
	verdict_offer(&call->verdict, &trial.verdict);
	verdict_clear(&trial.verdict);
}

/* A fabric handle, unlike an open file, does not keep its memory alive; a mapping may. */
static enum evidence evidence_against_import(const struct call_event *event,
					     const struct handle *source)
{
	uint64_t file;

	if (!handle_is_dead(source) && source->process->end == END_NONE)
		return NO_FAULT;
	if (!handle_is(source, ANY_ALLOCATION | ANY_POOL))
		return source->flags & HANDLE_DOUBTFUL ? IF_REJECTED : UNLESS_ACCEPTED;
	if (call_role(event, ROLE_FILE, &file) || (source->mapped && source->process->end == END_NONE))
		return NO_FAULT;
	return IF_REJECTED;
}

void judge_source_of_new(struct process *process, struct call *call, const struct call_event *event)
{
	const struct api_effects *effects = event->function->effects;
	struct handle *source;

	if (handle_types[effects->type].traits & TRAIT_PIN)
		judge_pinned(process, call, event);
	else if (effects->roles[ROLE_TOKEN] >= 0 && (source = share_source(process, event)))
		verdict_offer(&call->verdict,
			      &(struct verdict){ evidence_against_import(event, source),
						 KIND_USE_AFTER_RELEASE, CAUSE_DEAD_EXPORT,
						 .value = source->value, .handle = source });
}

static bool is_outer(const struct handle *handle, const void *unused)
{
	(void)unused;
	return !(handle->flags & HANDLE_INNER);
}

static bool is_dead(const struct handle *handle, const void *unused)
{
	(void)unused;
	return handle->state != HANDLE_LIVE;
}

static bool is_not_dead(const struct handle *handle, const void *unused)
{
	return !is_dead(handle, unused);
}

static void remove_all(struct process *process, uint64_t value, uint64_t types,
		       bool (*accept)(const struct handle *handle, const void *context))
{
	struct handle *old;

	while ((old = store_select(process, value, types, accept, NULL)))
		store_remove(old);
}

/* A dead libfabric object of another class stays, for the calls that take only that class. */
static void make_room(const struct handle *handle)
{
	struct process *process = handle->process;
	uint64_t family = type_family(handle->type);

	if (handle_is(handle, ANY_RANGE)) {
		store_clear_range(process, handle->value, handle->size, family);
	} else if (handle->type == FABRIC_DESCRIPTOR) {
		remove_all(process, handle->value, family, is_dead);
	} else if (handle_is(handle, ANY_FID)) {
		remove_all(process, handle->value, family, is_not_dead);
		if (!(handle->flags & HANDLE_INNER))
			remove_all(process, handle->value, ONLY(handle->type), NULL);
	} else if (handle->type != CUDA_BINDING) {
		remove_all(process, handle->value, family, NULL);
	}
	if (handle->type == GDR_PIN)
		remove_all(process, handle->value, ONLY(GDR_MAPPING), is_not_dead);
}

/* Its serial is that of the return, so that it is newer than whatever had its value before. */
static struct handle *new_handle(struct process *process, enum handle_type type, uint64_t value,
				 const struct mark *call)
{
	struct handle *handle = handle_new(process, type, value, call);

	handle->made.serial = next_serial(process->checker);
	if (handle_has(handle, TRAIT_BORROWED) && type != CUDA_PRIMARY_CONTEXT)
		handle->flags |= HANDLE_BORROWED;
	return handle;
}

static struct handle *add(struct handle *handle)
{
	make_room(handle);
	store_add(handle);
	return handle;
}

struct handle *create_handle(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *call)
{
	return add(new_handle(process, type, value, call));
}

struct handle *create_adopted(struct process *process, enum handle_type type, uint64_t value,
			      const struct mark *seen)
{
	struct handle *handle = new_handle(process, type, value, seen);

	handle->flags |= HANDLE_ADOPTED;
	return add(handle);
}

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
		return create_adopted(thread->process, first_type(effects->uses[use].types), value,
				      &call->mark);
	return owner->state == HANDLE_LIVE || owner->flags & HANDLE_RELEASING ? owner : NULL;
}

static void attach_source(struct handle *handle, const struct call_event *event)
{
	struct handle *source;

	if (handle_has(handle, TRAIT_IMPORTED)) {
		share_imported(handle, event);
	} else if (handle_has(handle, TRAIT_PIN)) {
		source = pinned_memory(handle->process, event);
		handle_set_source(handle, source && source->state == HANDLE_LIVE ? source : NULL);
	}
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
	alias = new_handle(region->process, FABRIC_DESCRIPTOR, descriptor, &region->made);
	alias->owner = handle_hold(region);
	add(alias);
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
	struct handle *handle = new_handle(thread->process, type, call->subject, &call->mark);
	uint64_t height;

	handle->owner = owner;
	handle->flags |= flags | (owner ? owner->flags & HANDLE_INNER : 0);
	call_role(event, ROLE_SIZE, &handle->size);
	if (event->function->effects->roles[ROLE_HEIGHT] >= 0)
		handle->size *= call_role(event, ROLE_HEIGHT, &height) ? height : 0;
	call_role(event, ROLE_ADDRESS, &handle->address);
	if (type == CUDA_MAPPING)
		handle_set_source(handle, call->used[0]);
	attach_source(handle, event);
	add(handle);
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
		attach_source(old, event);
	}
}

/* cuMemRetainAllocationHandle also brings back a released allocation that is still mapped. */
static void retain(struct process *process, const struct call *call, enum handle_type type)
{
	struct handle *handle = store_find(process, call->subject, type_family(type));

	if (!handle || handle->flags & HANDLE_STALE) {
		create_adopted(process, type, call->subject, &call->mark)->flags |=
			HANDLE_UNCOUNTED;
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

static void reveal(struct process *process, uint64_t value, uint64_t types)
{
	struct handle *old;

	process->unsure_types |= types & ANY_FID ? ONLY(FABRIC_OTHER) : 0;
	if (!(types & ANY_RANGE)) {
		remove_all(process, value, types, is_dead);
		return;
	}
	while ((old = store_find_around(process, value, types)) && old->state != HANDLE_LIVE)
		store_remove(old);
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
		reveal(process, call->subject, effects->types);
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

/*
 * Only libfabric's inner calls matter: a provider's own objects share the heap with the
 * application's, and calls on them can look like the application's.
 */
void create_inner(struct thread *thread, const struct event *event)
{
	const struct call_event *call = &event->call;
	const struct api_effects *effects = call->function->effects;
	struct process *process = thread->process;
	struct mark mark = { .time = event->time, .who = thread->who, .function = call->function };
	struct handle *handle;
	uint64_t value;

	if (call->function->library != LIBRARY_FABRIC || !call_role(call, ROLE_HANDLE, &value))
		return;
	if (effects->verb == VERB_RELEASE && event->type != EVENT_RETURN) {
		handle = store_find(process, value, ANY_FID);
		if (handle && handle->state == HANDLE_LIVE && handle->count == 1)
			store_remove(handle);
	} else if (effects->verb == VERB_CREATE && call->has_ret &&
		   api_succeeded(call->function, call->ret)) {
		handle = store_select(process, value, ONLY(effects->type), is_outer, NULL);
		if (handle && handle_is_held(handle))
			return;
		handle = new_handle(process, effects->type, value, &mark);
		handle->flags |= HANDLE_INNER;
		add(handle);
	}
}

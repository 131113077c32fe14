/* Puts a new handle in its store, in place of the records that it shows to be out of date. */
#include "check/state.h"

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
struct handle *admit_prepare(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *call)
{
	struct handle *handle = handle_new(process, type, value, call);

	handle->made.serial = next_serial(process->checker);
	if (handle_has(handle, TRAIT_BORROWED) && type != CUDA_PRIMARY_CONTEXT)
		handle->flags |= HANDLE_BORROWED;
	return handle;
}

struct handle *admit(struct handle *handle)
{
	make_room(handle);
	store_add(handle);
	return handle;
}

struct handle *admit_created(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *call)
{
	return admit(admit_prepare(process, type, value, call));
}

struct handle *admit_adopted(struct process *process, enum handle_type type, uint64_t value,
			     const struct mark *seen)
{
	struct handle *handle = admit_prepare(process, type, value, seen);

	handle->flags |= HANDLE_ADOPTED;
	return admit(handle);
}

void admit_revealed(struct process *process, uint64_t value, uint64_t types)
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

/*
 * Only libfabric's inner calls matter: a provider's own objects share the heap with the
 * application's, and calls on them can look like the application's.
 */
void admit_inner(struct thread *thread, const struct event *event)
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
		handle = admit_prepare(process, effects->type, value, &mark);
		handle->flags |= HANDLE_INNER;
		if (effects->use_count && call_arg(call, effects->uses[0].arg, &value))
			handle->owner =
				handle_hold(store_find(process, value, effects->uses[0].types));
		admit(handle);
	}
}

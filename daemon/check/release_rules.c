/* Whether a live handle may be released now, and in this way. */
#include "check/state.h"

#include <utlist.h>

static bool misfit(struct call *call, struct handle *handle, enum cause cause, uint64_t given)
{
	bool is_cuda = handle_info(handle)->library == LIBRARY_CUDA;

	if (handle_may_be_gone(handle))
		return false;
	verdict_offer(&call->verdict,
		      &(struct verdict){ is_cuda ? UNLESS_ACCEPTED : AT_ONCE, KIND_WRONG_RELEASE,
					 cause, .value = call->subject, .given = given,
					 .handle = handle });
	return false;
}

static uint64_t pages(uint64_t size)
{
	return size / GPU_PAGE_SIZE + (size % GPU_PAGE_SIZE != 0);
}

/* gdr_unmap marks the pin unmapped whatever it is told, so the release always goes ahead. */
static void judge_gdr_unmap(struct call *call, const struct call_event *event,
			    struct handle *mapping)
{
	uint64_t address, size;

	if (mapping->address && call_role(event, ROLE_ADDRESS, &address) &&
	    address != mapping->address)
		misfit(call, mapping, CAUSE_WRONG_ADDRESS, address);
	else if (mapping->size && call_role(event, ROLE_SIZE, &size) &&
		 pages(size) != pages(mapping->size))
		misfit(call, mapping, CAUSE_WRONG_SIZE, size);
}

static bool ends_between_mappings(struct handle *mapping, uint64_t size)
{
	uint64_t end = mapping->value + size;
	const struct handle *last =
		store_find_around(mapping->process, end - 1, ONLY(CUDA_MAPPING));

	return !last || last->state != HANDLE_LIVE || !last->size ||
	       last->value + last->size == end;
}

static bool fits(struct call *call, const struct call_event *event, struct handle *handle)
{
	uint64_t size;

	/* The type of a handle from before the trace is only a guess. */
	if (!handle_is(handle, event->function->effects->types) &&
	    !(handle->flags & HANDLE_ADOPTED))
		return misfit(call, handle, CAUSE_WRONG_FUNCTION, 0);
	if (handle->value != call->subject)
		return misfit(call, handle, CAUSE_WRONG_ADDRESS, call->subject);
	if (handle->type == GDR_MAPPING)
		judge_gdr_unmap(call, event, handle);
	if (!handle->size || !call_role(event, ROLE_SIZE, &size))
		return true;
	if (handle->type == CUDA_RESERVATION && size != handle->size)
		return misfit(call, handle, CAUSE_WRONG_SIZE, size);
	if (handle->type == CUDA_MAPPING && !ends_between_mappings(handle, size))
		return misfit(call, handle, CAUSE_WRONG_SIZE, size);
	return true;
}

static bool belongs_to(const struct handle *handle, const struct handle *owner)
{
	while (handle && handle != owner)
		handle = handle->state == HANDLE_LIVE && handle_is(owner, ANY_CONTEXT)
				 ? handle->owner
				 : NULL;
	return handle;
}

static bool depends_on(const struct thread *thread, const struct call *call,
		       const struct handle *handle)
{
	const struct api_effects *effects = call->mark.function->effects;

	if (call->overtaken || call->reported || effects->verb == VERB_SET_CONTEXT ||
	    effects->verb == VERB_PUSH_CONTEXT)
		return false;
	for (size_t i = 0; i < effects->use_count; i++)
		if (belongs_to(call->used[i], handle))
			return true;
	return handle_is(handle, ANY_CONTEXT) && effects->use_count && !call->used[0] &&
	       effects->uses[0].types & (ONLY(CUDA_STREAM) | ANY_CONTEXT) && !call->subject &&
	       thread->context_depth &&
	       thread->contexts[thread->context_depth - 1] == handle->value;
}

static void offer_in_use(struct call *call, struct verdict verdict)
{
	verdict.kind = KIND_RELEASE_IN_USE;
	verdict.evidence = handle_has(verdict.handle, TRAIT_REFUSES) ? IF_ACCEPTED : AT_ONCE;
	verdict.value = verdict.handle->value;
	verdict_offer(&call->verdict, &verdict);
}

void judge_busy(struct thread *thread, struct call *call, struct handle *handle)
{
	struct thread *other;

	if (!handle->busy && !handle_is(handle, ANY_CONTEXT))
		return;
	DL_FOREACH(thread->process->threads, other)
		for (unsigned i = 0; other != thread && i < other->depth; i++)
			if (depends_on(other, &other->calls[i], handle)) {
				offer_in_use(call,
					     (struct verdict){ .cause = CAUSE_IN_CALL,
							       .handle = handle,
							       .rival = other->calls[i].mark });
				return;
			}
}

static struct handle *held_child(const struct handle *owner)
{
	struct handle *child;

	DL_FOREACH(owner->children, child)
		if (handle_is_held(child) && !handle_may_be_gone(child))
			return child;
	return NULL;
}

/* What the library wants released before `handle`. */
static struct handle *dependant(const struct handle *handle)
{
	struct handle *pin, *mapping;

	if (handle->process->incomplete_libraries & 1U << handle_info(handle)->library)
		return NULL;
	if (handle->type == GDR_PIN || handle_is(handle, ANY_FID))
		return held_child(handle);
	if (handle->type != GDR_CONNECTION)
		return NULL;
	DL_FOREACH(handle->children, pin)
		if (pin->state == HANDLE_LIVE && (mapping = held_child(pin)))
			return mapping;
	return NULL;
}

bool judge_release(struct thread *thread, struct call *call, const struct call_event *event,
		   struct handle *handle)
{
	struct handle *other;

	if (!fits(call, event, handle))
		return false;
	if (handle->type == GDR_PIN)
		judge_connection(call, event, handle);
	if (handle->count > 1 || release_count_is_unsure(handle))
		return true;
	judge_busy(thread, call, handle);
	if (handle->children && (other = dependant(handle)))
		offer_in_use(call, (struct verdict){ .cause = CAUSE_HAS_DEPENDANT,
						     .warning = handle->type == GDR_PIN,
						     .handle = handle,
						     .other = other });
	if (handle->notes && handle_is(handle, ANY_MEMORY) && (other = share_importer(handle)))
		offer_in_use(call, (struct verdict){ .cause = CAUSE_HAS_IMPORTER,
						     .handle = handle,
						     .other = other });
	return true;
}

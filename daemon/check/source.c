/* What a new handle rests on: the memory under a pin, or the export behind an import. */
#include "check/state.h"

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
	if (memory->state == HANDLE_LIVE && !(memory->flags & HANDLE_ADOPTED) &&
	    !handle_may_be_gone(memory))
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
	if (call_role(event, ROLE_FILE, &file) ||
	    (source->mapped && source->process->end == END_NONE))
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

void source_attach(struct handle *handle, const struct call_event *event)
{
	struct handle *source;

	if (handle_has(handle, TRAIT_IMPORTED)) {
		share_imported(handle, event);
	} else if (handle_has(handle, TRAIT_PIN)) {
		source = pinned_memory(handle->process, event);
		handle_set_source(handle, source && source->state == HANDLE_LIVE ? source : NULL);
	}
}

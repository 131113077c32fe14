/* Whether one value that a call names is a live handle of its process. */
#include "check/state.h"

#define LAST_FID_CLASS 31
#define MAX_FORK_DEPTH 8

/* Whether a dead handle may be alive after all, or its value be another's that was not seen. */
static bool end_is_doubtful(const struct handle *handle, uint64_t value)
{
	const struct process *process = handle->process;
	enum api_library library = handle_info(handle)->library;
	uint64_t ended_at = handle_note(handle, NOTE_END)->mark.serial;

	if (handle->flags & HANDLE_DOUBTFUL || ended_at <= process->unseen_at[handle->type])
		return true;
	if (handle->flags & HANDLE_RELEASING && handle_has(handle, TRAIT_REFUSES))
		return true;
	if (handle_is(handle, ANY_MEMORY) && ended_at < process->unsized_at &&
	    value >= process->lowest_unsized)
		return true;
	/* A provider has hundreds of tables, and one without a probe is rarely one in use. */
	return library != LIBRARY_FABRIC && process->incomplete_libraries & 1U << library;
}

static enum finding_kind kind_for_dead(const struct handle *handle, bool releasing)
{
	bool by_itself = handle->state == HANDLE_RELEASED;

	if (releasing && by_itself && handle_has(handle, TRAIT_MAPPED) &&
	    handle->type != CXI_PTE_MAP)
		return KIND_DOUBLE_UNMAP;
	/* gdr_close unpins, while other owners leave their pins dangling. */
	if (handle_has(handle, TRAIT_PIN) && (by_itself || handle->type == GDR_PIN))
		return KIND_USE_AFTER_UNPIN;
	return releasing && by_itself ? KIND_DOUBLE_RELEASE : KIND_USE_AFTER_RELEASE;
}

static void judge_dead(struct call *call, struct handle *handle, uint64_t value, bool releasing)
{
	struct verdict verdict = { AT_ONCE, kind_for_dead(handle, releasing), CAUSE_RELEASED,
				   .value = value, .handle = handle };

	/* A primary context may be named while it is inactive. */
	if (end_is_doubtful(handle, value) || handle->type == CUDA_PRIMARY_CONTEXT) {
		verdict.evidence = IF_REJECTED;
		verdict.likely = true;
	} else if (handle->type == CUDA_HOST_MEMORY && !releasing) {
		/* malloc may have been given these addresses since. */
		verdict.warning = verdict.likely = true;
	}
	verdict_offer(&call->verdict, &verdict);
}

static void judge_stale(struct call *call, struct handle *handle, uint64_t value)
{
	const struct process *process = handle->process;
	struct verdict verdict = { AT_ONCE, KIND_STALE_AFTER_RESTORE, CAUSE_STALE, .value = value,
				   .handle = handle };

	if (handle->flags & HANDLE_MAYBE_STALE) {
		verdict.evidence = IF_REJECTED;
		verdict.likely = true;
	} else if (process->checkpoint.replayed &&
		   (handle_has(handle, TRAIT_HIDDEN_ORIGIN) ||
		    process_has_gaps(process, ONLY(handle->type)))) {
		verdict.evidence = UNLESS_ACCEPTED;
	}
	verdict_offer(&call->verdict, &verdict);
}

void judge_source(struct call *call, struct handle *handle, uint64_t value, bool releasing)
{
	struct handle *source = handle->source;
	struct verdict verdict = { AT_ONCE,        KIND_USE_AFTER_RELEASE, CAUSE_SOURCE_GONE,
				   .value = value, .handle = handle,       .other = source };

	if (!handle_source_is_gone(handle))
		return;
	if (handle_is_dead(source) && source->flags & HANDLE_DOUBTFUL) {
		verdict.evidence = IF_REJECTED;
		verdict.likely = true;
	}
	/* Each side must destroy a shared event, and the header sets no order for that. */
	verdict.warning = releasing && handle->type == CUDA_IPC_EVENT;
	verdict_offer(&call->verdict, &verdict);
}

void judge_known(struct call *call, struct handle *handle, uint64_t value, bool releasing)
{
	if (handle->flags & HANDLE_INNER)
		return;
	if (handle->flags & (HANDLE_STALE | HANDLE_MAYBE_STALE))
		judge_stale(call, handle, value);
	if (handle->state != HANDLE_LIVE) {
		if (!(handle->flags & HANDLE_STALE) || !handle->process->checkpoint.replayed)
			judge_dead(call, handle, value, releasing);
		return;
	}
	if (handle->source && handle_has(handle, TRAIT_IMPORTED))
		judge_source(call, handle, value, releasing);
	if (handle->process->last_reset.serial && context_may_have_ended(handle))
		verdict_offer(&call->verdict,
			      &(struct verdict){ IF_REJECTED, KIND_USE_AFTER_RELEASE,
						 CAUSE_MAYBE_RESET, .likely = true, .value = value,
						 .handle = handle });
}

/* An ancestor's handle that this process got as a copy of memory, and cannot have made itself. */
static struct handle *inherited(const struct process *process, uint64_t value, uint64_t types)
{
	bool is_cuda = handle_types[first_type(types)].library == LIBRARY_CUDA;

	/* Host memory is the child's own to read and write. */
	if (types & ANY_DEVICE)
		types &= ANY_DEVICE;
	for (int depth = 0; depth < MAX_FORK_DEPTH && process->parent; depth++) {
		struct process *parent = process->parent;
		struct handle *handle = types & ANY_RANGE ? store_find_around(parent, value, types)
							  : store_find(parent, value, types);

		/* A child cannot start CUDA again, so calls missed just after the fork made
		 * nothing. */
		if (process->lost_at > (is_cuda ? process->forked_at : 0) ||
		    process->unsure_types & types)
			return NULL;
		if (handle && handle->made.serial < process->forked_at &&
		    !(handle->flags & HANDLE_INNER) &&
		    (handle->state == HANDLE_LIVE ||
		     handle_note(handle, NOTE_END)->mark.serial > process->forked_at))
			return handle;
		process = parent;
	}
	return NULL;
}

/* A live object of another type at that address, which leaves no room for the one that is meant. */
static struct handle *other_type_at(struct process *process, uint64_t value, uint64_t types)
{
	struct handle *other =
		store_find(process, value, ANY_TYPE & ~ANY_RANGE & ~ONLY(GDR_MAPPING));
	const struct handle_type_info *wanted = &handle_types[first_type(types)];

	if (!other || !handle_is_held(other) || handle_has(other, TRAIT_NUMBERED) ||
	    handle_is(other, types) || (wanted->traits & TRAIT_NUMBERED) ||
	    handle_may_be_gone(other))
		return NULL;
	if (handle_info(other)->library != wanted->library && process_has_gaps(process, types))
		return NULL;
	return other;
}

static enum evidence evidence_of_absence(const struct call *call, uint64_t types, bool subject,
					 struct verdict *verdict)
{
	const struct handle_type_info *info = &handle_types[first_type(types)];
	bool releasing = subject && call->mark.function->effects->verb == VERB_RELEASE;

	if (info->traits & TRAIT_HIDDEN_ORIGIN) {
		verdict->warning = verdict->likely = true;
		return IF_REJECTED;
	}
	/* libfabric has objects that no probe sees made, and calls that fail for many reasons. */
	if (info->library == LIBRARY_FABRIC)
		return releasing ? UNLESS_ACCEPTED : NO_FAULT;
	if (info->library == LIBRARY_CUDA)
		return releasing ? UNLESS_ACCEPTED : IF_REJECTED;
	return subject ? AT_ONCE : IF_REJECTED;
}

void judge_unknown(struct process *process, struct call *call, uint64_t value, uint64_t types,
		   bool subject)
{
	enum api_library library = handle_types[first_type(types)].library;
	bool is_use = !subject || call->mark.function->effects->verb != VERB_RELEASE;
	bool may_be_anything = is_use && (types & ANY_MEMORY || library == LIBRARY_FABRIC);
	struct verdict verdict = { library == LIBRARY_CUDA ? UNLESS_ACCEPTED : AT_ONCE,
				   KIND_FOREIGN_HANDLE, .value = value, .types = types };

	if (!value) {
		verdict.cause = CAUSE_NULL;
	} else if (process->parent && (verdict.handle = inherited(process, value, types))) {
		verdict.cause = CAUSE_INHERITED;
		verdict.evidence = AT_ONCE;
		/* A provider that works over sockets does survive a fork. */
		verdict.warning = library == LIBRARY_FABRIC;
	} else if (!may_be_anything && library != LIBRARY_FABRIC &&
		   (verdict.handle = other_type_at(process, value, types))) {
		verdict.cause = CAUSE_WRONG_TYPE;
		verdict.evidence = subject ? verdict.evidence : UNLESS_ACCEPTED;
	} else if (may_be_anything || process_has_gaps(process, types)) {
		return;
	} else {
		verdict.cause = CAUSE_NEVER_CREATED;
		verdict.evidence = evidence_of_absence(call, types, subject, &verdict);
	}
	verdict_offer(&call->verdict, &verdict);
}

bool judge_valid_class(const struct call_event *event, uint64_t *class)
{
	return call_role(event, ROLE_CLASS, class) && *class >= 1 && *class <= LAST_FID_CLASS;
}

struct handle *judge_class(struct handle *handle, const struct call_event *event)
{
	uint64_t class;

	if (!handle || !judge_valid_class(event, &class))
		return handle;
	if (!(handle_info(handle)->classes & 1U << class)) {
		store_remove(handle);
		return NULL;
	}
	/* Freed memory may keep its class, so this proves nothing; but it makes room for doubt. */
	if (handle_is_dead(handle) && process_has_gaps(handle->process, ONLY(handle->type)))
		handle->flags |= HANDLE_DOUBTFUL;
	return handle;
}

void judge_overruled(struct process *process, const struct verdict *verdict)
{
	struct handle *handle = verdict->handle;

	switch (verdict->cause) {
	case CAUSE_MAYBE_RESET:
		/* The call may have named a newer handle, which was made unseen. */
		if (process->unseen_at[handle->type] >= process->last_reset.serial)
			break;
		handle->flags |= HANDLE_SURVIVED;
		process->has_survivors = true;
		break;
	case CAUSE_SOURCE_GONE:
		handle_set_source(handle, NULL);
		break;
	case CAUSE_STALE:
		if (handle->state == HANDLE_LIVE || handle->flags & HANDLE_RELEASING)
			handle->flags &= ~(HANDLE_STALE | HANDLE_MAYBE_STALE);
		else
			store_remove(handle);
		break;
	case CAUSE_RELEASED:
	case CAUSE_WRONG_TYPE:
	case CAUSE_WRONG_FUNCTION:
	case CAUSE_WRONG_ADDRESS:
	case CAUSE_WRONG_SIZE:
		/* A release that is still in flight may yet be refused. */
		if (handle->type == CUDA_PRIMARY_CONTEXT || handle->flags & HANDLE_RELEASING)
			break;
		/* Something is live there, and an older record under it must not count. */
		process_missed_creation(process, type_family(handle->type),
					process->checker->serial);
		store_remove(handle);
		break;
	default:
		break;
	}
}

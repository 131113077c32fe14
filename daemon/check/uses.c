/* Finds the handles that a call uses, and checks that they fit the call and each other. */
#include "check/state.h"

#define LAST_BUILTIN_STREAM 2 /* CU_STREAM_PER_THREAD */

static bool is_special(uint64_t value, uint64_t types)
{
	return types == ONLY(CUDA_STREAM) && value <= LAST_BUILTIN_STREAM;
}

static bool is_live(const struct handle *handle, const void *unused)
{
	(void)unused;
	return handle->state == HANDLE_LIVE;
}

/* A descriptor is its region's address, or on some providers a key, which domains may share. */
static struct handle *find_region(struct process *process, uint64_t descriptor,
				  const struct handle *domain)
{
	const uint64_t alias_type = ONLY(FABRIC_DESCRIPTOR);
	struct handle *region = store_find(process, descriptor, ONLY(FABRIC_REGION));
	struct handle *alias;

	if (region && !(region->flags & HANDLE_ALIASED))
		return region;
	alias = store_find(process, descriptor, alias_type);
	if (!alias || alias->made.serial < process->aliases_unseen_at)
		return NULL;
	if (alias->state == HANDLE_LIVE && alias->owner->state == HANDLE_LIVE)
		return handle_ancestor(alias, ONLY(FABRIC_DOMAIN)) == domain ? alias->owner : NULL;
	if (store_select(process, descriptor, alias_type, is_live, NULL) ||
	    (domain && handle_ancestor(alias, ONLY(FABRIC_DOMAIN)) != domain))
		return NULL;
	return handle_is_dead(alias->owner) ? alias->owner : NULL;
}

static struct handle *find_used(struct process *process, const struct call *call,
				const struct api_use *use, uint64_t value)
{
	struct handle *handle;

	if (use->types & ANY_MEMORY) {
		handle = store_find_around(process, value, use->types);
		/* Memory that was only registered is still there. */
		if (handle && handle->type == CUDA_REGISTERED_MEMORY && handle_is_dead(handle))
			return NULL;
		return handle;
	}
	if (use->types == ONLY(FABRIC_REGION) && use->flags & USE_TRANSFER)
		return find_region(process, value,
				   handle_ancestor(call->used[0], ONLY(FABRIC_DOMAIN)));
	return store_find(process, value, use->types);
}

static void judge_owner(struct call *call, struct handle *handle, const struct handle *owner,
			uint64_t given, struct handle *other)
{
	if (handle->state == HANDLE_LIVE && owner && owner->state == HANDLE_LIVE &&
	    owner->value != given && !(handle->flags & HANDLE_INNER))
		verdict_offer(&call->verdict,
			      &(struct verdict){ AT_ONCE, KIND_FOREIGN_HANDLE, CAUSE_OTHER_OWNER,
						 .value = handle->value, .given = given,
						 .handle = handle, .other = other });
}

void judge_connection(struct call *call, const struct call_event *event, struct handle *pin)
{
	const struct api_use *first = &event->function->effects->uses[0];
	uint64_t connection;

	if (first->flags & USE_OWNER && call_arg(event, first->arg, &connection))
		judge_owner(call, pin, pin->owner, connection, call->used[0]);
}

/* A registration of a whole page also covers its neighbours, which may well be freed. */
static void judge_transfer(struct call *call, struct handle *pin, const uint64_t *address)
{
	const struct handle *memory = pin->source;

	if (memory && pin->state == HANDLE_LIVE &&
	    (!address || *address - memory->value < memory->size))
		judge_source(call, pin, pin->value, false);
}

void judge_unmapped_pin(struct call *call, struct handle *pin, bool releasing)
{
	const struct process *process = pin->process;

	/* Cleaning up after a failed map is harmless. */
	if (!handle_is_held(pin) || process->unseen_at[GDR_MAPPING] >= pin->made.serial ||
	    process->incomplete_libraries & 1U << LIBRARY_GDRAPI ||
	    (releasing && handle_note(pin, NOTE_FAILURE)))
		return;
	verdict_offer(&call->verdict,
		      &(struct verdict){ AT_ONCE,
					 releasing ? KIND_WRONG_RELEASE : KIND_FOREIGN_HANDLE,
					 CAUSE_NEVER_MAPPED, .warning = releasing,
					 .value = pin->value, .handle = pin });
}

static void judge_gdr_copy(struct call *call, const struct call_event *event, struct handle *pin)
{
	struct handle *mapping = store_find(pin->process, pin->value, ONLY(GDR_MAPPING));
	uint64_t address;

	if (!mapping) {
		judge_unmapped_pin(call, pin, false);
		return;
	}
	judge_known(call, mapping, pin->value, false);
	if (!mapping->address || !pin->address || !call_role(event, ROLE_ADDRESS, &address)) {
		judge_transfer(call, pin, NULL);
		return;
	}
	address += (pin->address & ~(GPU_PAGE_SIZE - 1)) - mapping->address;
	judge_transfer(call, pin, address < pin->address ? NULL : &address);
}

static void judge_descriptor(struct call *call, const struct call_event *event, size_t use)
{
	struct handle *region = call->used[use];
	struct handle *domain = handle_ancestor(call->used[0], ONLY(FABRIC_DOMAIN));
	uint64_t address;

	if (domain && !(domain->flags & HANDLE_INNER))
		judge_owner(call, region, handle_ancestor(region, ONLY(FABRIC_DOMAIN)),
			    domain->value, domain);
	judge_transfer(call, region,
		       use == 1 && call_role(event, ROLE_ADDRESS, &address) ? &address : NULL);
}

static void judge_fitness(struct call *call, const struct call_event *event, size_t use,
			  uint64_t value)
{
	const struct api_effects *effects = event->function->effects;
	struct handle *handle = call->used[use];

	if (handle->type == GDR_PIN) {
		judge_connection(call, event, handle);
		if (effects->uses[use].flags & USE_TRANSFER)
			judge_gdr_copy(call, event, handle);
	} else if (effects->uses[use].flags & USE_TRANSFER) {
		judge_descriptor(call, event, use);
	} else if (effects->verb == VERB_EXPORT && !handle_is(handle, effects->types)) {
		judge_unexportable(call, handle, value);
	} else if (handle->type == CUDA_IMPORTED_POOL && effects->type == CUDA_POOL_MEMORY) {
		verdict_offer(&call->verdict,
			      &(struct verdict){ UNLESS_ACCEPTED, KIND_FOREIGN_HANDLE,
						 CAUSE_IMPORTED_POOL, .value = value,
						 .handle = handle });
	}
}

void judge_uses(struct thread *thread, struct call *call, const struct call_event *event)
{
	const struct api_effects *effects = event->function->effects;
	struct process *process = thread->process;

	for (size_t i = 0; i < effects->use_count; i++) {
		const struct api_use *use = &effects->uses[i];
		struct handle *handle;
		uint64_t value;

		if (!call_arg(event, use->arg, &value) || (!value && use->flags & USE_OPTIONAL) ||
		    is_special(value, use->types))
			continue;
		handle = find_used(process, call, use, value);
		if (i == 0)
			handle = judge_class(handle, event);
		if (!handle) {
			judge_unknown(process, call, value, use->types,
				      !(use->flags & (USE_OWNER | USE_OPTIONAL)));
			continue;
		}
		call->used[i] = handle_hold(handle);
		handle->busy++;
		judge_known(call, handle, value, false);
		judge_fitness(call, event, i, value);
	}
	if (effects->verb == VERB_CREATE)
		judge_source_of_new(process, call, event);
}

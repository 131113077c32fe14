/* CUDA: handles that can be carried to another host, and the memory that stands behind them. */
#include "check/cluster/tracking.h"

#include <stdlib.h>

static uint64_t token_of(const struct call *call)
{
	struct block token = part_block(call, PART_BYTES);

	return token.size ? digest_bytes(0, token.bytes, token.size) : 0;
}

static struct object *refer(struct tracked *process, enum object_space space, uint64_t value,
			    struct resource *memory)
{
	struct object *object = tracked_add(process, space, value, OBJECT_MEMORY);

	object->resource = memory;
	memory->references++;
	return object;
}

static struct resource *memory_new(struct tracked *process, uint64_t handle, unsigned flags)
{
	struct resource *memory = must_calloc(1, sizeof(*memory));

	memory->handle = handle;
	memory->flags = flags;
	refer(process, SPACE_ALLOCATION, handle, memory);
	return memory;
}

static void created(struct reducer *reducer, struct tracked *process, struct call *call)
{
	uint64_t handle = part_value(call, PART_OBJECT);
	struct object *old;

	(void)reducer;
	if (role_failed(call) || !handle)
		return;
	while ((old = tracked_find(process, SPACE_ALLOCATION, handle)))
		tracked_forget(process, old);
	memory_new(process, handle, 0)->size = part_value(call, PART_SIZE);
}

/* Memory whose handle was released may get it back through a mapping. */
static void retained(struct reducer *reducer, struct tracked *process, struct call *call)
{
	uint64_t handle = part_value(call, PART_OBJECT), address = part_value(call, PART_SUBJECT);
	struct object *object = tracked_find(process, SPACE_ALLOCATION, handle);

	(void)reducer;
	if (role_failed(call) || !handle)
		return;
	object = object ?: tracked_find(process, SPACE_MAPPING, address);
	for (struct object *other = process->objects; other && !object; other = other->hh.next)
		if (other->key.space == SPACE_MAPPING && address - other->key.value < other->size)
			object = other;
	if (object)
		refer(process, SPACE_ALLOCATION, handle, object->resource);
}

static void mapped(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct object *object =
		tracked_find(process, SPACE_ALLOCATION, part_value(call, PART_OBJECT));

	(void)reducer;
	if (object && !role_failed(call))
		refer(process, SPACE_MAPPING, part_value(call, PART_SUBJECT), object->resource)
			->size = part_value(call, PART_SIZE);
}

static void releasing(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct object *object =
		tracked_find(process, SPACE_ALLOCATION, part_value(call, PART_SUBJECT));

	(void)reducer;
	if (object)
		tracked_take(process, object, call->entered);
}

/* One call may unmap several mappings that lie end to end. */
static void unmapping(struct reducer *reducer, struct tracked *process, struct call *call)
{
	uint64_t start = part_value(call, PART_SUBJECT), done = 0;
	struct object *object;

	(void)reducer;
	while ((object = tracked_find(process, SPACE_MAPPING, start + done))) {
		tracked_take(process, object, call->entered);
		done += object->size;
		if (!object->size || done >= part_value(call, PART_SIZE))
			break;
	}
}

static void tell_withdrawn(struct reducer *reducer, struct tracked *process,
			   const struct call *call, const struct object *object)
{
	const struct resource *memory = object->resource;

	for (size_t i = 0; i < memory->export_count; i++) {
		struct fact fact = { .type = FACT_WITHDRAWN,
				     .flags = memory->flags,
				     .id = memory->exports[i] };

		fact_send_call(reducer, process, call, &fact);
	}
}

static void released(struct reducer *reducer, struct tracked *process, struct call *call)
{
	tracked_release(reducer, process, call, tell_withdrawn);
}

static void exported(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct fact fact = { .type = FACT_EXPORTED,
			     .id = token_of(call),
			     .handle = part_value(call, PART_SUBJECT) };
	struct object *object = tracked_find(process, SPACE_ALLOCATION, fact.handle);
	struct resource *memory;

	if (role_failed(call) || !fact.id)
		return;
	memory = object ? object->resource : memory_new(process, fact.handle, FACT_DOUBTFUL);
	for (size_t i = 0; i < memory->export_count; i++)
		if (memory->exports[i] == fact.id)
			return;
	if (memory->export_count < ARRAY_SIZE(memory->exports))
		memory->exports[memory->export_count++] = fact.id;
	/* A pool outlives its destruction while it has allocations. */
	if (part_has(call, PART_EXTRA))
		memory->flags |= FACT_DOUBTFUL;
	fact.size = memory->size;
	fact_send_call(reducer, process, call, &fact);
}

/* Communication libraries ask for the same IPC handle for every message. */
static void exported_legacy(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct fact fact = { .type = FACT_EXPORTED,
			     .flags = FACT_LEGACY,
			     .id = token_of(call),
			     .handle = part_value(call, PART_SUBJECT) };
	uint64_t mark = digest_word(digest_text(fact.id, process->host->name), process->born);
	uint64_t *recent = &reducer->recent_exports[mark % ARRAY_SIZE(reducer->recent_exports)];

	if (role_failed(call) || !fact.id || *recent == mark)
		return;
	*recent = mark;
	fact_send_call(reducer, process, call, &fact);
}

static void importing(struct reducer *reducer, struct tracked *process, struct call *call)
{
	(void)reducer;
	(void)process;
	call->entered->import = token_of(call);
}

static struct fact import_fact(int32_t tid, const struct entered *entered)
{
	return (struct fact){ .type = FACT_IMPORTED,
			      .time = entered->time,
			      .order = entered->order,
			      .actor.tid = tid,
			      .function = entered->function,
			      .stack = entered->stack,
			      .id = entered->import };
}

void import_abandon(struct reducer *reducer, struct tracked *process, int32_t tid,
		    const struct entered *entered)
{
	struct fact fact = import_fact(tid, entered);

	if (entered->import)
		fact_send(reducer, process, &fact);
}

static void imported(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct fact fact = import_fact(call->event->tid, call->entered);

	fact.flags = call->event->call.has_ret ? FACT_HAS_RET : 0;
	fact.ret = call->event->call.ret;
	if (fact.id)
		fact_send(reducer, process, &fact);
}

/* If the driver opened it, the two host names are of one machine. */
static void imported_legacy(struct reducer *reducer, struct tracked *process, struct call *call)
{
	if (role_failed(call) || !call->event->call.has_ret)
		imported(reducer, process, call);
}

const struct role cuda_roles[] = {
	{ "cuMemCreate", NULL, created, OBJECT("handle"), SIZE("size") },
	{ "cuMulticastCreate", NULL, created, OBJECT("mcHandle"), SIZE("size") },
	{ "cuMemPoolCreate", NULL, created, OBJECT("pool") },
	{ "cuMemRetainAllocationHandle", NULL, retained, SUBJECT("addr"), OBJECT("handle") },
	{ "cuMemMap", NULL, mapped, SUBJECT("ptr"), OBJECT("handle"), SIZE("size") },
	{ "cuMemUnmap", unmapping, released, SUBJECT("ptr"), SIZE("size") },
	{ "cuMemRelease", releasing, released, SUBJECT("handle") },
	{ "cuMemPoolDestroy", releasing, released, SUBJECT("pool") },
	{ "cuMemExportToShareableHandle", NULL, exported, SUBJECT("handle"),
	  BYTES("shareableHandle") },
	{ "cuMemPoolExportToShareableHandle", NULL, exported, SUBJECT("pool"), BYTES("handle_out"),
	  EXTRA("pool") },
	{ "cuMemImportFromShareableHandle", importing, imported, BYTES("osHandle") },
	{ "cuMemPoolImportFromShareableHandle", importing, imported, BYTES("handle") },
	{ "cuIpcGetMemHandle", NULL, exported_legacy, SUBJECT("dptr"), BYTES("pHandle") },
	{ "cuIpcGetEventHandle", NULL, exported_legacy, SUBJECT("event"), BYTES("pHandle") },
	{ "cuIpcOpenMemHandle", importing, imported_legacy, BYTES("handle") },
	{ "cuIpcOpenEventHandle", importing, imported_legacy, BYTES("handle") },
	{ 0 },
};

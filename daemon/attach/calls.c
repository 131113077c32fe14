/* Turns the probes' records of calls into events. This runs for every call, so it is kept lean. */
#include "attach/internal.h"

#include "attach/checkpoint/checkpoint.h"

/* JIT code appears without the loader. Its mappings are looked for, but not at every call. */
#define REMAP_INTERVAL_NS (100 * NS_PER_MS)

void calls_init(struct tracer *tracer)
{
	tracer->function_count = api_function_count(tracer->options.api);
	tracer->functions = must_calloc(tracer->function_count, sizeof(*tracer->functions));
	for (size_t id = 0; id < tracer->function_count; id++) {
		struct function_masks *masks = &tracer->functions[id];

		masks->function = api_function_at(tracer->options.api, id);
		for (size_t i = 0; i < masks->function->arg_count; i++) {
			uint8_t flags = masks->function->args[i].flags;

			masks->all |= 1U << i;
			masks->inputs |= flags & ARG_OUTPUT ? 0 : 1U << i;
			masks->blocks |= flags & ARG_BLOCK ? 1U << i : 0;
		}
	}
}

/* The probe knows only its own file, but a provider's file is part of libfabric too. */
static bool is_called_by_own_library(const struct process *process,
				     const struct api_function *function, uint64_t caller)
{
	for (size_t i = 0; function->library == LIBRARY_FABRIC && i < process->region_count; i++) {
		const struct region *region = &process->regions[i];

		if (caller >= region->mapping.start && caller < region->mapping.end)
			return region->image && region->image->kind == IMAGE_LIBRARY &&
			       region->image->library == LIBRARY_FABRIC;
	}
	return false;
}

static uint64_t block_size(const struct api_arg *arg, const struct call_record *record)
{
	uint64_t size = arg->block_size;

	if (arg->count_arg >= 0)
		size *= (uint32_t)record->values[arg->count_arg];
	return size < API_BLOCK_LIMIT ? size : API_BLOCK_LIMIT;
}

static void fill_blocks(struct thread *thread, const struct call_record *record,
			struct call_event *call)
{
	const struct api_function *function = call->function;
	bool returns = record->header.type == RECORD_RETURN;
	size_t index = 0;

	for (size_t i = 0; i < function->arg_count; i++) {
		const struct api_arg *arg = &function->args[i];
		struct block *block = &thread->blocks[index];

		if (!(arg->flags & ARG_BLOCK))
			continue;
		/* An input is not sent a second time. */
		if (!returns || arg->flags & ARG_OUTPUT || thread->block_function != function) {
			free((void *)block->bytes);
			*block = snapshot_block(&thread->snapshot, record->values[i],
						block_size(arg, record));
		}
		if (!block->size)
			call->known &= ~(1U << i);
		call->blocks[index] = *block;
		call->args[i] = index++;
	}
	thread->block_function = returns ? NULL : function;
}

static struct stack *stack_of(struct tracer *tracer, struct thread *thread,
			      const struct call_record *record)
{
	struct process *process = thread->process;

	if (!thread->snapshot.registers)
		return space_caller(process->space, record->return_address);
	if (!space_covers(process->space, record->return_address) &&
	    tracer_now(tracer) > process->mapped_at + REMAP_INTERVAL_NS)
		process->unconfirmed |= process_sync(tracer, process);
	return snapshot_unwind(&thread->snapshot, process->space, record->return_address,
			       record->frame);
}

static void fill_result(const struct call_record *record, struct call_event *call)
{
	enum api_result result = call->function->result;

	call->has_ret = record->header.flags & RECORD_HAS_RESULT;
	call->ret = result == RESULT_STATUS32 || result == RESULT_COUNT32 ? (int32_t)record->result
									  : record->result;
}

static void send_call(struct tracer *tracer, struct thread *thread,
		      const struct call_record *record)
{
	static const enum event_type types[] = {
		[RECORD_CALL] = EVENT_CALL,
		[RECORD_ENTER] = EVENT_ENTER,
		[RECORD_RETURN] = EVENT_RETURN,
	};
	const struct function_masks *masks = &tracer->functions[record->function];
	const struct api_function *function = masks->function;
	bool returns = record->header.type == RECORD_RETURN;
	struct event event = { .type = types[record->header.type],
			       .pid = record->header.pid,
			       .tid = record->header.tid,
			       .time = record->header.time };
	struct call_event *call = &event.call;

	if ((returns ? record->entry_time : record->header.time) <
	    thread->process->library_blind_until[function->library])
		return;
	if (thread->process->unconfirmed)
		lifecycle_ran_first(tracer, thread->process);
	call->function = function;
	call->inner = record->header.flags & RECORD_INNER ||
		      (thread->process->has_provider &&
		       is_called_by_own_library(thread->process, function, record->return_address));
	if (call->inner && !(function->flags & (FUNCTION_CREATES | FUNCTION_RELEASES)))
		return;
	for (size_t i = 0; i < function->arg_count; i++)
		call->args[i] = record->values[i];
	call->known = record->known & (returns ? masks->all : masks->inputs);
	if (function->flags & FUNCTION_CONDITIONAL)
		call->known = api_meaningful(function, call->args, call->known);
	if (masks->blocks)
		fill_blocks(thread, record, call);
	if (returns)
		fill_result(record, call);
	else if (!call->inner)
		call->stack = stack_of(tracer, thread, record);
	if (record->header.type == RECORD_CALL && !call->inner) {
		thread->unwatched_frame = record->frame;
		thread->unwatched_return_address = record->return_address;
	}
	tracer_emit(tracer, &event);
	stack_drop(call->stack);
}

/* Its caller need not be followed. */
static void send_checkpoint_call(struct tracer *tracer, struct thread *thread,
				 const struct call_record *record)
{
	struct stack *stack = thread && record->header.type != RECORD_RETURN
				      ? stack_of(tracer, thread, record)
				      : NULL;

	checkpoints_call(tracer->checkpoint, record, stack);
	stack_drop(stack);
}

void calls_record(struct tracer *tracer, const struct call_record *record)
{
	struct thread *thread = thread_of(tracer, &record->header);
	uint64_t entered =
		record->header.type == RECORD_RETURN ? record->entry_time : record->header.time;

	tracer->held_call = record->ticket ? record : NULL;
	if (record->function < tracer->function_count &&
	    tracer->functions[record->function].function->flags & FUNCTION_CHECKPOINT)
		send_checkpoint_call(tracer, thread, record);
	else if (thread && entered >= thread->process->since &&
		 entered >= thread->process->blind_until &&
		 record->function < tracer->function_count)
		send_call(tracer, thread, record);
	tracer->held_call = NULL;
	if (record->ticket)
		tracer_release(tracer, &record->header, record->ticket);
	if (thread && (thread->snapshot.pieces || thread->snapshot.registers))
		snapshot_clear(&thread->snapshot);
}

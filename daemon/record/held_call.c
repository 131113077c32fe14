#include "record/held_call.h"

void held_call_set(struct held_call *call, const struct event *entry)
{
	const struct api_function *function = entry->call.function;
	size_t host_size = entry->host ? strlen(entry->host) + 1 : 0;
	size_t size = host_size;
	struct block *blocks = call->entry.call.blocks;
	char *at;

	held_call_clear(call);
	call->held = true;
	call->entry = *entry;
	stack_hold(entry->call.stack);
	memset(blocks, 0, sizeof(entry->call.blocks));
	for (size_t i = 0; i < function->arg_count; i++)
		if ((entry->call.known & 1U << i) && (function->args[i].flags & ARG_BLOCK))
			blocks[entry->call.args[i]] = entry->call.blocks[entry->call.args[i]];
	for (size_t i = 0; i < API_MAX_BLOCKS; i++)
		size += blocks[i].size;
	at = buffer_reserve(&call->storage, size);
	if (entry->host)
		call->entry.host = memcpy(at, entry->host, host_size);
	at += host_size;
	for (size_t i = 0; i < API_MAX_BLOCKS; i++) {
		if (blocks[i].size)
			blocks[i].bytes = memcpy(at, blocks[i].bytes, blocks[i].size);
		at += blocks[i].size;
	}
}

void held_call_clear(struct held_call *call)
{
	if (call->held)
		stack_drop(call->entry.call.stack);
	call->held = false;
}

void held_call_free(struct held_call *call)
{
	held_call_clear(call);
	buffer_free(&call->storage);
}

bool held_call_ends_with(const struct held_call *call, const struct event *event)
{
	const struct event *entry = &call->entry;

	return call->held && event->type == EVENT_RETURN && event->tid == entry->tid &&
	       event->pid == entry->pid && event->call.function == entry->call.function &&
	       event->call.inner == entry->call.inner && same_string(event->host, entry->host);
}

struct event held_call_joined(const struct held_call *call, const struct event *end)
{
	struct event whole = *end;

	whole.type = EVENT_CALL;
	whole.time = call->entry.time;
	whole.call.stack = call->entry.call.stack;
	return whole;
}

uint32_t call_input_mask(const struct api_function *function)
{
	uint32_t mask = 0;

	for (size_t i = 0; i < function->arg_count; i++)
		if (!(function->args[i].flags & ARG_OUTPUT))
			mask |= 1U << i;
	return mask;
}

#include "report/calls.h"

#include "record/encode.h"
#include "record/fields.h"
#include "record/held_call.h"
#include "report/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* Returns can be lost, so the oldest call is given up when this many are open. */
#define MAX_OPEN_CALLS 4096
/* A call that takes this long is shown as unfinished, which is where a hung job stands. */
#define ANNOUNCE_AFTER    (100 * NS_PER_MS)
#define SHOWN_BLOCK_BYTES 16

struct open_call {
	struct held_call call;
	bool announced;
};

struct call_log {
	struct buffer *out;
	bool json;
	struct open_call *open; /* oldest first */
	size_t count;
	size_t capacity;
};

struct call_log *call_log_new(struct buffer *out, bool json)
{
	struct call_log *log = must_calloc(1, sizeof(*log));

	log->out = out;
	log->json = json;
	return log;
}

static void put_argument(struct buffer *out, const struct call_event *call, size_t index)
{
	const struct api_arg *arg = &call->function->args[index];
	uint64_t value = call->args[index];

	buffer_printf(out, "%s=", arg->name);
	if (arg->flags & ARG_BLOCK) {
		const struct block *block = &call->blocks[value];

		for (size_t i = 0; i < block->size && i < SHOWN_BLOCK_BYTES; i++)
			buffer_printf(out, "%02x", block->bytes[i]);
		buffer_puts(out, block->size > SHOWN_BLOCK_BYTES ? "..." : "");
	} else if (arg->flags & ARG_DECIMAL) {
		buffer_printf(out, "%" PRIu64, value);
	} else {
		buffer_printf(out, "0x%" PRIx64, value);
	}
}

static void put_call(struct buffer *out, const struct event *event)
{
	const struct call_event *call = &event->call;
	const char *separator = "";

	buffer_printf(out, "[%d", event->pid);
	if (event->tid && event->tid != event->pid)
		buffer_printf(out, "/%d", event->tid);
	buffer_printf(out, "] %s(", call->function->name);
	for (size_t i = 0; i < call->function->arg_count; i++) {
		if (!(call->known & 1U << i))
			continue;
		buffer_puts(out, separator);
		put_argument(out, call, i);
		separator = ", ";
	}
	buffer_puts(out, ")");
}

static void put_result(struct buffer *out, const struct call_event *call)
{
	const char *error;

	if (!call->has_ret) {
		buffer_puts(out, " = ?");
	} else if (call->function->result == RESULT_POINTER) {
		buffer_printf(out, " = 0x%" PRIx64, (uint64_t)call->ret);
	} else if (call->function->result != RESULT_VOID) {
		buffer_printf(out, " = %" PRId64, call->ret);
		error = api_error_name(call->function, call->ret);
		if (error && !api_succeeded(call->function, call->ret))
			buffer_printf(out, " %s", error);
	}
}

/* `end` is the time of its return, or 0. */
static void write_call(struct call_log *log, const struct event *whole, uint64_t end, bool resumed)
{
	if (!log->json) {
		put_call(log->out, whole);
		put_result(log->out, &whole->call);
		buffer_puts(log->out, resumed ? " <resumed>\n" : "\n");
		return;
	}
	event_begin_json(log->out, whole);
	if (whole->time && end >= whole->time)
		json_put_count(log->out, "duration_ns", end - whole->time);
	if (whole->call.stack)
		stack_to_json(log->out, whole->call.stack);
	json_end_line(log->out);
}

static void remove_call(struct call_log *log, size_t index)
{
	held_call_free(&log->open[index].call);
	memmove(&log->open[index], &log->open[index + 1],
		(--log->count - index) * sizeof(*log->open));
}

static void give_up(struct call_log *log, size_t index)
{
	const struct open_call *open = &log->open[index];
	struct event whole = held_call_joined(&open->call, &open->call.entry);

	if (!open->announced)
		write_call(log, &whole, 0, false);
	remove_call(log, index);
}

static void announce(struct call_log *log, struct open_call *open)
{
	if (log->json || open->announced)
		return;
	put_call(log->out, &open->call.entry);
	buffer_puts(log->out, " <unfinished>\n");
	open->announced = true;
}

void call_log_announce(struct call_log *log, int32_t pid)
{
	for (size_t i = 0; i < log->count; i++)
		if (log->open[i].call.entry.pid == pid)
			announce(log, &log->open[i]);
}

static void enter(struct call_log *log, const struct event *event)
{
	if (log->count == MAX_OPEN_CALLS)
		give_up(log, 0);
	log->open = array_grow(log->open, log->count, &log->capacity, sizeof(*log->open));
	log->open[log->count] = (struct open_call){ 0 };
	held_call_set(&log->open[log->count++].call, event);
}

static void leave(struct call_log *log, const struct event *event)
{
	for (size_t i = log->count; i-- > 0;) {
		struct event whole;

		if (!held_call_ends_with(&log->open[i].call, event))
			continue;
		whole = held_call_joined(&log->open[i].call, event);
		write_call(log, &whole, event->time, log->open[i].announced);
		remove_call(log, i);
		return;
	}
}

static void end_calls(struct call_log *log, const struct event *event)
{
	for (size_t i = 0; i < log->count;) {
		const struct event *entry = &log->open[i].call.entry;

		if (entry->pid == event->pid && same_string(entry->host, event->host) &&
		    (event->type != EVENT_THREAD_EXIT || entry->tid == event->tid))
			give_up(log, i);
		else
			i++;
	}
}

void call_log_event(struct call_log *log, const struct event *event)
{
	switch (event->type) {
	case EVENT_CALL:
		if (!event->call.inner)
			write_call(log, event, 0, false);
		break;
	case EVENT_ENTER:
		if (!event->call.inner)
			enter(log, event);
		break;
	case EVENT_RETURN:
		leave(log, event);
		break;
	case EVENT_TICK:
		for (size_t i = 0; i < log->count; i++)
			if (log->open[i].call.entry.time + ANNOUNCE_AFTER <= event->time)
				announce(log, &log->open[i]);
		break;
	case EVENT_PROCESS:
	case EVENT_EXEC:
	case EVENT_EXIT:
	case EVENT_THREAD_EXIT:
	case EVENT_CRASH:
		end_calls(log, event);
		break;
	default:
		break;
	}
}

void call_log_close(struct call_log *log)
{
	if (!log)
		return;
	while (log->count)
		give_up(log, 0);
	free(log->open);
	free(log);
}

#include "record/writer.h"

#include "record/encode.h"
#include "record/fields.h"
#include "record/held_call.h"
#include "record/output.h"
#include "record/stack_ids.h"

#include <stdlib.h>

#define FLUSH_SIZE 65536

struct record_writer {
	struct buffer *out; /* the caller's, or that of `file` */
	struct output file;
	bool inline_stacks;
	struct stack_ids *stack_ids;
	struct held_call call;
	bool call_saw_tick;
};

static bool to_file(const struct record_writer *writer)
{
	return writer->out == &writer->file.text;
}

struct record_writer *record_writer_to_buffer(struct buffer *buffer)
{
	struct record_writer *writer = must_calloc(1, sizeof(*writer));

	writer->out = buffer ? buffer : &writer->file.text;
	return writer;
}

struct record_writer *record_writer_to_fd(int fd, const char *name)
{
	struct record_writer *writer = record_writer_to_buffer(NULL);

	output_use_fd(&writer->file, fd, name, "the recording");
	return writer;
}

int record_writer_open(const char *path, struct record_writer **writer)
{
	struct output file;
	int error = output_open(&file, path, "the recording");

	if (error)
		return error;
	*writer = record_writer_to_buffer(NULL);
	(*writer)->file = file;
	return 0;
}

void record_writer_inline_stacks(struct record_writer *writer)
{
	writer->inline_stacks = true;
}

static void begin_line(struct record_writer *writer, const struct event *event)
{
	struct stack *stack = event_stack(event);
	uint32_t id = 0;

	if (stack && !writer->inline_stacks) {
		if (!writer->stack_ids)
			writer->stack_ids = stack_ids_new();
		id = stack_ids_define(writer->stack_ids, stack, writer->out);
	}
	event_begin_json(writer->out, event);
	if (id)
		json_put_int(writer->out, "stack", id);
	else if (stack && writer->inline_stacks)
		stack_to_json(writer->out, stack);
}

static void end_line(struct record_writer *writer)
{
	json_end_line(writer->out);
	if (to_file(writer) && writer->out->length >= FLUSH_SIZE)
		output_flush(&writer->file);
}

static void write_held_entry(struct record_writer *writer)
{
	if (!writer->call.held)
		return;
	begin_line(writer, &writer->call.entry);
	end_line(writer);
	held_call_clear(&writer->call);
}

static bool same_argument(const struct call_event *one, const struct call_event *other, size_t i)
{
	const struct block *first, *second;

	if (!(one->function->args[i].flags & ARG_BLOCK))
		return one->args[i] == other->args[i];
	first = &one->blocks[one->args[i]];
	second = &other->blocks[other->args[i]];
	return first->size == second->size &&
	       (first->size == 0 || memcmp(first->bytes, second->bytes, first->size) == 0);
}

/* A reader rebuilds the entry from the inputs of the joined line, so they must be the same. */
static bool can_join(const struct held_call *call, const struct event *end)
{
	const struct call_event *entry = &call->entry.call;

	if (!held_call_ends_with(call, end) || end->time < call->entry.time ||
	    (end->time && !call->entry.time) ||
	    entry->known != (end->call.known & call_input_mask(entry->function)))
		return false;
	for (size_t i = 0; i < entry->function->arg_count; i++)
		if ((entry->known & 1U << i) && !same_argument(entry, &end->call, i))
			return false;
	return true;
}

static void write_joined(struct record_writer *writer, const struct event *end)
{
	struct event whole = held_call_joined(&writer->call, end);

	begin_line(writer, &whole);
	json_put_count(writer->out, "duration_ns", end->time - whole.time);
	end_line(writer);
	held_call_clear(&writer->call);
}

void record_write(void *context, const struct event *event)
{
	struct record_writer *writer = context;

	if (writer->file.error)
		return;
	if (can_join(&writer->call, event)) {
		write_joined(writer, event);
		return;
	}
	write_held_entry(writer);
	if (event->type == EVENT_ENTER) {
		held_call_set(&writer->call, event);
		writer->call_saw_tick = false;
		return;
	}
	begin_line(writer, event);
	end_line(writer);
}

void record_write_past(struct record_writer *writer, const struct event *event, uint64_t loaded)
{
	write_held_entry(writer);
	begin_line(writer, event);
	json_put_flag(writer->out, "past", true);
	json_put_time(writer->out, "loaded", loaded);
	end_line(writer);
}

void record_writer_tick(struct record_writer *writer)
{
	if (writer->call_saw_tick)
		write_held_entry(writer);
	writer->call_saw_tick = true;
	if (to_file(writer))
		output_flush(&writer->file);
}

int record_writer_flush(struct record_writer *writer)
{
	write_held_entry(writer);
	return to_file(writer) ? output_flush(&writer->file) : 0;
}

bool record_writer_failed(const struct record_writer *writer)
{
	return writer->file.error != 0;
}

int record_writer_close(struct record_writer *writer)
{
	int error;

	write_held_entry(writer);
	error = to_file(writer) ? output_close(&writer->file) : 0;
	held_call_free(&writer->call);
	stack_ids_free(writer->stack_ids);
	free(writer);
	return error;
}

#include "record/encode.h"

#include "record/fields.h"

static void put_history(struct buffer *out, bool complete)
{
	json_put_string(out, "history", complete ? "complete" : "partial");
}

static void put_argument(struct buffer *out, const struct call_event *call, size_t index)
{
	const struct api_arg *arg = &call->function->args[index];
	uint64_t value = call->args[index];

	if (arg->flags & ARG_BLOCK)
		json_put_bytes(out, arg->name, call->blocks[value].bytes, call->blocks[value].size);
	else if (arg->flags & ARG_DECIMAL)
		json_put_count(out, arg->name, value);
	else
		json_put_hex(out, arg->name, value);
}

static void put_call(struct buffer *out, const struct call_event *call)
{
	json_put_string(out, "fn", call->function->name);
	json_open(out, "args", '{');
	for (size_t i = 0; i < call->function->arg_count; i++)
		if (call->known & 1U << i)
			put_argument(out, call, i);
	json_close(out, '}');
	if (call->has_ret && call->function->result == RESULT_POINTER)
		json_put_hex(out, "ret", call->ret);
	else if (call->has_ret)
		json_put_int(out, "ret", call->ret);
	json_put_flag(out, "inner", call->inner);
}

static void put_library(struct buffer *out, const struct library_event *library)
{
	json_put_string(out, "library", api_library_name(library->library));
	json_put_string(out, "path", library->path);
	json_put_string(out, "build_id", library->build_id);
	json_put_string(out, "version", library->version);
	if (library->base)
		json_put_hex(out, "base", library->base);
	json_put_flag(out, "provider", library->provider);
	json_put_flag(out, "unloaded", library->unloaded);
	json_put_flag(out, "incomplete", library->incomplete);
}

static void put_checkpoint(struct buffer *out, const struct checkpoint_event *checkpoint)
{
	json_put_string(out, "action", checkpoint_action_names[checkpoint->action]);
	json_put_string(out, "fn", checkpoint->fn);
	if (checkpoint->caller)
		json_put_int(out, "caller", checkpoint->caller);
	json_put_flag(out, "by_criu", checkpoint->by_criu);
	json_put_flag(out, "finished", checkpoint->finished);
	if (checkpoint->has_ret)
		json_put_int(out, "ret", checkpoint->ret);
}

static void put_restore(struct buffer *out, const struct restore_event *restore)
{
	json_put_string(out, "old_host", restore->old_host);
	if (restore->old_pid)
		json_put_int(out, "old_pid", restore->old_pid);
	put_history(out, restore->complete);
	json_put_flag(out, "replayed", restore->replayed);
}

static void put_payload(struct buffer *out, const struct event *event)
{
	switch (event->type) {
	case EVENT_PROCESS:
	case EVENT_EXEC:
		put_history(out, event->process.complete);
		identity_to_json(out, &event->process);
		break;
	case EVENT_IDENTITY:
		identity_to_json(out, &event->process);
		break;
	case EVENT_FORK:
		json_put_int(out, "parent", event->fork.parent);
		put_history(out, event->fork.complete);
		break;
	case EVENT_EXIT:
		if (event->exit.signal)
			json_put_int(out, "signal", event->exit.signal);
		else
			json_put_int(out, "status", event->exit.status);
		break;
	case EVENT_THREAD:
		json_put_string(out, "name", event->thread.name);
		break;
	case EVENT_LIBRARY:
		put_library(out, &event->library);
		break;
	case EVENT_CALL:
	case EVENT_ENTER:
	case EVENT_RETURN:
		put_call(out, &event->call);
		break;
	case EVENT_CRASH:
		crash_to_json(out, &event->crash);
		break;
	case EVENT_LOSS:
		json_put_count(out, "count", event->loss.count);
		json_put_string(out, "reason", event->loss.reason);
		break;
	case EVENT_CHECKPOINT:
		put_checkpoint(out, &event->checkpoint);
		break;
	case EVENT_DUMP:
		json_put_flag(out, "finished", event->dump.finished);
		json_put_flag(out, "failed", event->dump.failed);
		break;
	case EVENT_RESTORE:
		put_restore(out, &event->restore);
		break;
	case EVENT_MAPPING:
		mapping_to_json(out, &event->mapping);
		break;
	case EVENT_THREAD_EXIT:
	case EVENT_TICK:
		break;
	}
}

void event_begin_json(struct buffer *out, const struct event *event)
{
	json_begin_line(out, record_type_names[event->type]);
	json_put_time(out, "time", event->time);
	json_put_string(out, "host", event->host);
	if (event->pid)
		json_put_int(out, "pid", event->pid);
	if (event->tid)
		json_put_int(out, "tid", event->tid);
	put_payload(out, event);
}

struct stack *event_stack(const struct event *event)
{
	switch (event->type) {
	case EVENT_CALL:
	case EVENT_ENTER:
		return event->call.stack;
	case EVENT_CRASH:
		return event->crash.stack;
	case EVENT_CHECKPOINT:
		return event->checkpoint.stack;
	default:
		return NULL;
	}
}

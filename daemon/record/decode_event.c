#include "record/decode_event.h"

static bool history_is_complete(struct json_parser *parser, struct json *line)
{
	static const char *const names[] = { "partial", "complete" };

	return choice_from_json(parser, json_take(line, "history"), names, ARRAY_SIZE(names), 0);
}

static struct json *required(struct json_parser *parser, struct json *line, const char *key)
{
	struct json *value = json_take(line, key);

	if (!value)
		json_fail(parser, "this type of record needs \"%s\"", key);
	return value;
}

static uint64_t read_block(struct json_parser *parser, struct json *value, struct block *blocks,
			   size_t *count)
{
	struct block *block = &blocks[*count];

	block->bytes = json_bytes(parser, value, &block->size);
	if (block->size > API_BLOCK_LIMIT)
		json_fail(parser, "\"%s\" is longer than the limit of %d bytes", value->key,
			  API_BLOCK_LIMIT);
	return (*count)++;
}

/* The probes extend a narrow value with zeros, so -1 must come to the same here. */
static uint64_t read_scalar(struct json_parser *parser, struct json *value, size_t width)
{
	uint64_t number = json_number(parser, value);

	if (value->text && value->text[0] == '-' && width > 0 && width < sizeof(number))
		number &= (1ULL << 8 * width) - 1;
	return number;
}

/* By its name, or else by the one that it has in another version of the function. */
static struct json *take_argument(struct json *args, const struct api_function *function,
				  size_t index)
{
	struct json *value = json_take(args, function->args[index].name);

	if (value || !args)
		return value;
	JSON_FOREACH(member, args)
		if (!member->taken && api_arg_index(function, member->key) == (int)index)
			return json_take(args, member->key);
	return NULL;
}

static void read_arguments(struct json_parser *parser, struct json *args, struct call_event *call)
{
	size_t block_count = 0;

	for (size_t i = 0; i < call->function->arg_count; i++) {
		const struct api_arg *arg = &call->function->args[i];
		struct json *value = take_argument(args, call->function, i);

		if (!value)
			continue;
		/* A number for a block is a file descriptor, which means nothing by itself. */
		if ((arg->flags & ARG_BLOCK) &&
		    (value->kind == JSON_NUMBER || block_count == API_MAX_BLOCKS))
			continue;
		call->known |= 1U << i;
		call->args[i] = arg->flags & ARG_BLOCK
					? read_block(parser, value, call->blocks, &block_count)
					: read_scalar(parser, value, arg->width);
	}
}

static void read_call(struct json_parser *parser, struct json *line, struct call_event *call)
{
	const struct json *ret = json_take(line, "ret");
	enum api_result result = call->function->result;

	read_arguments(parser, json_expect(parser, json_take(line, "args"), JSON_OBJECT), call);
	call->inner = json_flag(parser, json_take(line, "inner"));
	call->has_ret = ret != NULL;
	call->ret = (int64_t)json_number(parser, ret);
	/* printf's %x and %u show a negative int this way. */
	if ((result == RESULT_STATUS32 || result == RESULT_COUNT32) && call->ret > INT32_MAX &&
	    call->ret <= UINT32_MAX)
		call->ret = (int32_t)call->ret;
}

static void read_library(struct json_parser *parser, struct json *line,
			 struct library_event *library)
{
	const char *names[LIBRARY_COUNT];

	for (int i = 0; i < LIBRARY_COUNT; i++)
		names[i] = api_library_name(i);
	library->library = choice_from_json(parser, required(parser, line, "library"), names,
					    LIBRARY_COUNT, 0);
	library->path = json_string(parser, json_take(line, "path"));
	library->build_id = json_string(parser, json_take(line, "build_id"));
	library->version = json_string(parser, json_take(line, "version"));
	library->base = json_number(parser, json_take(line, "base"));
	library->provider = json_flag(parser, json_take(line, "provider"));
	library->unloaded = json_flag(parser, json_take(line, "unloaded"));
	library->incomplete = json_flag(parser, json_take(line, "incomplete"));
}

static void read_checkpoint(struct json_parser *parser, struct json *line,
			    struct checkpoint_event *checkpoint)
{
	const struct json *ret = json_take(line, "ret");

	checkpoint->action = choice_from_json(parser, required(parser, line, "action"),
					      checkpoint_action_names, CHECKPOINT_ACTION_COUNT, 0);
	checkpoint->fn = json_string(parser, json_take(line, "fn"));
	checkpoint->caller = json_int32(parser, json_take(line, "caller"));
	checkpoint->by_criu = json_flag(parser, json_take(line, "by_criu"));
	checkpoint->finished = json_flag(parser, json_take(line, "finished"));
	checkpoint->has_ret = ret != NULL;
	checkpoint->ret = (int64_t)json_number(parser, ret);
}

static void read_restore(struct json_parser *parser, struct json *line,
			 struct restore_event *restore)
{
	restore->old_host = json_string(parser, json_take(line, "old_host"));
	restore->old_pid = json_int32(parser, json_take(line, "old_pid"));
	restore->replayed = json_flag(parser, json_take(line, "replayed"));
	restore->complete = history_is_complete(parser, line);
}

void payload_from_json(struct json_parser *parser, struct json *line, struct event *event)
{
	switch (event->type) {
	case EVENT_PROCESS:
	case EVENT_IDENTITY:
	case EVENT_EXEC:
		event->process.complete = history_is_complete(parser, line);
		identity_from_json(parser, line, &event->process);
		break;
	case EVENT_FORK:
		event->fork.parent = json_int32(parser, required(parser, line, "parent"));
		event->fork.complete = history_is_complete(parser, line);
		break;
	case EVENT_EXIT:
		event->exit.status = json_int32(parser, json_take(line, "status"));
		event->exit.signal = json_int32(parser, json_take(line, "signal"));
		break;
	case EVENT_THREAD:
		event->thread.name = json_string(parser, json_take(line, "name"));
		break;
	case EVENT_LIBRARY:
		read_library(parser, line, &event->library);
		break;
	case EVENT_CALL:
	case EVENT_ENTER:
	case EVENT_RETURN:
		read_call(parser, line, &event->call);
		break;
	case EVENT_CRASH:
		required(parser, line, "signal");
		crash_from_json(parser, line, &event->crash);
		break;
	case EVENT_LOSS:
		event->loss.count = json_number(parser, json_take(line, "count"));
		event->loss.reason = json_string(parser, json_take(line, "reason"));
		break;
	case EVENT_CHECKPOINT:
		read_checkpoint(parser, line, &event->checkpoint);
		break;
	case EVENT_DUMP:
		event->dump.finished = json_flag(parser, json_take(line, "finished"));
		event->dump.failed = json_flag(parser, json_take(line, "failed"));
		break;
	case EVENT_RESTORE:
		read_restore(parser, line, &event->restore);
		break;
	case EVENT_MAPPING:
		mapping_from_json(parser, line, &event->mapping);
		break;
	case EVENT_THREAD_EXIT:
	case EVENT_TICK:
		break;
	}
}

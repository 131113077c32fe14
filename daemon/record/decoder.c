#include "record/decoder.h"

#include "record/decode_event.h"
#include "record/held_call.h"

#include <stdlib.h>
#include <uthash.h>

struct defined_stack {
	uint64_t id;
	struct stack *stack;
	UT_hash_handle hh;
};

struct record_decoder {
	const struct api *api;
	struct json_parser parser;
	struct record record;
	struct defined_stack *stacks;
	struct stack *inline_stack; /* of the current line */
	char *last_host;
	struct buffer line; /* record_decode_text()'s copy */
};

struct record_decoder *record_decoder_new(const struct api *api)
{
	struct record_decoder *decoder = must_calloc(1, sizeof(*decoder));

	decoder->api = api;
	return decoder;
}

void record_decoder_free(struct record_decoder *decoder)
{
	struct defined_stack *defined, *next;

	if (!decoder)
		return;
	defined = decoder->stacks;
	HASH_CLEAR(hh, decoder->stacks);
	for (; defined; defined = next) {
		next = defined->hh.next;
		stack_drop(defined->stack);
		free(defined);
	}
	stack_drop(decoder->inline_stack);
	json_parser_free(&decoder->parser);
	buffer_free(&decoder->line);
	free(decoder->last_host);
	free(decoder);
}

static struct defined_stack *find_stack(const struct record_decoder *decoder, uint64_t id)
{
	struct defined_stack *defined;

	HASH_FIND(hh, decoder->stacks, &id, sizeof(id), defined);
	return defined;
}

static void define_stack(struct record_decoder *decoder, struct json *line)
{
	struct json_parser *parser = &decoder->parser;
	const struct json *id = json_take(line, "id");
	const struct json *site = json_take(line, "site");
	bool truncated = json_flag(parser, json_take(line, "truncated"));
	uint64_t number = json_number(parser, id);
	struct defined_stack *defined = find_stack(decoder, number);

	if (!id)
		json_fail(parser, "this type of record needs \"id\"");
	if (!defined && HASH_COUNT(decoder->stacks) == RECORD_MAX_STACKS)
		json_fail(parser, "more than the limit of %d stack ids; use an id again",
			  RECORD_MAX_STACKS);
	if (parser->error[0])
		return;
	if (!defined) {
		defined = must_calloc(1, sizeof(*defined));
		defined->id = number;
		HASH_ADD(hh, decoder->stacks, id, sizeof(defined->id), defined);
	}
	stack_drop(defined->stack);
	defined->stack = frames_from_json(parser, json_take(line, "frames"), truncated);
	if (defined->stack && site)
		defined->stack->call_site = json_number(parser, site);
}

/* A stack that was never defined is unknown: the line may have been picked out with grep. */
static struct stack *read_stack(struct record_decoder *decoder, struct json *line)
{
	const struct json *value = json_take(line, "stack");
	const struct defined_stack *defined;

	if (!value)
		return NULL;
	if (!value->text) {
		decoder->inline_stack = stack_from_json(&decoder->parser, line);
		return decoder->inline_stack;
	}
	defined = find_stack(decoder, json_number(&decoder->parser, value));
	return defined ? defined->stack : NULL;
}

static const char *read_host(struct record_decoder *decoder, struct json *line)
{
	const char *host = json_string(&decoder->parser, json_take(line, "host"));

	if (host && !same_string(host, decoder->last_host)) {
		free(decoder->last_host);
		decoder->last_host = must_strdup(host);
	}
	return decoder->last_host;
}

static void read_origin(struct record_decoder *decoder, struct json *line, struct event *event)
{
	struct json_parser *parser = &decoder->parser;

	event->time = json_time(parser, json_take(line, "time"));
	event->host = read_host(decoder, line);
	event->pid = json_int32(parser, json_take(line, "pid"));
	event->tid = json_int32(parser, json_take(line, "tid"));
	if (event->pid < 0 || event->tid < 0)
		json_fail(parser, "\"pid\" and \"tid\" cannot be negative");
	if (!event->pid && event->type != EVENT_TICK && event->type != EVENT_LOSS)
		json_fail(parser, "this type of record needs a \"pid\" above 0");
	decoder->record.past = json_flag(parser, json_take(line, "past"));
	if (decoder->record.past)
		decoder->record.loaded = json_time(parser, json_take(line, "loaded"));
}

static bool read_function(struct record_decoder *decoder, struct json *line, struct event *event)
{
	const char *name = json_string(&decoder->parser, json_take(line, "fn"));

	if (!name) {
		json_fail(&decoder->parser, "this type of record needs \"fn\"");
		return false;
	}
	event->call.function = api_find(decoder->api, name);
	if (!event->call.function) {
		decoder->record.status = RECORD_UNKNOWN_FUNCTION;
		decoder->record.problem = name;
	}
	return event->call.function != NULL;
}

/* Gives back the entry and the return that the writer joined. */
static void split_call(struct record *record, uint64_t duration)
{
	struct event *entry = &record->events[0], *end = &record->events[1];

	*end = *entry;
	end->type = EVENT_RETURN;
	end->time += end->time ? duration : 0;
	end->call.stack = NULL;
	entry->type = EVENT_ENTER;
	entry->call.known &= call_input_mask(entry->call.function);
	entry->call.has_ret = false;
	entry->call.ret = 0;
	for (size_t i = 0; i < entry->call.function->arg_count; i++)
		if (!(entry->call.known & 1U << i))
			entry->call.args[i] = 0;
	record->event_count = 2;
}

static void read_event(struct record_decoder *decoder, struct json *line, enum event_type type)
{
	struct event *event = &decoder->record.events[0];
	const struct json *duration = type == EVENT_CALL ? json_take(line, "duration_ns") : NULL;

	memset(event, 0, sizeof(*event));
	event->type = type;
	if ((type == EVENT_CALL || type == EVENT_ENTER || type == EVENT_RETURN) &&
	    !read_function(decoder, line, event))
		return;
	read_origin(decoder, line, event);
	payload_from_json(&decoder->parser, line, event);
	if (type == EVENT_CALL || type == EVENT_ENTER)
		event->call.stack = read_stack(decoder, line);
	else if (type == EVENT_CRASH)
		event->crash.stack = read_stack(decoder, line);
	else if (type == EVENT_CHECKPOINT)
		event->checkpoint.stack = read_stack(decoder, line);
	decoder->record.event_count = 1;
	if (duration)
		split_call(&decoder->record, json_number(&decoder->parser, duration));
}

static int type_named(const char *name)
{
	/* Starts at the calls, which most lines are. */
	for (int i = 0; i < EVENT_TYPE_COUNT; i++) {
		int type = (EVENT_CALL + i) % EVENT_TYPE_COUNT;

		if (strcmp(name, record_type_names[type]) == 0)
			return type;
	}
	return -1;
}

static void read_line(struct record_decoder *decoder, struct json *line)
{
	struct json_parser *parser = &decoder->parser;
	const struct json *version = json_take(line, "v");
	int32_t number = version ? json_int32(parser, version) : FORMAT_VERSION;
	const char *name = json_string(parser, json_take(line, "type"));
	int type = name ? type_named(name) : -1;

	if (number > FORMAT_VERSION) {
		decoder->record.status = RECORD_NEWER;
		json_fail(parser, "format version %d is newer than %d; upgrade gpuhandle-trace",
			  number, FORMAT_VERSION);
	} else if (!name) {
		json_fail(parser, "a record must be a JSON object with a \"type\"");
	} else if (type >= 0) {
		read_event(decoder, line, type);
	} else if (strcmp(name, "stack") == 0) {
		define_stack(decoder, line);
	} else {
		decoder->record.status = RECORD_UNKNOWN_TYPE;
		decoder->record.problem = name;
		decoder->record.json = line;
	}
}

static void count_unknown_fields(const struct json_parser *parser, struct record *record)
{
	for (size_t i = 1; i < parser->count; i++) {
		const struct json *value = &parser->values[i];

		if (value->taken || !value->key)
			continue;
		if (record->unknown_fields++ == 0)
			record->unknown_field = value->key;
		i += value->span - 1;
	}
}

const struct record *record_decode(struct record_decoder *decoder, char *line, size_t length)
{
	struct json_parser *parser = &decoder->parser;
	struct record *record = &decoder->record;
	struct json *root;

	memset(record, 0, offsetof(struct record, events));
	stack_drop(decoder->inline_stack);
	decoder->inline_stack = NULL;
	if (line[0] != '{' && strspn(line, " \t\r\n") == length)
		return record;
	if (length > RECORD_MAX_LINE) {
		record->status = RECORD_BAD;
		record->problem = "the line is too long";
		return record;
	}
	root = json_parse(parser, line, length);
	if (root)
		read_line(decoder, root);
	if (parser->error[0]) {
		if (record->status != RECORD_NEWER)
			record->status = parser->cut_off ? RECORD_CUT_OFF : RECORD_BAD;
		record->problem = parser->error;
		record->event_count = 0;
	} else if (record->status == RECORD_OK) {
		count_unknown_fields(parser, record);
	}
	return record;
}

size_t record_decode_text(struct record_decoder *decoder, const char *text, size_t length,
			  const struct event_sink *sink)
{
	size_t bad = 0;

	for (size_t done = 0; done < length; done += decoder->line.length + 1) {
		const char *end = memchr(text + done, '\n', length - done);
		const struct record *record;

		decoder->line.length = 0;
		buffer_append(&decoder->line, text + done,
			      end ? (size_t)(end - text) - done : length - done);
		record = record_decode(decoder, buffer_text(&decoder->line), decoder->line.length);
		bad += record->status >= RECORD_CUT_OFF;
		for (size_t i = 0; i < record->event_count; i++)
			sink->event(sink->context, &record->events[i]);
	}
	return bad;
}

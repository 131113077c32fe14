#include "serve/cluster/message.h"

#include "record/fields.h"
#include "report/finding_json.h"

#include <stdlib.h>

#define KEPT_STACKS 65536

struct kept_stack {
	uint64_t digest;
	struct stack *stack;
};

struct message_reader {
	const struct api *api;
	struct json_parser parser;
	struct kept_stack kept[KEPT_STACKS];
	/* Of the message being read. */
	struct message_title title;
	struct fact process; /* what each fact starts as */
	struct stack *stacks[MESSAGE_MAX_STACKS];
	size_t stack_count;
};

struct message_reader *message_reader_new(const struct api *api)
{
	struct message_reader *reader = must_calloc(1, sizeof(*reader));

	reader->api = api;
	return reader;
}

void message_reader_free(struct message_reader *reader)
{
	if (!reader)
		return;
	for (size_t i = 0; i < KEPT_STACKS; i++)
		stack_drop(reader->kept[i].stack);
	json_parser_free(&reader->parser);
	free(reader);
}

static uint64_t number(struct message_reader *reader, struct json *line, const char *key)
{
	return json_number(&reader->parser, json_take(line, key));
}

static const char *text(struct message_reader *reader, struct json *line, const char *key)
{
	return json_string(&reader->parser, json_take(line, key));
}

static void read_title(struct message_reader *reader, struct json *line, const char *type)
{
	struct message_title *title = &reader->title;

	title->host = text(reader, line, "host");
	title->run = number(reader, line, "run");
	title->number = number(reader, line, "number");
	title->heard = number(reader, line, "heard");
	title->idle = json_flag(&reader->parser, json_take(line, "idle"));
	title->missed = json_take(line, "lost") != NULL;
	title->lost = number(reader, line, "lost");
	title->skipped = number(reader, line, "skipped");
	if (strcmp(type, "message") != 0 || !title->number || !title->host ||
	    strlen(title->host) > MESSAGE_MAX_HOST)
		json_fail(&reader->parser, "it does not begin with its host and number");
}

static void read_process(struct message_reader *reader, struct json *line)
{
	struct actor *actor = &reader->process.actor;

	reader->process.born = number(reader, line, "born");
	actor->host = reader->title.host;
	actor->pid = json_int32(&reader->parser, json_take(line, "pid"));
	actor->process.complete = json_flag(&reader->parser, json_take(line, "complete"));
	identity_from_json(&reader->parser, line, &actor->process);
}

static void read_stack(struct message_reader *reader, struct json *line)
{
	uint64_t digest = digest_text(number(reader, line, "digest"), reader->title.host);
	struct kept_stack *kept = &reader->kept[digest % KEPT_STACKS];

	if (reader->stack_count == MESSAGE_MAX_STACKS) {
		json_fail(&reader->parser, "it has more than %d stacks", MESSAGE_MAX_STACKS);
		return;
	}
	if (!kept->stack || kept->digest != digest) {
		stack_drop(kept->stack);
		*kept = (struct kept_stack){ digest, stack_from_json(&reader->parser, line) };
		if (kept->stack)
			kept->stack->call_site = number(reader, line, "site");
	}
	reader->stacks[reader->stack_count++] = stack_hold(kept->stack);
}

static void read_fact(struct message_reader *reader, struct json *line, enum fact_type type,
		      const struct message_visitor *visitor)
{
	struct fact fact = reader->process;
	const char *function = text(reader, line, "fn");
	uint64_t stack = number(reader, line, "stack");

	fact.type = type;
	fact.time = number(reader, line, "time");
	fact.actor.tid = json_int32(&reader->parser, json_take(line, "tid"));
	fact.actor.thread = text(reader, line, "thread");
	fact.function = function ? api_find(reader->api, function) : NULL;
	fact.flags = (unsigned)number(reader, line, "flags");
	fact.id = number(reader, line, "id");
	fact.key = number(reader, line, "key");
	fact.domain = number(reader, line, "domain");
	fact.handle = number(reader, line, "handle");
	fact.size = number(reader, line, "size");
	fact.since = number(reader, line, "since");
	fact.ret = (int64_t)number(reader, line, "ret");
	fact.old_host = text(reader, line, "old_host");
	fact.old_pid = json_int32(&reader->parser, json_take(line, "old_pid"));
	if (!fact.actor.host || stack > reader->stack_count || !fact.time)
		json_fail(&reader->parser, "a fact lacks its process, its stack or its time");
	else if (stack)
		fact.stack = reader->stacks[stack - 1];
	/* A newer node may watch a function that this collector does not know. */
	if (!*reader->parser.error &&
	    (fact.function || (type != FACT_TRANSFER && type != FACT_IMPORTED)))
		visitor->fact(visitor->context, &fact);
}

static void read_finding(struct message_reader *reader, struct json *line,
			 const struct message_visitor *visitor)
{
	struct finding *finding = finding_from_json(line);

	if (!finding) {
		json_fail(&reader->parser, "a finding is malformed, or of an unknown kind");
		return;
	}
	visitor->finding(visitor->context, finding);
	finding_free(finding);
}

/* A line of an unknown type is skipped. */
static void read_line(struct message_reader *reader, struct json *line, const char *type,
		      const struct message_visitor *visitor)
{
	for (int i = 0; i < FACT_TYPE_COUNT; i++) {
		if (fact_type_names[i] && strcmp(type, fact_type_names[i]) == 0) {
			read_fact(reader, line, i, visitor);
			return;
		}
	}
	if (strcmp(type, "process") == 0)
		read_process(reader, line);
	else if (strcmp(type, "stack") == 0)
		read_stack(reader, line);
	else if (strcmp(type, "finding") == 0)
		read_finding(reader, line, visitor);
}

/* The line's type; or NULL, with an error. */
static const char *parse_line(struct message_reader *reader, char **next, char *end,
			      struct json **line)
{
	char *start = *next, *newline = memchr(start, '\n', end - start);
	const char *type;

	if (!newline) {
		json_fail(&reader->parser, "it is cut off");
		return NULL;
	}
	*newline = '\0';
	*next = newline + 1;
	*line = json_parse(&reader->parser, start, newline - start);
	type = text(reader, *line, "type");
	if (number(reader, *line, "v") > FORMAT_VERSION)
		json_fail(&reader->parser, "it is from a newer release; upgrade the collector");
	if (!type)
		json_fail(&reader->parser, "a line has no type");
	return *reader->parser.error ? NULL : type;
}

const char *message_read(struct message_reader *reader, char *bytes, size_t size,
			 const struct message_visitor *visitor)
{
	char *next = bytes, *end = bytes + size, *error = reader->parser.error;
	struct json *line;
	const char *type;

	*error = '\0';
	reader->process = (struct fact){ 0 };
	type = parse_line(reader, &next, end, &line);
	if (type)
		read_title(reader, line, type);
	if (!*error && visitor->title(visitor->context, &reader->title))
		while (!*error && next < end && (type = parse_line(reader, &next, end, &line)))
			read_line(reader, line, type, visitor);
	while (reader->stack_count)
		stack_drop(reader->stacks[--reader->stack_count]);
	return *error ? error : NULL;
}

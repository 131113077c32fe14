#include "report/finding_json.h"

#include "record/fields.h"

#include <stdlib.h>

struct owned_finding {
	struct finding finding; /* first, so that finding_free() finds the rest */
	struct crash_detail crash;
	struct crash_event crash_event;
	void **blocks; /* its strings and arrays of steps */
	size_t block_count;
	size_t block_capacity;
};

struct reader {
	struct owned_finding *owner;
	struct json_parser errors;
};

static void *own(struct reader *reader, void *block)
{
	struct owned_finding *owner = reader->owner;

	owner->blocks = array_grow(owner->blocks, owner->block_count, &owner->block_capacity,
				   sizeof(*owner->blocks));
	owner->blocks[owner->block_count++] = block;
	return block;
}

static const char *own_text(struct reader *reader, const char *text)
{
	return text ? own(reader, must_strdup(text)) : NULL;
}

static const char *read_text(struct reader *reader, struct json *object, const char *key)
{
	return own_text(reader, json_string(&reader->errors, json_take(object, key)));
}

static bool read_number(struct reader *reader, struct json *object, const char *key,
			uint64_t *number)
{
	const struct json *value = json_take(object, key);

	*number = json_number(&reader->errors, value);
	return value != NULL;
}

static void read_actor(struct reader *reader, struct json *object, struct actor *actor)
{
	struct process_event *process = &actor->process;

	actor->host = read_text(reader, object, "host");
	actor->pid = json_int32(&reader->errors, json_take(object, "pid"));
	actor->tid = json_int32(&reader->errors, json_take(object, "tid"));
	actor->thread = read_text(reader, object, "thread");
	identity_from_json(&reader->errors, object, process);
	process->comm = own_text(reader, process->comm);
	process->job = own_text(reader, process->job);
	process->container = own_text(reader, process->container);
}

static void read_step(struct reader *reader, struct json *object, struct step *step)
{
	uint64_t ret;

	step->fn = read_text(reader, object, "fn");
	step->action = read_text(reader, object, "action");
	step->detail = read_text(reader, object, "detail");
	step->time = json_time(&reader->errors, json_take(object, "time"));
	read_actor(reader, object, &step->actor);
	step->has_handle = read_number(reader, object, "handle", &step->handle);
	step->has_ret = read_number(reader, object, "ret", &ret);
	step->ret = (int64_t)ret;
	step->stack = stack_from_json(&reader->errors, object);
}

static struct step_list read_steps(struct reader *reader, struct json *object, const char *key)
{
	struct json *array = json_expect(&reader->errors, json_take(object, key), JSON_ARRAY);
	struct step *steps;
	size_t count = 0;

	if (!array || array->length == 0)
		return (struct step_list){ 0 };
	steps = own(reader, must_calloc(array->length, sizeof(*steps)));
	JSON_FOREACH(step, array)
		read_step(reader, json_expect(&reader->errors, step, JSON_OBJECT), &steps[count++]);
	return (struct step_list){ steps, count };
}

static void read_crash(struct reader *reader, struct json *object)
{
	struct owned_finding *owner = reader->owner;
	struct crash_event *event = &owner->crash_event;

	crash_from_json(&reader->errors, object, event);
	event->mapping.name = own_text(reader, event->mapping.name);
	event->stack = owner->finding.stack;
	owner->crash.event = event;
	owner->crash.in_flight = read_steps(reader, object, "in_flight");
	owner->crash.recent = read_steps(reader, object, "recent");
	owner->crash.failed = read_steps(reader, object, "failed");
	owner->crash.earlier = read_steps(reader, object, "earlier");
	owner->finding.crash = &owner->crash;
}

static void read_finding(struct reader *reader, struct json *line, struct finding *finding)
{
	static const char *const severities[] = { "error", "warning" };
	static const char *const confidences[] = { "certain", "likely" };
	struct json_parser *errors = &reader->errors;
	struct json *crash = json_expect(errors, json_take(line, "crash"), JSON_OBJECT);

	finding->warning = choice_from_json(errors, json_take(line, "severity"), severities,
					    ARRAY_SIZE(severities), 0);
	finding->likely = choice_from_json(errors, json_take(line, "confidence"), confidences,
					   ARRAY_SIZE(confidences), 0);
	finding->time = json_time(errors, json_take(line, "time"));
	read_actor(reader, line, &finding->actor);
	finding->library = read_text(reader, line, "library");
	finding->fn = read_text(reader, line, "fn");
	finding->has_handle = read_number(reader, line, "handle", &finding->handle);
	finding->reason = read_text(reader, line, "reason");
	finding->message = read_text(reader, line, "message");
	finding->hint = read_text(reader, line, "hint");
	finding->stack = stack_from_json(errors, line);
	finding->history = read_steps(reader, line, "history");
	if (crash)
		read_crash(reader, crash);
}

struct finding *finding_parts_from_json(struct json *line)
{
	struct reader reader = { .owner = must_calloc(1, sizeof(*reader.owner)) };
	struct finding *finding = &reader.owner->finding;

	read_finding(&reader, line, finding);
	if (!reader.errors.error[0])
		return finding;
	finding_free(finding);
	return NULL;
}

struct finding *finding_from_json(struct json *line)
{
	struct json_parser errors = { 0 };
	const char *type = json_string(&errors, json_take(line, "type"));
	const char *name = json_string(&errors, json_take(line, "kind"));
	int kind = name ? finding_kind_named(name) : -1;
	struct finding *finding;

	if (!type || strcmp(type, "finding") != 0 || kind < 0 ||
	    json_int32(&errors, json_take(line, "v")) > FORMAT_VERSION)
		return NULL;
	finding = finding_parts_from_json(line);
	if (finding)
		finding->kind = kind;
	return finding;
}

struct finding *finding_parse(const char *text, size_t length)
{
	struct json_parser parser = { 0 };
	struct buffer copy = { 0 };
	struct finding *finding;

	buffer_append(&copy, text, length);
	finding = finding_from_json(json_parse(&parser, buffer_text(&copy), length));
	json_parser_free(&parser);
	buffer_free(&copy);
	return finding;
}

struct finding *finding_copy(const struct finding *finding)
{
	struct buffer text = { 0 };
	struct finding *copy;

	finding_to_json(&text, finding);
	copy = finding_parse(text.data, text.length);
	buffer_free(&text);
	return copy;
}

static void drop_stacks(const struct step_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		stack_drop(list->steps[i].stack);
}

void finding_free(struct finding *finding)
{
	struct owned_finding *owner = (struct owned_finding *)finding;

	if (!finding)
		return;
	stack_drop(finding->stack);
	drop_stacks(&finding->history);
	drop_stacks(&owner->crash.in_flight);
	drop_stacks(&owner->crash.recent);
	drop_stacks(&owner->crash.failed);
	drop_stacks(&owner->crash.earlier);
	for (size_t i = 0; i < owner->block_count; i++)
		free(owner->blocks[i]);
	free(owner->blocks);
	free(owner);
}

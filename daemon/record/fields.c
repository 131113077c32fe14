#include "record/fields.h"

#include <signal.h>
#include <stdio.h>

const char *const record_type_names[EVENT_TYPE_COUNT] = {
	[EVENT_PROCESS] = "process",
	[EVENT_IDENTITY] = "identity",
	[EVENT_FORK] = "fork",
	[EVENT_EXEC] = "exec",
	[EVENT_EXIT] = "exit",
	[EVENT_THREAD] = "thread",
	[EVENT_THREAD_EXIT] = "thread_exit",
	[EVENT_LIBRARY] = "library",
	[EVENT_CALL] = "call",
	[EVENT_ENTER] = "enter",
	[EVENT_RETURN] = "return",
	[EVENT_CRASH] = "crash",
	[EVENT_LOSS] = "loss",
	[EVENT_TICK] = "tick",
	[EVENT_CHECKPOINT] = "checkpoint",
	[EVENT_DUMP] = "dump",
	[EVENT_RESTORE] = "restore",
	[EVENT_MAPPING] = "mapping",
};

const char *const checkpoint_action_names[CHECKPOINT_ACTION_COUNT] = {
	[CHECKPOINT_TOGGLE] = "toggle",         [CHECKPOINT_LOCK] = "lock",
	[CHECKPOINT_CHECKPOINT] = "checkpoint", [CHECKPOINT_RESTORE] = "restore",
	[CHECKPOINT_UNLOCK] = "unlock",
};

static const char *const address_state_names[] = {
	[ADDRESS_UNKNOWN] = "unknown",
	[ADDRESS_UNMAPPED] = "unmapped",
	[ADDRESS_MAPPED] = "mapped",
};

const char *fatal_signal_name(int signal)
{
	static const char *const names[] = {
		[SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",   [SIGTRAP] = "SIGTRAP",
		[SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",
		[SIGKILL] = "SIGKILL", [SIGSEGV] = "SIGSEGV", [SIGXCPU] = "SIGXCPU",
		[SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS",
	};

	return (size_t)signal < ARRAY_SIZE(names) ? names[signal] : NULL;
}

int choice_from_json(struct json_parser *parser, const struct json *value, const char *const *names,
		     size_t count, int absent)
{
	const char *text = json_string(parser, value);
	struct buffer list = { 0 };

	if (!text)
		return absent;
	for (size_t i = 0; i < count; i++)
		if (names[i] && strcasecmp(text, names[i]) == 0)
			return (int)i;
	for (size_t i = 0; i < count; i++)
		if (names[i])
			buffer_printf(&list, "%s%s", list.length ? " or " : "", names[i]);
	json_fail(parser, "\"%s\" must be %s, not \"%.40s\"", value->key, buffer_text(&list), text);
	buffer_free(&list);
	return absent;
}

void identity_to_json(struct buffer *out, const struct process_event *process)
{
	json_put_string(out, "comm", process->comm);
	if (process->has_rank)
		json_put_int(out, "rank", process->rank);
	json_put_string(out, "job", process->job);
	json_put_string(out, "container", process->container);
	if (process->has_uid)
		json_put_int(out, "uid", process->uid);
	json_put_flag(out, "privileged", process->privileged);
}

/* A job id is text, but people write Slurm's as a number. Its delimiter has been parsed by now. */
static const char *job_from_json(struct json_parser *parser, struct json *job)
{
	if (!job || job->kind != JSON_NUMBER)
		return json_string(parser, job);
	job->text[job->length] = '\0';
	return job->text;
}

void identity_from_json(struct json_parser *parser, struct json *object,
			struct process_event *process)
{
	const struct json *rank = json_take(object, "rank");
	const struct json *uid = json_take(object, "uid");

	process->comm = json_string(parser, json_take(object, "comm"));
	process->job = job_from_json(parser, json_take(object, "job"));
	process->container = json_string(parser, json_take(object, "container"));
	process->has_rank = rank != NULL;
	process->rank = json_int32(parser, rank);
	process->has_uid = uid != NULL;
	process->uid = (uint32_t)json_number(parser, uid);
	process->privileged = json_flag(parser, json_take(object, "privileged"));
}

static void put_name(struct buffer *out, const char *key, const char *name)
{
	char cut[FRAME_NAME_LIMIT + 1];
	size_t length = name ? strnlen(name, FRAME_NAME_LIMIT) : 0;

	if (length == FRAME_NAME_LIMIT) {
		while (length > FRAME_NAME_LIMIT - 3 && (name[length] & 0xc0) == 0x80)
			length--;
		*(char *)mempcpy(cut, name, length) = '\0';
		name = cut;
	}
	json_put_string(out, key, name);
}

void frames_to_json(struct buffer *out, const char *key, struct stack *stack)
{
	const struct frame *frames;
	size_t count = stack_frames(stack, &frames);

	json_open(out, key, '[');
	for (size_t i = 0; i < count; i++) {
		json_open(out, NULL, '{');
		if (frames[i].address)
			json_put_hex(out, "address", frames[i].address);
		put_name(out, "module", frames[i].module);
		if (frames[i].offset)
			json_put_hex(out, "offset", frames[i].offset);
		put_name(out, "function", frames[i].function);
		put_name(out, "file", frames[i].file);
		if (frames[i].line)
			json_put_int(out, "line", frames[i].line);
		json_put_flag(out, "python", frames[i].python);
		json_close(out, '}');
	}
	json_close(out, ']');
}

static struct frame frame_from_json(struct json_parser *parser, struct json *object)
{
	/* A hand-made recording may give a frame as its address alone. */
	if (object->text)
		return (struct frame){ .address = json_number(parser, object) };
	object = json_expect(parser, object, JSON_OBJECT);
	return (struct frame){
		.address = json_number(parser, json_take(object, "address")),
		.offset = json_number(parser, json_take(object, "offset")),
		.module = json_string(parser, json_take(object, "module")),
		.function = json_string(parser, json_take(object, "function")),
		.file = json_string(parser, json_take(object, "file")),
		.line = (uint32_t)json_number(parser, json_take(object, "line")),
		.python = json_flag(parser, json_take(object, "python")),
	};
}

struct stack *frames_from_json(struct json_parser *parser, struct json *array, bool truncated)
{
	struct frame frames[STACK_MAX_FRAMES];
	size_t count = 0;

	if (!json_expect(parser, array, JSON_ARRAY) || array->length == 0)
		return NULL;
	JSON_FOREACH(frame, array) {
		if (count < STACK_MAX_FRAMES)
			frames[count++] = frame_from_json(parser, frame);
	}
	return stack_from_frames(frames, count, truncated || array->length > count);
}

void stack_to_json(struct buffer *out, struct stack *stack)
{
	frames_to_json(out, "stack", stack);
	json_put_flag(out, "stack_truncated", stack && stack->frame_count && stack->truncated);
}

struct stack *stack_from_json(struct json_parser *parser, struct json *object)
{
	bool truncated = json_flag(parser, json_take(object, "stack_truncated"));

	return frames_from_json(parser, json_take(object, "stack"), truncated);
}

void mapping_to_json(struct buffer *out, const struct mapping_event *mapping)
{
	json_put_hex(out, "start", mapping->start);
	json_put_hex(out, "end", mapping->end);
	json_put_string(out, "permissions", mapping->permissions[0] ? mapping->permissions : NULL);
	json_put_string(out, "name", mapping->name);
}

void mapping_from_json(struct json_parser *parser, struct json *object,
		       struct mapping_event *mapping)
{
	const char *permissions = json_string(parser, json_take(object, "permissions"));

	mapping->start = json_number(parser, json_take(object, "start"));
	mapping->end = json_number(parser, json_take(object, "end"));
	mapping->name = json_string(parser, json_take(object, "name"));
	snprintf(mapping->permissions, sizeof(mapping->permissions), "%s",
		 permissions ? permissions : "");
}

void crash_to_json(struct buffer *out, const struct crash_event *crash)
{
	json_put_int(out, "signal", crash->signal);
	json_put_string(out, "signal_name", fatal_signal_name(crash->signal));
	json_put_int(out, "code", crash->code);
	if (crash->address_state != ADDRESS_NONE) {
		json_put_hex(out, "address", crash->address);
		json_put_string(out, "address_state", address_state_names[crash->address_state]);
	}
	if (crash->address_state == ADDRESS_MAPPED) {
		json_open(out, "mapping", '{');
		mapping_to_json(out, &crash->mapping);
		json_close(out, '}');
	}
	json_put_flag(out, "handled", crash->handled);
	json_put_flag(out, "in_last_call", crash->in_last_call);
}

void crash_from_json(struct json_parser *parser, struct json *object, struct crash_event *crash)
{
	const struct json *address = json_take(object, "address");

	crash->signal = json_int32(parser, json_take(object, "signal"));
	json_take(object, "signal_name");
	crash->code = json_int32(parser, json_take(object, "code"));
	crash->address = json_number(parser, address);
	crash->address_state = choice_from_json(
		parser, json_take(object, "address_state"), address_state_names,
		ARRAY_SIZE(address_state_names), address ? ADDRESS_UNKNOWN : ADDRESS_NONE);
	mapping_from_json(parser, json_expect(parser, json_take(object, "mapping"), JSON_OBJECT),
			  &crash->mapping);
	crash->handled = json_flag(parser, json_take(object, "handled"));
	crash->in_last_call = json_flag(parser, json_take(object, "in_last_call"));
}

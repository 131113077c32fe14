#include "serve/cluster/message.h"

#include "record/fields.h"
#include "report/finding_json.h"

const char *const fact_type_names[FACT_TYPE_COUNT] = {
	[FACT_NAMED] = "named",       [FACT_UNNAMED] = "unnamed",     [FACT_OPENED] = "opened",
	[FACT_CLOSED] = "closed",     [FACT_TRANSFER] = "transfer",   [FACT_EXPORTED] = "exported",
	[FACT_IMPORTED] = "imported", [FACT_WITHDRAWN] = "withdrawn", [FACT_EXITED] = "exited",
	[FACT_BLIND] = "blind",       [FACT_DUMPED] = "dumped",       [FACT_RESTORED] = "restored",
};

static void put_unless_zero(struct buffer *out, const char *key, uint64_t value)
{
	if (value)
		json_put_hex(out, key, value);
}

static void add_process(struct message_writer *writer, const struct fact *fact)
{
	const struct process_event *process = &fact->actor.process;
	uint64_t digest = digest_word(digest_word(fact->born, fact->actor.pid), process->rank);

	digest = digest_text(digest_text(digest, process->job), process->comm);
	if (writer->process == digest)
		return;
	writer->process = digest;
	json_begin_line(&writer->body, "process");
	json_put_int(&writer->body, "pid", fact->actor.pid);
	json_put_hex(&writer->body, "born", fact->born);
	json_put_flag(&writer->body, "complete", process->complete);
	identity_to_json(&writer->body, process);
	json_end_line(&writer->body);
}

/* Returns its place among the message's stacks, from 1; or 0 if it has no frames. */
static size_t add_stack(struct message_writer *writer, const struct fact *fact)
{
	const struct frame *frames;
	size_t count = stack_frames(fact->stack, &frames);
	uint64_t digest;

	if (!count)
		return 0;
	digest = digest_word(digest_word(fact->born, fact->stack->call_site),
			     fact->stack->truncated);
	for (size_t i = 0; i < count; i++) {
		digest = digest_word(digest_word(digest, frames[i].address), frames[i].line);
		if (!frames[i].address)
			digest = digest_text(digest_text(digest, frames[i].file),
					     frames[i].function);
	}
	for (size_t i = 0; i < writer->stack_count; i++)
		if (writer->stacks[i] == digest)
			return i + 1;
	if (writer->stack_count == MESSAGE_MAX_STACKS)
		return 0;
	writer->stacks[writer->stack_count++] = digest;
	json_begin_line(&writer->body, "stack");
	json_put_hex(&writer->body, "digest", digest);
	json_put_hex(&writer->body, "site", fact->stack->call_site);
	stack_to_json(&writer->body, fact->stack);
	json_end_line(&writer->body);
	return writer->stack_count;
}

void message_add_fact(struct message_writer *writer, const struct fact *fact)
{
	struct buffer *out = &writer->body;
	size_t stack = add_stack(writer, fact);

	add_process(writer, fact);
	json_begin_line(out, fact_type_names[fact->type]);
	put_unless_zero(out, "time", fact->time);
	if (fact->actor.tid)
		json_put_int(out, "tid", fact->actor.tid);
	json_put_string(out, "thread", fact->actor.thread);
	json_put_string(out, "fn", fact->function ? fact->function->name : NULL);
	if (stack)
		json_put_int(out, "stack", (int64_t)stack);
	put_unless_zero(out, "flags", fact->flags);
	put_unless_zero(out, "id", fact->id);
	put_unless_zero(out, "key", fact->key);
	put_unless_zero(out, "domain", fact->domain);
	put_unless_zero(out, "handle", fact->handle);
	put_unless_zero(out, "size", fact->size);
	put_unless_zero(out, "since", fact->since);
	put_unless_zero(out, "ret", fact->ret);
	json_put_string(out, "old_host", fact->old_host);
	if (fact->old_pid)
		json_put_int(out, "old_pid", fact->old_pid);
	json_end_line(out);
}

void message_add_finding(struct message_writer *writer, const struct finding *finding)
{
	size_t start = writer->body.length;
	struct finding shorter = *finding;

	for (int attempt = 0; attempt < 3; attempt++) {
		writer->body.length = start;
		finding_to_json(&writer->body, &shorter);
		if (writer->body.length - start <= MESSAGE_FINDING_BYTES)
			return;
		if (!shorter.crash)
			shorter.history.count = 0;
		shorter.crash = NULL;
	}
}

bool message_is_full(const struct message_writer *writer)
{
	return writer->body.length >= MESSAGE_FULL_BYTES ||
	       writer->stack_count == MESSAGE_MAX_STACKS;
}

void message_finish(struct message_writer *writer, const struct message_title *title,
		    struct buffer *out)
{
	out->length = 0;
	json_begin_line(out, "message");
	json_put_string(out, "host", title->host);
	json_put_hex(out, "run", title->run);
	json_put_count(out, "number", title->number);
	put_unless_zero(out, "heard", title->heard);
	json_put_flag(out, "idle", title->idle);
	if (title->missed)
		json_put_count(out, "lost", title->lost);
	if (title->skipped)
		json_put_count(out, "skipped", title->skipped);
	json_end_line(out);
	buffer_append(out, writer->body.data, writer->body.length);
	writer->body.length = 0;
	writer->process = 0;
	writer->stack_count = 0;
}

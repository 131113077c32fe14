#include "serve/findings_task.h"

#include "base/clock.h"
#include "report/finding_json.h"

#include <stdlib.h>

#define PAUSE_NS (10 * NS_PER_MS)

struct findings_task {
	struct task task;
	struct log_reader *reader;
	struct json_parser parser;
};

static void send_finding(struct task *task, const struct finding *finding)
{
	struct step *steps = peer_view_steps(task->peer, &finding->history, 0);
	struct finding shown = *finding;

	shown.history.steps = steps;
	finding_to_json(&task->reply->text, &shown);
	free(steps);
}

static bool is_wanted(struct findings_task *self, struct json *line)
{
	const char *job = json_string(&self->parser, json_take(line, "job"));
	const char *wanted = self->task.request->job;
	struct json *uid = json_take(line, "uid");
	struct actor actor = {
		.process = { .has_uid = uid, .uid = json_number(&self->parser, uid) },
	};

	return !self->parser.error[0] && peer_owns(self->task.peer, &actor) &&
	       (!wanted[0] || (job && strcmp(job, wanted) == 0));
}

static void offer_line(struct findings_task *self, struct line *line)
{
	char *original = must_strdup(line->text);
	struct json *object = json_parse(&self->parser, line->text, line->length);
	const char *type = json_string(&self->parser, json_take(object, "type"));
	struct finding *finding = NULL;

	if (type && strcmp(type, "loss") == 0)
		buffer_printf(&self->task.reply->text, "%s\n", original);
	else if (type && is_wanted(self, object))
		finding = finding_from_json(object);
	if (finding) {
		send_finding(&self->task, finding);
		finding_free(finding);
	}
	free(original);
}

static uint64_t work(struct task *task)
{
	struct findings_task *self = (struct findings_task *)task;
	uint64_t deadline = monotonic_ns() + TASK_TURN_NS;
	struct line line;

	while (monotonic_ns() < deadline) {
		if (reply_waiting(task->reply) >= REPLY_SMALL_LIMIT)
			return deadline + PAUSE_NS;
		if (!log_reader_next(self->reader, &line)) {
			reply_end(task->reply);
			break;
		}
		offer_line(self, &line);
	}
	return 0;
}

static void free_task(struct task *task)
{
	struct findings_task *self = (struct findings_task *)task;

	log_reader_free(self->reader);
	json_parser_free(&self->parser);
	free(self);
}

struct task *findings_task_new(const struct task *base, const struct log *log)
{
	static const struct task_ops ops = { .work = work, .free = free_task };
	struct findings_task *self = must_calloc(1, sizeof(*self));

	self->task = *base;
	self->task.ops = &ops;
	self->reader = log_reader_new(log);
	return &self->task;
}

#include "report/finding_json.h"

#include "record/fields.h"
#include "report/ranks.h"

#include <inttypes.h>
#include <stdio.h>

static void put_actor(struct buffer *out, const struct actor *actor)
{
	json_put_string(out, "host", actor->host);
	if (actor->pid)
		json_put_int(out, "pid", actor->pid);
	if (actor->tid)
		json_put_int(out, "tid", actor->tid);
	json_put_string(out, "thread", actor->thread);
	identity_to_json(out, &actor->process);
}

void steps_to_json(struct buffer *out, const char *key, const struct step_list *steps)
{
	json_open(out, key, '[');
	for (size_t i = 0; i < steps->count; i++) {
		const struct step *step = &steps->steps[i];

		json_open(out, NULL, '{');
		json_put_string(out, "fn", step->fn);
		json_put_string(out, "action", step->action);
		json_put_string(out, "detail", step->detail);
		json_put_time(out, "time", step->time);
		put_actor(out, &step->actor);
		if (step->has_handle)
			json_put_hex(out, "handle", step->handle);
		if (step->has_ret)
			json_put_int(out, "ret", step->ret);
		stack_to_json(out, step->stack);
		json_close(out, '}');
	}
	json_close(out, ']');
}

static void put_crash(struct buffer *out, const struct crash_detail *crash)
{
	json_open(out, "crash", '{');
	if (crash->event)
		crash_to_json(out, crash->event);
	steps_to_json(out, "in_flight", &crash->in_flight);
	steps_to_json(out, "recent", &crash->recent);
	steps_to_json(out, "failed", &crash->failed);
	steps_to_json(out, "earlier", &crash->earlier);
	json_close(out, '}');
}

void fault_to_json(struct buffer *out, uint64_t fault)
{
	char digits[2 * sizeof(fault) + 1];

	snprintf(digits, sizeof(digits), "%016" PRIx64, fault);
	json_put_string(out, "fault", digits);
}

void finding_begin_json(struct buffer *out, const struct finding *finding)
{
	json_begin_line(out, "finding");
	json_put_string(out, "kind", finding_kind_name(finding->kind));
	json_put_string(out, "severity", finding->warning ? "warning" : "error");
	json_put_string(out, "confidence", finding->likely ? "likely" : "certain");
	json_put_time(out, "time", finding->time);
	put_actor(out, &finding->actor);
	json_put_string(out, "library", finding->library);
	json_put_string(out, "fn", finding->fn);
	if (finding->has_handle)
		json_put_hex(out, "handle", finding->handle);
	json_put_string(out, "reason", finding->reason);
	json_put_string(out, "message", finding->message);
	json_put_string(out, "hint", finding->hint);
	fault_to_json(out, finding_fault(finding));
	stack_to_json(out, finding->stack);
	steps_to_json(out, "history", &finding->history);
	if (finding->crash)
		put_crash(out, finding->crash);
}

void finding_to_json(struct buffer *out, const struct finding *finding)
{
	finding_begin_json(out, finding);
	json_end_line(out);
}

/* A finding in the order that a person asks: what, where, who released it, who made it, what next.
 */
#include "report/text.h"

#include "record/timestamp.h"

#include <inttypes.h>

static void put_origin(struct buffer *out, const struct finding *finding)
{
	const struct actor *actor = &finding->actor;
	char time[TIMESTAMP_SIZE];

	buffer_puts(out, "  ");
	text_process(out, actor);
	if (actor->tid) {
		buffer_puts(out, ", ");
		text_thread(out, actor);
	}
	if (actor->process.job)
		text_printf(out, ", job %s", actor->process.job);
	if (actor->process.container)
		text_printf(out, ", container %s", actor->process.container);
	if (finding->time) {
		timestamp_format(finding->time, time);
		buffer_printf(out, ", at %.10s %.12s UTC", time, time + strlen("2026-01-05T"));
	}
	buffer_puts(out, "\n");
}

void text_finding_head(struct buffer *out, const struct finding *finding, bool colour)
{
	text_style(out, finding->warning ? STYLE_WARNING : STYLE_ERROR, colour);
	buffer_printf(out, "%s: %s:", finding->warning ? "warning" : "error",
		      finding_kind_name(finding->kind));
	text_style(out, STYLE_PLAIN STYLE_BOLD, colour);
	if (finding->message || finding->fn)
		text_printf(out, " %s", finding->message ? finding->message : finding->fn);
	text_style(out, STYLE_PLAIN, colour);
	buffer_puts(out, finding->likely ? " (likely)\n" : "\n");
	put_origin(out, finding);
}

static void put_heading(struct buffer *out, const char *heading, bool colour)
{
	buffer_puts(out, "  ");
	text_style(out, STYLE_STEP, colour);
	buffer_puts(out, heading);
	text_style(out, STYLE_PLAIN, colour);
	buffer_puts(out, "\n");
}

/* "cuMemFree on 0x7f00 returned 1, 2 ms earlier, from teardown at solver.c:88" */
static void put_call(struct buffer *out, const struct step *call, uint64_t now)
{
	const struct frame *frames;

	text_printf(out, "%s", call->fn ? call->fn : "a call");
	if (call->has_handle)
		buffer_printf(out, " on 0x%" PRIx64, call->handle);
	if (call->has_ret)
		buffer_printf(out, " returned %" PRId64, call->ret);
	if (call->detail)
		text_printf(out, " (%s)", call->detail);
	text_time_from(out, call->time, now);
	if (stack_frames(call->stack, &frames)) {
		buffer_puts(out, ", from ");
		text_place(out, &frames[0]);
	}
	buffer_puts(out, "\n");
}

static void put_calls(struct buffer *out, const char *heading, const struct step_list *calls,
		      uint64_t now, bool colour)
{
	if (calls->count)
		put_heading(out, heading, colour);
	for (size_t i = 0; i < calls->count; i++) {
		const struct step *call = &calls->steps[i];

		if (call->actor.tid && (i == 0 || call->actor.tid != call[-1].actor.tid)) {
			buffer_puts(out, "    ");
			text_thread(out, &call->actor);
			buffer_puts(out, "\n");
		}
		buffer_puts(out, call->actor.tid ? "      " : "    ");
		put_call(out, call, now);
	}
}

static void put_earlier_findings(struct buffer *out, const struct step_list *earlier, uint64_t now,
				 bool colour)
{
	if (earlier->count)
		put_heading(out, "earlier findings", colour);
	for (size_t i = 0; i < earlier->count; i++) {
		const struct step *step = &earlier->steps[i];

		text_printf(out, "    %s", step->action ? step->action : "finding");
		text_time_from(out, step->time, now);
		if (step->detail)
			text_printf(out, ": %s", step->detail);
		buffer_puts(out, "\n");
	}
}

static void put_crash(struct buffer *out, const struct crash_detail *crash, uint64_t now,
		      bool colour)
{
	put_calls(out, "calls in flight", &crash->in_flight, now, colour);
	put_calls(out, "last calls", &crash->recent, now, colour);
	put_calls(out, "failed calls", &crash->failed, now, colour);
	put_earlier_findings(out, &crash->earlier, now, colour);
}

static void put_label(struct buffer *out, const char *label, bool colour)
{
	buffer_puts(out, "  ");
	text_style(out, STYLE_HINT, colour);
	buffer_puts(out, label);
	text_style(out, STYLE_PLAIN, colour);
	buffer_puts(out, " ");
}

void text_stop(struct buffer *out, int32_t pid, enum finding_stop stop)
{
	buffer_printf(out,
		      "process %d is stopped %s. Debug it with: gdb -p %d (or go on with: ", pid,
		      stop == FINDING_STOPPED_BEFORE_CALL
			      ? "before the faulty call runs"
			      : "after the faulty call, since the stop came later",
		      pid);
	buffer_printf(out, "kill -CONT %d)", pid);
}

void text_finding_body(struct buffer *out, const struct finding *finding, enum finding_stop stop,
		       bool colour)
{
	text_stack(out, finding->stack);
	text_history(out, &finding->history, &finding->actor, finding->time, colour);
	if (finding->crash)
		put_crash(out, finding->crash, finding->time, colour);
	if (finding->hint) {
		put_label(out, "hint:", colour);
		text_printf(out, "%s", finding->hint);
		buffer_puts(out, "\n");
	}
	if (stop != FINDING_NOT_STOPPED) {
		put_label(out, "stopped:", colour);
		text_stop(out, finding->actor.pid, stop);
		buffer_puts(out, "\n");
	}
}

/* `handles`: what a process holds now, and which call each of its threads is in. */
#include "base/clock.h"
#include "cli/cli.h"
#include "cli/client_link.h"
#include "record/output.h"
#include "report/text.h"

#include <inttypes.h>

struct display {
	struct output output;
	bool json;
	bool colour;
	struct buffer body; /* a process's totals come last, but are shown first */
	struct json_parser errors;
};

static const char *text_of(struct display *display, struct json *line, const char *key)
{
	return json_string(&display->errors, json_take(line, key));
}

static uint64_t number_of(struct display *display, struct json *line, const char *key)
{
	return json_number(&display->errors, json_take(line, key));
}

static void show_call(struct display *display, struct json *line, const struct finding *parts)
{
	const struct step *call = parts->history.steps;
	struct buffer *out = &display->body;

	if (!parts->history.count)
		return;
	buffer_printf(out, "\nthread %d", call->actor.tid);
	if (call->actor.thread)
		text_printf(out, " (%s)", call->actor.thread);
	text_printf(out, " has been in %s", call->fn ? call->fn : "a call");
	if (call->has_handle)
		buffer_printf(out, " on 0x%" PRIx64, call->handle);
	buffer_puts(out, " for ");
	text_duration(out, number_of(display, line, "duration_ns"));
	buffer_puts(out, "\n");
	text_stack(out, call->stack);
}

static void show_handle(struct display *display, struct json *line, const struct finding *parts)
{
	const char *type = text_of(display, line, "handle_type");
	const char *blocker = text_of(display, line, "blocker");
	struct buffer *out = &display->body;

	buffer_puts(out, "\n");
	text_printf(out, "%s 0x%" PRIx64, type ? type : "handle", parts->handle);
	buffer_puts(out, "\n");
	if (blocker) {
		text_printf(out, "  would block a checkpoint: %s", blocker);
		buffer_puts(out, "\n");
	}
	text_history(out, &parts->history, &parts->actor, utc_ns(), display->colour);
}

static void show_count(struct buffer *out, const char *before, uint64_t count, const char *noun)
{
	buffer_printf(out, "%s%" PRIu64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

static void show_process(struct display *display, struct json *line, const struct finding *parts)
{
	uint64_t omitted = number_of(display, line, "omitted");
	struct buffer *out = &display->output.text;

	text_process(out, &parts->actor);
	show_count(out, ": ", number_of(display, line, "handles"), "live handle");
	show_count(out, ", ", number_of(display, line, "blockers"), "checkpoint blocker");
	show_count(out, ", ", number_of(display, line, "in_flight"), "call");
	buffer_puts(out, " in flight\n");
	if (!json_flag(&display->errors, json_take(line, "complete")))
		buffer_puts(out, "  it was not seen from its start, so it may hold more\n");
	buffer_append(out, display->body.data, display->body.length);
	display->body.length = 0;
	if (omitted)
		buffer_printf(out, "\nand %" PRIu64 " more, which are not listed\n", omitted);
}

static void show_line(void *context, const char *text, struct json *line)
{
	struct display *display = context;
	const char *type = text_of(display, line, "type");
	struct finding *parts;

	if (display->json) {
		buffer_printf(&display->output.text, "%s\n", text);
		return;
	}
	parts = finding_parts_from_json(line);
	if (parts && strcmp(type, "in_flight") == 0)
		show_call(display, line, parts);
	else if (parts && strcmp(type, "handle") == 0)
		show_handle(display, line, parts);
	else if (parts && strcmp(type, "holdings") == 0)
		show_process(display, line, parts);
	finding_free(parts);
}

int command_handles(const struct cli_options *options)
{
	struct request request = { .type = REQUEST_HANDLES };
	struct display display = { .json = options->session.json };
	const char *path = options->session.output ? options->session.output : "-";
	int error;

	if (!request_set_pids(&request, options->pids, options->pid_count) ||
	    output_open(&display.output, path, "the list") < 0)
		return EXIT_TOOL_FAILURE;
	display.colour = text_wants_colour(display.output.fd);
	error = client_link_ask(&request, show_line, &display);
	buffer_free(&display.body);
	return output_close(&display.output) < 0 || error ? EXIT_TOOL_FAILURE : 0;
}

/* `findings`: what gpuhandled has found in this user's processes, also in those that have ended. */
#include "cli/cli.h"
#include "cli/client_link.h"
#include "record/decoder.h"
#include "report/printer.h"
#include "report/suppress.h"

#include <unistd.h>

struct recall {
	const struct session_options *options;
	struct suppressions *suppressions;
	struct record_decoder *decoder;
	struct printer *printer;
	struct summary summary;
};

static void show_loss(void *context, const struct event *event)
{
	struct recall *recall = context;

	if (event->type != EVENT_LOSS)
		return;
	recall->summary.lost += event->loss.count;
	printer_event(recall->printer, event);
}

static void show_line(void *context, const char *text, struct json *line)
{
	struct finding *finding = finding_from_json(line);
	struct recall *recall = context;

	if (!finding) {
		record_decode_text(recall->decoder, text, strlen(text),
				   &(struct event_sink){ show_loss, recall });
		return;
	}
	if (recall->options->error_kinds & 1U << finding->kind)
		finding->warning = false;
	if (suppressions_match(recall->suppressions, finding)) {
		recall->summary.suppressed++;
	} else {
		recall->summary.findings++;
		recall->summary.errors += !finding->warning;
		printer_finding(recall->printer, finding, FINDING_NOT_STOPPED);
	}
	finding_free(finding);
}

static int ask(struct recall *recall, const struct request *request)
{
	const struct session_options *options = recall->options;
	struct printer_options printer = {
		.path = options->output, .fd = STDOUT_FILENO, .json = options->json, .gather = true
	};
	int error = printer_open(&printer, &recall->printer);
	int unwritten;

	if (error)
		return error;
	recall->decoder = record_decoder_new(options->api);
	error = client_link_ask(request, show_line, recall);
	record_decoder_free(recall->decoder);
	unwritten = printer_close(recall->printer, error ? NULL : &recall->summary);
	return error ? error : unwritten;
}

int command_findings(const struct cli_options *options)
{
	struct request request = { .type = REQUEST_FINDINGS };
	struct recall recall = { .options = &options->session };
	const char *job = options->job ? options->job : "";
	int error = 0;

	if (strlen(job) > REQUEST_MAX_JOB) {
		say("a job id has at most %d bytes", REQUEST_MAX_JOB);
		return EXIT_TOOL_FAILURE;
	}
	memcpy(request.job, job, strlen(job));
	if (options->session.suppressions)
		error = suppressions_load(options->session.suppressions, &recall.suppressions);
	if (!error)
		error = ask(&recall, &request);
	suppressions_free(recall.suppressions);
	if (error)
		return EXIT_TOOL_FAILURE;
	return cli_exit_status(options, &(struct session_totals){ .errors = recall.summary.errors },
			       0);
}

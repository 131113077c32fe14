/* The start and the end of a session. */
#include "session/state.h"

#include "session/file_name.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static int refuse_overwrite(const struct session_options *options, const char *option,
			    const char *path)
{
	if (!file_name_same(path, options->restored_from) &&
	    !file_name_same(path, options->suppressions))
		return 0;
	say("%s would overwrite %s, which is to be read; give it another name", option, path);
	return -EINVAL;
}

static int open_printer(struct session *session, const char *path)
{
	const struct session_options *options = &session->options;
	struct printer_options printer = {
		.path = path,
		.fd = options->default_fd,
		.json = options->json,
		.calls = options->calls,
		.gather = options->offline,
		.progress = &session->progress,
	};

	return path || options->default_fd >= 0 ? printer_open(&printer, &session->printer) : 0;
}

static int open_recorder(struct session *session, const char *path, const char *report)
{
	bool report_on_stdout =
		report ? strcmp(report, "-") == 0 : session->options.default_fd == STDOUT_FILENO;

	if (strcmp(path, "-") == 0 ? report_on_stdout : file_name_same(path, report)) {
		say("the report and the recording would both go to %s; give -o another name",
		    strcmp(path, "-") == 0 ? "standard output" : path);
		return -EINVAL;
	}
	return record_writer_open(path, &session->recorder);
}

static int open_outputs(struct session *session)
{
	const struct session_options *options = &session->options;
	char *report =
		options->output ? file_name_expand(options->output, options->named_pid) : NULL;
	char *record =
		options->record ? file_name_expand(options->record, options->named_pid) : NULL;
	int error = (options->output && !report) || (options->record && !record) ? -EINVAL : 0;

	if (!error)
		error = refuse_overwrite(options, "-o", report);
	if (!error)
		error = refuse_overwrite(options, "--record", record);
	if (!error)
		error = open_printer(session, report);
	if (!error && record)
		error = open_recorder(session, record, report);
	free(report);
	free(record);
	return error;
}

static int load_history(struct session *session)
{
	const struct session_options *options = &session->options;
	struct event_sink past = { session_past_event, session };
	int error;

	session->restored = restored_load(options->api, options->restored_from, &past, &error);
	/* A replay can be run again with the right name. A restore must not fail for our sake. */
	return options->offline && error != -EINVAL ? error : 0;
}

/* Returns whether something could not be written. */
static bool release(struct session *session, const struct summary *summary)
{
	bool failed = session->recorder && record_writer_close(session->recorder) < 0;

	if (session->printer && printer_close(session->printer, summary) < 0)
		failed = true;
	hash_counts_clear(&session->past_processes);
	restored_free(session->restored);
	if (session->cluster)
		cluster_free(session->cluster);
	checker_free(session->checker);
	repeats_free(session->repeats);
	suppressions_free(session->suppressions);
	free(session);
	return failed;
}

static void tell_overflow(const struct actor *process, size_t limit)
{
	say("process %d went past the limit of %zu handles, so those that it had are forgotten and "
	    "faults on them are missed; if it leaks them, --leaks on a shorter run shows where",
	    process->pid, limit);
}

int session_open(const struct session_options *options, struct session **result)
{
	struct session *session = must_calloc(1, sizeof(*session));
	struct checker_options checker = {
		.api = options->api,
		.findings = { session_finding, session },
		.leaks = options->leaks,
		.suspect = options->suspect ? session_suspect : NULL,
		.suspect_context = session,
		.overflow = tell_overflow,
	};
	int error = 0;

	session->options = *options;
	session->checker = checker_new(&checker);
	session->repeats = repeats_new();
	if (options->suppressions)
		error = suppressions_load(options->suppressions, &session->suppressions);
	if (!error)
		error = open_outputs(session);
	if (!error && options->restored_from)
		error = load_history(session);
	if (error)
		release(session, NULL);
	else
		*result = session;
	return error;
}

void session_close(struct session *session, struct session_totals *totals)
{
	const struct summary *summary = &session->summary;
	struct session_totals sums;

	session->closing = true;
	checker_finish(session->checker);
	if (session->cluster)
		cluster_finish(session->cluster);
	sums = (struct session_totals){
		.calls = summary->calls,
		.lost = summary->lost,
		.findings = summary->findings,
		.errors = summary->errors,
		.suppressed = summary->suppressed,
		.repeats = summary->repeats,
		.libraries = session->libraries,
	};
	/* "No findings" would mislead where nothing could be read. */
	sums.output_failed = release(session, session->read_nothing ? NULL : summary);
	if (totals)
		*totals = sums;
}

#include "report/page/input.h"

#include "record/lines.h"
#include "report/finding_json.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct reading {
	struct digest *digest;
	struct session *session; /* NULL while output is read */
	uint64_t calls;
};

static bool has_type(const char *line, const char *type)
{
	const char *at = strstr(line, "\"type\"");

	if (!at)
		return false;
	at += strlen("\"type\"");
	at += strspn(at, " :");
	return *at == '"' && strncmp(at + 1, type, strlen(type)) == 0 &&
	       at[1 + strlen(type)] == '"';
}

/*
 * The calls that --calls prints look like a recording's, but are too few to check: that could
 * accuse a correct program. A pipe cannot be read twice, and passes for a recording.
 */
static bool is_output(const char *path)
{
	struct line_reader *reader;
	enum line_status status;
	struct line line;
	struct stat file;
	bool output = false;
	int fd;

	if (strcmp(path, "-") == 0 || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	reader = line_reader_new(fd, RECORD_MAX_LINE);
	while (!output && (status = line_reader_next(reader, &line)) <= LINE_TOO_LONG) {
		if (status == LINE_TOO_LONG)
			continue;
		if (has_type(line.text, "process"))
			break;
		output = has_type(line.text, "finding") || has_type(line.text, "summary");
	}
	line_reader_free(reader);
	close(fd);
	return output;
}

static void take_finding(void *context, const struct finding *finding)
{
	struct digest *digest = context;

	faults_add(digest->faults, finding);
	if (digest->trace)
		perfetto_finding(digest->trace, finding);
}

static void take_past_event(void *context, const struct event *event)
{
	struct reading *reading = context;

	if (reading->session)
		session_past_event(reading->session, event);
}

/* The trace comes first, since a finding with no time is placed at the latest event. */
static void take_event(void *context, const struct event *event)
{
	struct reading *reading = context;
	struct digest *digest = reading->digest;
	struct checker_totals held;

	if (digest->trace)
		perfetto_event(digest->trace, event);
	if (reading->session) {
		session_event(reading->session, event);
		checker_totals(session_checker(reading->session), &held);
		reading->calls += event_starts_call(event);
		if (reading->calls)
			series_add(&digest->series, event->time, reading->calls, &held);
		if (digest->trace)
			perfetto_totals(digest->trace, &held);
	}
	backdrop_event(&digest->backdrop, digest->faults, event);
}

static void take_summary(struct session_totals *totals, struct json *line)
{
	struct json_parser errors = { 0 };

	totals->calls += json_number(&errors, json_take(line, "calls"));
	totals->lost += json_number(&errors, json_take(line, "lost"));
	totals->suppressed += json_number(&errors, json_take(line, "suppressed"));
	totals->repeats += json_number(&errors, json_take(line, "repeats"));
}

static bool take_output_line(void *context, const char *type, struct json *line)
{
	struct digest *digest = context;
	struct finding *finding;

	if (strcmp(type, "summary") == 0) {
		take_summary(&digest->totals, line);
		return true;
	}
	if (strcmp(type, "finding") != 0)
		return strcmp(type, "group") == 0;
	finding = finding_from_json(line);
	if (!finding) {
		digest->reading.bad_lines++;
		return false;
	}
	take_finding(digest, finding);
	finding_free(finding);
	return true;
}

static int read_files(struct reading *reading, const struct api *api, const char **paths,
		      size_t count)
{
	struct record_read_totals *all = &reading->digest->reading, totals = { 0 };
	const struct record_read_options options = {
		.api = api,
		.sink = { take_event, reading },
		.past = { take_past_event, reading },
		.other = take_output_line,
		.other_context = reading->digest,
		.progress = true,
	};
	int error = count ? record_read_files(&options, paths, count, &totals) : 0;

	all->skipped += totals.skipped;
	all->bad_lines += totals.bad_lines;
	all->cut_off |= totals.cut_off;
	return error;
}

static int check_recordings(struct digest *digest, const struct session_options *checks,
			    const char **paths, size_t count)
{
	struct session_options options = *checks;
	struct reading reading = { .digest = digest };
	struct session_totals totals;
	int error;

	options.output = NULL;
	options.default_fd = -1;
	options.finding_observer = (struct finding_sink){ take_finding, digest };
	error = session_open(&options, &reading.session);
	if (error)
		return error;
	error = read_files(&reading, options.api, paths, count);
	session_close(reading.session, &totals);
	digest->totals.calls += totals.calls;
	digest->totals.lost += totals.lost;
	digest->totals.suppressed += totals.suppressed;
	digest->totals.repeats += totals.repeats;
	return error;
}

int digest_files(struct digest *digest, const struct session_options *checks, char *const *paths,
		 size_t count)
{
	const char **recordings = must_calloc(count, sizeof(*recordings));
	const char **outputs = must_calloc(count, sizeof(*outputs));
	size_t recording_count = 0, output_count = 0;
	int error;

	for (size_t i = 0; i < count; i++) {
		if (is_output(paths[i]))
			outputs[output_count++] = paths[i];
		else
			recordings[recording_count++] = paths[i];
	}
	error = check_recordings(digest, checks, recordings, recording_count);
	if (!error)
		error = read_files(&(struct reading){ .digest = digest }, checks->api, outputs,
				   output_count);
	digest->totals.errors = faults_totals(digest->faults).errors;
	free(recordings);
	free(outputs);
	return error;
}

/* gpuhandle-trace report: recordings as a page, a Perfetto trace or a SARIF log. */
#include "cli/cli.h"

#include "report/page/input.h"
#include "report/page/sarif.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file is written under another name and then renamed, so a failure leaves the old one whole. */
struct destination {
	struct output output;
	const char *path;
	char *draft; /* NULL for a pipe, a device or a link, which is written to directly */
};

static int destination_open(const struct cli_options *options, struct destination *to)
{
	const char *path = options->session.output ? options->session.output : "-";
	struct stat file;
	mode_t mask;
	int fd;

	if (!options->session.output && isatty(STDOUT_FILENO)) {
		say("report writes a file; name one with -o, as in -o report.html");
		return -EINVAL;
	}
	mask = umask(0);
	umask(mask);
	if (lstat(path, &file) != 0)
		file.st_mode = S_IFREG | (0666 & ~mask);
	if (strcmp(path, "-") == 0 || !S_ISREG(file.st_mode))
		return output_open(&to->output, path, "the report");

	to->path = path;
	to->draft = must_format("%s.XXXXXX", path);
	fd = mkstemp(to->draft);
	if (fd < 0) {
		say("cannot write %s: %s; give -o a name in a folder that you can write to", path,
		    strerror(errno));
		free(to->draft);
		return -EINVAL;
	}
	fchmod(fd, file.st_mode & 0777);
	output_use_fd(&to->output, fd, path, "the report");
	to->output.owns_fd = true;
	return 0;
}

static int destination_close(struct destination *to, int error)
{
	int closing;

	if (error)
		to->output.text.length = 0;
	closing = output_close(&to->output);
	error = error ? error : closing;
	if (to->draft && !error && rename(to->draft, to->path) != 0) {
		error = -errno;
		say("cannot replace %s: %s; give -o another name", to->path, strerror(errno));
	}
	if (to->draft && error)
		unlink(to->draft);
	free(to->draft);
	return error;
}

static char *title_of(const struct cli_options *options)
{
	const char *first = options->operands[0];

	first = strcmp(first, "-") == 0 ? "standard input" : basename(first);
	if (options->operand_count == 1)
		return must_strdup(first);
	return must_format("%s and %zu more", first, options->operand_count - 1);
}

static void write_page(struct buffer *out, const struct cli_options *options,
		       const struct digest *digest)
{
	char *title = title_of(options);
	char *bad = must_format("Lines that could not be read, and were left out: %" PRIu64 ".",
				digest->reading.bad_lines);
	const struct page page = {
		.title = title,
		.notes = { digest->reading.bad_lines ? bad : NULL,
			   digest->reading.cut_off ? "The input is cut off at its end." : NULL },
		.calls = digest->totals.calls,
		.lost = digest->totals.lost,
		.suppressed = digest->totals.suppressed,
		.repeats = digest->totals.repeats,
		.findings = faults_totals(digest->faults),
		.faults = digest->faults,
		.backdrop = &digest->backdrop,
		.series = &digest->series,
	};

	page_to_html(out, &page);
	free(bad);
	free(title);
}

static void write_sarif(struct buffer *out, const struct digest *digest)
{
	char *root = getcwd(NULL, 0);

	sarif_write(out, digest->faults, root);
	if (faults_overflowed(digest->faults))
		say("the log has only the first %d distinct faults of a kind; replay prints "
		    "them all",
		    FAULT_LIMIT);
	free(root);
}

static int write_report(const struct cli_options *options, const char *format,
			struct destination *to, struct session_totals *totals)
{
	struct digest *digest = must_calloc(1, sizeof(*digest));
	int error;

	digest->faults = faults_new();
	if (strcmp(format, "perfetto") == 0)
		digest->trace = perfetto_new(&to->output);
	error = digest_files(digest, &options->session, options->operands, options->operand_count);
	if (digest->trace)
		perfetto_finish(digest->trace);
	else if (!error && strcmp(format, "sarif") == 0)
		write_sarif(&to->output.text, digest);
	else if (!error)
		write_page(&to->output.text, options, digest);
	*totals = digest->totals;
	faults_free(digest->faults);
	backdrop_free(&digest->backdrop);
	free(digest);
	return error;
}

int command_report(const struct cli_options *options)
{
	const char *format = options->format ? options->format : "html";
	struct destination to = { 0 };
	struct session_totals totals;

	if (destination_open(options, &to) != 0 ||
	    destination_close(&to, write_report(options, format, &to, &totals)) != 0)
		return EXIT_TOOL_FAILURE;
	return cli_exit_status(options, &totals, 0);
}

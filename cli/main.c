#include "options.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static int (*const commands[COMMAND_COUNT])(const struct cli_options *options) = {
	[COMMAND_TRACE] = command_trace,       [COMMAND_REPLAY] = command_replay,
	[COMMAND_CRIU] = command_criu,         [COMMAND_HANDLES] = command_handles,
	[COMMAND_FINDINGS] = command_findings, [COMMAND_REPORT] = command_report,
	[COMMAND_EXPLAIN] = command_explain,   [COMMAND_DOCTOR] = command_doctor,
};

static void do_nothing(int signal)
{
	(void)signal;
}

/*
 * A closed pipe or a file size limit is to fail a write, not to end the tracer. Unlike SIG_IGN, a
 * handler does not pass to a launched command.
 */
static void survive(int signal)
{
	struct sigaction action;

	if (sigaction(signal, NULL, &action) < 0 || action.sa_handler != SIG_DFL)
		return;
	action = (struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART };
	sigaction(signal, &action, NULL);
}

static int run(struct command_line *line)
{
	struct api *api;
	int status;

	if (line->given & 1U << OPTION_HELP) {
		print_help(stdout, line->command);
		return EXIT_SUCCESS;
	}
	if (line->given & 1U << OPTION_VERSION) {
		puts("gpuhandle-trace " VERSION);
		return EXIT_SUCCESS;
	}
	survive(SIGPIPE);
	survive(SIGXFSZ);
	api = api_load();
	line->options.session.api = line->options.tracer.api = api;
	status = commands[line->command](&line->options);
	api_free(api);
	return status;
}

int main(int argc, char **argv)
{
	struct command_line line;
	const char *criu_stage = getenv("CRTOOLS_SCRIPT_ACTION");
	int status;

	if (argc == 1 && criu_stage) {
		survive(SIGPIPE);
		survive(SIGXFSZ);
		return criu_action(criu_stage);
	}
	status = command_line_parse(&line, argc, argv) ? run(&line) : EXIT_TOOL_FAILURE;
	command_line_free(&line);
	if (fflush(stdout) != 0 && errno != EPIPE) {
		say("cannot write to standard output: %s", strerror(errno));
		return EXIT_TOOL_FAILURE;
	}
	return status;
}

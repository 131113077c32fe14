/* gpuhandle-trace replay: the same checks as a live run, on recordings. */
#include "cli.h"

int command_replay(const struct cli_options *options)
{
	struct session_totals totals;
	struct session *session;
	int error;

	if (session_open(&options->session, &session) < 0)
		return EXIT_TOOL_FAILURE;
	error = session_replay(session, (const char *const *)options->operands,
			       options->operand_count);
	session_close(session, &totals);
	if (error || totals.output_failed)
		return EXIT_TOOL_FAILURE;
	return cli_exit_status(options, &totals, 0);
}

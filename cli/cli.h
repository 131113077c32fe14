/* The command line, parsed, and the subcommands. Each returns the program's exit status. */
#pragma once

#include "attach/tracer.h"
#include "session/session.h"

struct cli_options {
	struct session_options session;
	struct tracer_options tracer;
	int32_t *pids;
	size_t pid_count;
	const char *cgroup;
	bool all;
	bool stop_on_fault;
	bool background;
	uint64_t duration_ns; /* 0 for no limit */
	int error_exitcode;   /* -1 if not given */
	const char *job;
	const char *format;
	char **operands; /* the command, the files or the kind; ends with NULL */
	size_t operand_count;
};

int command_trace(const struct cli_options *options);
int command_replay(const struct cli_options *options);
int command_criu(const struct cli_options *options);
int command_handles(const struct cli_options *options);
int command_findings(const struct cli_options *options);
int command_report(const struct cli_options *options);
int command_explain(const struct cli_options *options);
int command_doctor(const struct cli_options *options);
/* The program as criu's action script, at this stage of a dump or restore. */
int criu_action(const char *stage);

/* `status`, unless --error-exitcode applies. */
int cli_exit_status(const struct cli_options *options, const struct session_totals *totals,
		    int status);

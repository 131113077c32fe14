#include "options.h"

#include <string.h>

#define TRACE    (1U << COMMAND_TRACE)
#define REPLAY   (1U << COMMAND_REPLAY)
#define CRIU     (1U << COMMAND_CRIU)
#define HANDLES  (1U << COMMAND_HANDLES)
#define FINDINGS (1U << COMMAND_FINDINGS)
#define REPORT   (1U << COMMAND_REPORT)
#define DOCTOR   (1U << COMMAND_DOCTOR)
#define LIVE     (TRACE | CRIU)
#define CHECKING (LIVE | REPLAY | REPORT)
#define ANY      ((1U << COMMAND_COUNT) - 1)

const struct command_spec command_specs[COMMAND_COUNT] = {
	[COMMAND_TRACE] = { NULL, NULL,
			    "Find misused handles of libcuda, libgdrapi, libfabric and libcxi in a "
			    "running job" },
	[COMMAND_REPLAY] = { "replay", "FILE...",
			     "Check recordings, merged by time; - is standard input" },
	[COMMAND_CRIU] = { "criu", "-- CRIU_ARG...",
			   "Run criu dump or restore, tracing across it" },
	[COMMAND_HANDLES] = { "handles", "-p PID",
			      "List live handles, and what would block a checkpoint" },
	[COMMAND_FINDINGS] = { "findings", "",
			       "List the daemon's past findings, also of a job that has ended" },
	[COMMAND_REPORT] = { "report", "FILE... -o OUT.html",
			     "Make one self-contained page from recordings" },
	[COMMAND_EXPLAIN] = { "explain", "[KIND]",
			      "Say what a kind of finding means, and how to fix it" },
	[COMMAND_DOCTOR] = { "doctor", "",
			     "Say what this machine and process allow, and how to fix each gap" },
};

const struct option_spec option_specs[OPTION_COUNT] = {
	[OPTION_PID] = { "pid", 'p', "PID[,PID...]", TRACE | HANDLES | DOCTOR,
			 "a running process; may repeat" },
	[OPTION_CGROUP] = { "cgroup", 0, "PATH", TRACE, "every process of a job or container" },
	[OPTION_ALL] = { "all", 0, NULL, TRACE, "every process that maps a watched library" },
	[OPTION_JOB] = { "job", 0, "ID", FINDINGS, "only the findings of this job" },
	[OPTION_DURATION] = { "duration", 0, "SECONDS", LIVE, "detach after this long" },
	[OPTION_BACKGROUND] = { "background", 0, NULL, CRIU,
				"return when criu does, and go on tracing" },
	[OPTION_OUTPUT] = { "output", 'o', "FILE", CHECKING | HANDLES | FINDINGS,
			    "where the report goes" },
	[OPTION_JSON] = { "json", 0, NULL, LIVE | REPLAY | HANDLES | FINDINGS,
			  "JSON Lines instead of text" },
	[OPTION_FORMAT] = { "format", 0, "html|perfetto|sarif", REPORT,
			    "what to write; html is the default" },
	[OPTION_RECORD] = { "record", 0, "FILE", LIVE | REPLAY, "also write a recording" },
	[OPTION_CALLS] = { "calls", 0, NULL, LIVE | REPLAY, "also print each call" },
	[OPTION_LEAKS] = { "leaks", 0, NULL, CHECKING, "at exit, report handles never released" },
	[OPTION_SUPPRESSIONS] = { "suppressions", 0, "FILE", CHECKING | FINDINGS,
				  "findings to leave out" },
	[OPTION_ERROR_ON] = { "error-on", 0, "KIND[,KIND...]", CHECKING | FINDINGS,
			      "treat these kinds as errors" },
	[OPTION_ERROR_EXITCODE] = { "error-exitcode", 0, "N", CHECKING | FINDINGS,
				    "exit with N if there was an error" },
	[OPTION_ON_FAULT] = { "on-fault", 0, "report|stop", LIVE,
			      "stop: leave the process stopped, for a debugger" },
	[OPTION_RESTORED_FROM] = { "restored-from", 0, "FILE", CHECKING,
				   "recording or state file of the earlier process" },
	[OPTION_MAX_SKEW] = { "max-skew", 0, "SECONDS", REPLAY | REPORT,
			      "how far the hosts' clocks may differ (10)" },
	[OPTION_STACKS] = { "stacks", 0, "auto|full", LIVE,
			    "full: keep the whole stack of every handle" },
	[OPTION_PROBES] = { "probes", 0, "safe|full", LIVE,
			    "full: also probes that rule out a checkpoint" },
	[OPTION_ALL_RESULTS] = { "all-results", 0, NULL, LIVE,
				 "also watch the result of copies and launches" },
	[OPTION_SKIP] = { "skip", 0, "GLOB[,GLOB...]", LIVE, "functions to leave unwatched" },
	[OPTION_BUFFER] = { "buffer", 0, "MIB", LIVE, "size of the kernel's event buffer" },
	[OPTION_HELP] = { "help", 'h', NULL, ANY, "show this help" },
	[OPTION_VERSION] = { "version", 'V', NULL, ANY, "show the version" },
};

static void print_option(FILE *out, const struct option_spec *option)
{
	char form[64];

	snprintf(form, sizeof(form), "--%s %s", option->name,
		 option->argument ? option->argument : "");
	if (option->letter)
		fprintf(out, "  -%c, %-28s %s\n", option->letter, form, option->summary);
	else
		fprintf(out, "      %-28s %s\n", form, option->summary);
}

static void print_main_usage(FILE *out)
{
	fputs("Usage: gpuhandle-trace [OPTIONS] -p PID[,PID...]      attach to running processes\n"
	      "       gpuhandle-trace [OPTIONS] -- COMMAND [ARG...]  launch and trace a command\n"
	      "       gpuhandle-trace [OPTIONS] --cgroup PATH        trace a job or container\n"
	      "       gpuhandle-trace [OPTIONS] --all                trace the whole machine\n"
	      "       gpuhandle-trace SUBCOMMAND [--help] ...\n",
	      out);
	fprintf(out, "\n%s.\n\nSubcommands:\n", command_specs[COMMAND_TRACE].summary);
	for (int i = COMMAND_TRACE + 1; i < COMMAND_COUNT; i++)
		fprintf(out, "  %-9s %s\n", command_specs[i].name, command_specs[i].summary);
}

void print_help(FILE *out, enum command_id command)
{
	const struct command_spec *spec = &command_specs[command];

	if (command == COMMAND_TRACE)
		print_main_usage(out);
	else
		fprintf(out, "Usage: gpuhandle-trace %s [OPTIONS]%s%s\n\n%s.\n", spec->name,
			*spec->arguments ? " " : "", spec->arguments, spec->summary);
	fputs("\nOptions:\n", out);
	for (int i = 0; i < OPTION_COUNT; i++)
		if (option_specs[i].commands & 1U << command)
			print_option(out, &option_specs[i]);
	if (option_specs[OPTION_RECORD].commands & 1U << command)
		fputs("\nIn the names for -o and --record, %h is the host, %p the PID, %r the "
		      "rank\n"
		      "and %j the job.\n",
		      out);
	if (command == COMMAND_TRACE)
		fputs("\nThe exit status is that of COMMAND, or else 0. It is 125 if the tool "
		      "fails, 126\n"
		      "if COMMAND cannot be run, and 127 if it is not found.\n",
		      out);
}

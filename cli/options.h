/* The commands and options that there are, and how a command line is read. */
#pragma once

#include "cli.h"

#include <stdio.h>

enum command_id {
	COMMAND_TRACE,
	COMMAND_REPLAY,
	COMMAND_CRIU,
	COMMAND_HANDLES,
	COMMAND_FINDINGS,
	COMMAND_REPORT,
	COMMAND_EXPLAIN,
	COMMAND_DOCTOR,
	COMMAND_COUNT,
};

enum option_id {
	OPTION_PID,
	OPTION_CGROUP,
	OPTION_ALL,
	OPTION_JOB,
	OPTION_DURATION,
	OPTION_BACKGROUND,
	OPTION_OUTPUT,
	OPTION_JSON,
	OPTION_FORMAT,
	OPTION_RECORD,
	OPTION_CALLS,
	OPTION_LEAKS,
	OPTION_SUPPRESSIONS,
	OPTION_ERROR_ON,
	OPTION_ERROR_EXITCODE,
	OPTION_ON_FAULT,
	OPTION_RESTORED_FROM,
	OPTION_MAX_SKEW,
	OPTION_STACKS,
	OPTION_PROBES,
	OPTION_ALL_RESULTS,
	OPTION_SKIP,
	OPTION_BUFFER,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
};

struct command_spec {
	const char *name; /* NULL for tracing, which is the default */
	const char *arguments;
	const char *summary;
};

struct option_spec {
	const char *name;
	char letter;          /* 0 if it has no short form */
	const char *argument; /* NULL if it takes none; a|b lists the only choices */
	unsigned commands;    /* a bit for each that takes it */
	const char *summary;
};

extern const struct command_spec command_specs[COMMAND_COUNT];
extern const struct option_spec option_specs[OPTION_COUNT];

/* A parsed command line. It points into argv, and owns its arrays until command_line_free(). */
struct command_line {
	enum command_id command;
	uint32_t given; /* a bit for each option */
	struct cli_options options;
	char *skip; /* every --skip, joined */
};

/* On bad usage these two have told the user what is wrong, and return false. */
bool command_line_parse(struct command_line *line, int argc, char **argv);
bool command_line_set(struct command_line *line, enum option_id option, const char *value);
void command_line_free(struct command_line *line);

void print_help(FILE *out, enum command_id command);

/* The shape of a command line: its command, options and operands, and whether they go together. */
#include "options.h"

#include "session/file_name.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPERAND    1   /* what getopt returns for one, given the leading '-' */
#define FIRST_LONG 256 /* past any letter */

static bool has(const struct command_line *line, enum option_id option)
{
	return line->given & 1U << option;
}

static void describe_options(struct option *longs, char *letters)
{
	letters = stpcpy(letters, "-:");
	for (int i = 0; i < OPTION_COUNT; i++) {
		const struct option_spec *spec = &option_specs[i];

		longs[i] =
			(struct option){ spec->name, spec->argument != NULL, NULL, FIRST_LONG + i };
		if (spec->letter)
			letters +=
				sprintf(letters, "%c%s", spec->letter, spec->argument ? ":" : "");
	}
	longs[OPTION_COUNT] = (struct option){ 0 };
}

/* The option that a code of getopt's stands for, or -1. */
static int option_of(int code)
{
	for (int i = 0; code && i < OPTION_COUNT; i++)
		if (code == FIRST_LONG + i || code == option_specs[i].letter)
			return i;
	return -1;
}

static bool reject_option(int code, const char *argument)
{
	int option = option_of(optopt);

	if (option >= 0 && code == ':')
		say("%s needs a value: %s", argument, option_specs[option].argument);
	else if (option >= 0)
		say("--%s takes no value", option_specs[option].name);
	else if (optopt)
		say("unknown option -%c; see gpuhandle-trace --help", optopt);
	else
		say("unknown or ambiguous option %s; see gpuhandle-trace --help", argument);
	return false;
}

static bool take_word(struct command_line *line, char *word)
{
	if (line->command != COMMAND_TRACE) {
		line->options.operands[line->options.operand_count++] = word;
		return true;
	}
	for (int i = COMMAND_TRACE + 1; i < COMMAND_COUNT; i++) {
		if (strcmp(word, command_specs[i].name) == 0) {
			line->command = i;
			return true;
		}
	}
	if (strcmp(word, "help") == 0)
		return command_line_set(line, OPTION_HELP, NULL);
	if (word[0] && word[strspn(word, "0123456789")] == '\0')
		say("unknown command \"%s\"; to attach to processes, use -p PID[,PID...]", word);
	else
		say("unknown command \"%s\"; to launch a program, use gpuhandle-trace -- %s", word,
		    word);
	return false;
}

static bool read_arguments(struct command_line *line, int argc, char **argv)
{
	struct cli_options *options = &line->options;
	struct option longs[OPTION_COUNT + 1];
	char letters[2 * OPTION_COUNT + sizeof("-:")];
	int code;

	describe_options(longs, letters);
	while ((code = getopt_long(argc, argv, letters, longs, NULL)) != -1) {
		if (code != OPERAND && option_of(code) < 0)
			return reject_option(code, argv[optind - 1]);
		if (code == OPERAND ? !take_word(line, optarg)
				    : !command_line_set(line, option_of(code), optarg))
			return false;
		/* From `criu dump` on, the options are criu's, with or without a -- before. */
		if (line->command == COMMAND_CRIU && options->operand_count)
			break;
	}
	while (optind < argc)
		options->operands[options->operand_count++] = argv[optind++];
	return true;
}

static bool options_apply(const struct command_line *line)
{
	const char *command = command_specs[line->command].name;

	for (int i = 0; i < OPTION_COUNT; i++) {
		if (!has(line, i) || (option_specs[i].commands & 1U << line->command))
			continue;
		if (command)
			say("--%s does not apply to %s; see gpuhandle-trace %s --help",
			    option_specs[i].name, command, command);
		else
			say("--%s does not apply to tracing; see gpuhandle-trace --help",
			    option_specs[i].name);
		return false;
	}
	return true;
}

static const char *trace_problem(const struct cli_options *options)
{
	int targets = (options->pid_count > 0) + (options->operand_count > 0) +
		      (options->cgroup != NULL) + options->all;

	if (targets == 0)
		return "nothing to trace: give -p PID, -- COMMAND, --cgroup PATH or --all";
	return targets > 1 ? "give only one of -p, -- COMMAND, --cgroup and --all" : NULL;
}

static const char *operand_problem(const struct command_line *line)
{
	const struct cli_options *options = &line->options;
	size_t count = options->operand_count;

	switch (line->command) {
	case COMMAND_TRACE:
		return trace_problem(options);
	case COMMAND_REPLAY:
	case COMMAND_REPORT:
		return count ? NULL : "name a recording, or - for standard input";
	case COMMAND_CRIU:
		return count ? NULL : "give criu's own arguments after --, such as -- dump -t PID";
	case COMMAND_HANDLES:
		return options->pid_count && !count ? NULL : "name the process with -p PID";
	case COMMAND_FINDINGS:
		return count ? "findings takes no operand; name a job with --job ID" : NULL;
	case COMMAND_EXPLAIN:
		return count > 1 ? "explain takes one kind at a time" : NULL;
	default:
		return count ? "doctor takes no operand; name a process with -p PID" : NULL;
	}
}

static bool spares_inputs(const struct cli_options *options)
{
	for (size_t i = 0; i < options->operand_count; i++) {
		const char *input = options->operands[i];

		if (strcmp(input, "-") == 0)
			input = "/dev/stdin";
		if (file_name_same(input, options->session.output) ||
		    file_name_same(input, options->session.record)) {
			say("the output would overwrite %s, which is to be read; give it another "
			    "name",
			    input);
			return false;
		}
	}
	return true;
}

/* A command that we run keeps standard output for itself. */
static bool launches(const struct command_line *line)
{
	return line->command == COMMAND_CRIU ||
	       (line->command == COMMAND_TRACE && line->options.operand_count);
}

bool command_line_parse(struct command_line *line, int argc, char **argv)
{
	struct cli_options *options = &line->options;
	const char *problem, *command;

	*line = (struct command_line){ .options.error_exitcode = -1 };
	options->operands = must_calloc((size_t)argc + 1, sizeof(*options->operands));
	if (!read_arguments(line, argc, argv))
		return false;
	if (has(line, OPTION_HELP) || has(line, OPTION_VERSION))
		return true;
	if (!options_apply(line))
		return false;
	problem = operand_problem(line);
	command = command_specs[line->command].name;
	if (problem) {
		say("%s; see gpuhandle-trace %s%s--help", problem, command ? command : "",
		    command ? " " : "");
		return false;
	}
	options->session.default_fd = launches(line) ? STDERR_FILENO : STDOUT_FILENO;
	options->session.named_pid = options->pid_count ? options->pids[0] : 0;
	options->session.offline =
		line->command == COMMAND_REPLAY || line->command == COMMAND_REPORT;
	return !options->session.offline || spares_inputs(options);
}

void command_line_free(struct command_line *line)
{
	free(line->options.operands);
	free(line->options.pids);
	free(line->skip);
}

int cli_exit_status(const struct cli_options *options, const struct session_totals *totals,
		    int status)
{
	return options->error_exitcode >= 0 && totals->errors ? options->error_exitcode : status;
}

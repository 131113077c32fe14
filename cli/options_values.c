/* What each option's value means. */
#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BUFFER_MIB 2048
#define MAX_SECONDS    1e9

static bool parse_integer(const char *text, long least, long most, long *value)
{
	char *end;

	errno = 0;
	*value = strtol(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno && *value >= least &&
	       *value <= most;
}

static bool set_integer(enum option_id option, const char *text, long least, long most, long *value)
{
	if (parse_integer(text, least, most, value))
		return true;
	say("--%s takes a whole number from %ld to %ld, not \"%s\"", option_specs[option].name,
	    least, most, text);
	return false;
}

static bool set_seconds(enum option_id option, const char *text, uint64_t *ns)
{
	char *end;
	double seconds = strtod(text, &end);

	/* A skew of 0 is taken as 1 ns, since 0 stands for the default. */
	if (end != text && !*end && seconds < MAX_SECONDS &&
	    (seconds > 0 || (seconds == 0 && option == OPTION_MAX_SKEW))) {
		*ns = (uint64_t)(seconds * NS_PER_SECOND);
		*ns += *ns == 0;
		return true;
	}
	say("--%s takes a number of seconds above 0, such as 30 or 0.5, not \"%s\"",
	    option_specs[option].name, text);
	return false;
}

static bool add_pid(struct cli_options *options, const char *text)
{
	long pid;

	if (!parse_integer(text, 1, INT32_MAX, &pid)) {
		say("-p takes process ids, such as 1234 or 1234,1240, not \"%s\"", text);
		return false;
	}
	for (size_t i = 0; i < options->pid_count; i++)
		if (options->pids[i] == pid)
			return true;
	options->pids = must_realloc(options->pids, options->pid_count + 1, sizeof(*options->pids));
	options->pids[options->pid_count++] = (int32_t)pid;
	return true;
}

static bool add_error_kind(struct cli_options *options, const char *name)
{
	int kind = finding_kind_named(name);

	if (kind < 0) {
		say("--error-on: \"%s\" is not a kind of finding; gpuhandle-trace explain lists "
		    "them",
		    name);
		return false;
	}
	options->session.error_kinds |= 1U << kind;
	return true;
}

/* White space separates too, for -p "$(pgrep solver)". */
static bool add_each(struct cli_options *options, const char *list,
		     bool (*add)(struct cli_options *options, const char *item))
{
	static const char separators[] = ", \t\n";
	char *copy = must_strdup(list), *rest, *item = strtok_r(copy, separators, &rest);
	bool good = item || add(options, list);

	for (; good && item; item = strtok_r(NULL, separators, &rest))
		good = add(options, item);
	free(copy);
	return good;
}

static void add_skip(struct command_line *line, const char *globs)
{
	char *joined = line->skip ? must_format("%s,%s", line->skip, globs) : must_strdup(globs);

	free(line->skip);
	line->options.tracer.skip = line->skip = joined;
}

static bool is_choice(const char *choices, const char *value)
{
	for (size_t length; *choices; choices += length + (choices[length] == '|')) {
		length = strcspn(choices, "|");
		if (strlen(value) == length && strncmp(choices, value, length) == 0)
			return true;
	}
	return false;
}

static bool is_acceptable(const struct option_spec *spec, const char *value)
{
	if (!*value)
		say("--%s needs a value: %s", spec->name, spec->argument);
	else if (strchr(spec->argument, '|') && !is_choice(spec->argument, value))
		say("--%s takes %s, not \"%s\"", spec->name, spec->argument, value);
	else if (strncmp(value, "--", 2) == 0)
		say("--%s needs a value (%s) before \"%s\"", spec->name, spec->argument, value);
	else
		return true;
	return false;
}

static void set_flag(struct cli_options *options, enum option_id option)
{
	options->all |= option == OPTION_ALL;
	options->background |= option == OPTION_BACKGROUND;
	options->session.json |= option == OPTION_JSON;
	options->session.calls |= option == OPTION_CALLS;
	options->session.leaks |= option == OPTION_LEAKS;
	options->tracer.all_results |= option == OPTION_ALL_RESULTS || option == OPTION_CALLS;
}

/* The field of an option whose value is kept as it is, or NULL. */
static const char **text_field(struct cli_options *options, enum option_id option)
{
	const char **fields[OPTION_COUNT] = {
		[OPTION_CGROUP] = &options->cgroup,
		[OPTION_JOB] = &options->job,
		[OPTION_FORMAT] = &options->format,
		[OPTION_OUTPUT] = &options->session.output,
		[OPTION_RECORD] = &options->session.record,
		[OPTION_SUPPRESSIONS] = &options->session.suppressions,
		[OPTION_RESTORED_FROM] = &options->session.restored_from,
	};

	return fields[option];
}

static bool set_text(const char **field, enum option_id option, const char *value)
{
	if (*field && strcmp(*field, value) != 0) {
		say("--%s is given twice, as %s and %s; it takes only one",
		    option_specs[option].name, *field, value);
		return false;
	}
	*field = value;
	return true;
}

static bool set_value(struct command_line *line, enum option_id option, const char *value)
{
	struct cli_options *options = &line->options;
	long number;

	switch (option) {
	case OPTION_PID:
		return add_each(options, value, add_pid);
	case OPTION_ERROR_ON:
		return add_each(options, value, add_error_kind);
	case OPTION_DURATION:
		return set_seconds(option, value, &options->duration_ns);
	case OPTION_MAX_SKEW:
		return set_seconds(option, value, &options->session.skew_ns);
	case OPTION_ERROR_EXITCODE:
		if (!set_integer(option, value, 0, UINT8_MAX, &number))
			return false;
		options->error_exitcode = (int)number;
		return true;
	case OPTION_BUFFER:
		if (!set_integer(option, value, 1, MAX_BUFFER_MIB, &number))
			return false;
		options->tracer.buffer_bytes = (size_t)number << 20;
		return true;
	case OPTION_ON_FAULT:
		options->stop_on_fault = strcmp(value, "stop") == 0;
		return true;
	case OPTION_STACKS:
		options->tracer.full_stacks = strcmp(value, "full") == 0;
		return true;
	case OPTION_PROBES:
		options->tracer.full_probes = strcmp(value, "full") == 0;
		return true;
	case OPTION_SKIP:
		add_skip(line, value);
		return true;
	default:
		return set_text(text_field(options, option), option, value);
	}
}

bool command_line_set(struct command_line *line, enum option_id option, const char *value)
{
	line->given |= 1U << option;
	if (option_specs[option].argument)
		return is_acceptable(&option_specs[option], value) &&
		       set_value(line, option, value);
	set_flag(&line->options, option);
	return true;
}

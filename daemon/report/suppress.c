#include "report/suppress.h"

#include "record/buffer.h"
#include "record/lines.h"
#include "report/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_LINE 4096
#define SPACES   " \t"

enum field {
	FIELD_KIND,
	FIELD_FUNCTION,
	FIELD_MODULE,
	FIELD_FRAME,
};

struct condition {
	enum field field;
	char *pattern;
	bool ends_rule;
};

struct suppressions {
	struct condition *conditions; /* the rules, one after another */
	size_t count;
	size_t capacity;
	size_t rule_count;
};

static bool matches(const char *pattern, const char *text)
{
	return text && (strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0);
}

static bool matches_path(const char *pattern, const char *path)
{
	return path && (matches(pattern, path) || matches(pattern, basename(path)));
}

static bool matches_frame(const char *pattern, const struct frame *frame)
{
	char *place;
	bool found;

	if (matches(pattern, frame->function) || matches_path(pattern, frame->file))
		return true;
	if (!frame->file)
		return false;
	place = must_format("%s:%u", frame->file, frame->line);
	found = matches_path(pattern, place);
	free(place);
	return found;
}

static bool holds(const struct condition *condition, const struct finding *finding)
{
	const struct frame *frames;
	size_t count;

	if (condition->field == FIELD_KIND)
		return matches(condition->pattern, finding_kind_name(finding->kind));
	if (condition->field == FIELD_FUNCTION)
		return matches(condition->pattern, finding->fn);
	count = stack_frames(finding_site_stack(finding), &frames);
	for (size_t i = 0; i < count; i++)
		if (condition->field == FIELD_MODULE
			    ? matches_path(condition->pattern, frames[i].module)
			    : matches_frame(condition->pattern, &frames[i]))
			return true;
	return false;
}

bool suppressions_match(const struct suppressions *suppressions, const struct finding *finding)
{
	bool all = true;

	for (size_t i = 0; suppressions && i < suppressions->count; i++) {
		all = all && holds(&suppressions->conditions[i], finding);
		if (!suppressions->conditions[i].ends_rule)
			continue;
		if (all)
			return true;
		all = true;
	}
	return false;
}

static bool names_a_kind(const char *pattern)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (matches(pattern, finding_kind_name(kind)))
			return true;
	return false;
}

static int field_named(const char *name)
{
	static const char *const names[] = { "kind", "function", "module", "frame" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			return (int)i;
	return strcasecmp(name, "fn") == 0 ? FIELD_FUNCTION : -1;
}

static void add_condition(struct suppressions *rules, enum field field, const char *pattern)
{
	rules->conditions = array_grow(rules->conditions, rules->count, &rules->capacity,
				       sizeof(*rules->conditions));
	rules->conditions[rules->count++] =
		(struct condition){ .field = field, .pattern = must_strdup(pattern) };
}

/* Cuts the next word out of the line, without its quotes. NULL if a quote is not closed. */
static char *take_pattern(char **at)
{
	char *pattern = *at, *end;

	if (*pattern == '"' || *pattern == '\'') {
		end = strchr(pattern + 1, *pattern);
		pattern++;
	} else {
		end = pattern + strcspn(pattern, SPACES);
	}
	if (!end)
		return NULL;
	*at = *end ? end + 1 : end;
	*end = '\0';
	return pattern;
}

/* Each of these two returns NULL, or what is wrong, which the caller frees. */
static char *parse_condition(struct suppressions *rules, char **at)
{
	char *name = *at, *name_end = name + strcspn(name, SPACES "=:");
	char *separator = name_end + strspn(name_end, SPACES), *pattern;
	int field = FIELD_KIND;

	if (*separator == '=' || *separator == ':') {
		*at = separator + 1 + strspn(separator + 1, SPACES);
		*name_end = '\0';
		field = field_named(name);
	}
	if (field < 0)
		return must_format(
			"\"%.40s\" is not a field; use kind=, function=, module= or frame=", name);
	pattern = take_pattern(at);
	if (!pattern || !*pattern)
		return must_strdup(pattern ? "a pattern is missing" : "a quote is not closed");
	if (field == FIELD_KIND && !names_a_kind(pattern))
		return must_format("\"%.40s\" is not a kind; gpuhandle-trace explain lists them",
				   pattern);
	add_condition(rules, field, pattern);
	return NULL;
}

static char *parse_rule(struct suppressions *rules, char *at)
{
	size_t first = rules->count;

	for (at += strspn(at, SPACES); *at && *at != '#'; at += strspn(at, SPACES)) {
		char *problem = parse_condition(rules, &at);

		if (problem)
			return problem;
	}
	if (rules->count == first)
		return NULL;
	rules->conditions[rules->count - 1].ends_rule = true;
	if (++rules->rule_count > SUPPRESS_MAX_RULES)
		return must_format("more than the limit of %d rules; join some with *",
				   SUPPRESS_MAX_RULES);
	return NULL;
}

int suppressions_read(int fd, const char *name, struct suppressions **suppressions)
{
	struct suppressions *rules = must_calloc(1, sizeof(*rules));
	struct line_reader *lines = line_reader_new(fd, MAX_LINE);
	enum line_status status = LINE_OK;
	struct line line = { 0 };
	char *problem = NULL;

	while (!problem && (status = line_reader_next(lines, &line)) == LINE_OK)
		problem = parse_rule(rules, line.text);
	if (problem)
		say("%s:%" PRIu64 ": %s", name, line.number, problem);
	else if (status == LINE_TOO_LONG)
		say("%s:%" PRIu64 ": too long: the limit is %d bytes for a rule", name, line.number,
		    MAX_LINE);
	else if (status != LINE_END)
		say("cannot read %s: %s", name,
		    status == LINE_FAILED ? line.text : "it is cut off");
	free(problem);
	line_reader_free(lines);
	if (status != LINE_END) {
		suppressions_free(rules);
		return -EINVAL;
	}
	*suppressions = rules;
	return 0;
}

int suppressions_load(const char *path, struct suppressions **suppressions)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int error;

	if (fd < 0) {
		error = errno;
		say("cannot open the suppressions in %s: %s", path, strerror(error));
		return -error;
	}
	error = suppressions_read(fd, path, suppressions);
	close(fd);
	return error;
}

void suppressions_free(struct suppressions *suppressions)
{
	if (!suppressions)
		return;
	for (size_t i = 0; i < suppressions->count; i++)
		free(suppressions->conditions[i].pattern);
	free(suppressions->conditions);
	free(suppressions);
}

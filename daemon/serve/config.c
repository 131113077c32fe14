#include "serve/config.h"

#include "record/lines.h"
#include "serve/protocol.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LINE_LIMIT       4096 /* of a comment; inih has a lower limit for the rest */
#define LINE_COUNT_LIMIT 10000

enum value_type {
	VALUE_TEXT,
	VALUE_PATH,
	VALUE_NUMBER,
	VALUE_SWITCH,
	VALUE_WATCH,
	VALUE_CGROUP,
};

struct key {
	const char *section;
	const char *name;
	enum value_type type;
	size_t offset;
	uint32_t min, max;
	const char *off, *on;
};

#define FIELD(type_, member)     .type = (type_), .offset = offsetof(struct config, member)
#define NUMBER(member, from, to) FIELD(VALUE_NUMBER, member), .min = (from), .max = (to)
#define SWITCH(member, no, yes)  FIELD(VALUE_SWITCH, member), .off = (no), .on = (yes)

static const struct key keys[] = {
	{ "daemon", "socket", FIELD(VALUE_PATH, socket) },
	{ "daemon", "watch", FIELD(VALUE_WATCH, watch) },
	{ "daemon", "cgroup", FIELD(VALUE_CGROUP, cgroups) },
	{ "daemon", "suppressions", FIELD(VALUE_PATH, suppressions) },
	{ "daemon", "max_clients", NUMBER(clients.total, 1, 4096) },
	{ "daemon", "max_clients_per_user", NUMBER(clients.per_user, 1, 4096) },
	{ "trace", "probes", SWITCH(probes.full_probes, "safe", "full") },
	{ "trace", "stacks", SWITCH(probes.full_stacks, "auto", "full") },
	{ "trace", "all_results", SWITCH(probes.all_results, "no", "yes") },
	{ "trace", "leaks", SWITCH(probes.leaks, "no", "yes") },
	{ "trace", "skip", FIELD(VALUE_TEXT, probes.skip) },
	{ "trace", "buffer_mib", NUMBER(probes.buffer_mib, 1, 1024) },
	{ "log", "file", FIELD(VALUE_PATH, log.file) },
	{ "log", "size_kib", NUMBER(log.size_kib, 1, 1 << 20) },
	{ "log", "keep", NUMBER(log.keep, 1, 16) },
	{ "http", "listen", FIELD(VALUE_TEXT, http_listen) },
	{ "http", "token_file", FIELD(VALUE_PATH, http_token_file) },
	{ "http", "tls_certificate", FIELD(VALUE_PATH, http_tls_certificate) },
	{ "http", "tls_key", FIELD(VALUE_PATH, http_tls_key) },
};

struct parser {
	struct config *config;
	struct line_reader *lines;
	uint64_t line;
	uint64_t bad_line;
	char problem[512];
	bool seen[ARRAY_SIZE(keys)];
};

PRINTF_LIKE(2) static void fail(struct parser *parser, const char *format, ...)
{
	va_list arguments;

	if (parser->problem[0])
		return;
	parser->bad_line = parser->line;
	va_start(arguments, format);
	vsnprintf(parser->problem, sizeof(parser->problem), format, arguments);
	va_end(arguments);
}

static void set_text(struct parser *parser, const struct key *key, char **field, const char *value)
{
	if (key->type != VALUE_TEXT && value[0] != '/')
		fail(parser, "%s must be a path that begins with /, without quotes", key->name);
	free(*field);
	*field = must_strdup(value);
}

static void set_number(struct parser *parser, const struct key *key, uint32_t *field,
		       const char *value)
{
	char *end;
	unsigned long long number = strtoull(value, &end, 10);

	if (!isdigit((unsigned char)value[0]) || *end || number < key->min || number > key->max)
		fail(parser, "%s must be a number from %u to %u", key->name, key->min, key->max);
	*field = number;
}

static void set_watch(struct parser *parser, const char *value)
{
	static const char *const names[] = {
		[WATCH_ALL] = "all", [WATCH_CGROUPS] = "cgroups", [WATCH_REQUESTS] = "requests"
	};

	for (size_t i = WATCH_ALL; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(value, names[i]) == 0)
			parser->config->watch = i;
	if (!parser->config->watch)
		fail(parser, "watch must be all, cgroups or requests");
}

static void set_value(struct parser *parser, const struct key *key, const char *value)
{
	struct config *config = parser->config;
	void *field = (char *)config + key->offset;

	switch (key->type) {
	case VALUE_TEXT:
	case VALUE_PATH:
		set_text(parser, key, field, value);
		break;
	case VALUE_NUMBER:
		set_number(parser, key, field, value);
		break;
	case VALUE_SWITCH:
		*(bool *)field = strcasecmp(value, key->on) == 0;
		if (!*(bool *)field && strcasecmp(value, key->off) != 0)
			fail(parser, "%s must be %s or %s", key->name, key->off, key->on);
		break;
	case VALUE_WATCH:
		set_watch(parser, value);
		break;
	case VALUE_CGROUP:
		if (config->cgroup_count == CONFIG_MAX_CGROUPS)
			fail(parser, "more than %d cgroups; name their parent instead",
			     CONFIG_MAX_CGROUPS);
		else
			set_text(parser, key, &config->cgroups[config->cgroup_count++], value);
		break;
	}
}

static void set_key(struct parser *parser, const char *section, const char *name, const char *value)
{
	const struct key *elsewhere = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcasecmp(name, keys[i].name) != 0)
			continue;
		elsewhere = &keys[i];
		if (strcasecmp(section, keys[i].section) != 0)
			continue;
		if (parser->seen[i] && keys[i].type != VALUE_CGROUP)
			fail(parser, "%s is set twice; remove one", name);
		if (!value[0])
			fail(parser, "%s has no value; give it one, or remove the line", name);
		parser->seen[i] = true;
		set_value(parser, &keys[i], value);
		return;
	}
	if (elsewhere)
		fail(parser, "%s belongs under [%s]", name, elsewhere->section);
	fail(parser, "[%s] has no key \"%s\"; see gpuhandled(8)", section, name);
}

static int take_line(void *context, const char *section, const char *name, const char *value)
{
	struct parser *parser = context;
	const char *problem;

	if (strcasecmp(section, "cluster") != 0) {
		set_key(parser, section, name, value);
		return 1;
	}
	problem = cluster_settings_set(&parser->config->cluster, name, value);
	if (problem)
		fail(parser, "%s: %s", name, problem);
	return 1;
}

static void cut_comment(char *line)
{
	char *at = strpbrk(line, "#;");

	while (at && at != line && !isspace((unsigned char)at[-1]))
		at = strpbrk(at + 1, "#;");
	if (at)
		*at = '\0';
}

/* Left to itself, inih cuts a long line in two, and joins an indented one to the one before. */
static char *next_line(char *room, int size, void *context)
{
	struct parser *parser = context;
	enum line_status status;
	struct line line;
	const char *text;

	if (parser->problem[0])
		return NULL;
	status = line_reader_next(parser->lines, &line);
	parser->line++;
	if (status == LINE_FAILED || status == LINE_CUT_OFF)
		fail(parser, "cannot be read: %s", status == LINE_FAILED ? line.text : "cut off");
	if (status == LINE_TOO_LONG)
		fail(parser, "the line is longer than %d bytes", size - 2);
	if (status != LINE_OK)
		return NULL;
	if (strlen(line.text) != line.length)
		fail(parser, "this is not a text file");
	cut_comment(line.text);
	text = line.text + strspn(line.text, " \t");
	if (strlen(text) > (size_t)size - 2)
		fail(parser, "the line is longer than %d bytes", size - 2);
	if (parser->line > LINE_COUNT_LIMIT)
		fail(parser, "the file has more than %d lines", LINE_COUNT_LIMIT);
	snprintf(room, size, "%s", text);
	return parser->problem[0] ? NULL : room;
}

static void set_defaults(struct config *config)
{
	*config = (struct config){
		.socket = must_strdup(protocol_socket_path()),
		.clients = { .total = 512, .per_user = 256 },
		.log = { must_strdup("/var/log/gpuhandle/findings.jsonl"), 16384, 4 },
	};
}

static const char *settle(struct config *config)
{
	if (!config->watch)
		config->watch = config->cgroup_count ? WATCH_CGROUPS : WATCH_ALL;
	if (config->watch == WATCH_CGROUPS && !config->cgroup_count)
		return "watch = cgroups needs at least one line \"cgroup = PATH\"";
	if (config->watch != WATCH_CGROUPS && config->cgroup_count)
		return "cgroup lines need watch = cgroups";
	if (config->cluster.collector && !config->cluster.servers)
		return "a collector needs \"servers\" under [cluster]";
	return NULL;
}

int config_read(int fd, const char *name, struct config *config)
{
	struct parser parser = { .config = config, .lines = line_reader_new(fd, LINE_LIMIT) };
	const char *problem;
	int malformed;

	set_defaults(config);
	malformed = ini_parse_stream(next_line, &parser, take_line, &parser);
	line_reader_free(parser.lines);
	problem = settle(config);
	if (malformed)
		say("%s:%d: expected \"[SECTION]\" or \"KEY = VALUE\"", name, malformed);
	else if (parser.problem[0])
		say("%s:%llu: %s", name, (unsigned long long)parser.bad_line, parser.problem);
	else if (problem)
		say("%s: %s", name, problem);
	else
		return 0;
	config_free(config);
	return -EINVAL;
}

int config_load(const char *path, struct config *config)
{
	const char *name = path ? path : CONFIG_DEFAULT_PATH;
	int fd = open(name, O_RDONLY | O_CLOEXEC);
	int error = -errno;

	if (fd < 0 && !path && error == -ENOENT) {
		set_defaults(config);
		settle(config);
		return 0;
	}
	if (fd < 0) {
		say("cannot read the configuration %s: %s", name, strerror(-error));
		return error;
	}
	error = config_read(fd, name, config);
	close(fd);
	return error;
}

void config_free(struct config *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i].type == VALUE_TEXT || keys[i].type == VALUE_PATH)
			free(*(char **)((char *)config + keys[i].offset));
	for (size_t i = 0; i < config->cgroup_count; i++)
		free(config->cgroups[i]);
	cluster_settings_free(&config->cluster);
	*config = (struct config){ 0 };
}

bool probe_config_equal(const struct probe_config *a, const struct probe_config *b)
{
	return a->full_probes == b->full_probes && a->full_stacks == b->full_stacks &&
	       a->all_results == b->all_results && a->leaks == b->leaks &&
	       a->buffer_mib == b->buffer_mib &&
	       strcmp(a->skip ? a->skip : "", b->skip ? b->skip : "") == 0;
}

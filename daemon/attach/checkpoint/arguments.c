#include "attach/checkpoint/arguments.h"

#include <stdlib.h>
#include <string.h>

static const struct {
	const char *word;
	const char *fn;
} actions[] = {
	[CHECKPOINT_TOGGLE] = { NULL, "cuda-checkpoint --toggle" },
	[CHECKPOINT_LOCK] = { "lock", "cuda-checkpoint --action lock" },
	[CHECKPOINT_CHECKPOINT] = { "checkpoint", "cuda-checkpoint --action checkpoint" },
	[CHECKPOINT_RESTORE] = { "restore", "cuda-checkpoint --action restore" },
	[CHECKPOINT_UNLOCK] = { "unlock", "cuda-checkpoint --action unlock" },
};

struct words {
	const char *next;
	const char *end;
};

static const char *next_word(struct words *words)
{
	const char *word = words->next;
	const char *terminator = memchr(word, 0, words->end - word);

	if (!terminator)
		return NULL;
	words->next = terminator + 1;
	return word;
}

/* The value of `option`, if `word` is that option: after "=", or in the next word. */
static const char *value_of(const char *option, const char *word, struct words *words)
{
	size_t length = strlen(option);

	if (strncmp(word, option, length) != 0)
		return NULL;
	if (!word[length])
		return next_word(words);
	if (option[1] != '-')
		return word + length;
	return word[length] == '=' ? word + length + 1 : NULL;
}

static int action_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		if (actions[i].word && !strcmp(actions[i].word, name))
			return (int)i;
	}
	return -1;
}

static int32_t parse_pid(const char *text)
{
	char *end;
	long pid = strtol(text, &end, 10);

	return *end || pid <= 0 || pid > INT32_MAX ? 0 : (int32_t)pid;
}

static bool is_query(const char *word)
{
	return !strncmp(word, "--get-", 6) || !strcmp(word, "--help") || !strcmp(word, "-h");
}

bool checkpoint_command_parse(const char *arguments, size_t size,
			      struct checkpoint_command *command)
{
	struct words words = { arguments, arguments + size };
	const char *word, *value;
	int action = -1;
	int32_t pid = 0;

	next_word(&words);
	while ((word = next_word(&words))) {
		if (is_query(word))
			return false;
		if (!strcmp(word, "--toggle"))
			action = CHECKPOINT_TOGGLE;
		else if ((value = value_of("--action", word, &words)))
			action = action_named(value);
		else if ((value = value_of("--pid", word, &words) ?: value_of("-p", word, &words)))
			pid = parse_pid(value);
	}
	if (action < 0 || !pid)
		return false;
	*command = (struct checkpoint_command){ action, actions[action].fn, pid };
	return true;
}

/* Compiles a row. A mistake in a table is a bug in this program, so it ends the program. */
#include "api/row.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WORDS 32

/* One item of a row's argument list. */
struct word {
	struct api_arg arg;
	const char *source;
	const char *count;
	const char *condition;
	bool unrecorded;
};

/* Reads a text in place. `next` stands for *at, which a name's terminator may have overwritten. */
struct reader {
	const struct api_row *row;
	char *at;
	char next;
};

static _Noreturn void refuse(const struct api_row *row, const char *problem, const char *name)
{
	say("the API table's row for %s %s '%s'", row->name, problem, name);
	abort();
}

static bool accept(struct reader *reader, char wanted)
{
	if (reader->next != wanted)
		return false;
	reader->next = *++reader->at;
	return true;
}

static const char *read_name(struct reader *reader)
{
	char *name = reader->at;

	while (isalnum((unsigned char)*reader->at) || *reader->at == '_')
		reader->at++;
	if (reader->at == name)
		refuse(reader->row, "lacks a name at", name);
	reader->next = *reader->at;
	*reader->at = '\0';
	return name;
}

static unsigned read_number(struct reader *reader)
{
	unsigned number = strtoul(reader->at, &reader->at, 10);

	reader->next = *reader->at;
	return number;
}

static void read_block(struct reader *reader, struct word *word, char closer)
{
	word->arg.flags |= closer == '}' ? ARG_BLOCK | ARG_BY_VALUE : ARG_BLOCK;
	word->arg.block_size = read_number(reader);
	if (accept(reader, '*'))
		word->count = read_name(reader);
	if (!accept(reader, closer))
		refuse(reader->row, "has an unclosed block in", word->arg.name);
}

static void read_condition(struct reader *reader, struct word *word)
{
	word->condition = read_name(reader);
	if (accept(reader, '>'))
		word->arg.condition_values = ~0U << (read_number(reader) + 1);
	while (accept(reader, '=') || accept(reader, '|'))
		word->arg.condition_values |= 1U << read_number(reader);
}

static void read_source(struct reader *reader, struct word *word)
{
	word->source = read_name(reader);
	while (word->arg.derefs < API_MAX_DEREFS && accept(reader, '-') && accept(reader, '>'))
		word->arg.offsets[word->arg.derefs++] = read_number(reader);
}

static void read_suffix(struct reader *reader, bool first_version, struct word *word)
{
	if (accept(reader, '|'))
		word->arg.alias = read_name(reader);
	else if (accept(reader, '='))
		read_source(reader, word);
	else if (accept(reader, ':'))
		word->arg.width = read_number(reader);
	else if (accept(reader, '~'))
		word->arg.width = first_version ? 4 : 8;
	else if (accept(reader, '#'))
		word->arg.flags |= ARG_DECIMAL;
	else if (accept(reader, '@'))
		word->arg.flags |= ARG_OPEN_FILE;
	else if (accept(reader, '['))
		read_block(reader, word, ']');
	else if (accept(reader, '{'))
		read_block(reader, word, '}');
	else if (accept(reader, '?'))
		read_condition(reader, word);
	else
		refuse(reader->row, "has an unknown mark after", word->arg.name);
}

static void read_word(struct reader *reader, bool first_version, struct word *word)
{
	*word = (struct word){ .arg = { .width = 8, .count_arg = -1, .condition_arg = -1 } };
	word->unrecorded = accept(reader, '-');
	if (accept(reader, '*'))
		word->arg.flags |= ARG_OUTPUT;
	word->arg.name = read_name(reader);
	while (reader->next && !accept(reader, ','))
		read_suffix(reader, first_version, word);
	accept(reader, ' ');
	if ((word->arg.flags & (ARG_OUTPUT | ARG_BLOCK)) == ARG_OUTPUT && !word->source)
		word->arg.derefs = 1;
}

static uint8_t parameter_named(const struct api_row *row, const struct word *words, size_t count,
			       const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(words[i].arg.name, name) == 0)
			return words[i].arg.parameter;
	refuse(row, "has no parameter", name);
}

static int8_t arg_named(const struct api_row *row, const struct api_function *function,
			const char *name)
{
	int index = name ? api_arg_index(function, name) : -1;

	if (name && index < 0)
		refuse(row, "does not record", name);
	return index;
}

static size_t read_words(const struct api_row *row, bool first_version, char *text,
			 struct word *words)
{
	struct reader reader = { row, text, *text };
	uint8_t parameters = 0;
	size_t count = 0;

	for (; reader.next; count++) {
		struct word *word = &words[count];

		if (count == MAX_WORDS)
			refuse(row, "has too many parameters, at", reader.at);
		read_word(&reader, first_version, word);
		word->arg.parameter = word->source
					      ? parameter_named(row, words, count, word->source)
					      : parameters++;
	}
	return count;
}

static void compile_args(const struct api_row *row, bool first_version, char *text,
			 struct api_function *function)
{
	struct word words[MAX_WORDS];
	const struct word *recorded[API_MAX_ARGS];
	size_t count = read_words(row, first_version, text, words);
	size_t taken = 0;

	/* Blocks with a count go last, so that the count has been read by then. */
	for (int counted = 0; counted < 2; counted++)
		for (size_t i = 0; i < count; i++) {
			if (words[i].unrecorded || (words[i].count != NULL) != counted)
				continue;
			if (taken == API_MAX_ARGS)
				refuse(row, "records too much, at", words[i].arg.name);
			recorded[taken] = &words[i];
			function->args[taken++] = words[i].arg;
		}
	function->arg_count = taken;
	for (size_t i = 0; i < taken; i++) {
		function->args[i].count_arg = arg_named(row, function, recorded[i]->count);
		function->args[i].condition_arg = arg_named(row, function, recorded[i]->condition);
		if (recorded[i]->condition)
			function->flags |= FUNCTION_CONDITIONAL;
	}
}

static void compile_effects(const struct api_row *row, const struct api_function *function,
			    struct api_effects *effects)
{
	*effects = (struct api_effects){
		.verb = row->verb, .type = row->type, .types = row->types, .rules = row->rules
	};
	for (int role = 0; role < ROLE_COUNT; role++)
		effects->roles[role] = arg_named(row, function, row->roles[role]);
	for (size_t i = 0; i < API_MAX_USES && row->uses[i].arg; i++)
		effects->uses[effects->use_count++] = (struct api_use){
			.types = row->uses[i].types,
			.arg = arg_named(row, function, row->uses[i].arg),
			.flags = row->uses[i].flags,
		};
}

static unsigned flags_of(const struct api_effects *effects)
{
	const unsigned deep = TRAIT_PIN | TRAIT_IMPORTED;
	const uint64_t deep_releases = ONLY(GDR_PIN) | ONLY(GDR_MAPPING) | ONLY(FABRIC_REGION) |
				       ONLY(CXI_MD) | ONLY(CUDA_IPC_MEMORY) |
				       ONLY(CUDA_REGISTERED_MEMORY);

	switch (effects->verb) {
	case VERB_CREATE:
		if ((handle_types[effects->type].traits & deep) ||
		    (ONLY(effects->type) & deep_releases))
			return FUNCTION_CREATES | FUNCTION_DEEP_STACK;
		return FUNCTION_CREATES;
	case VERB_FIND:
	case VERB_RETAIN:
	case VERB_REVEAL:
	case VERB_RETAIN_PRIMARY:
	case VERB_END_CAPTURE:
		return FUNCTION_CREATES;
	case VERB_RELEASE:
		return effects->types & deep_releases ? FUNCTION_RELEASES | FUNCTION_DEEP_STACK
						      : FUNCTION_RELEASES;
	case VERB_RELEASE_PRIMARY:
	case VERB_RESET_PRIMARY:
		return FUNCTION_RELEASES;
	case VERB_EXPORT:
		return FUNCTION_DEEP_STACK;
	default:
		return 0;
	}
}

/* A gdr mapping and a binding share the value of their owner, which outlives them. */
static int8_t suspect_arg(const struct api_effects *effects, uint64_t types)
{
	if (types == ONLY(CUDA_BINDING))
		return -1;
	return effects->roles[types == ONLY(GDR_MAPPING) ? ROLE_ADDRESS : ROLE_HANDLE];
}

static void name_suspects(const struct api_effects *effects, struct api_function *function)
{
	size_t used = 0;

	function->created_arg = function->released_arg = -1;
	memset(function->used_args, -1, sizeof(function->used_args));
	if (function->flags & FUNCTION_CREATES)
		function->created_arg = suspect_arg(effects, ONLY(effects->type));
	if (function->flags & FUNCTION_RELEASES)
		function->released_arg = suspect_arg(effects, effects->types);
	for (size_t i = 0; i < effects->use_count && used < ARRAY_SIZE(function->used_args); i++)
		function->used_args[used++] = effects->uses[i].arg;
	if (effects->use_count && effects->uses[0].flags & USE_TRANSFER)
		function->used_args[1] = effects->roles[ROLE_ADDRESS];
}

void api_compile_row(const struct api_row *row, bool first_version, char *text,
		     struct api_function *function, struct api_effects *effects)
{
	function->result = row->result;
	function->slot = row->slot;
	function->flags = row->flags;
	function->effects = effects;
	compile_args(row, first_version, text, function);
	compile_effects(row, function, effects);
	function->flags |= flags_of(effects);
	name_suspects(effects, function);
}

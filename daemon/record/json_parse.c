/* The syntax of JSON. json-c allocates for each value, which is too slow for long recordings. */
#include "record/json_read.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define REPLACEMENT_CHARACTER 0xfffd

struct scan {
	struct json_parser *parser;
	const char *start;
	const char *end;
};

void json_fail(struct json_parser *parser, const char *format, ...)
{
	va_list arguments;

	if (parser->error[0])
		return;
	va_start(arguments, format);
	vsnprintf(parser->error, sizeof(parser->error), format, arguments);
	va_end(arguments);
}

/* Each scan function returns where it stopped, or NULL from here. */
static char *expected(struct scan *scan, const char *at, const char *what)
{
	scan->parser->cut_off = at >= scan->end;
	if (scan->parser->cut_off)
		json_fail(scan->parser, "not JSON: it ends where %s should be", what);
	else
		json_fail(scan->parser, "not JSON: expected %s at column %td", what,
			  at - scan->start + 1);
	return NULL;
}

static char *skip_space(char *at)
{
	while (*at <= ' ' && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n'))
		at++;
	return at;
}

static char *scan_code_unit(struct scan *scan, char *at, uint32_t *code)
{
	*code = 0;
	for (int i = 0; i < 4; i++, at++) {
		if (!isxdigit((unsigned char)*at))
			return expected(scan, at, "a hex digit");
		*code = *code << 4 | (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
	}
	return at;
}

static char *put_utf8(char *out, uint32_t code)
{
	static const uint8_t lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;

	*out++ = (char)(lead[following] | code >> 6 * following);
	while (following--)
		*out++ = (char)(0x80 | (code >> 6 * following & 0x3f));
	return out;
}

static char *scan_unicode(struct scan *scan, char *at, char **out)
{
	uint32_t code, low;

	at = scan_code_unit(scan, at, &code);
	if (at && code >= 0xd800 && code < 0xdc00 && at[0] == '\\' && at[1] == 'u') {
		if (!scan_code_unit(scan, at + 2, &low))
			return NULL;
		if (low >= 0xdc00 && low < 0xe000) {
			code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
			at += strlen("\\uXXXX");
		}
	}
	if (!at)
		return NULL;
	if (code == 0 || (code >= 0xd800 && code < 0xe000))
		code = REPLACEMENT_CHARACTER;
	*out = put_utf8(*out, code);
	return at;
}

static char *scan_escape(struct scan *scan, char *at, char **out)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter = *at ? strchr(letters, *at) : NULL;

	if (*at == 'u')
		return scan_unicode(scan, at + 1, out);
	if (!letter)
		return expected(scan, at, "an escape");
	*(*out)++ = meanings[letter - letters];
	return at + 1;
}

/* Starts after the opening quote. Raw control characters pass, since printf does not escape. */
static inline char *scan_string(struct scan *scan, char *at, uint32_t *length)
{
	static const bool stops[256] = { ['"'] = true, ['\\'] = true, ['\0'] = true };
	const char *first = at;
	char *out;

	while (!stops[(unsigned char)*at])
		at++;
	for (out = at; at && *at != '"';) {
		if (!*at)
			return expected(scan, at, "a closing quote");
		if (*at == '\\')
			at = scan_escape(scan, at + 1, &out);
		else
			*out++ = *at++;
	}
	if (!at)
		return NULL;
	*out = '\0';
	*length = out - first;
	return at + 1;
}

static char *scan_digits(struct scan *scan, char *at)
{
	if (*at < '0' || *at > '9')
		return expected(scan, at, "a digit");
	while (*at >= '0' && *at <= '9')
		at++;
	return at;
}

static char *scan_number(struct scan *scan, char *at)
{
	at = scan_digits(scan, at + (*at == '-'));
	if (at && *at == '.')
		at = scan_digits(scan, at + 1);
	if (at && (*at == 'e' || *at == 'E'))
		at = scan_digits(scan, at + 1 + (at[1] == '+' || at[1] == '-'));
	return at;
}

static char *scan_word(struct scan *scan, char *at, const char *word)
{
	for (; *word; word++, at++)
		if (*at != *word)
			return expected(scan, at, "true, false or null");
	return at;
}

/* A whole scalar, or the opening bracket of an object or array. */
static char *scan_value(struct scan *scan, char *at, struct json *value)
{
	switch (*at) {
	case '"':
		value->kind = JSON_STRING;
		value->text = at + 1;
		return scan_string(scan, at + 1, &value->length);
	case '{':
	case '[':
		value->kind = *at == '{' ? JSON_OBJECT : JSON_ARRAY;
		return at + 1;
	case 't':
		value->kind = JSON_TRUE;
		return scan_word(scan, at, "true");
	case 'f':
		value->kind = JSON_FALSE;
		return scan_word(scan, at, "false");
	case 'n':
		return scan_word(scan, at, "null");
	case '-':
	case '0' ... '9':
		value->kind = JSON_NUMBER;
		value->text = at;
		at = scan_number(scan, at);
		value->length = at ? at - value->text : 0;
		return at;
	default:
		return expected(scan, at, "a value");
	}
}

static char *scan_key(struct scan *scan, char *at, struct json *value)
{
	if (*at != '"')
		return expected(scan, at, "a name in double quotes");
	value->key = at + 1;
	at = scan_string(scan, at + 1, &value->key_length);
	if (!at)
		return NULL;
	at = skip_space(at);
	return *at == ':' ? skip_space(at + 1) : expected(scan, at, "a colon");
}

/* Adds one value to the object or array at index `parent`, or to nothing if that is -1. */
static char *scan_member(struct scan *scan, char *at, ptrdiff_t parent)
{
	struct json_parser *parser = scan->parser;
	struct json *value;

	if (parser->count == parser->capacity)
		parser->values = array_grow(parser->values, parser->count, &parser->capacity,
					    sizeof(*parser->values));
	value = &parser->values[parser->count++];
	*value = (struct json){ .span = 1 };
	if (parent >= 0) {
		parser->values[parent].length++;
		if (parser->values[parent].kind == JSON_OBJECT)
			at = scan_key(scan, at, value);
	}
	return at ? scan_value(scan, at, value) : NULL;
}

/* Passes the closing brackets after a value, and then the comma before the next one. */
static char *scan_separator(struct scan *scan, char *at, const ptrdiff_t *open, int *depth)
{
	for (; *depth; --*depth, at = skip_space(at + 1)) {
		struct json *parent = &scan->parser->values[open[*depth]];

		if (*at == (parent->kind == JSON_OBJECT ? '}' : ']'))
			parent->span = scan->parser->count - open[*depth];
		else if (parent->length == 0)
			return at;
		else if (*at == ',')
			return skip_space(at + 1);
		else
			return expected(scan, at, "a comma or a closing bracket");
	}
	return at == scan->end ? at : expected(scan, at, "the end of the line");
}

struct json *json_parse(struct json_parser *parser, char *text, size_t length)
{
	struct scan scan = { parser, text, text + length };
	ptrdiff_t open[JSON_MAX_DEPTH + 1];
	char *at = skip_space(text);
	int depth = 0;

	open[0] = -1;
	parser->count = 0;
	parser->cut_off = false;
	parser->error[0] = '\0';
	do {
		at = scan_member(&scan, at, open[depth]);
		if (!at)
			return NULL;
		if (parser->values[parser->count - 1].kind >= JSON_ARRAY) {
			if (depth == JSON_MAX_DEPTH) {
				json_fail(parser, "nested deeper than the limit of %d levels",
					  JSON_MAX_DEPTH);
				return NULL;
			}
			open[++depth] = (ptrdiff_t)parser->count - 1;
		}
		at = scan_separator(&scan, skip_space(at), open, &depth);
	} while (at && depth);
	return at ? parser->values : NULL;
}

void json_parser_free(struct json_parser *parser)
{
	free(parser->values);
	*parser = (struct json_parser){ 0 };
}

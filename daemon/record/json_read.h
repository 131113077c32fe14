/*
 * Reads one JSON text in place, with no allocation for each value. Values point into the text and
 * the parser, and last until the next parse.
 */
#pragma once

#include "base/base.h"

#include <string.h>

#define JSON_MAX_DEPTH 32

enum json_kind {
	JSON_NULL,
	JSON_FALSE,
	JSON_TRUE,
	JSON_NUMBER,
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT,
};

/* The members of an object or array follow it directly. */
struct json {
	const char *key; /* NULL unless it is a member of an object */
	char *text;      /* of a string, terminated; of a number, not terminated */
	uint32_t key_length;
	uint32_t length; /* of `text`, or the number of members */
	uint32_t span;   /* this value and all inside it */
	uint8_t kind;
	bool taken;
};

/* Zero it before the first use. */
struct json_parser {
	struct json *values;
	size_t count;
	size_t capacity;
	bool cut_off;    /* the text ended inside a value */
	char error[200]; /* the first thing wrong with the text or a field, or empty */
};

#define JSON_FOREACH(member, parent)                                                               \
	for (struct json * (member) = (parent) + 1; (member) < (parent) + (parent)->span;          \
	     (member) += (member)->span)

/* Overwrites `text`, which has a terminator at `length`. NULL, and `error`, if it is not JSON. */
struct json *json_parse(struct json_parser *parser, char *text, size_t length);
void json_parser_free(struct json_parser *parser);
/* Sets `error`, unless it is set already. */
void json_fail(struct json_parser *parser, const char *format, ...) PRINTF_LIKE(2);

/* The member of that name, now marked as taken. NULL if it or `object` is absent or null. */
static inline struct json *json_take(struct json *object, const char *key)
{
	size_t length = strlen(key);

	if (!object || object->kind != JSON_OBJECT)
		return NULL;
	for (struct json *member = object + 1; member < object + object->span;
	     member += member->span) {
		if (member->key_length == length && memcmp(member->key, key, length) == 0) {
			member->taken = true;
			return member->kind == JSON_NULL ? NULL : member;
		}
	}
	return NULL;
}

/* Each of these gives 0, false or NULL for NULL, and also, with an error, for a bad value. */
const char *json_string(struct json_parser *parser, const struct json *value);
bool json_flag(struct json_parser *parser, const struct json *value);
/* An integer, or a decimal or hex string. A negative one is in two's complement. */
uint64_t json_number(struct json_parser *parser, const struct json *value);
int32_t json_int32(struct json_parser *parser, const struct json *value);
/* RFC 3339, or a number of nanoseconds since 1970. */
uint64_t json_time(struct json_parser *parser, const struct json *value);
/* Decodes a hex string over itself, so only once. */
const uint8_t *json_bytes(struct json_parser *parser, struct json *value, uint32_t *size);
/* `value`, if it is of that kind: JSON_ARRAY or JSON_OBJECT. */
struct json *json_expect(struct json_parser *parser, struct json *value, enum json_kind kind);

/* What parsed JSON values mean, in the forms that people and their tools write them. */
#include "record/json_read.h"
#include "record/timestamp.h"

#include <stdlib.h>

#define SHOWN_LENGTH 40
#define NOT_A_DIGIT  16U

static void reject(struct json_parser *parser, const struct json *value, const char *wanted)
{
	const char *key = value->key ? value->key : "an element";

	if (value->text)
		json_fail(parser, "\"%s\" must be %s, not \"%.*s\"", key, wanted,
			  value->length < SHOWN_LENGTH ? (int)value->length : SHOWN_LENGTH,
			  value->text);
	else
		json_fail(parser, "\"%s\" must be %s", key, wanted);
}

const char *json_string(struct json_parser *parser, const struct json *value)
{
	if (!value)
		return NULL;
	if (value->kind == JSON_STRING)
		return value->text;
	reject(parser, value, "a string");
	return NULL;
}

bool json_flag(struct json_parser *parser, const struct json *value)
{
	if (value && value->kind != JSON_TRUE && value->kind != JSON_FALSE)
		reject(parser, value, "true or false");
	return value && value->kind == JSON_TRUE;
}

struct json *json_expect(struct json_parser *parser, struct json *value, enum json_kind kind)
{
	if (!value || value->kind == kind)
		return value;
	reject(parser, value, kind == JSON_ARRAY ? "an array" : "an object");
	return NULL;
}

static unsigned digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10U : NOT_A_DIGIT;
}

static bool has_hex_prefix(const char *text, size_t length)
{
	return length > 2 && text[0] == '0' && (text[1] | 0x20) == 'x';
}

static inline bool parse_digits(const char *at, const char *end, uint64_t base, uint64_t *number)
{
	uint64_t sum = 0;

	if (at == end)
		return false;
	for (; at < end; at++) {
		uint64_t digit = digit_value(*at);

		if (digit >= base || __builtin_mul_overflow(sum, base, &sum) ||
		    __builtin_add_overflow(sum, digit, &sum))
			return false;
	}
	*number = sum;
	return true;
}

static bool parse_integer(const char *text, size_t length, uint64_t *number)
{
	const char *end = text + length;
	bool negative = *text == '-';

	text += negative;
	if (has_hex_prefix(text, end - text) ? !parse_digits(text + 2, end, 16, number)
					     : !parse_digits(text, end, 10, number))
		return false;
	if (negative && *number > 1ULL << 63)
		return false;
	if (negative)
		*number = -*number;
	return true;
}

/* Tools that keep numbers as doubles write 4096.0 and 1e+15. Above 2^53 they have lost digits. */
static bool parse_whole_double(const struct json *value, uint64_t *number)
{
	double real = strtod(value->text, NULL);

	if (!(real > -0x1p53 && real < 0x1p53) || real != (double)(int64_t)real)
		return false;
	*number = (int64_t)real;
	return true;
}

static bool parse_number(const struct json *value, uint64_t *number)
{
	if (!value->text)
		return false;
	if (parse_integer(value->text, value->length, number))
		return true;
	if (value->kind == JSON_NUMBER)
		return parse_whole_double(value, number);
	*number = 0;
	return strcmp(value->text, "(nil)") == 0;
}

uint64_t json_number(struct json_parser *parser, const struct json *value)
{
	uint64_t number;

	if (!value)
		return 0;
	if (parse_number(value, &number))
		return number;
	reject(parser, value, "a 64-bit integer, in decimal or in hex with 0x");
	return 0;
}

int32_t json_int32(struct json_parser *parser, const struct json *value)
{
	int64_t number = (int64_t)json_number(parser, value);

	if (!value || number == (int32_t)number)
		return (int32_t)number;
	reject(parser, value, "a 32-bit integer");
	return 0;
}

uint64_t json_time(struct json_parser *parser, const struct json *value)
{
	uint64_t time;

	if (!value)
		return 0;
	if (value->kind == JSON_STRING && timestamp_parse(value->text, &time))
		return time;
	if (value->text && *value->text != '-' && parse_integer(value->text, value->length, &time))
		return time;
	reject(parser, value, "a time such as 2026-01-05T10:00:00.000000300Z");
	return 0;
}

const uint8_t *json_bytes(struct json_parser *parser, struct json *value, uint32_t *size)
{
	const char *digits = json_string(parser, value);
	uint8_t *bytes;
	size_t count;

	*size = 0;
	if (!digits)
		return NULL;
	digits += has_hex_prefix(digits, value->length) ? 2 : 0;
	count = strspn(digits, "0123456789abcdefABCDEF");
	if (digits[count]) {
		reject(parser, value, "a string of hex digits");
		return NULL;
	}
	bytes = (uint8_t *)value->text;
	if (count % 2)
		bytes[(*size)++] = digit_value(*digits++);
	for (; *digits; digits += 2)
		bytes[(*size)++] = digit_value(digits[0]) << 4 | digit_value(digits[1]);
	return bytes;
}

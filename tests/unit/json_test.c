/* The JSON parser and writer against json-c, and times against libc. */
#include "record/json_read.h"
#include "record/json_write.h"
#include "record/timestamp.h"

#include <json.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

struct parsed {
	struct json_parser parser;
	struct buffer text;
};

static struct json *parse(struct parsed *parsed, const char *text, size_t length)
{
	parsed->text.length = 0;
	buffer_append(&parsed->text, text, length);
	return json_parse(&parsed->parser, buffer_text(&parsed->text), length);
}

static struct json *parse_text(struct parsed *parsed, const char *text)
{
	return parse(parsed, text, strlen(text));
}

static int set_up(void **state)
{
	*state = must_calloc(1, sizeof(struct parsed));
	return 0;
}

static int tear_down(void **state)
{
	struct parsed *parsed = *state;

	json_parser_free(&parsed->parser);
	buffer_free(&parsed->text);
	free(parsed);
	return 0;
}

static const char document[] =
	"{ \"a\" : [ 1, -2.5e+3, true, false, null, [], {} ], \"b\\n\": {\"c\": "
	"\"\\u00e9\\ud83d\\ude00\\\\\\\"\\/\"},\t\"d\":\"0x1F\" }";

static void reads_nested_values(void **state)
{
	struct parsed *parsed = *state;
	struct json *root = parse_text(parsed, document);

	assert_non_null(root);
	assert_int_equal(root->length, 3);
	assert_int_equal(json_take(root, "a")->length, 7);
	assert_string_equal(json_take(json_take(root, "b\n"), "c")->text, "é😀\\\"/");
	assert_int_equal(json_number(&parsed->parser, json_take(root, "d")), 31);
	assert_null(json_take(root, "c"));
}

static void every_prefix_is_cut_off(void **state)
{
	struct parsed *parsed = *state;

	for (size_t length = 0; length < strlen(document); length++) {
		assert_null(parse(parsed, document, length));
		assert_true(parsed->parser.cut_off);
	}
}

static void refuses_bad_syntax(void **state)
{
	static const char *const texts[] = {
		"{a:1}", "{\"a\" 1}", "{\"a\":1,}", "[1 2]",     "[1}",           "{}{}",
		"[,1]",  "[0x10]",    "[tru]",      "[\"\\q\"]", "[\"\\u12g4\"]", "[1.]",
	};
	struct parsed *parsed = *state;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		assert_null(parse_text(parsed, texts[i]));
		assert_false(parsed->parser.cut_off);
	}
	assert_null(parse(parsed, "{}\0{}", 5));
}

static void nesting_has_a_limit(void **state)
{
	char text[2 * (JSON_MAX_DEPTH + 1)];
	struct parsed *parsed = *state;

	memset(text, '[', sizeof(text) / 2);
	memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
	assert_non_null(parse(parsed, text + 1, sizeof(text) - 2));
	assert_null(parse(parsed, text, sizeof(text)));
	assert_non_null(strstr(parsed->parser.error, "limit of 32"));
}

static void numbers_have_many_forms(void **state)
{
	static const struct {
		const char *text;
		uint64_t value;
	} good[] = {
		{ "18446744073709551615", UINT64_MAX },
		{ "\"0XFFffFFffFFffFFff\"", UINT64_MAX },
		{ "-22", -22 },
		{ "\"-0x16\"", -22 },
		{ "\"010\"", 10 },
		{ "4096.0", 4096 },
		{ "1.4e+14", 140000000000000 },
		{ "\"(nil)\"", 0 },
	};
	static const char *const bad[] = {
		"18446744073709551616", "\"0x10000000000000000\"", "1.5",  "1e30", "\"\"", "\"0x\"",
		"\"7e1ad90\"",          "-9223372036854775809",    "true", "[]",
	};
	struct parsed *parsed = *state;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(json_number(&parsed->parser, parse_text(parsed, good[i].text)),
				 good[i].value);
		assert_string_equal(parsed->parser.error, "");
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		json_number(&parsed->parser, parse_text(parsed, bad[i]));
		assert_non_null(strstr(parsed->parser.error, "64-bit integer"));
	}
}

static void any_bytes_make_valid_json(void **state)
{
	struct json_tokener *tokener = json_tokener_new();
	struct buffer out = { 0 };
	unsigned seed = 1;

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
	for (int round = 0; round < 20000; round++) {
		struct json_object *theirs;
		char text[8] = { 0 };

		for (size_t i = 0; i + 1 < sizeof(text); i++)
			text[i] = (char)(rand_r(&seed) >> 8);
		out.length = 0;
		json_put_string(&out, NULL, text);
		for (size_t i = 0; i < out.length; i++)
			assert_true((unsigned char)out.data[i] >= ' ' && out.data[i] != 0x7f);
		theirs = json_tokener_parse_ex(tokener, buffer_text(&out), (int)out.length + 1);
		assert_non_null(theirs);
		assert_string_equal(parse_text(*state, out.data)->text,
				    json_object_get_string(theirs));
		json_object_put(theirs);
	}
	out.length = 0;
	json_put_string(&out, NULL, "\xff\xc2\x9b\xe2\x80\xaeé\xe2\x80\xac");
	assert_string_equal(buffer_text(&out), "\"\\\\xff\\u009b\\u202eé\\u202c\"");
	buffer_free(&out);
	json_tokener_free(tokener);
}

static void times_agree_with_libc(void **state)
{
	(void)state;
	for (time_t second = 0; second < 4300000000; second += 86399) {
		uint64_t time = second * NS_PER_SECOND + 300, back;
		char ours[TIMESTAMP_SIZE], theirs[64];
		struct tm parts;

		strftime(theirs, sizeof(theirs), "%FT%T.000000300Z", gmtime_r(&second, &parts));
		timestamp_format(time, ours);
		assert_string_equal(ours, theirs);
		assert_true(timestamp_parse(ours, &back));
		assert_int_equal(back, time);
	}
}

static void times_have_many_forms(void **state)
{
	static const char *const same[] = {
		"2026-01-05T10:00:00.5Z",      "2026-01-05t10:00:00.5000000009z",
		"2026-01-05 11:30:00,5+01:30", "2026-01-04T23:00:00.500-1100",
		"2026-01-05T10:00:00.5",
	};
	static const char *const bad[] = {
		"2026-02-29T10:00:00Z", "2026-01-05", "2026-01-05T24:00:00Z",
		"1969-01-05T10:00:00Z", "",           "2026-01-05T10:00:00Zx",
	};
	uint64_t time;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_true(timestamp_parse(same[i], &time));
		assert_int_equal(time, 1767607200500000000);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(timestamp_parse(bad[i], &time));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_nested_values),
		cmocka_unit_test(every_prefix_is_cut_off),
		cmocka_unit_test(refuses_bad_syntax),
		cmocka_unit_test(nesting_has_a_limit),
		cmocka_unit_test(numbers_have_many_forms),
		cmocka_unit_test(any_bytes_make_valid_json),
		cmocka_unit_test(times_agree_with_libc),
		cmocka_unit_test(times_have_many_forms),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}

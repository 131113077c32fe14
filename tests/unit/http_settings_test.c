#include "serve/http/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define TOKEN "0123456789abcdef"

static void loopback_unless_told_otherwise(void **state)
{
	static const struct {
		const char *text;
		bool loopback;
	} cases[] = {
		{ "9464", true },
		{ ":9464", true },
		{ "localhost:9464", true },
		{ "127.0.0.2:9464", true },
		{ "[::1]:9464", true },
		{ "0.0.0.0:9464", false },
		{ "192.0.2.5:9464", false },
		{ "[::]:9464", false },
	};
	union socket_address address;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(address_parse(cases[i].text, &address));
		assert_int_equal(address_is_loopback(&address), cases[i].loopback);
		assert_int_equal(ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port
									: address.v6.sin6_port),
				 9464);
	}
}

static void bad_addresses_are_refused(void **state)
{
	static const char *const texts[] = { "",
					     "0",
					     "65536",
					     "-1",
					     "9464x",
					     "::1",
					     "::1:80",
					     "[::1]",
					     "[]:80",
					     "n1:80",
					     "1.2.3:80",
					     "127.0.0.1",
					     "http://127.0.0.1:80" };
	union socket_address address;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_false(address_parse(texts[i], &address));
}

static const char *token_in(const char *file)
{
	static char text[2 * TOKEN_MAX];

	snprintf(text, sizeof(text), "%s", file);
	return token_parse(text);
}

static void token_file_may_come_from_any_editor(void **state)
{
	(void)state;
	assert_string_equal(token_in(TOKEN), TOKEN);
	assert_string_equal(token_in("\xef\xbb\xbf\r\n " TOKEN " \r\n\r\n"), TOKEN);
	assert_null(token_in(""));
	assert_null(token_in("0123456789abcde\n"));
	assert_null(token_in(TOKEN "\n" TOKEN "\n"));
	assert_null(token_in(TOKEN "\xc3\xa9"));
}

static void only_the_whole_token_passes(void **state)
{
	static const char *const wrong[] = { NULL,
					     "",
					     "Bearer ",
					     TOKEN,
					     "Basic " TOKEN,
					     "Bearer 0123456789abcde",
					     "Bearer 0123456789abcdeF",
					     "Bearer " TOKEN TOKEN };

	(void)state;
	assert_true(token_presented(TOKEN, "Bearer " TOKEN));
	assert_true(token_presented(TOKEN, "bearer " TOKEN));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(token_presented(TOKEN, wrong[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loopback_unless_told_otherwise),
		cmocka_unit_test(bad_addresses_are_refused),
		cmocka_unit_test(token_file_may_come_from_any_editor),
		cmocka_unit_test(only_the_whole_token_passes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

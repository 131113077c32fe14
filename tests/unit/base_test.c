#include "base/base.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void expect_printable(const char *text, const char *expected)
{
	char *safe = printable(text);

	assert_string_equal(safe, expected);
	free(safe);
}

static void text_in_any_language_is_kept(void **state)
{
	(void)state;
	expect_printable("solver \xc3\xa9 \xe8\xa7\xa3 \xf0\x9f\x9a\x80",
			 "solver \xc3\xa9 \xe8\xa7\xa3 \xf0\x9f\x9a\x80");
}

static void what_steers_a_terminal_is_escaped(void **state)
{
	static const char right_to_left[] = { (char)0xe2, (char)0x80, (char)0xae, 0 };

	(void)state;
	expect_printable("\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f");
	expect_printable("\xc2\x9b", "\\xc2\\x9b");
	expect_printable(right_to_left, "\\xe2\\x80\\xae");
}

static void malformed_utf8_is_escaped(void **state)
{
	(void)state;
	expect_printable("cut \xe8\xa7", "cut \\xe8\\xa7");
	expect_printable("\xc0\xaf", "\\xc0\\xaf");
	expect_printable("\xed\xa0\x80", "\\xed\\xa0\\x80");
	expect_printable("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_in_any_language_is_kept),
		cmocka_unit_test(what_steers_a_terminal_is_escaped),
		cmocka_unit_test(malformed_utf8_is_escaped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

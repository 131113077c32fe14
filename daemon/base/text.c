#include "base/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t utf8_decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;

	*code = text[0];
	if (text[0] < 0x80)
		return text[0] != 0;
	if (text[0] < 0xc0 || text[0] > 0xf4)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

size_t utf8_length(const char *text)
{
	uint32_t code;

	return utf8_decode((const unsigned char *)text, &code);
}

static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

char *printable(const char *text)
{
	const unsigned char *in = (const unsigned char *)text;
	char *copy = must_calloc(strlen(text) + 1, strlen("\\xNN"));
	char *out = copy;

	while (*in) {
		uint32_t code;
		size_t length = utf8_decode(in, &code);

		if (length && !steers_terminal(code)) {
			out = mempcpy(out, in, length);
			in += length;
		} else {
			out += sprintf(out, "\\x%02x", *in++);
		}
	}
	return copy;
}

void say(const char *format, ...)
{
	va_list arguments;
	char line[2048];
	char *safe;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	safe = printable(line);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, safe);
	free(safe);
}

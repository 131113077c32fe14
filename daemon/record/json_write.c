#include "record/json_write.h"

#include "record/timestamp.h"

#define LARGEST_EXACT_DOUBLE (1ULL << 53)

static const char hex_digits[] = "0123456789abcdef";

static void put_char(struct buffer *out, char c)
{
	*buffer_reserve(out, 1) = c;
	out->length++;
}

static void put_key(struct buffer *out, const char *key)
{
	size_t length = key ? strlen(key) : 0;
	char *at = buffer_reserve(out, length + 4);

	if (out->length && at[-1] != '{' && at[-1] != '[' && at[-1] != '\n')
		*at++ = ',';
	if (key) {
		*at++ = '"';
		at = mempcpy(at, key, length);
		*at++ = '"';
		*at++ = ':';
	}
	out->length = at - out->data;
}

static inline void put_digits(struct buffer *out, uint64_t value, unsigned base)
{
	char digits[20];
	size_t first = sizeof(digits);

	do
		digits[--first] = hex_digits[value % base];
	while ((value /= base) != 0);
	buffer_append(out, digits + first, sizeof(digits) - first);
}

void json_begin_line(struct buffer *out, const char *type)
{
	put_char(out, '{');
	json_put_int(out, "v", FORMAT_VERSION);
	json_put_string(out, "type", type);
}

void json_end_line(struct buffer *out)
{
	buffer_puts(out, "}\n");
}

void json_open(struct buffer *out, const char *key, char bracket)
{
	put_key(out, key);
	put_char(out, bracket);
}

void json_close(struct buffer *out, char bracket)
{
	put_char(out, bracket);
}

void json_put_int(struct buffer *out, const char *key, int64_t value)
{
	put_key(out, key);
	if (value < 0)
		put_char(out, '-');
	put_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

void json_put_count(struct buffer *out, const char *key, uint64_t value)
{
	bool quoted = value > LARGEST_EXACT_DOUBLE;

	put_key(out, key);
	if (quoted)
		put_char(out, '"');
	put_digits(out, value, 10);
	if (quoted)
		put_char(out, '"');
}

void json_put_hex(struct buffer *out, const char *key, uint64_t value)
{
	put_key(out, key);
	buffer_puts(out, "\"0x");
	put_digits(out, value, 16);
	put_char(out, '"');
}

void json_put_bytes(struct buffer *out, const char *key, const uint8_t *bytes, size_t size)
{
	put_key(out, key);
	put_char(out, '"');
	for (size_t i = 0; i < size; i++) {
		put_char(out, hex_digits[bytes[i] >> 4]);
		put_char(out, hex_digits[bytes[i] & 0xf]);
	}
	put_char(out, '"');
}

/* The code of a C1 control, line separator or bidirectional override at `at`, or 0. */
static unsigned steering_code(const unsigned char *at, size_t length)
{
	unsigned code;

	if (length == 2)
		return at[0] == 0xc2 && at[1] < 0xa0 ? at[1] : 0;
	if (length != 3 || at[0] != 0xe2)
		return 0;
	code = 0x2000 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU);
	return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? code : 0;
}

/* Writes one character that is not plain ASCII, and returns its length. */
static size_t put_special(struct buffer *out, const unsigned char *at)
{
	size_t length = utf8_length((const char *)at);

	if (!length)
		buffer_printf(out, "\\\\x%02x", *at);
	else if (*at == '"' || *at == '\\')
		buffer_printf(out, "\\%c", *at);
	else if (length == 1)
		buffer_printf(out, "\\u%04x", *at);
	else if (steering_code(at, length))
		buffer_printf(out, "\\u%04x", steering_code(at, length));
	else
		buffer_append(out, at, length);
	return length ? length : 1;
}

void json_put_string(struct buffer *out, const char *key, const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	if (!text)
		return;
	put_key(out, key);
	put_char(out, '"');
	while (*at) {
		const unsigned char *plain = at;

		while (*at >= ' ' && *at < 0x7f && *at != '"' && *at != '\\')
			at++;
		buffer_append(out, plain, at - plain);
		if (*at)
			at += put_special(out, at);
	}
	put_char(out, '"');
}

void json_put_time(struct buffer *out, const char *key, uint64_t time)
{
	if (!time)
		return;
	put_key(out, key);
	put_char(out, '"');
	timestamp_format(time, buffer_reserve(out, TIMESTAMP_SIZE));
	out->length += TIMESTAMP_SIZE - 1;
	put_char(out, '"');
}

void json_put_flag(struct buffer *out, const char *key, bool value)
{
	if (!value)
		return;
	put_key(out, key);
	buffer_puts(out, "true");
}

/*
 * Appends JSON to a buffer. Commas are put in as needed, and `key` is NULL for an element of an
 * array. The result is valid UTF-8 and safe on a terminal, whatever the strings hold.
 */
#pragma once

#include "record/buffer.h"

/* The `v` of every line, in recordings and in JSON output. */
#define FORMAT_VERSION 1

/* Starts a line with `v` and `type`; json_end_line() ends it, with a newline. */
void json_begin_line(struct buffer *out, const char *type);
void json_end_line(struct buffer *out);
/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void json_open(struct buffer *out, const char *key, char bracket);
void json_close(struct buffer *out, char bracket);

void json_put_int(struct buffer *out, const char *key, int64_t value);
/* A string of digits above 2^53, where a JSON number would be rounded by many readers. */
void json_put_count(struct buffer *out, const char *key, uint64_t value);
void json_put_hex(struct buffer *out, const char *key, uint64_t value);
void json_put_bytes(struct buffer *out, const char *key, const uint8_t *bytes, size_t size);
/* These three write nothing for NULL, 0 and false. A byte that is not UTF-8 becomes \xNN. */
void json_put_string(struct buffer *out, const char *key, const char *text);
void json_put_time(struct buffer *out, const char *key, uint64_t time);
void json_put_flag(struct buffer *out, const char *key, bool value);

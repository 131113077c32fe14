/* Growing text. A zeroed buffer is empty, and owns its bytes until buffer_free(). */
#pragma once

#include "base/base.h"

#include <string.h>

struct buffer {
	char *data; /* not terminated: see buffer_text() */
	size_t length;
	size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_free(struct buffer *buffer);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Removes the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);
/* The contents as a string, valid until the buffer next changes. */
NEVER_NULL char *buffer_text(struct buffer *buffer);

/* Where `more` bytes and a terminator can be written. The caller then adds to `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
	if (!buffer->data || buffer->capacity - buffer->length <= more)
		buffer_grow(buffer, more);
	return buffer->data + buffer->length;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
	if (count)
		memcpy(buffer_reserve(buffer, count), bytes, count);
	buffer->length += count;
}

static inline void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

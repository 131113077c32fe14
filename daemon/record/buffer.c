#include "record/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buffer_grow(struct buffer *buffer, size_t more)
{
	size_t needed = buffer->length + more + 1;

	if (needed <= buffer->capacity)
		return;
	buffer->capacity = needed > buffer->capacity * 2 ? needed + 64 : buffer->capacity * 2;
	buffer->data = must_realloc(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (length <= 0)
		return;
	va_start(arguments, format);
	vsnprintf(buffer_reserve(buffer, length), (size_t)length + 1, format, arguments);
	va_end(arguments);
	buffer->length += length;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
	buffer->length -= count;
	if (count && buffer->length)
		memmove(buffer->data, buffer->data + count, buffer->length);
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 0) = '\0';
	return buffer->data;
}

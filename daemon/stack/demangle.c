#include "stack/demangle.h"

#include "base/base.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

struct name_buffer {
	char text[FUNCTION_NAME_LIMIT + 1];
	size_t length;
	jmp_buf full;
};

/* A short symbol can expand to terabytes, so the demangler is abandoned. It holds no memory. */
static void append(const char *piece, size_t length, void *context)
{
	struct name_buffer *buffer = context;
	size_t room = FUNCTION_NAME_LIMIT - buffer->length;

	memcpy(buffer->text + buffer->length, piece, length < room ? length : room);
	if (length > room)
		longjmp(buffer->full, 1);
	buffer->length += length;
}

static char *expand(const char *symbol, struct name_buffer *buffer)
{
	if (setjmp(buffer->full))
		return must_format("%s...", buffer->text);
	if (cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, append, buffer))
		return must_strdup(buffer->text);
	return NULL;
}

char *demangle(const char *symbol)
{
	struct name_buffer buffer = { 0 };
	char *name;

	if (strnlen(symbol, FUNCTION_NAME_LIMIT + 1) > FUNCTION_NAME_LIMIT)
		return must_format("%.*s...", FUNCTION_NAME_LIMIT, symbol);
	name = strncmp(symbol, "_Z", 2) == 0 ? expand(symbol, &buffer) : NULL;
	/* A symbol table may add "@GLIBC_2.34". */
	return name ? name : must_format("%.*s", (int)strcspn(symbol, "@"), symbol);
}

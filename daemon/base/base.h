/* Small things that every stage uses: allocation that cannot fail, and messages for the user. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n)    __attribute__((format(printf, (n), (n) + 1)))
#define NEVER_NULL        __attribute__((returns_nonnull, warn_unused_result))

#define NS_PER_US     1000ULL
#define NS_PER_MS     1000000ULL
#define NS_PER_SECOND 1000000000ULL

/* The exit status for a failure of the tool itself. */
#define EXIT_TOOL_FAILURE 125

/* These end the program when memory runs out. Traced jobs outlive that, as they do kill -9. */
NEVER_NULL void *must_calloc(size_t count, size_t size);
NEVER_NULL void *must_realloc(void *old, size_t count, size_t size);
NEVER_NULL char *must_strdup(const char *text);
NEVER_NULL char *must_format(const char *format, ...) PRINTF_LIKE(1);

/* Returns `array` with room for one element past `count`, and updates `capacity`. */
NEVER_NULL void *array_grow(void *array, size_t count, size_t *capacity, size_t size);

/*
 * A copy of untrusted text that is safe on a terminal: control characters, bidirectional
 * overrides and bytes that are not UTF-8 become \xNN. The caller frees it.
 */
NEVER_NULL char *printable(const char *text);

/* Either may be NULL, which equals only NULL. */
static inline bool same_string(const char *a, const char *b)
{
	return a == b || (a && b && strcmp(a, b) == 0);
}

/* The length of the well-formed UTF-8 character at `text`, or 0 if there is none. */
size_t utf8_length(const char *text);

/* One line on stderr, after the program's name. The whole line goes through printable(). */
void say(const char *format, ...) PRINTF_LIKE(1);

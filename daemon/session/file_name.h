/* The names given to -o and --record, with %h, %p, %r and %j filled in. */
#pragma once

#include "base/base.h"

/*
 * The name for that process, or for our own if `pid` is 0; the caller frees it. NULL, having told
 * the user why, if the pattern is not valid.
 */
char *file_name_expand(const char *pattern, int32_t pid);
/* Whether both name one regular file that exists. */
bool file_name_same(const char *one, const char *other);

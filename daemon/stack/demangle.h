/* Readable names for C++ symbols. */
#pragma once

#define FUNCTION_NAME_LIMIT 1024

/* A copy that the caller frees. A name past the limit is cut, and ends in "...". */
char *demangle(const char *symbol);

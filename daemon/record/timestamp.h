/* RFC 3339 times, to and from nanoseconds since 1970. */
#pragma once

#include "base/base.h"

#define TIMESTAMP_SIZE sizeof("2026-01-05T10:00:00.000000300Z")

void timestamp_format(uint64_t time, char text[TIMESTAMP_SIZE]);
/* Takes any offset, or none for UTC, and a space for the T. False if it is no such time. */
bool timestamp_parse(const char *text, uint64_t *time);

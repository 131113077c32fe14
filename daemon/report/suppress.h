/* The rules of a --suppressions file (docs/usage.md). The caller owns them. */
#pragma once

#include "event/finding.h"

#define SUPPRESS_MAX_RULES 10000

struct suppressions;

/* On failure it has told the user why, and returns a negative errno. */
int suppressions_load(const char *path, struct suppressions **suppressions);
/* The same from a descriptor, which stays the caller's. `name` is for messages. */
int suppressions_read(int fd, const char *name, struct suppressions **suppressions);
/* These two accept NULL, which has no rules. */
bool suppressions_match(const struct suppressions *suppressions, const struct finding *finding);
void suppressions_free(struct suppressions *suppressions);

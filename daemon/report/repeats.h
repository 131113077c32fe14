/* Tells a new finding from a repeat. It keeps only hashes, for each process until it is forgotten.
 */
#pragma once

#include "event/finding.h"

/* How many handles are shown for one kind at one call site of one process. */
#define REPEAT_SITE_LIMIT 20
/* The same for calls without a stack, which may come from many sites. */
#define REPEAT_UNKNOWN_SITE_LIMIT 1000

struct repeats;

struct repeats *repeats_new(void);
void repeats_free(struct repeats *repeats);
/* True the first time: the finding is to be shown. */
bool repeats_admit(struct repeats *repeats, const struct finding *finding);
/* Give it each event after the checker has had it, so that it forgets processes that are gone. */
void repeats_event(struct repeats *repeats, const struct event *event);
void repeats_forget(struct repeats *repeats, const char *host, int32_t pid);

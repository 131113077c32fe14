/*
 * --restored-from: reads the history of the earlier processes, and finds the new process that
 * continues each of them.
 */
#pragma once

#include "check/checker.h"

struct restored;

/*
 * Sends the history to `past`. A file that is damaged has been told to the user, and gives what it
 * can; `error` is then a negative errno.
 */
struct restored *restored_load(const struct api *api, const char *path,
			       const struct event_sink *past, int *error);
void restored_free(struct restored *restored);

/*
 * To be given each new event before the checker. Returns true if it has filled `restore`, which
 * goes before that event, or in its place if that is an EVENT_RESTORE too.
 */
bool restored_match(struct restored *restored, struct checker *checker, const struct event *event,
		    struct event *restore);

/* --calls: one line for each call, written when it returns or when it is clear that it will not. */
#pragma once

#include "event/event.h"
#include "record/buffer.h"

struct call_log;

/* Lines are appended to `out`, which stays the caller's. */
struct call_log *call_log_new(struct buffer *out, bool json);
void call_log_event(struct call_log *log, const struct event *event);
/* In text, shows that process's calls in flight, so that they stand above its finding. */
void call_log_announce(struct call_log *log, int32_t pid);
/* Writes the calls that never returned. */
void call_log_close(struct call_log *log);

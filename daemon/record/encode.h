/* An event as a line of a recording. */
#pragma once

#include "event/event.h"
#include "record/json_write.h"

/* Writes all but the stack. The caller may add fields, and then calls json_end_line(). */
void event_begin_json(struct buffer *out, const struct event *event);
/* The event's stack, or NULL. */
struct stack *event_stack(const struct event *event);

/* The lines of a report other than findings and calls, as text or JSON. */
#pragma once

#include "report/printer.h"
#include "report/ranks.h"

/* An EVENT_LIBRARY or an EVENT_LOSS. */
void notice_event(struct buffer *out, const struct event *event, bool json);
void notice_group(struct buffer *out, const struct rank_group *group, bool json);
void notice_summary(struct buffer *out, const struct summary *summary, bool json);

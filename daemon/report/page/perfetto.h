/*
 * A trace in the JSON format that Perfetto and chrome://tracing open: a slice for each call,
 * counters for what is held, and each finding joined to its history by arrows.
 */
#pragma once

#include "check/checker.h"
#include "record/output.h"

struct perfetto;

/* It writes as it goes. The output stays the caller's. */
struct perfetto *perfetto_new(struct output *output);
void perfetto_event(struct perfetto *trace, const struct event *event);
/* What is held after the last event. */
void perfetto_totals(struct perfetto *trace, const struct checker_totals *held);
void perfetto_finding(struct perfetto *trace, const struct finding *finding);
/* Ends the trace and frees it. */
void perfetto_finish(struct perfetto *trace);

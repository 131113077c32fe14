/* Recovers a watched call that faulted before its entry probe, from the registers at the fault. */
#pragma once

#include "attach/internal.h"

/* Goes by the thread's snapshot. On success, the caller drops `call->stack`. */
bool faulted_call_find(const struct tracer *tracer, struct thread *thread, struct call_event *call);

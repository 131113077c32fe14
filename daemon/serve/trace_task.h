/* Answers a request to trace: finds the client's processes, and has the relay send their events. */
#pragma once

#include "serve/config.h"
#include "serve/relay.h"

#define TRACE_MAX_PROCESSES 4096 /* that the daemon looks for on behalf of one client */

/* `config` is read for as long as the task lives. */
struct task *trace_task_new(const struct task *base, struct relay *relay,
			    const struct config *config);

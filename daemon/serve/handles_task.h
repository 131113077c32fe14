/* Answers a request for the live handles of processes, and the call that each thread is in. */
#pragma once

#include "serve/relay.h"

#define HANDLES_MAX_LISTED 10000 /* for one process; the rest are counted */

struct task *handles_task_new(const struct task *base, struct relay *relay);

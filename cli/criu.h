/* What the `criu` command and criu's action script share. */
#pragma once

#include "cli/cli.h"

/* How long a tracer gets to show that it is not stalled, and then to do its work. */
#define TRACER_PATIENCE_SECONDS 5
#define TRACER_WORK_SECONDS     120

/* Whether any tracer on this machine follows the process or a descendant. */
bool criu_is_traced(int32_t pid);
/* Traces what a running criu restores, until that ends. Closes `ready` once it can be asked to. */
int criu_trace_restore(const struct cli_options *options, int32_t criu, int ready);

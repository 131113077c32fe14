/*
 * Starts a command that waits until its probes are in place. It keeps our terminal, descriptors,
 * limits and signal state, so start it before changing any of them.
 */
#pragma once

#include "base/base.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND  127

struct launch {
	int32_t pid;
	int go; /* -1 once released */
};

/* Under sudo, the command runs as the invoking user. On failure it has told the user why. */
int launch_start(struct launch *launch, char *const *command);
void launch_release(struct launch *launch);
/* Ends a command that was never released, before it has run. */
void launch_cancel(struct launch *launch);
/* Its status as a shell gives it, or -1 if it still runs. */
int launch_status(struct launch *launch, bool wait);
/* Warns if the command starts its ranks on other nodes, where they are not its children. */
void launch_warn_of_remote_ranks(const char *command);

/*
 * Uprobe events in tracefs. A definition does nothing until a perf event is opened on it, and it
 * outlives its maker, so opening tracefs removes those of tracers that were killed.
 */
#pragma once

#include "base/base.h"

struct tracefs {
	int folder;
	int definitions;
	uint64_t pid_namespace;
};

/* Uses the system's mount, or else a private one. Returns 0 or a negative errno. */
int tracefs_open(struct tracefs *tracefs);
void tracefs_close(struct tracefs *tracefs);

/* Defines one event with a probe at each offset. Returns its perf id, or a negative errno. */
int tracefs_define(struct tracefs *tracefs, uint32_t number, int file_fd, const uint64_t *offsets,
		   size_t count, bool returns);
/* Every perf event on it must be closed: older kernels do not check. */
void tracefs_remove(struct tracefs *tracefs, uint32_t number);

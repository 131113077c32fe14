/* A line on a terminal that shows how far a long read has come. Zeroed, it shows nothing. */
#pragma once

#include "base/base.h"

struct progress {
	bool enabled;
	uint64_t total_bytes; /* 0 if unknown */
	uint64_t due;
	bool shown;
};

/* Enables it if stderr is a terminal. */
void progress_start(struct progress *progress, uint64_t total_bytes);
bool progress_due(const struct progress *progress);
void progress_show(struct progress *progress, uint64_t bytes, uint64_t lines);
/* Takes the line away, before other text goes to the terminal. Accepts NULL. */
void progress_clear(struct progress *progress);

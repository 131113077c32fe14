#include "record/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_DELAY (500 * NS_PER_MS)
#define INTERVAL    (200 * NS_PER_MS)

void progress_start(struct progress *progress, uint64_t total_bytes)
{
	*progress = (struct progress){
		.enabled = isatty(STDERR_FILENO),
		.total_bytes = total_bytes,
		.due = monotonic_ns() + FIRST_DELAY,
	};
}

bool progress_due(const struct progress *progress)
{
	return progress->enabled && monotonic_ns() >= progress->due;
}

void progress_show(struct progress *progress, uint64_t bytes, uint64_t lines)
{
	uint64_t total = progress->total_bytes;

	if (total && bytes <= total)
		fprintf(stderr, "\033[Kreading: %" PRIu64 " lines, %" PRIu64 "%%\r", lines,
			bytes * 100 / total);
	else
		fprintf(stderr, "\033[Kreading: %" PRIu64 " lines\r", lines);
	progress->shown = true;
	progress->due = monotonic_ns() + INTERVAL;
}

void progress_clear(struct progress *progress)
{
	if (!progress || !progress->shown)
		return;
	fputs("\033[K", stderr);
	progress->shown = false;
}

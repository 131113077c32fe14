/*
 * Writes a run's report, as text or as JSON Lines: libraries, calls, losses, findings and the
 * summary. In text, a fault is shown for one rank, and the other ranks are listed.
 */
#pragma once

#include "record/progress.h"
#include "report/finding_json.h"

struct printer_options {
	const char *path; /* NULL for `fd`, and "-" for standard output */
	int fd;
	bool json;
	bool calls;
	/* Nobody is waiting: keep text findings until the end, to show each with all its ranks. */
	bool gather;
	struct progress *progress; /* optional: cleared before each write */
};

struct summary {
	uint64_t calls;
	uint64_t lost;
	uint64_t findings;
	uint64_t errors;
	uint64_t suppressed;
	uint64_t repeats;
	uint64_t skipped;
	uint64_t bad_lines;
};

struct printer;

/* On failure it has told the user why, and returns a negative errno. */
int printer_open(const struct printer_options *options, struct printer **printer);
void printer_event(struct printer *printer, const struct event *event);
void printer_finding(struct printer *printer, const struct finding *finding,
		     enum finding_stop stop);
/* A failure to write is told to the user once, and nothing more is written. */
bool printer_failed(const struct printer *printer);
/* Writes the summary, unless it is NULL. Returns 0, or the first failure as a negative errno. */
int printer_close(struct printer *printer, const struct summary *summary);

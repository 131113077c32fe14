/* The report page, and the data that it draws. Everything in `struct page` is lent. */
#pragma once

#include "report/page/backdrop.h"
#include "report/page/series.h"

struct page {
	const char *title;
	const char *notes[4]; /* caveats about the input; any may be NULL */
	const char *revision;
	uint64_t calls;
	uint64_t lost;
	uint64_t suppressed;
	uint64_t repeats;
	struct fault_totals findings;
	const struct faults *faults; /* NULL when the reader has this revision already */
	const struct backdrop *backdrop;
	const struct series *series;
};

/* Appends the page's `ReportData` (dashboards/page/types.d.ts). */
void page_to_json(struct buffer *out, const struct page *page);

/*
 * Appends the HTML, which is under 5 MB whatever the input. With NULL it has no data, and asks the
 * server that it came from.
 */
void page_to_html(struct buffer *out, const struct page *page);

/*
 * Shows the same fault on many ranks of a job once. It keeps a copy of the first finding until the
 * other ranks have had time to follow, and sends it with `ranks` filled in. Ranks that come later
 * are sent as a `more_ranks` finding. A finding with no rank goes straight through.
 */
#pragma once

#include "event/finding.h"

struct grouper_options {
	struct finding_sink findings;
	/* Optional. Called with the id of each finding, once what stands for it has been sent. */
	void (*shown)(void *context, uint64_t id);
	void *shown_context;
};

struct grouper;

struct grouper *grouper_new(const struct grouper_options *options);
void grouper_free(struct grouper *grouper);
/* `now` is any steady clock. With only a final grouper_flush(), `id` and `now` may be 0. */
void grouper_add(struct grouper *grouper, const struct finding *finding, uint64_t id, uint64_t now);
/* Notes a finding that was shown before a restart, and sends nothing. */
void grouper_recall(struct grouper *grouper, const struct finding *finding);
/* Sends the groups that have waited long enough. */
void grouper_tick(struct grouper *grouper, uint64_t now);
void grouper_flush(struct grouper *grouper);

/*
 * What the page shows around the findings: the libraries that were loaded, and the checkpoints,
 * restores and exits of processes. It keeps copies of what it needs from the events.
 */
#pragma once

#include "report/page/faults.h"

struct milestone {
	const char *action;
	char *fn;
	char *host;
	int32_t pid;
	uint64_t time;
};

struct loaded_library {
	char *json; /* its fields, in an object that is still open */
	uint64_t loads;
};

/* Zero it to start. */
struct backdrop {
	struct milestone *milestones;
	size_t milestone_count;
	size_t milestone_capacity;
	struct loaded_library libraries[64];
	size_t library_count;
};

/* Names a checkpoint, dump, restore or exit: "locked", by "cuda-checkpoint". NULL for the rest. */
const char *milestone_action(const struct event *event, const char **fn);

void backdrop_event(struct backdrop *backdrop, const struct faults *faults,
		    const struct event *event);
/* Appends `libraries`, and the `milestones` of the processes that `faults` involve. */
void backdrop_to_json(struct buffer *out, const struct backdrop *backdrop,
		      const struct faults *faults);
void backdrop_free(struct backdrop *backdrop);

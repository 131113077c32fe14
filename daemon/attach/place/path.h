/* One way from an emulated instruction to the function's return, and the exit probe for it. */
#pragma once

#include "attach/place/planner.h"

#define PATH_MAX_STEPS 192

/* The planned function, or a function that it calls last. */
struct activation {
	const struct graph *graph;
	const struct activation *caller; /* NULL for the planned function */
	const struct node *call;         /* in the caller */
	int32_t frame;                   /* its own, from the planned function's */
	uint8_t depth;
};

struct step {
	const struct node *node;
	const struct activation *activation;
};

struct path {
	struct step steps[PATH_MAX_STEPS]; /* backwards: the return is first, and the probe last */
	size_t length;
	unsigned outputs; /* a bit for each parameter that leads to an output; 0 if any may */
};

/* Whether the path has a jump through a table, and begins after the index was used. */
bool path_lacks_index(const struct path *path);
/* Fills in one exit, or two if the result depends on a condition. Returns why not, or NULL. */
const char *path_evaluate(const struct abi *abi, const struct path *path,
			  struct exit_probe exits[2], size_t *count);

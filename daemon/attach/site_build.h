/* Joins a row of the API table with a plan, to make the sites that the probes read. Pure. */
#pragma once

#include "api/api.h"
#include "attach/place/plan.h"
#include "bpf/sites.h"

/* A function's code, taken as one row. */
struct routine {
	const struct api_function *function;
	enum machine machine;
	uint64_t address;
	uint32_t id;
	/* The library's executable segment. */
	uint64_t code_start;
	uint64_t code_end;
};

/* The `wanted` argument of planner_plan(). */
unsigned site_wanted_parameters(const struct api_function *function, enum machine machine);
/* The request whose plan serves two such requests. */
unsigned site_wanted_by_both(unsigned first, unsigned second);
void site_build_entry(const struct routine *routine, const struct entry_probe *probe, bool has_exit,
		      struct site *site);
void site_build_exit(const struct routine *routine, const struct exit_probe *probe,
		     struct site *site);

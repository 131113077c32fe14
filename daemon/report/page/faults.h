/*
 * Findings, gathered by fault: the same kind at the same call site in the same job. The table owns
 * its faults. Each kind has limits of its own, so that a flood of one cannot hide a later crash.
 */
#pragma once

#include "report/ranks.h"

#include <uthash.h>

#define FAULT_LIMIT    2000 /* for each kind and severity */
#define FAULT_EXAMPLES 64
#define FAULT_HOSTS    32

struct fault {
	uint64_t id;
	uint64_t count;
	uint64_t processes;
	uint64_t host_count;
	char *hosts[FAULT_HOSTS];       /* the first of them */
	const struct rank_group *ranks; /* NULL if no finding had a rank */
	/* Some of the findings as JSON: at least one, and from many processes where possible. */
	char *examples[FAULT_EXAMPLES];
	size_t example_count;
	/* The rest is the table's own. */
	bool warning;
	size_t arrival;
	size_t place_in_kind;
	UT_hash_handle hh;
};

struct fault_totals {
	uint64_t errors;
	uint64_t warnings;
};

struct faults;

struct faults *faults_new(void);
void faults_free(struct faults *faults);
void faults_add(struct faults *faults, const struct finding *finding);
/* Of all findings, also those past the limit. */
struct fault_totals faults_totals(const struct faults *faults);
bool faults_overflowed(const struct faults *faults);
/* Whether this process has a part in some example. */
bool faults_involve(const struct faults *faults, const char *host, int32_t pid);
/* Errors and then warnings, with the kinds taking turns. The caller frees the array only. */
const struct fault **faults_by_priority(const struct faults *faults, size_t *count);
/* As qsort() wants it: errors and then warnings, each in order of arrival. */
int fault_reading_order(const struct fault *a, const struct fault *b);

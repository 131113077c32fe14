/* Finds the same fault on several ranks of a job. The table owns its groups. */
#pragma once

#include "event/finding.h"
#include "record/buffer.h"

struct rank_group {
	uint64_t fault;
	enum finding_kind kind;
	char *fn;    /* may be NULL */
	char *job;   /* may be NULL */
	char *place; /* of the first finding's caller, as "teardown at solver.c:88", or NULL */
	int32_t first_rank; /* the one that was seen first */
	int32_t *ranks;     /* ascending, each once */
	size_t rank_count;
};

struct rank_groups;

/* Its stack; or, for a leak that has none, the stack that made the handle. */
struct stack *finding_site_stack(const struct finding *finding);
/* Equal for the same fault in the same code, whatever the process, handle and load address. */
uint64_t finding_fault(const struct finding *finding);

struct rank_groups *rank_groups_new(void);
void rank_groups_free(struct rank_groups *groups);
/* The finding's group, which now has its rank; NULL if it has no rank. */
const struct rank_group *rank_groups_add(struct rank_groups *groups, const struct finding *finding);
/* The group after `group`, in the order of their first findings. NULL starts and ends the walk. */
const struct rank_group *rank_groups_next(const struct rank_groups *groups,
					  const struct rank_group *group);
/* Appends "0-3,7". */
void rank_group_describe(struct buffer *out, const struct rank_group *group);

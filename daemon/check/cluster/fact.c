#include "check/cluster/fact.h"

#include <stdlib.h>
#include <string.h>

static const char *replace_text(const char *old, const char *new)
{
	if (same_string(old, new))
		return old;
	free((char *)old);
	return new ? must_strdup(new) : NULL;
}

void identity_replace(struct process_event *identity, const struct process_event *new)
{
	struct process_event old = *identity;

	*identity = *new;
	identity->comm = replace_text(old.comm, new->comm);
	identity->job = replace_text(old.job, new->job);
	identity->container = replace_text(old.container, new->container);
}

#include "check/verdict.h"

static bool outranks(const struct verdict *a, const struct verdict *b)
{
	if (a->evidence != b->evidence)
		return a->evidence > b->evidence;
	if (a->warning != b->warning)
		return b->warning;
	return a->kind < b->kind;
}

void verdict_offer(struct verdict *verdict, const struct verdict *candidate)
{
	if (candidate->evidence == NO_FAULT || !outranks(candidate, verdict))
		return;
	handle_hold(candidate->handle);
	handle_hold(candidate->other);
	mark_copy(&candidate->rival);
	verdict_clear(verdict);
	*verdict = *candidate;
}

void verdict_clear(struct verdict *verdict)
{
	if (verdict->evidence == NO_FAULT)
		return;
	handle_drop(verdict->handle);
	handle_drop(verdict->other);
	mark_clear(&verdict->rival);
	verdict->evidence = NO_FAULT;
}

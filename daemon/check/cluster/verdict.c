/* The cross-node rules. */
#include "check/cluster/memory.h"

static struct span between(const struct correlator *correlator, struct moment from,
			   struct moment to)
{
	return clocks_between(&correlator->clocks, from, to);
}

static bool same_job(const struct peer *a, const struct peer *b)
{
	return !a->identity.job || !b->identity.job || !strcmp(a->identity.job, b->identity.job);
}

static bool ended_before(const struct correlator *correlator, const struct life *life,
			 const struct use *use)
{
	return life->ending != ENDING_NONE &&
	       span_proven(between(correlator, life->end.when, use->call.when));
}

/*
 * The life of an endpoint name that a transfer was meant for: the one that may have been going on,
 * or else the last one. NULL if there is none, or if several processes may have had the name.
 */
static const struct life *addressee(const struct correlator *correlator, const struct use *use,
				    bool *ambiguous)
{
	const struct topic *topic = topic_find(correlator, TOPIC_NAME, use->id, NULL);
	const struct life *current = NULL, *past = NULL;

	for (const struct life *life = topic ? topic->lives : NULL; life; life = life->next) {
		if (!same_job(life->owner, use->user) ||
		    span_proven(between(correlator, use->call.when, life->begin.when)))
			continue;
		if (ended_before(correlator, life, use)) {
			past = life;
			continue;
		}
		if (current && (current->owner != life->owner || current->domain != life->domain))
			*ambiguous = true;
		current = life;
	}
	return *ambiguous ? NULL : current ?: past;
}

/* Whether the owner may have reopened a region unseen, between its close and the use. */
static bool reopening_missed(const struct correlator *correlator, const struct life *closed,
			     const struct use *use)
{
	const struct peer *owner = closed->owner;

	return owner->was_blind && owner->blind_until.order > closed->end.when.order &&
	       !span_proven(between(correlator, use->call.when, owner->blind_from));
}

static void judge_key(const struct correlator *correlator, const struct use *use,
		      const struct life *name, struct verdict *verdict)
{
	const struct topic *topic = topic_find(correlator, TOPIC_REGION, use->key, name->owner);
	const struct life *closed = NULL;
	bool proven = true;

	for (const struct life *life = topic ? topic->lives : NULL; life; life = life->next) {
		struct span span;

		if (name->domain && life->domain && life->domain != name->domain)
			continue;
		span = between(correlator, use->call.when, life->begin.when);
		if (!span_apparent(span)) {
			if (life->ending == ENDING_NONE)
				return;
			span = between(correlator, life->end.when, use->call.when);
			if (!span_apparent(span))
				return;
			closed = life;
			verdict->after = span;
		}
		proven &= span_proven(span);
	}
	if (!closed || closed->ending != ENDING_RELEASED ||
	    reopening_missed(correlator, closed, use))
		return;
	verdict->outcome = OUTCOME_CLOSED_KEY;
	verdict->life = closed;
	verdict->reused = topic->life_count > 1;
	verdict->likely = !proven || closed->flags & FACT_DOUBTFUL;
}

/* Whether the life ended with a process that had been restored on another host before the use. */
static bool judge_move(const struct correlator *correlator, const struct use *use,
		       const struct life *life, struct verdict *verdict)
{
	const struct peer *successor = life->owner->successor;

	if (!successor || successor->key.node == life->owner->key.node ||
	    life->ending == ENDING_NONE || life->ending == ENDING_RELEASED)
		return false;
	verdict->after = between(correlator, successor->restored.when, use->call.when);
	if (!span_apparent(verdict->after) ||
	    !span_apparent(between(correlator, life->end.when, use->call.when)))
		return false;
	verdict->outcome = OUTCOME_OWNER_MOVED;
	verdict->life = life;
	verdict->likely = !span_proven(verdict->after);
	return true;
}

/* An address that was learned after its owner had gone is somebody's whom we do not see. */
static bool meant_for_stranger(const struct correlator *correlator, const struct use *use,
			       const struct life *name)
{
	return name->ending != ENDING_NONE && use->learned && name->end.when.time &&
	       use->learned > name->end.when.time &&
	       span_apparent(between(correlator, name->end.when,
				     (struct moment){ use->call.when.clock, use->learned,
						      use->call.when.order }));
}

static void judge_transfer(const struct correlator *correlator, const struct use *use,
			   struct verdict *verdict)
{
	bool ambiguous = false;
	const struct life *name = addressee(correlator, use, &ambiguous);
	const struct peer *owner;

	if (!name) {
		verdict->outcome = ambiguous ? OUTCOME_LEGAL : OUTCOME_NO_OWNER;
		return;
	}
	owner = name->owner;
	verdict->witnesses[0] = owner->key.node;
	if (name->ending == ENDING_UNSEEN && !owner->successor)
		return;
	if (meant_for_stranger(correlator, use, name))
		return;
	if (owner->successor) {
		verdict->witnesses[1] = owner->successor->key.node;
		if (judge_move(correlator, use, name, verdict))
			return;
		/* On the same host, a socket provider's endpoint may have survived. */
		if (between(correlator, owner->successor->restored.when, use->call.when).most > 0)
			return;
	}
	if (!correlator->options.wanted || owner->key.node != use->user->key.node)
		judge_key(correlator, use, name, verdict);
	if (verdict->outcome == OUTCOME_LEGAL && owner->dumped.when.clock && owner->ended &&
	    !owner->successor)
		verdict->outcome = OUTCOME_NO_RESTORE;
}

static const struct node *present_host(const struct peer *peer)
{
	while (peer->successor)
		peer = peer->successor;
	return peer->key.node;
}

static void judge_legacy_import(const struct correlator *correlator, const struct use *use,
				const struct life *life, struct verdict *verdict)
{
	if (judge_move(correlator, use, life, verdict))
		return;
	verdict->outcome = use->user->came_from == life->owner->key.node ? OUTCOME_USER_MOVED
									 : OUTCOME_OTHER_HOST;
	verdict->likely = !(use->flags & FACT_HAS_RET);
}

static void judge_fabric_import(const struct correlator *correlator, const struct use *use,
				struct life *life, struct verdict *verdict)
{
	bool has_ret = use->flags & FACT_HAS_RET, accepted = has_ret && use->ret == 0;
	bool over = life->ending == ENDING_RELEASED || life->ending == ENDING_EXITED;
	bool wrong = false;

	if (!accepted && judge_move(correlator, use, life, verdict))
		return;
	if (over) {
		verdict->after = between(correlator, life->end.when, use->call.when);
		/* The driver's answer is evidence too, and another importer keeps memory alive. */
		if (accepted)
			wrong = span_proven(verdict->after) && !life->imported &&
				!(life->flags & FACT_DOUBTFUL);
		else
			wrong = has_ret ? verdict->after.guess > 0 : span_apparent(verdict->after);
	}
	if (wrong) {
		verdict->outcome = OUTCOME_WITHDRAWN;
		verdict->likely =
			!span_proven(verdict->after) || (!has_ret && life->flags & FACT_DOUBTFUL);
		return;
	}
	life->imported |= accepted;
	verdict->witnesses[0] = life->owner->key.node;
}

static void judge_import(const struct correlator *correlator, const struct use *use,
			 struct verdict *verdict)
{
	const struct topic *topic = topic_find(correlator, TOPIC_EXPORT, use->id, NULL);
	struct life *latest = NULL;

	for (struct life *life = topic ? topic->lives : NULL; life; life = life->next) {
		if (!same_job(life->owner, use->user))
			continue;
		/* The host's own checker knows that exporter. */
		if (present_host(life->owner) == use->user->key.node) {
			life->imported |= use->flags & FACT_HAS_RET && use->ret == 0;
			return;
		}
		if (!latest || !span_proven(between(correlator, use->call.when, life->begin.when)))
			latest = life;
	}
	verdict->life = latest;
	if (!latest)
		verdict->outcome = OUTCOME_NO_OWNER;
	else if (latest->flags & FACT_LEGACY)
		judge_legacy_import(correlator, use, latest, verdict);
	else
		judge_fabric_import(correlator, use, latest, verdict);
}

struct verdict verdict_on_use(struct correlator *correlator, const struct use *use)
{
	struct verdict verdict = { .outcome = OUTCOME_LEGAL };

	if (use->type == FACT_TRANSFER)
		judge_transfer(correlator, use, &verdict);
	else
		judge_import(correlator, use, &verdict);
	return verdict;
}

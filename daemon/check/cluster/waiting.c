/* Keeps each use until the hosts that could change its verdict have been heard. */
#include "check/cluster/memory.h"

#include <stdlib.h>

/* By then the reducer has sent a loop's next transfer, which may leave no doubt. */
#define SECOND_CHANCE_NS (300 * NS_PER_MS)

static void use_unpark(struct correlator *correlator, struct use *use)
{
	if (use->node) {
		DL_DELETE(use->node->waiting, use);
	} else if (use->topic) {
		DL_DELETE(use->topic->waiting, use);
		topic_free_if_unused(correlator, use->topic);
	}
	use->node = NULL;
	use->topic = NULL;
}

static void use_free(struct correlator *correlator, struct use *use)
{
	use_unpark(correlator, use);
	DL_DELETE2(correlator->uses, use, age_prev, age_next);
	correlator->totals.waiting--;
	peer_drop(correlator, use->user);
	stack_drop(use->call.stack);
	free(use);
}

static bool heard_past(const struct correlator *correlator, const struct node *node,
		       const struct use *use)
{
	struct moment heard = { &node->clock, node->heard, UINT64_MAX };

	if (correlator->options.wanted && !node->heard)
		return false;
	return span_proven(clocks_between(&correlator->clocks, use->call.when, heard));
}

/* Only a measurement from after the use shows whether the clock had jumped by then. */
static bool needs_timing(const struct correlator *correlator, const struct node *node,
			 const struct use *use)
{
	return correlator->options.wanted && node->timed_at < use->arrived;
}

static bool order_in_doubt(const struct verdict *verdict)
{
	return verdict->outcome == OUTCOME_CLOSED_KEY && !span_proven(verdict->after);
}

/* A doubtful finding must not make a repeat of a certain one. */
static void report_best(struct correlator *correlator, const struct use *use,
			const struct verdict *verdict)
{
	for (struct use *later = use->age_next; later && order_in_doubt(verdict);
	     later = later->age_next) {
		struct verdict other;

		if (later->user != use->user || later->id != use->id || later->key != use->key)
			continue;
		other = verdict_on_use(correlator, later);
		if (other.outcome == OUTCOME_CLOSED_KEY && !other.likely &&
		    other.life == verdict->life && account_same_site(use, later))
			return;
	}
	account_report(correlator, use, verdict);
}

static struct node *awaited_node(const struct correlator *correlator, const struct use *use,
				 const struct verdict *verdict)
{
	bool fault = verdict->outcome != OUTCOME_LEGAL;

	if (verdict->outcome == OUTCOME_OTHER_HOST || verdict->outcome == OUTCOME_USER_MOVED)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(verdict->witnesses); i++) {
		struct node *node = verdict->witnesses[i];

		if (node && (!heard_past(correlator, node, use) ||
			     (use->suspect && needs_timing(correlator, node, use))))
			return node;
	}
	if (use->suspect && needs_timing(correlator, use->user->key.node, use))
		return use->user->key.node;
	if (fault && needs_timing(correlator, verdict->life->owner->key.node, use))
		return verdict->life->owner->key.node;
	if (order_in_doubt(verdict) && !use->user->ended &&
	    use->user->key.node->heard < use->call.when.time + SECOND_CHANCE_NS)
		return use->user->key.node;
	return NULL;
}

static void park_on_node(struct correlator *correlator, struct use *use, struct node *node)
{
	use->node = node;
	DL_APPEND(node->waiting, use);
	if (use->suspect && !node->wanted && correlator->options.wanted) {
		node->wanted = true;
		correlator->options.wanted(correlator->options.context, node->host);
	}
}

/* Whether a verdict of no fault may only be for want of a measured clock. */
static bool unclear_for_now(const struct correlator *correlator, const struct use *use,
			    const struct verdict *verdict)
{
	const struct node *witness = verdict->witnesses[0];

	return correlator->options.wanted && witness && witness != use->user->key.node &&
	       (!witness->clock.measured || !use->user->key.node->clock.measured);
}

/* The use must not be parked. */
static void use_judge(struct correlator *correlator, struct use *use)
{
	struct verdict verdict = verdict_on_use(correlator, use);
	bool fault = verdict.outcome != OUTCOME_LEGAL;
	struct node *node;

	if (verdict.outcome == OUTCOME_NO_OWNER || verdict.outcome == OUTCOME_NO_RESTORE) {
		if (correlator->options.one_host) {
			use_free(correlator, use);
			return;
		}
		use->topic = topic_get(correlator,
				       use->type == FACT_TRANSFER ? TOPIC_NAME : TOPIC_EXPORT,
				       use->id, NULL);
		DL_APPEND(use->topic->waiting, use);
		return;
	}
	if (fault && account_is_repeat(use, &verdict)) {
		use_free(correlator, use);
		return;
	}
	use->suspect = fault || unclear_for_now(correlator, use, &verdict);
	node = awaited_node(correlator, use, &verdict);
	if (node) {
		park_on_node(correlator, use, node);
		return;
	}
	if (fault)
		report_best(correlator, use, &verdict);
	use_free(correlator, use);
}

/* The hosts that it waits for will say no more. */
static void use_settle(struct correlator *correlator, struct use *use)
{
	struct verdict verdict = verdict_on_use(correlator, use);

	if (verdict.outcome > OUTCOME_NO_RESTORE && !account_is_repeat(use, &verdict)) {
		bool may_reopen = verdict.outcome == OUTCOME_CLOSED_KEY &&
				  !verdict.life->owner->ended &&
				  !heard_past(correlator, verdict.life->owner->key.node, use);

		verdict.likely |= may_reopen;
		if (!may_reopen || !verdict.reused)
			report_best(correlator, use, &verdict);
	}
	use_free(correlator, use);
}

static void use_give_up(struct correlator *correlator, struct use *use)
{
	/* An exporter's host may be gone for good, and nothing that it could say would matter. */
	if (use->type == FACT_IMPORTED && use->node && use->suspect) {
		use_settle(correlator, use);
		return;
	}
	correlator->totals.unchecked++;
	use_free(correlator, use);
}

void uses_add(struct correlator *correlator, struct peer *user, const struct fact *fact)
{
	struct use *use;

	while (correlator->uses && correlator->totals.waiting >= correlator->options.limit)
		use_give_up(correlator, correlator->uses);
	use = must_calloc(1, sizeof(*use));
	use->type = fact->type;
	use->flags = fact->flags;
	use->user = user;
	use->id = fact->id;
	use->key = fact->key;
	use->learned = fact->since;
	use->ret = fact->ret;
	use->arrived = correlator->now;
	mark_from_fact(&use->call, user->key.node, fact);
	user->references++;
	DL_APPEND2(correlator->uses, use, age_prev, age_next);
	correlator->totals.waiting++;
	use_judge(correlator, use);
}

void uses_wake_topic(struct correlator *correlator, struct topic *topic)
{
	struct use *woken = topic->waiting, *use, *next;

	topic->waiting = NULL;
	DL_FOREACH_SAFE(woken, use, next) {
		use->topic = NULL;
		use_judge(correlator, use);
	}
}

void uses_wake_node(struct correlator *correlator, struct node *node)
{
	struct use *woken = node->waiting, *use, *next;
	bool changed = node->changed;

	node->waiting = NULL;
	node->changed = false;
	node->wanted = false;
	DL_FOREACH_SAFE(woken, use, next) {
		if (!changed && !use->suspect && !heard_past(correlator, node, use)) {
			DL_APPEND(node->waiting, use);
			continue;
		}
		use->node = NULL;
		use_judge(correlator, use);
	}
}

void uses_expire(struct correlator *correlator)
{
	while (correlator->uses && correlator->uses->arrived &&
	       correlator->now > correlator->uses->arrived &&
	       correlator->now - correlator->uses->arrived > CORRELATOR_PATIENCE_NS)
		use_give_up(correlator, correlator->uses);
}

void uses_finish(struct correlator *correlator)
{
	while (correlator->uses)
		use_settle(correlator, correlator->uses);
}

void uses_free(struct correlator *correlator)
{
	while (correlator->uses)
		use_free(correlator, correlator->uses);
}

#include "check/cluster/memory.h"

#include <stdlib.h>

#define MAX_SIGHTINGS 65536

struct correlator *correlator_new(const struct correlator_options *options)
{
	struct correlator *correlator = must_calloc(1, sizeof(*correlator));

	correlator->options = *options;
	correlator->clocks.skew = options->skew_ns;
	return correlator;
}

void correlator_free(struct correlator *correlator)
{
	if (!correlator)
		return;
	uses_free(correlator);
	remembered_free(correlator);
	clocks_free(&correlator->clocks);
	free(correlator);
}

static struct life *current_life(const struct topic *topic, const struct peer *owner,
				 uint64_t domain)
{
	for (struct life *life = topic ? topic->lives : NULL; life; life = life->next)
		if (life->owner == owner && life->domain == domain && life->ending == ENDING_NONE)
			return life;
	return NULL;
}

/* For a life whose beginning is told after the event. */
static struct fact backdated(const struct fact *fact)
{
	return (struct fact){ .time = fact->since,
			      .order = fact->order,
			      .flags = fact->flags,
			      .domain = fact->domain,
			      .handle = fact->handle,
			      .size = fact->size };
}

static void note_name(struct correlator *correlator, struct peer *peer, const struct fact *fact)
{
	struct topic *topic = topic_get(correlator, TOPIC_NAME, fact->id, NULL);
	struct fact first = backdated(fact);
	struct life *life;

	if (current_life(topic, peer, fact->domain))
		return;
	life = topic_life_begin(correlator, topic, peer, &first);
	if (fact->flags & FACT_UNGUESSABLE)
		for (struct sighting *seen = topic->sightings; seen; seen = seen->next)
			clocks_order(&correlator->clocks, life->begin.when, seen->when);
	topic_free_sightings(correlator, topic);
	uses_wake_topic(correlator, topic);
}

/* A name is learned only after its owner has asked for it, which ties the two clocks together. */
static void note_learning(struct correlator *correlator, struct node *node, const struct fact *fact)
{
	struct topic *topic = topic_find(correlator, TOPIC_NAME, fact->id, NULL);
	struct moment when = { &node->clock, fact->time, fact->order };
	struct sighting *sighting;

	if (topic && topic->lives) {
		if (topic->lives->flags & FACT_UNGUESSABLE)
			clocks_order(&correlator->clocks, topic->lives->begin.when, when);
		return;
	}
	if (correlator->sighting_count >= MAX_SIGHTINGS ||
	    (topic && topic->sightings && topic->sightings->when.clock == when.clock))
		return;
	topic = topic_get(correlator, TOPIC_NAME, fact->id, NULL);
	sighting = must_calloc(1, sizeof(*sighting));
	sighting->when = when;
	LL_PREPEND(topic->sightings, sighting);
	correlator->sighting_count++;
}

static void note_region(struct correlator *correlator, struct peer *peer, const struct fact *fact)
{
	struct topic *topic = topic_get(correlator, TOPIC_REGION, fact->key, peer);
	struct life *life = current_life(topic, peer, fact->domain);
	struct fact opening = backdated(fact);

	if (fact->type == FACT_CLOSED) {
		life = life ?: topic_life_begin(correlator, topic, peer, &opening);
		topic_life_end(correlator, life, ENDING_RELEASED, fact);
		return;
	}
	if (life)
		topic_life_end(correlator, life, ENDING_UNSEEN, fact);
	topic_life_begin(correlator, topic, peer, fact);
}

static void note_export(struct correlator *correlator, struct peer *peer, const struct fact *fact)
{
	struct topic *topic = topic_get(correlator, TOPIC_EXPORT, fact->id, NULL);
	struct life *life;

	/* The release of a legacy handle is not followed, so it may be forgotten at any time. */
	if (fact->flags & FACT_LEGACY) {
		if (topic->lives && topic->lives->prev->owner == peer)
			return;
		life = topic_life_begin(correlator, topic, peer, fact);
		topic_life_end(correlator, life, ENDING_UNSEEN,
			       &(struct fact){ .time = fact->time, .order = fact->order });
	} else if (!current_life(topic, peer, fact->domain)) {
		topic_life_begin(correlator, topic, peer, fact);
	}
	uses_wake_topic(correlator, topic);
}

static void note_release(struct correlator *correlator, enum topic_type type, struct peer *peer,
			 const struct fact *fact)
{
	struct life *life =
		current_life(topic_find(correlator, type, fact->id, NULL), peer, fact->domain);

	if (life)
		topic_life_end(correlator, life, ENDING_RELEASED, fact);
}

static void continue_in(struct correlator *correlator, struct peer *old, struct peer *new)
{
	struct peer *replaced = old->successor;

	for (const struct peer *later = new; later; later = later->successor)
		if (later == old)
			return;
	peer_stop_seeking(correlator, new);
	new->references++;
	old->successor = new;
	peer_drop(correlator, replaced);
	for (struct life *life = old->lives; life; life = life->owner_next)
		uses_wake_topic(correlator, life->topic);
}

static void note_restore(struct correlator *correlator, struct node *node, const struct fact *fact)
{
	struct node *old_node = correlator_node(correlator, fact->old_host);
	/* Looked up first: on the same host, the new process takes the old one's PID. */
	struct peer *old = old_node ? peer_find(correlator, old_node, fact->old_pid) : NULL;
	struct peer *peer;

	if (old)
		old->references++;
	peer = peer_get(correlator, node, fact);
	if (!peer->restored.when.clock) {
		mark_from_fact(&peer->restored, node, fact);
		peer->came_from = old_node;
		peer->came_from_pid = fact->old_pid;
		DL_APPEND2(correlator->restored, peer, restored_prev, restored_next);
		if (old && old->dumped.when.clock)
			continue_in(correlator, old, peer);
	}
	peer_drop(correlator, old);
	node->changed = true;
}

/* The old host may be heard after the new one. */
static void note_dump(struct correlator *correlator, struct peer *peer, const struct fact *fact)
{
	mark_from_fact(&peer->dumped, peer->key.node, fact);
	for (struct peer *new = correlator->restored; new; new = new->restored_next) {
		if (new->came_from == peer->key.node &&new->came_from_pid == peer->key.pid &&
		    !span_proven(clocks_between(&correlator->clocks, new->restored.when,
						peer->dumped.when))) {
			continue_in(correlator, peer, new);
			return;
		}
	}
}

static void apply(struct correlator *correlator, struct node *node, const struct fact *fact)
{
	struct peer *peer = peer_get(correlator, node, fact);

	switch (fact->type) {
	case FACT_NAMED:
		note_name(correlator, peer, fact);
		break;
	case FACT_UNNAMED:
		note_release(correlator, TOPIC_NAME, peer, fact);
		break;
	case FACT_LEARNED:
		note_learning(correlator, node, fact);
		break;
	case FACT_OPENED:
	case FACT_CLOSED:
		note_region(correlator, peer, fact);
		break;
	case FACT_EXPORTED:
		note_export(correlator, peer, fact);
		break;
	case FACT_WITHDRAWN:
		note_release(correlator, TOPIC_EXPORT, peer, fact);
		break;
	case FACT_TRANSFER:
	case FACT_IMPORTED:
		uses_add(correlator, peer, fact);
		return;
	case FACT_EXITED:
		peer_end(correlator, peer, fact);
		break;
	case FACT_BLIND:
		peer_blind(peer, (struct moment){ &node->clock, fact->since, fact->order },
			   (struct moment){ &node->clock, fact->time, fact->order });
		break;
	case FACT_DUMPED:
		note_dump(correlator, peer, fact);
		break;
	case FACT_RESTORED:
	case FACT_TYPE_COUNT:
		break;
	}
	node->changed = true;
}

void correlator_fact(struct correlator *correlator, const struct fact *fact)
{
	struct node *node = correlator_node(correlator, fact->actor.host);
	struct fact numbered = *fact;

	if (!node)
		return;
	if (!fact->order)
		numbered.order = correlator->order + 1;
	if (numbered.order > correlator->order)
		correlator->order = numbered.order;
	if (fact->type == FACT_RESTORED)
		note_restore(correlator, node, &numbered);
	else
		apply(correlator, node, &numbered);
	remembered_trim(correlator);
}

void correlator_heard(struct correlator *correlator, const char *host, uint64_t time)
{
	struct node *node = correlator_node(correlator, host);

	if (!node)
		return;
	node->heard = time;
	uses_wake_node(correlator, node);
}

void correlator_measure(struct correlator *correlator, const char *host, uint64_t sent,
			uint64_t stored, uint64_t acknowledged)
{
	struct node *node = correlator_node(correlator, host);

	if (!node)
		return;
	clock_measure(&node->clock, sent, stored, acknowledged);
	node->timed_at = stored;
}

void correlator_gap(struct correlator *correlator, const char *host)
{
	struct node *node = correlator_node(correlator, host);
	struct moment heard;

	if (!node)
		return;
	heard = (struct moment){ &node->clock, node->heard ?: 1, ++correlator->order };
	for (struct peer *peer = node->running; peer; peer = peer->node_next)
		peer_blind(peer, heard, heard);
}

void correlator_tick(struct correlator *correlator, uint64_t now)
{
	correlator->now = now;
	uses_expire(correlator);
}

void correlator_remind(struct correlator *correlator)
{
	if (!correlator->uses)
		return;
	for (struct node *node = correlator->nodes; node; node = node->hh.next)
		if (node->wanted && node->waiting)
			correlator->options.wanted(correlator->options.context, node->host);
}

void correlator_finish(struct correlator *correlator)
{
	uses_finish(correlator);
}

void correlator_set_limit(struct correlator *correlator, size_t limit)
{
	correlator->options.limit = limit;
}

void correlator_totals(const struct correlator *correlator, struct correlator_totals *totals)
{
	*totals = correlator->totals;
}

#include "check/cluster/memory.h"

#include <stdlib.h>

/* A key that is reused in a loop must not make each verdict slow. */
#define MAX_LIVES_OF_TOPIC 64

struct node *correlator_node(struct correlator *correlator, const char *host)
{
	struct node *node;

	host = host ?: "";
	HASH_FIND_STR(correlator->nodes, host, node);
	if (node || HASH_COUNT(correlator->nodes) >= CORRELATOR_MAX_HOSTS)
		return node;
	node = must_calloc(1, sizeof(*node));
	node->host = must_strdup(host);
	HASH_ADD_STR(correlator->nodes, host, node);
	return node;
}

void mark_from_fact(struct mark *mark, struct node *node, const struct fact *fact)
{
	stack_drop(mark->stack);
	*mark = (struct mark){
		.when = { &node->clock, fact->time, fact->order },
		.function = fact->function,
		.stack = stack_hold(fact->stack),
		.tid = fact->actor.tid,
	};
	if (fact->actor.thread)
		memcpy(mark->thread, fact->actor.thread,
		       strnlen(fact->actor.thread, sizeof(mark->thread) - 1));
}

struct peer *peer_find(struct correlator *correlator, struct node *node, int32_t pid)
{
	struct peer_key key;
	struct peer *peer;

	memset(&key, 0, sizeof(key));
	key.node = node;
	key.pid = pid;
	HASH_FIND(hh, correlator->peers, &key, sizeof(key), peer);
	return peer;
}

static void unlist(struct correlator *correlator, struct peer *peer)
{
	if (peer->listed && correlator->peers)
		HASH_DEL(correlator->peers, peer);
	peer->listed = false;
}

/* A daemon that restarts meets the same process again, without knowing its start. */
static bool met_again(const struct peer *peer, const struct fact *fact)
{
	return !fact->actor.process.complete && fact->type != FACT_RESTORED && peer->was_blind &&
	       same_string(peer->identity.job, fact->actor.process.job) &&
	       same_string(peer->identity.comm, fact->actor.process.comm);
}

struct peer *peer_get(struct correlator *correlator, struct node *node, const struct fact *fact)
{
	struct peer *peer = peer_find(correlator, node, fact->actor.pid);

	if (peer && !peer->ended && (peer->born == fact->born || met_again(peer, fact))) {
		DL_DELETE(correlator->running, peer);
	} else {
		if (peer) {
			unlist(correlator, peer);
			peer_end(correlator, peer, NULL);
		}
		peer = must_calloc(1, sizeof(*peer));
		peer->key = (struct peer_key){ node, fact->actor.pid };
		peer->references = 1;
		peer->listed = true;
		HASH_ADD(hh, correlator->peers, key, sizeof(peer->key), peer);
		DL_APPEND2(node->running, peer, node_prev, node_next);
		correlator->totals.remembered++;
	}
	DL_APPEND(correlator->running, peer);
	peer->born = fact->born;
	identity_replace(&peer->identity, &fact->actor.process);
	return peer;
}

void peer_drop(struct correlator *correlator, struct peer *peer)
{
	while (peer && --peer->references == 0) {
		struct peer *successor = peer->successor;

		unlist(correlator, peer);
		peer_stop_seeking(correlator, peer);
		identity_replace(&peer->identity, &(struct process_event){ 0 });
		stack_drop(peer->dumped.stack);
		stack_drop(peer->restored.stack);
		free(peer->reported);
		free(peer);
		correlator->totals.remembered--;
		peer = successor;
	}
}

void peer_stop_seeking(struct correlator *correlator, struct peer *peer)
{
	if (peer->restored_prev)
		DL_DELETE2(correlator->restored, peer, restored_prev, restored_next);
	peer->restored_prev = NULL;
}

void peer_end(struct correlator *correlator, struct peer *peer, const struct fact *exit)
{
	if (peer->ended)
		return;
	peer->ended = true;
	for (struct life *life = peer->lives; life; life = life->owner_next)
		topic_life_end(correlator, life, exit ? ENDING_EXITED : ENDING_UNSEEN, exit);
	DL_DELETE(correlator->running, peer);
	DL_DELETE2(peer->key.node->running, peer, node_prev, node_next);
	peer_drop(correlator, peer);
}

void peer_blind(struct peer *peer, struct moment from, struct moment until)
{
	if (!peer->was_blind)
		peer->blind_from = from;
	peer->blind_until = until;
	peer->was_blind = true;
}

struct topic *topic_find(const struct correlator *correlator, enum topic_type type, uint64_t id,
			 const struct peer *owner)
{
	struct topic_key key;
	struct topic *topic;

	memset(&key, 0, sizeof(key));
	key.type = type;
	key.id = id;
	key.owner = owner;
	HASH_FIND(hh, correlator->topics, &key, sizeof(key), topic);
	return topic;
}

struct topic *topic_get(struct correlator *correlator, enum topic_type type, uint64_t id,
			const struct peer *owner)
{
	struct topic *topic = topic_find(correlator, type, id, owner);

	if (!topic) {
		topic = must_calloc(1, sizeof(*topic));
		topic->key = (struct topic_key){ type, id, owner };
		HASH_ADD(hh, correlator->topics, key, sizeof(topic->key), topic);
	}
	return topic;
}

void topic_free_sightings(struct correlator *correlator, struct topic *topic)
{
	while (topic->sightings) {
		struct sighting *sighting = topic->sightings;

		topic->sightings = sighting->next;
		free(sighting);
		correlator->sighting_count--;
	}
}

void topic_free_if_unused(struct correlator *correlator, struct topic *topic)
{
	if (topic->lives || topic->waiting || topic->sightings || !correlator->topics)
		return;
	HASH_DEL(correlator->topics, topic);
	free(topic);
}

static void life_forget(struct correlator *correlator, struct life *life)
{
	DL_DELETE2(correlator->ended, life, ended_prev, ended_next);
	DL_DELETE2(life->owner->lives, life, owner_prev, owner_next);
	DL_DELETE(life->topic->lives, life);
	life->topic->life_count--;
	topic_free_if_unused(correlator, life->topic);
	peer_drop(correlator, life->owner);
	stack_drop(life->begin.stack);
	stack_drop(life->end.stack);
	free(life);
	correlator->totals.remembered--;
}

struct life *topic_life_begin(struct correlator *correlator, struct topic *topic,
			      struct peer *owner, const struct fact *fact)
{
	struct life *life = must_calloc(1, sizeof(*life)), *oldest;

	life->topic = topic;
	life->owner = owner;
	life->domain = fact->domain;
	life->handle = fact->handle;
	life->size = fact->size;
	life->flags = fact->flags;
	mark_from_fact(&life->begin, owner->key.node, fact);
	owner->references++;
	DL_APPEND(topic->lives, life);
	DL_APPEND2(owner->lives, life, owner_prev, owner_next);
	correlator->totals.remembered++;
	if (++topic->life_count <= MAX_LIVES_OF_TOPIC)
		return life;
	DL_FOREACH(topic->lives, oldest) {
		if (oldest->ending != ENDING_NONE) {
			life_forget(correlator, oldest);
			break;
		}
	}
	return life;
}

void topic_life_end(struct correlator *correlator, struct life *life, enum ending ending,
		    const struct fact *fact)
{
	struct node *node = life->owner->key.node;

	if (life->ending != ENDING_NONE)
		return;
	life->ending = ending;
	if (fact) {
		life->flags |= fact->flags;
		mark_from_fact(&life->end, node, fact);
	} else {
		life->end.when = (struct moment){ &node->clock, node->heard, correlator->order };
	}
	DL_APPEND2(correlator->ended, life, ended_prev, ended_next);
}

static void trim_to(struct correlator *correlator, size_t limit)
{
	while (correlator->totals.remembered > limit) {
		if (correlator->ended) {
			life_forget(correlator, correlator->ended);
		} else if (correlator->running) {
			correlator->totals.forgotten++;
			peer_end(correlator, correlator->running, NULL);
		} else {
			break;
		}
	}
}

void remembered_trim(struct correlator *correlator)
{
	trim_to(correlator, correlator->options.limit);
}

void remembered_free(struct correlator *correlator)
{
	struct topic *topic, *next_topic;
	struct node *node = correlator->nodes;

	trim_to(correlator, 0);
	HASH_ITER(hh, correlator->topics, topic, next_topic) {
		topic_free_sightings(correlator, topic);
		topic_free_if_unused(correlator, topic);
	}
	HASH_CLEAR(hh, correlator->nodes);
	while (node) {
		struct node *next = node->hh.next;

		free(node->host);
		free(node);
		node = next;
	}
}

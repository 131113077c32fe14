/* Thins transfers. The last one of a loop is the one that can follow a close, so it is kept. */
#include "check/cluster/tracking.h"

#include <stdlib.h>

#define TRANSFER_COST_NS (NS_PER_SECOND / REDUCER_TRANSFERS_PER_SECOND)
#define BURST_NS         (5 * NS_PER_SECOND)

static uint32_t *changes_of(struct reducer *reducer, uint64_t key)
{
	return &reducer->key_changes[digest_word(0, key) % KEY_BUCKETS];
}

void routes_key_changed(struct reducer *reducer, uint64_t key)
{
	++*changes_of(reducer, key);
}

static bool afford(const struct reducer *reducer, struct tracked *process)
{
	uint64_t now = process->host->now;

	if (!reducer->options.remote)
		return true;
	if (process->paid_until < now || process->paid_until > now + 2 * BURST_NS)
		process->paid_until = now;
	if (process->paid_until > now + BURST_NS)
		return false;
	process->paid_until += TRANSFER_COST_NS;
	return true;
}

static void let_go(struct route *route)
{
	stack_drop(route->stack);
	route->stack = NULL;
	route->held = false;
}

static void send_held(struct reducer *reducer, struct tracked *process, struct route *route)
{
	struct fact fact = {
		.type = FACT_TRANSFER,
		.time = route->time,
		.order = route->order,
		.actor.tid = route->tid,
		.function = route->key.function,
		.stack = route->stack,
		.id = route->key.id,
		.key = route->key.key,
		.since = route->learned,
	};

	fact_send(reducer, process, &fact);
	let_go(route);
}

static void route_free(struct tracked *process, struct route *route)
{
	let_go(route);
	if (process->routes)
		HASH_DEL(process->routes, route);
	DL_DELETE(process->queue, route);
	free(route);
	if (!process->queue)
		DL_DELETE2(process->host->busy, process, busy_prev, busy_next);
}

static struct route *route_new(struct reducer *reducer, struct tracked *process,
			       const struct route_key *key)
{
	struct route *route = process->queue;

	if (route && HASH_COUNT(process->routes) >= REDUCER_MAX_ROUTES) {
		if (route->held && afford(reducer, process))
			send_held(reducer, process, route);
		reducer->skipped += route->held;
		route_free(process, route);
	}
	if (!process->queue)
		DL_APPEND2(process->host->busy, process, busy_prev, busy_next);
	route = must_calloc(1, sizeof(*route));
	route->key = *key;
	route->due = process->host->now + REDUCER_PERIOD_NS;
	HASH_ADD(hh, process->routes, key, sizeof(*key), route);
	DL_APPEND(process->queue, route);
	return route;
}

void route_transfer(struct reducer *reducer, struct tracked *process, const struct call *call,
		    uint64_t id, uint64_t learned)
{
	const struct event *event = call->event;
	struct route_key key;
	struct route *route;
	uint32_t changes;
	bool news;

	memset(&key, 0, sizeof(key));
	key.id = id;
	key.key = part_value(call, PART_KEY);
	key.site = event->call.stack ? event->call.stack->call_site : 0;
	key.function = event->call.function;
	changes = reducer->options.remote ? 0 : *changes_of(reducer, key.key);
	HASH_FIND(hh, process->routes, &key, sizeof(key), route);
	news = !route || route->key_changes != changes;
	if (!route)
		route = route_new(reducer, process, &key);
	if (news && route->held)
		send_held(reducer, process, route);
	let_go(route);
	route->key_changes = changes;
	route->held = true;
	route->tid = event->tid;
	route->time = event->time;
	route->order = reducer->order;
	route->learned = learned;
	route->stack = stack_hold(event->call.stack);
	if (news && afford(reducer, process))
		send_held(reducer, process, route);
}

void routes_send_due(struct reducer *reducer, struct tracked *process)
{
	uint64_t now = process->host->now;
	struct route *route;

	/* One that is due more than a period from now was queued before the clock jumped back. */
	while ((route = process->queue) && route->due - now - 1 >= REDUCER_PERIOD_NS) {
		if (!route->held) {
			route_free(process, route);
			continue;
		}
		if (!afford(reducer, process))
			return;
		send_held(reducer, process, route);
		route->due = now + REDUCER_PERIOD_NS;
		DL_DELETE(process->queue, route);
		DL_APPEND(process->queue, route);
	}
}

void routes_close(struct reducer *reducer, struct tracked *process, bool send)
{
	while (process->queue) {
		if (send && process->queue->held)
			send_held(reducer, process, process->queue);
		route_free(process, process->queue);
	}
}

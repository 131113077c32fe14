/* libfabric: the keys that a process lets its peers use. */
#include "check/cluster/tracking.h"

/* From rdma/fabric.h and rdma/fi_domain.h. */
#define ACCESS_REMOTE     (3ULL << 12)
#define KEY_NOT_AVAILABLE UINT64_MAX

static struct resource *key_get(struct tracked *process, uint64_t domain, uint64_t value)
{
	struct remote_key name;
	struct resource *key;

	memset(&name, 0, sizeof(name));
	name.domain = domain;
	name.key = value;
	HASH_FIND(hh, process->keys, &name, sizeof(name), key);
	if (!key) {
		key = must_calloc(1, sizeof(*key));
		key->name = name;
		HASH_ADD(hh, process->keys, name, sizeof(name), key);
	}
	return key;
}

struct fact region_fact(enum fact_type type, const struct resource *key)
{
	return (struct fact){ .type = type,
			      .flags = key->flags,
			      .domain = key->name.domain,
			      .key = key->name.key,
			      .handle = key->handle,
			      .size = key->size,
			      .since = key->since };
}

void region_registered(struct reducer *reducer, struct tracked *process, struct call *call)
{
	enum part part = part_has(call, PART_KEY) ? PART_KEY : PART_EXTRA;
	uint64_t value = part_has(call, part) ? part_value(call, part) : KEY_NOT_AVAILABLE;
	bool by_provider = value != part_value(call, PART_EXTRA) && part_has(call, PART_EXTRA);
	struct fact fact = { .type = FACT_BLIND, .since = call->entered->time };
	struct resource *key;

	if (role_failed(call) ||
	    (part_has(call, PART_ACCESS) && !(part_value(call, PART_ACCESS) & ACCESS_REMOTE)))
		return;
	/* It may have any key, one that was closed included. */
	if (value == KEY_NOT_AVAILABLE || !part_has(call, PART_OBJECT)) {
		process->missed_calls = true;
		fact_send_call(reducer, process, call, &fact);
		return;
	}
	key = key_get(process, part_value(call, PART_SUBJECT), value);
	fid_add(process, part_value(call, PART_OBJECT), OBJECT_REGION)->resource = key;
	if (key->references++)
		return;
	key->handle = part_value(call, PART_OBJECT);
	key->size = part_value(call, PART_SIZE);
	key->since = call->event->time;
	/* A provider's cache may have given the same key to a registration that was not seen. */
	if (by_provider && (!process->identity.complete || process->missed_calls))
		key->flags = FACT_DOUBTFUL;
	fact = region_fact(FACT_OPENED, key);
	routes_key_changed(reducer, value);
	fact_send_call(reducer, process, call, &fact);
}

/* libfabric: who has which address and key, and whom each transfer is for. */
#include "check/cluster/names.h"
#include "check/cluster/tracking.h"

#include <stdlib.h>

/* From rdma/fabric.h and rdma/fi_domain.h. */
#define NOT_AVAILABLE   UINT64_MAX
#define VECTOR_IS_TABLE 2

static struct object *fid_find(const struct tracked *process, uint64_t fid, enum object_type type)
{
	struct object *object = tracked_find(process, SPACE_FID, fid);

	return object && object->type == type ? object : NULL;
}

static struct endpoint *endpoint_find(const struct tracked *process, uint64_t fid)
{
	struct object *object = fid_find(process, fid, OBJECT_ENDPOINT);

	return object ? object->endpoint : NULL;
}

static struct vector *vector_find(const struct tracked *process, uint64_t fid)
{
	struct object *object = fid_find(process, fid, OBJECT_VECTOR);

	return object ? object->vector : NULL;
}

/* Only a registration cache gives out a live object again; otherwise its close was missed. */
struct object *fid_add(struct tracked *process, uint64_t fid, enum object_type type)
{
	struct object *old = tracked_find(process, SPACE_FID, fid);

	if (old && (old->type != OBJECT_REGION || type != OBJECT_REGION))
		tracked_forget(process, old);
	return tracked_add(process, SPACE_FID, fid, type);
}

static struct object *fid_created(struct tracked *process, const struct call *call,
				  enum object_type type)
{
	if (role_failed(call) || !part_has(call, PART_OBJECT))
		return NULL;
	return fid_add(process, part_value(call, PART_OBJECT), type);
}

static void endpoint_opened(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct object *object = fid_created(process, call, OBJECT_ENDPOINT);

	(void)reducer;
	if (!object)
		return;
	object->endpoint->domain = part_value(call, PART_SUBJECT);
	object->endpoint->inner = call->entered->inner;
	object->endpoint->parent = part_value(call, PART_KEY);
	object->endpoint->address_chosen = part_value(call, PART_EXTRA) != 0;
}

static void vector_opened(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct object *object = fid_created(process, call, OBJECT_VECTOR);

	(void)reducer;
	if (!object)
		return;
	object->vector->counted = part_value(call, PART_KEY) == VECTOR_IS_TABLE;
	object->vector->context_bits = part_value(call, PART_EXTRA) % 64;
}

static void endpoint_bound(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct endpoint *endpoint = endpoint_find(process, part_value(call, PART_SUBJECT));
	uint64_t bound = part_value(call, PART_OBJECT);

	(void)reducer;
	if (endpoint && !role_failed(call) && vector_find(process, bound))
		endpoint->vector = bound;
}

/* A layered provider passes these calls on to an endpoint of its own, and only that is seen. */
static struct endpoint *endpoint_asked(struct tracked *process, uint64_t fid)
{
	struct endpoint *endpoint = endpoint_find(process, fid);

	for (struct object *object = process->objects; object && !endpoint;
	     object = object->hh.next)
		if (object->type == OBJECT_ENDPOINT && object->endpoint->inner == fid)
			endpoint = object->endpoint;
	if (endpoint)
		return endpoint;
	endpoint = fid_add(process, fid, OBJECT_ENDPOINT)->endpoint;
	endpoint->address_chosen = true;
	return endpoint;
}

static void address_chosen(struct reducer *reducer, struct tracked *process, struct call *call)
{
	(void)reducer;
	if (part_value(call, PART_SUBJECT))
		endpoint_asked(process, part_value(call, PART_SUBJECT))->address_chosen = true;
}

static struct fact name_fact(enum fact_type type, const struct endpoint *endpoint)
{
	return (struct fact){ .type = type,
			      .flags = endpoint->name_flags,
			      .id = endpoint->name,
			      .domain = endpoint->domain,
			      .since = endpoint->named };
}

void names_repeat(struct reducer *reducer, struct tracked *process)
{
	for (struct object *object = process->objects; object; object = object->hh.next) {
		struct fact fact;

		if (object->type != OBJECT_ENDPOINT || !object->endpoint->name)
			continue;
		fact = name_fact(FACT_NAMED, object->endpoint);
		fact.time = process->host->now;
		fact_send(reducer, process, &fact);
	}
}

static void name_told(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct block bytes = part_block(call, PART_BYTES);
	struct name name = endpoint_name_read(bytes, bytes.size, process->host->name);
	struct endpoint *endpoint;
	struct fact fact;

	if (role_failed(call) || !name.id || !part_value(call, PART_SUBJECT))
		return;
	process->name_size = bytes.size;
	endpoint = endpoint_asked(process, part_value(call, PART_SUBJECT));
	if (endpoint->name == name.id)
		return;
	if (endpoint->name) {
		fact = name_fact(FACT_UNNAMED, endpoint);
		fact_send_call(reducer, process, call, &fact);
	}
	endpoint->name = name.id;
	endpoint->named = call->event->time;
	endpoint->name_flags = name.ephemeral && !endpoint->address_chosen ? FACT_UNGUESSABLE : 0;
	fact = name_fact(FACT_NAMED, endpoint);
	fact_send_call(reducer, process, call, &fact);
}

static void tell_learned(struct reducer *reducer, struct tracked *process, const struct call *call,
			 struct name name)
{
	struct fact fact = { .type = FACT_LEARNED, .id = name.id, .time = call->entered->time };

	if (reducer->options.learning && name.ephemeral)
		fact_send(reducer, process, &fact);
}

static void connected(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct endpoint *endpoint = endpoint_find(process, part_value(call, PART_SUBJECT));
	struct name name = endpoint_name_read(part_block(call, PART_BYTES), process->name_size,
					      process->host->name);

	if (!endpoint || role_failed(call) || endpoint->peer || !name.id)
		return;
	endpoint->peer = name.id;
	endpoint->peer_learned = call->entered->time;
	/* fi_getpeer learns an address from the connection, perhaps before its owner asks. */
	if (!part_has(call, PART_SIZE))
		tell_learned(reducer, process, call, name);
}

/* An index is given out again only after a removal. */
static void inserted_unseen(struct vector *vector)
{
	if (vector->removed)
		vector_clear(vector);
	vector->counted = false;
}

static void address_set(struct address **table, uint64_t index, uint64_t id, uint64_t learned)
{
	struct address *address;

	HASH_FIND(hh, *table, &index, sizeof(index), address);
	if (!address) {
		if (HASH_COUNT(*table) >= REDUCER_MAX_PEERS)
			return;
		address = must_calloc(1, sizeof(*address));
		address->index = index;
		HASH_ADD(hh, *table, index, sizeof(index), address);
	}
	address->id = id;
	address->learned = learned;
}

/* Some providers give an address that is inserted twice its old index, and others a new one. */
static bool vector_is_new(struct vector *vector, uint64_t id)
{
	struct address *seen;

	if (!vector->counted)
		return true;
	HASH_FIND(hh, vector->seen, &id, sizeof(id), seen);
	if (seen)
		vector->counted = false;
	else
		address_set(&vector->seen, id, id, 0);
	return !seen;
}

static void addresses_inserted(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct vector *vector = vector_find(process, part_value(call, PART_SUBJECT));
	struct block names = part_block(call, PART_BYTES), indexes = part_block(call, PART_EXTRA);
	uint64_t count = part_has(call, PART_SIZE) ? part_value(call, PART_SIZE) : 1, done = 0;
	bool all = !call->event->call.has_ret || (uint64_t)call->event->call.ret == count;
	bool counted;

	if (!vector)
		return;
	counted = vector->counted && all && !indexes.size;
	for (; done < count && !role_failed(call); done++) {
		struct name name =
			endpoint_name_read(names, process->name_size, process->host->name);
		uint64_t index = vector->inserted + done;

		if (!name.id || (!counted && indexes.size < (done + 1) * sizeof(index)))
			break;
		if (!vector_is_new(vector, name.id) && counted)
			break;
		if (!counted)
			memcpy(&index, indexes.bytes + done * sizeof(index), sizeof(index));
		if (index != NOT_AVAILABLE) {
			address_set(&vector->addresses, index, name.id, call->entered->time);
			tell_learned(reducer, process, call, name);
		}
		name.size = name.size < names.size ? name.size : names.size;
		names = (struct block){ names.bytes + name.size, names.size - name.size };
	}
	vector->inserted += count;
	if (!all)
		vector->counted = false;
	if (done < count)
		inserted_unseen(vector);
}

static void services_inserted(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct vector *vector = vector_find(process, part_value(call, PART_SUBJECT));

	(void)reducer;
	if (vector)
		inserted_unseen(vector);
}

static void addresses_removed(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct vector *vector = vector_find(process, part_value(call, PART_SUBJECT));

	(void)reducer;
	if (vector) {
		vector->removed = true;
		vector->counted = false;
	}
}

static void closing(struct reducer *reducer, struct tracked *process, struct call *call)
{
	struct object *object = tracked_find(process, SPACE_FID, part_value(call, PART_SUBJECT));

	(void)reducer;
	if (object)
		tracked_take(process, object, call->entered);
}

static void tell_closed(struct reducer *reducer, struct tracked *process, const struct call *call,
			const struct object *object)
{
	struct fact fact;

	if (object->type == OBJECT_REGION) {
		fact = region_fact(FACT_CLOSED, object->resource);
		routes_key_changed(reducer, fact.key);
	} else if (object->type == OBJECT_ENDPOINT && object->endpoint->name) {
		fact = name_fact(FACT_UNNAMED, object->endpoint);
	} else {
		return;
	}
	fact_send_call(reducer, process, call, &fact);
}

static void closed(struct reducer *reducer, struct tracked *process, struct call *call)
{
	tracked_release(reducer, process, call, tell_closed);
}

static void transfer(struct reducer *reducer, struct tracked *process, struct call *call)
{
	const struct endpoint *endpoint = endpoint_find(process, part_value(call, PART_SUBJECT));
	enum part peer = part_has(call, PART_OBJECT) ? PART_OBJECT : PART_EXTRA;
	const struct vector *vector;
	struct address *address;
	uint64_t index;

	if (endpoint && endpoint->parent && !endpoint->vector)
		endpoint = endpoint_find(process, endpoint->parent);
	if (!endpoint || !part_has(call, PART_KEY))
		return;
	vector = vector_find(process, endpoint->vector);
	if (!endpoint->vector && endpoint->peer)
		route_transfer(reducer, process, call, endpoint->peer, endpoint->peer_learned);
	if (!vector || !part_has(call, peer))
		return;
	index = part_value(call, peer) & UINT64_MAX >> vector->context_bits;
	HASH_FIND(hh, vector->addresses, &index, sizeof(index), address);
	if (address)
		route_transfer(reducer, process, call, address->id, address->learned);
}

#define OPENS(made)                                                                                \
	NULL, endpoint_opened, SUBJECT("domain"), OBJECT(made), EXTRA("src_port"),                 \
		.opens_endpoint = true
#define REGISTERS                                                                                  \
	NULL, region_registered, SUBJECT("domain"), OBJECT("mr"), KEY("key"), SIZE("len"),         \
		EXTRA("requested_key"), ACCESS("access")
#define TRANSFERS transfer, NULL, SUBJECT("ep"), OBJECT("dest_addr"), EXTRA("src_addr"), KEY("key")

const struct role fabric_roles[] = {
	{ "fi_endpoint", OPENS("ep") },
	{ "fi_endpoint2", OPENS("ep") },
	{ "fi_scalable_ep", OPENS("sep") },
	{ "fi_passive_ep", OPENS("pep") },
	{ "fi_tx_context", NULL, endpoint_opened, OBJECT("tx_ep"), KEY("ep") },
	{ "fi_av_open", NULL, vector_opened, OBJECT("av"), KEY("type"), EXTRA("rx_ctx_bits") },
	{ "fi_ep_bind", NULL, endpoint_bound, SUBJECT("ep"), OBJECT("bfid") },
	{ "fi_setname", address_chosen, NULL, SUBJECT("fid") },
	{ "fi_getname", NULL, name_told, SUBJECT("fid"), BYTES("addr") },
	{ "fi_getpeer", NULL, connected, SUBJECT("ep"), BYTES("addr"), SIZE("addrlen") },
	{ "fi_connect", NULL, connected, SUBJECT("ep"), BYTES("addr") },
	{ "fi_av_insert", NULL, addresses_inserted, SUBJECT("av"), BYTES("addr"), SIZE("count"),
	  EXTRA("fi_addr") },
	{ "fi_av_insertsvc", services_inserted, NULL, SUBJECT("av") },
	{ "fi_av_insertsym", services_inserted, NULL, SUBJECT("av") },
	{ "fi_av_remove", addresses_removed, NULL, SUBJECT("av") },
	{ "fi_mr_reg", REGISTERS },
	{ "fi_mr_regv", REGISTERS },
	{ "fi_mr_regattr", REGISTERS },
	{ "fi_close", closing, closed, SUBJECT("fid") },
	{ "fi_read", TRANSFERS },
	{ "fi_readv", TRANSFERS },
	{ "fi_readmsg", TRANSFERS },
	{ "fi_write", TRANSFERS },
	{ "fi_writev", TRANSFERS },
	{ "fi_writemsg", TRANSFERS },
	{ "fi_writedata", TRANSFERS },
	{ "fi_inject_write", TRANSFERS },
	{ "fi_inject_writedata", TRANSFERS },
	{ "fi_atomic", TRANSFERS },
	{ "fi_atomicv", TRANSFERS },
	{ "fi_atomicmsg", TRANSFERS },
	{ "fi_inject_atomic", TRANSFERS },
	{ "fi_fetch_atomic", TRANSFERS },
	{ "fi_fetch_atomicv", TRANSFERS },
	{ "fi_fetch_atomicmsg", TRANSFERS },
	{ "fi_compare_atomic", TRANSFERS },
	{ "fi_compare_atomicv", TRANSFERS },
	{ "fi_compare_atomicmsg", TRANSFERS },
	{ 0 },
};

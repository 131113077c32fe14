#include "check/cluster/tracking.h"

#include <stdlib.h>

bool part_has(const struct call *call, enum part part)
{
	int index = call->casting->args[part];

	return index >= 0 && call->event->call.known >> index & 1;
}

uint64_t part_value(const struct call *call, enum part part)
{
	return part_has(call, part) ? call->event->call.args[call->casting->args[part]] : 0;
}

struct block part_block(const struct call *call, enum part part)
{
	uint64_t index = part_value(call, part);

	if (!part_has(call, part) || index >= API_MAX_BLOCKS ||
	    !(call->event->call.function->args[call->casting->args[part]].flags & ARG_BLOCK))
		return (struct block){ 0 };
	return call->event->call.blocks[index];
}

bool role_failed(const struct call *call)
{
	const struct call_event *event = &call->event->call;

	return event->has_ret && !api_succeeded(event->function, event->ret);
}

struct thread *tracked_thread(struct tracked *process, int32_t tid)
{
	struct thread *thread;

	HASH_FIND(hh, process->threads, &tid, sizeof(tid), thread);
	if (!thread) {
		thread = must_calloc(1, sizeof(*thread));
		thread->tid = tid;
		HASH_ADD(hh, process->threads, tid, sizeof(tid), thread);
	}
	return thread;
}

void fact_send(struct reducer *reducer, struct tracked *process, struct fact *fact)
{
	struct thread *thread;

	HASH_FIND(hh, process->threads, &fact->actor.tid, sizeof(fact->actor.tid), thread);
	fact->actor.host = *process->host->name ? process->host->name : NULL;
	fact->actor.pid = process->pid;
	fact->actor.thread = thread && *thread->name ? thread->name : NULL;
	fact->actor.process = process->identity;
	fact->born = process->born;
	fact->order = fact->order ?: reducer->order;
	process->published = true;
	reducer->options.facts.fact(reducer->options.facts.context, fact);
}

void fact_send_call(struct reducer *reducer, struct tracked *process, const struct call *call,
		    struct fact *fact)
{
	fact->time = call->event->time;
	fact->actor.tid = call->event->tid;
	fact->function = call->event->call.function;
	fact->stack = call->entered->stack;
	fact_send(reducer, process, fact);
}

struct object *tracked_find(const struct tracked *process, enum object_space space, uint64_t value)
{
	struct object_key key;
	struct object *object;

	memset(&key, 0, sizeof(key));
	key.space = space;
	key.value = value;
	HASH_FIND(hh, process->objects, &key, sizeof(key), object);
	return object;
}

struct object *tracked_add(struct tracked *process, enum object_space space, uint64_t value,
			   enum object_type type)
{
	struct object *object = must_calloc(1, sizeof(*object));

	object->key = (struct object_key){ space, value };
	object->type = type;
	if (type == OBJECT_ENDPOINT)
		object->endpoint = must_calloc(1, sizeof(*object->endpoint));
	if (type == OBJECT_VECTOR)
		object->vector = must_calloc(1, sizeof(*object->vector));
	HASH_ADD(hh, process->objects, key, sizeof(object->key), object);
	return object;
}

static void addresses_free(struct address **table)
{
	struct address *address = *table;

	HASH_CLEAR(hh, *table);
	while (address) {
		struct address *next = address->hh.next;

		free(address);
		address = next;
	}
}

void vector_clear(struct vector *vector)
{
	addresses_free(&vector->addresses);
	addresses_free(&vector->seen);
	vector->counted = false;
}

static void object_free(struct tracked *process, struct object *object)
{
	if (object->type == OBJECT_ENDPOINT) {
		free(object->endpoint);
	} else if (object->type == OBJECT_VECTOR) {
		vector_clear(object->vector);
		free(object->vector);
	} else if (--object->resource->references == 0) {
		if (object->type == OBJECT_REGION && process->keys)
			HASH_DEL(process->keys, object->resource);
		free(object->resource);
	}
	free(object);
}

void tracked_forget(struct tracked *process, struct object *object)
{
	HASH_DEL(process->objects, object);
	object_free(process, object);
}

void tracked_take(struct tracked *process, struct object *object, struct entered *call)
{
	HASH_DEL(process->objects, object);
	LL_PREPEND(call->released, object);
}

void tracked_release(struct reducer *reducer, struct tracked *process, struct call *call,
		     void (*last)(struct reducer *, struct tracked *, const struct call *,
				  const struct object *))
{
	while (call->entered->released) {
		struct object *object = call->entered->released;
		bool shared = object->type == OBJECT_REGION || object->type == OBJECT_MEMORY;

		call->entered->released = object->next;
		if (role_failed(call)) {
			HASH_ADD(hh, process->objects, key, sizeof(object->key), object);
			continue;
		}
		if (!shared || object->resource->references == 1)
			last(reducer, process, call, object);
		object_free(process, object);
	}
}

void entered_clear(struct tracked *process, struct entered *entered)
{
	while (entered->released) {
		struct object *object = entered->released;

		entered->released = object->next;
		object_free(process, object);
	}
	stack_drop(entered->stack);
	*entered = (struct entered){ 0 };
}

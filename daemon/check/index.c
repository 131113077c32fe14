/* Linear probing, with no tombstones: a removal moves later slots back. */
#include "check/index.h"

#include <stdlib.h>

#define MIN_CAPACITY 64

static void place(struct index *index, struct index_slot slot)
{
	size_t mask = index->capacity - 1;
	size_t position = slot.hash & mask;

	while (index->slots[position].item)
		position = (position + 1) & mask;
	index->slots[position] = slot;
}

static void resize(struct index *index, uint32_t capacity)
{
	struct index old = *index;

	index->slots = must_calloc(capacity, sizeof(*index->slots));
	index->capacity = capacity;
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].item)
			place(index, old.slots[i]);
	free(old.slots);
}

void index_add(struct index *index, uint32_t hash, uint32_t tag, void *item)
{
	if (index->count >= index->capacity / 8 * 5)
		resize(index, index->capacity ? index->capacity * 2 : MIN_CAPACITY);
	place(index, (struct index_slot){ hash, tag, item });
	index->count++;
}

void index_remove(struct index *index, uint32_t hash, const void *item)
{
	struct index_slot *slots = index->slots;
	size_t mask = index->capacity - 1;
	size_t hole = hash & mask;

	while (slots[hole].item != item)
		hole = (hole + 1) & mask;
	for (size_t next = (hole + 1) & mask; slots[next].item; next = (next + 1) & mask) {
		if (((next - slots[next].hash) & mask) < ((next - hole) & mask))
			continue;
		slots[hole] = slots[next];
		hole = next;
	}
	slots[hole].item = NULL;
	if (--index->count < index->capacity / 16 && index->capacity > MIN_CAPACITY)
		resize(index, index->capacity / 2);
}

size_t index_items(const struct index *index, void **items)
{
	size_t count = 0;

	for (size_t i = 0; i < index->capacity; i++)
		if (index->slots[i].item)
			items[count++] = index->slots[i].item;
	return count;
}

void index_clear(struct index *index)
{
	free(index->slots);
	*index = (struct index){ 0 };
}

/*
 * A range lives at the level whose cells are at least as large as it is, under the cell where it
 * starts. So an address is found by looking at two cells of each level, however many ranges there
 * are. The tag says roughly where in the cell a range lies.
 */
#include "check/store.h"

#include "check/state.h"

#include <stdlib.h>
#include <utlist.h>

#define SMALLEST_CELL_BITS 8
#define TAG_BITS           15 /* a cell has this many bits of places; an end may be in the next */

static uint64_t extent(uint64_t size)
{
	const uint64_t largest = 1ULL << (SMALLEST_CELL_BITS + 2 * (RANGE_LEVELS - 1));

	return size == 0 ? 1 : size < largest ? size : largest;
}

static unsigned level_of(uint64_t size)
{
	unsigned bits = 64 - __builtin_clzll((extent(size) - 1) | 1);

	return bits <= SMALLEST_CELL_BITS ? 0 : (bits - SMALLEST_CELL_BITS + 1) / 2;
}

static unsigned cell_bits(unsigned level)
{
	return SMALLEST_CELL_BITS + 2 * level;
}

static uint32_t place_in_cell(unsigned level, uint64_t cell, uint64_t address)
{
	unsigned bits = cell_bits(level);
	uint64_t offset = address - (cell << bits);

	return bits > TAG_BITS ? offset >> (bits - TAG_BITS) : offset;
}

static struct index *index_of(struct handle *handle, uint32_t *hash, uint32_t *tag)
{
	struct store *store = &handle->process->store;
	unsigned level;
	uint64_t cell;

	if (!handle_is(handle, ANY_RANGE)) {
		*hash = index_hash(handle->value);
		*tag = handle->type;
		return &store->objects;
	}
	level = level_of(handle->size);
	cell = handle->value >> cell_bits(level);
	*hash = index_hash(cell);
	*tag = place_in_cell(level, cell, handle->value) << 16 |
	       place_in_cell(level, cell, handle->value + extent(handle->size) - 1);
	return &store->ranges[level];
}

static void add_to_totals(struct handle *handle, int64_t sign)
{
	struct checker_totals *totals = &handle->process->store.totals;
	enum api_library library = handle_info(handle)->library;

	if (handle->type == CUDA_MAPPING && handle->source)
		handle->source->mapped += sign;
	if (handle->flags & (HANDLE_INNER | HANDLE_ADOPTED | HANDLE_BORROWED))
		return;
	totals->live_handles[library] += sign;
	if (handle_has(handle, TRAIT_ALLOCATED))
		totals->live_bytes[library] += sign * handle->size;
	if (handle_has(handle, TRAIT_PIN))
		totals->pinned_bytes[library] += sign * handle->size;
}

static void hold(struct handle *handle)
{
	handle->flags |= HANDLE_HELD;
	add_to_totals(handle, 1);
	if (handle->owner)
		DL_APPEND(handle->owner->children, handle);
}

static void leave_lists(struct handle *handle)
{
	struct store *store = &handle->process->store;

	if (handle->flags & HANDLE_HELD) {
		add_to_totals(handle, -1);
		if (handle->owner)
			DL_DELETE(handle->owner->children, handle);
	} else if (handle->flags & HANDLE_BURIED) {
		DL_DELETE(store->dead, handle);
		store->dead_count--;
		handle->process->checker->dead_handles--;
	}
	handle->flags &= ~(HANDLE_HELD | HANDLE_BURIED);
}

void store_add(struct handle *handle)
{
	struct store *store = &handle->process->store;
	uint32_t hash, tag;
	struct index *index = index_of(handle, &hash, &tag);

	index_add(index, hash, tag, handle);
	if (index != &store->objects) {
		store->levels |= 1U << (index - store->ranges);
		store->range_types |= ONLY(handle->type);
	}
	store->count++;
	handle->process->checker->handles++;
	handle->flags |= HANDLE_STORED;
	hold(handle);
}

static void take_out(struct handle *handle)
{
	struct store *store = &handle->process->store;
	uint32_t hash, tag;
	struct index *index = index_of(handle, &hash, &tag);

	leave_lists(handle);
	index_remove(index, hash, handle);
	if (index != &store->objects && !index->count)
		store->levels &= ~(1U << (index - store->ranges));
	store->count--;
	handle->process->checker->handles--;
	handle->flags &= ~HANDLE_STORED;
}

void store_remove(struct handle *handle)
{
	if (!(handle->flags & HANDLE_STORED))
		return;
	take_out(handle);
	if (handle->state == HANDLE_LIVE)
		handle->state = HANDLE_FORGOTTEN;
	handle_drop(handle);
}

void store_set_owner(struct handle *handle, struct handle *owner)
{
	struct handle *old = handle->owner;
	bool held = handle->flags & HANDLE_HELD;

	if (held)
		leave_lists(handle);
	handle->owner = handle_hold(owner);
	if (held)
		hold(handle);
	handle_drop(old);
}

void store_bury(struct handle *handle)
{
	struct store *store = &handle->process->store;
	struct checker *checker = handle->process->checker;

	if (!(handle->flags & HANDLE_HELD))
		return;
	leave_lists(handle);
	/* The caller may go on using `handle`, so room is made before it joins the list. */
	for (int i = 0; i < 2; i++) {
		if (store->dead_count < CHECKER_DEAD_PER_PROCESS &&
		    (checker->dead_handles < CHECKER_DEAD_IN_ALL ||
		     store->dead_count < CHECKER_DEAD_AT_LEAST))
			break;
		store->evicted = true;
		store_remove(store->dead);
	}
	handle->flags |= HANDLE_BURIED;
	DL_APPEND(store->dead, handle);
	store->dead_count++;
	checker->dead_handles++;
}

void store_revive(struct handle *handle)
{
	leave_lists(handle);
	handle_remove_note(handle, NOTE_END);
	handle->state = HANDLE_LIVE;
	handle->count = 1;
	handle->flags &= ~(HANDLE_RELEASING | HANDLE_DOUBTFUL);
	hold(handle);
}

void store_move(struct handle *handle, struct process *to)
{
	struct process *from = handle->process;

	take_out(handle);
	handle->process = process_hold(to);
	store_add(handle);
	if (handle_is_dead(handle))
		store_bury(handle);
	process_drop(from);
}

static struct handle_list unsorted_list(struct store *store)
{
	void **items = must_calloc(store->count, sizeof(*items));
	struct handle_list list = { must_calloc(store->count, sizeof(*list.handles)), 0 };

	list.count = index_items(&store->objects, items);
	for (unsigned level = 0; level < RANGE_LEVELS; level++)
		list.count += index_items(&store->ranges[level], items + list.count);
	for (size_t i = 0; i < list.count; i++)
		list.handles[i] = handle_hold(items[i]);
	free(items);
	return list;
}

void store_clear(struct process *process)
{
	struct store *store = &process->store;
	struct handle_list list = unsorted_list(store);

	for (size_t i = 0; i < list.count; i++)
		store_remove(list.handles[i]);
	handle_list_free(&list);
	index_clear(&store->objects);
	for (unsigned level = 0; level < RANGE_LEVELS; level++)
		index_clear(&store->ranges[level]);
}

static struct handle *newer(struct handle *a, struct handle *b)
{
	return a && a->made.serial > b->made.serial ? a : b;
}

static struct handle *trusted(const struct process *process, struct handle *handle)
{
	return handle && process_trusts(process, handle) ? handle : NULL;
}

struct handle *store_select(struct process *process, uint64_t value, uint64_t types,
			    bool (*accept)(const struct handle *handle, const void *context),
			    const void *context)
{
	uint32_t hash = index_hash(value);
	struct handle *best = NULL;

	INDEX_FOREACH(slot, &process->store.objects, hash)
	{
		struct handle *handle = slot->item;

		if ((ONLY(slot->tag) & types) && handle->value == value &&
		    (!accept || accept(handle, context)))
			best = newer(best, handle);
	}
	return best;
}

struct range_query {
	uint64_t address;
	uint64_t types;
	bool exact;
	struct handle *best;
};

static void search_cell(struct store *store, unsigned level, uint64_t cell,
			struct range_query *query)
{
	uint32_t place = place_in_cell(level, cell, query->address);
	uint32_t hash = index_hash(cell);

	INDEX_FOREACH(slot, &store->ranges[level], hash)
	{
		struct handle *handle = slot->item;
		uint32_t first = slot->tag >> 16, last = slot->tag & 0xffff;

		if (query->exact ? first != place : first > place || last < place)
			continue;
		if (handle_is(handle, query->types) &&
		    query->address - handle->value < (query->exact ? 1 : extent(handle->size)))
			query->best = newer(query->best, handle);
	}
}

/* Nothing newer can overlap a range that is live, unless its end may have gone unseen. */
static bool is_settled(const struct process *process, const struct handle *best)
{
	return best && best->state == HANDLE_LIVE && !(best->flags & HANDLE_BORROWED) &&
	       best->made.serial > process->last_reset.serial && process_trusts(process, best);
}

static struct handle *find_range(struct process *process, struct range_query query)
{
	struct store *store = &process->store;
	uint32_t levels = store->range_types & query.types ? store->levels : 0;

	while (levels) {
		unsigned level = levels & 1U << store->last_level ? store->last_level
								  : __builtin_ctz(levels);
		uint64_t cell = query.address >> cell_bits(level);

		levels &= ~(1U << level);
		search_cell(store, level, cell, &query);
		if (!query.exact && cell && !is_settled(process, query.best))
			search_cell(store, level, cell - 1, &query);
		if (is_settled(process, query.best)) {
			store->last_level = level;
			break;
		}
	}
	return query.best;
}

struct handle *store_find(struct process *process, uint64_t value, uint64_t types)
{
	if (types & ~ANY_RANGE)
		return trusted(process, store_select(process, value, types, NULL, NULL));
	return trusted(process,
		       find_range(process, (struct range_query){ value, types, true, NULL }));
}

struct handle *store_find_around(struct process *process, uint64_t address, uint64_t types)
{
	return trusted(process,
		       find_range(process, (struct range_query){ address, types, false, NULL }));
}

/* A range that starts between `start` and `last`, and that is live or lies wholly there. */
static struct handle *superseded(struct store *store, unsigned level, uint64_t cell, uint64_t start,
				 uint64_t last, uint64_t types)
{
	uint32_t from = cell == start >> cell_bits(level) ? place_in_cell(level, cell, start) : 0;
	uint32_t to = place_in_cell(level, cell, last);
	uint32_t hash = index_hash(cell);

	INDEX_FOREACH(slot, &store->ranges[level], hash)
	{
		struct handle *handle = slot->item;

		if (slot->tag >> 16 < from || slot->tag >> 16 > to || !handle_is(handle, types) ||
		    handle->value < start || handle->value > last)
			continue;
		if (handle->state == HANDLE_LIVE ||
		    extent(handle->size) - 1 <= last - handle->value)
			return handle;
	}
	return NULL;
}

void store_clear_range(struct process *process, uint64_t start, uint64_t size, uint64_t types)
{
	struct store *store = &process->store;
	unsigned own_level = level_of(size);
	uint64_t end = start + extent(size) - 1 < start ? UINT64_MAX : start + extent(size) - 1;

	/* At other levels only a range with the same start goes; a newer range hides the rest. */
	for (uint32_t levels = store->levels; levels; levels &= levels - 1) {
		unsigned level = __builtin_ctz(levels);
		uint64_t last = level == own_level ? end : start;
		struct handle *old;

		for (uint64_t cell = start >> cell_bits(level); cell <= last >> cell_bits(level);
		     cell++)
			while ((old = superseded(store, level, cell, start, last, types)))
				store_remove(old);
	}
}

static int by_age(const void *a, const void *b)
{
	uint64_t first = (*(struct handle *const *)a)->made.serial;
	uint64_t second = (*(struct handle *const *)b)->made.serial;

	return (first > second) - (first < second);
}

struct handle_list store_list(struct process *process)
{
	struct handle_list list = unsorted_list(&process->store);

	qsort(list.handles, list.count, sizeof(*list.handles), by_age);
	return list;
}

void handle_list_free(struct handle_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		handle_drop(list->handles[i]);
	free(list->handles);
	*list = (struct handle_list){ 0 };
}

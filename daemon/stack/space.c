#include "stack/space.h"

#include "stack/captured.h"
#include "stack/machine.h"
#include "stack/module.h"
#include "stack/python.h"

struct space {
	struct module_cache *cache;
	int32_t pid;
	struct process_view *view;
	struct range_map map;
	struct stack_table table;
	struct python python;
};

static void publish_python(struct space *space)
{
	struct python_process *process = &space->python.process;

	module_cache_publish_python(space->cache, process_view_pid(space->view),
				    process->runtime ? process : NULL);
}

/* A program that has the interpreter built in comes first, and overrides a libpython. */
static void find_python(struct space *space)
{
	struct python_process found = { 0 };

	for (size_t i = 0; i < space->map.count && !found.runtime; i++) {
		const struct code_range *range = &space->map.ranges[i];

		if (!range->module || !range->module->python.runtime)
			continue;
		found = range->module->python;
		found.runtime += range->bias;
	}
	if (found.runtime == space->python.process.runtime)
		return;
	python_forget_codes(&space->python);
	space->python.process = found;
	publish_python(space);
}

struct space *space_new(struct module_cache *cache, int32_t pid)
{
	struct space *space = must_calloc(1, sizeof(*space));

	space->cache = cache;
	space->pid = pid;
	space->view = process_view_new(pid);
	return space;
}

struct space *space_fork(struct space *parent, int32_t pid)
{
	struct space *space = space_new(parent->cache, pid);

	space->map.count = parent->map.count;
	space->map.ranges = must_calloc(parent->map.count, sizeof(*space->map.ranges));
	for (size_t i = 0; i < parent->map.count; i++) {
		space->map.ranges[i] = parent->map.ranges[i];
		module_hold(space->map.ranges[i].module);
	}
	find_python(space);
	return space;
}

static void range_map_free(struct range_map *map)
{
	for (size_t i = 0; i < map->count; i++)
		module_drop(map->ranges[i].module);
	free(map->ranges);
}

void space_free(struct space *space)
{
	if (!space)
		return;
	stack_table_clear(&space->table);
	range_map_free(&space->map);
	space->map.count = 0;
	find_python(space);
	process_view_drop(space->view);
	free(space);
}

static bool same_mapping(const struct code_range *range, const struct code_mapping *mapping)
{
	return range && range->start == mapping->start && range->end == mapping->end &&
	       range->offset == mapping->offset && range->inode == mapping->inode;
}

void space_update(struct space *space, const struct code_mapping *mappings, size_t count)
{
	struct range_map map = { must_calloc(count, sizeof(*map.ranges)), count };
	bool modules_changed = false;

	process_view_refresh(space->view);
	for (size_t i = 0; i < count; i++) {
		const struct code_mapping *mapping = &mappings[i];
		const struct code_range *old = range_map_find(&space->map, mapping->start);
		struct code_range *range = &map.ranges[i];

		if (same_mapping(old, mapping)) {
			*range = *old;
			module_hold(range->module);
			continue;
		}
		*range = (struct code_range){
			.start = mapping->start,
			.end = mapping->end,
			.offset = mapping->offset,
			.inode = mapping->inode,
			.module = module_get(space->cache, space->view, space->pid, mapping),
		};
		range->bias = module_bias(range->module, mapping);
		modules_changed |= range->module || (old && old->module);
	}
	/* An address that was seen before may now mean something else. */
	if (modules_changed)
		stack_table_clear(&space->table);
	range_map_free(&space->map);
	space->map = map;
	find_python(space);
}

void space_add_python_code(struct space *space, const struct python_code_record *record,
			   const struct block *texts)
{
	if (space->python.process.runtime && !python_add_code(&space->python, record, texts))
		publish_python(space);
}

bool space_covers(const struct space *space, uint64_t address)
{
	return range_map_find(&space->map, address);
}

struct stack *space_unwind(struct space *space, const struct stack_sample *sample)
{
	struct native_stack native;
	struct site_list list;

	unwind(&space->map, sample, &native);
	if (!python_merge(&space->python, sample->python, &native, &list))
		publish_python(space);
	return stack_table_intern(&space->table, &list, &space->map, space->view);
}

struct stack *space_caller(struct space *space, uint64_t return_address)
{
	struct site_list list;

	list.truncated = true;
	list.count = 1;
	list.sites[0] = (struct site){ .address = return_address & RETURN_ADDRESS_MASK };
	return stack_table_intern(&space->table, &list, &space->map, space->view);
}

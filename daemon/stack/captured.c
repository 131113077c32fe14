#include "stack/captured.h"

#include "stack/module.h"
#include "stack/perf_map.h"
#include "stack/python_code.h"
#include "stack/symbols.h"

/* So many stacks that nothing else refers to may stay in one table. */
#define IDLE_LIMIT 1024

struct origin {
	struct module *module;
	uint64_t offset;
};

struct captured_stack {
	struct stack stack;
	struct process_view *view; /* set if some frame is in generated code */
	struct perf_map_query *generated;
	size_t generated_count;
	struct origin *origins;
	size_t count;
	UT_hash_handle hh;
	/* The key, laid out as in a site_list. */
	uint64_t truncated;
	struct site sites[];
};

static uint64_t instruction_at(const struct site *site)
{
	return site->address - (site->kind == SITE_RETURN);
}

static bool is_generated(const struct site *site, const struct origin *origin)
{
	/* Some runtimes map their code from a file in memory, which is not ELF. */
	return site->kind != SITE_PYTHON && (!origin->module || !origin->module->segment_count);
}

static void name_generated_code(struct captured_stack *captured)
{
	int fd = process_view_perf_map(captured->view);

	captured->generated = must_calloc(captured->count, sizeof(*captured->generated));
	for (size_t i = 0; i < captured->count; i++)
		if (is_generated(&captured->sites[i], &captured->origins[i]))
			captured->generated[captured->generated_count++].address =
				instruction_at(&captured->sites[i]);
	if (fd >= 0)
		perf_map_lookup(fd, captured->generated, captured->generated_count);
}

static struct frame plain_frame(const struct site *site)
{
	if (site->kind != SITE_PYTHON)
		return (struct frame){ .address = site->address };
	return (struct frame){ .function = site->code->function,
			       .file = site->code->file,
			       .line = site->line,
			       .python = true };
}

static void add_frame(struct stack *stack, const struct frame *frame)
{
	if (stack->frame_count < STACK_MAX_FRAMES)
		stack->frames[stack->frame_count++] = *frame;
	else
		stack->truncated = true;
}

/* `spare` is how many inlined frames may be added without pushing out a real one. */
static void add_native_frames(struct stack *stack, struct frame frame, const struct site *site,
			      struct module *module, size_t *spare)
{
	const struct source_places *source =
		symbols_lookup(module, frame.offset - (site->kind == SITE_RETURN));
	size_t inlined = source->count - 1 < *spare ? source->count - 1 : *spare;

	*spare -= inlined;
	for (size_t i = source->count - 1 - inlined; i < source->count; i++) {
		frame.function = source->places[i].function;
		frame.file = source->places[i].file;
		frame.line = source->places[i].line;
		add_frame(stack, &frame);
	}
}

static bool is_fabric_wrapper(const struct frame *frame)
{
	return frame->function && strncmp(frame->function, "fi_", 3) == 0 && frame->file &&
	       (strstr(frame->file, "rdma/fi_") || strstr(frame->file, "rdma/fabric.h"));
}

/* Most of libfabric's API is inline functions in its headers. They are the call, not its caller. */
static void drop_fabric_wrappers(struct stack *stack)
{
	while (stack->frame_count > 1 && is_fabric_wrapper(&stack->frames[0]))
		memmove(stack->frames, stack->frames + 1,
			--stack->frame_count * sizeof(struct frame));
}

static void resolve(struct stack *stack)
{
	struct captured_stack *captured = (struct captured_stack *)stack;
	size_t generated = 0, spare = STACK_MAX_FRAMES - captured->count;
	struct module_cache *cache = NULL;

	if (captured->view)
		name_generated_code(captured);
	stack->frames = must_calloc(STACK_MAX_FRAMES, sizeof(*stack->frames));
	for (size_t i = 0; i < captured->count; i++) {
		const struct site *site = &captured->sites[i];
		const struct origin *origin = &captured->origins[i];
		struct frame frame = plain_frame(site);

		if (origin->module) {
			frame.module = origin->module->name;
			frame.offset = origin->offset;
			cache = origin->module->cache;
		}
		if (captured->view && is_generated(site, origin))
			frame.function = captured->generated[generated++].name;
		if (origin->module && !is_generated(site, origin))
			add_native_frames(stack, frame, site, origin->module, &spare);
		else
			add_frame(stack, &frame);
	}
	if (captured->sites[0].kind == SITE_RETURN)
		drop_fabric_wrappers(stack);
	stack->frames = must_realloc(stack->frames, stack->frame_count, sizeof(*stack->frames));
	if (cache)
		module_cache_trim(cache);
}

static void destroy(struct stack *stack)
{
	struct captured_stack *captured = (struct captured_stack *)stack;

	for (size_t i = 0; i < captured->count; i++) {
		if (captured->sites[i].kind == SITE_PYTHON)
			python_code_drop(captured->sites[i].code);
		module_drop(captured->origins[i].module);
	}
	for (size_t i = 0; i < captured->generated_count; i++)
		free(captured->generated[i].name);
	process_view_drop(captured->view);
	free(captured->generated);
	free(stack->frames);
	free(captured);
}

static uint64_t call_site_of(const struct site_list *list)
{
	struct frame frames[2] = { plain_frame(&list->sites[0]) };

	for (size_t i = 1; i < list->count; i++) {
		frames[1] = plain_frame(&list->sites[i]);
		if (frames[1].python)
			break;
	}
	return stack_call_site(frames, ARRAY_SIZE(frames));
}

static struct captured_stack *capture(const struct site_list *list, const struct range_map *map,
				      struct process_view *view)
{
	static const struct stack_ops ops = { .resolve = resolve, .destroy = destroy };
	struct captured_stack *captured = must_calloc(
		1, sizeof(*captured) + list->count * (sizeof(struct site) + sizeof(struct origin)));

	stack_init(&captured->stack, &ops);
	captured->stack.truncated = list->truncated;
	captured->stack.call_site = call_site_of(list);
	captured->truncated = list->truncated;
	captured->count = list->count;
	captured->origins = (struct origin *)(captured->sites + list->count);
	for (size_t i = 0; i < list->count; i++) {
		const struct site *site = &list->sites[i];
		const struct code_range *range = NULL;

		captured->sites[i] = *site;
		if (site->kind == SITE_PYTHON)
			python_code_hold(site->code);
		else
			range = range_map_find(map, instruction_at(site));
		if (range)
			captured->origins[i] = (struct origin){ module_hold(range->module),
								site->address - range->bias };
		if (!captured->view && is_generated(site, &captured->origins[i])) {
			captured->view = process_view_hold(view);
			/* A container's /tmp goes away with it. */
			process_view_perf_map(view);
		}
	}
	return captured;
}

static void sweep(struct stack_table *table)
{
	struct captured_stack *captured, *next;

	HASH_ITER(hh, table->stacks, captured, next) {
		if (captured->stack.references > 1)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's head */
		HASH_DEL(table->stacks, captured);
		stack_drop(&captured->stack);
	}
	table->sweep_at = 2 * HASH_COUNT(table->stacks) + IDLE_LIMIT;
}

static unsigned hash_sites(const struct site_list *list)
{
	uint64_t hash = list->truncated;

	for (size_t i = 0; i < list->count; i++)
		hash = ((hash >> 32 ^ hash) + list->sites[i].address + list->sites[i].line) *
		       0x9e3779b97f4a7c15ULL;
	return hash >> 32;
}

struct stack *stack_table_intern(struct stack_table *table, const struct site_list *list,
				 const struct range_map *map, struct process_view *view)
{
	size_t key_size = sizeof(list->truncated) + list->count * sizeof(struct site);
	unsigned hash = hash_sites(list);
	struct captured_stack *captured;

	HASH_FIND_BYHASHVALUE(hh, table->stacks, list, key_size, hash, captured);
	if (captured)
		return stack_hold(&captured->stack);
	if (HASH_COUNT(table->stacks) >= table->sweep_at)
		sweep(table);
	captured = capture(list, map, view);
	HASH_ADD_BYHASHVALUE(hh, table->stacks, truncated, key_size, hash, captured);
	return stack_hold(&captured->stack);
}

void stack_table_clear(struct stack_table *table)
{
	struct captured_stack *captured = table->stacks, *next;

	HASH_CLEAR(hh, table->stacks);
	for (; captured; captured = next) {
		next = captured->hh.next;
		stack_drop(&captured->stack);
	}
	table->sweep_at = 0;
}

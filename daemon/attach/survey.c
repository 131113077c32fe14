#include "attach/survey.h"

#include "attach/site_build.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A bound on the work that an untrusted file can cause. */
#define MAX_CANDIDATES 16384
#define MAX_STUB_SIZE  64

struct candidate {
	uint64_t address;
	const struct api_function *function;
};

struct surveyor {
	const struct survey_request *request;
	struct survey *survey;
	struct planner *planner;
	struct candidate *candidates;
	size_t count;
	size_t capacity;
};

static bool is_skipped(const char *globs, const char *name)
{
	while (globs && *globs) {
		size_t length = strcspn(globs, ",");
		char *glob = must_format("%.*s", (int)length, globs);
		bool matches = fnmatch(glob, name, 0) == 0;

		free(glob);
		if (matches)
			return true;
		globs += length + (globs[length] == ',');
	}
	return false;
}

static bool changes_handles(const struct api_function *function)
{
	return function->flags & (FUNCTION_CREATES | FUNCTION_RELEASES);
}

static void add_candidate(struct surveyor *surveyor, const struct api_function *function,
			  uint64_t address)
{
	if (!!(function->flags & FUNCTION_CHECKPOINT) != surveyor->request->checkpoint_calls)
		return;
	if (surveyor->count == MAX_CANDIDATES ||
	    is_skipped(surveyor->request->options->skip, function->name)) {
		surveyor->survey->incomplete |= changes_handles(function);
		return;
	}
	surveyor->candidates = array_grow(surveyor->candidates, surveyor->count,
					  &surveyor->capacity, sizeof(*surveyor->candidates));
	surveyor->candidates[surveyor->count++] = (struct candidate){ address, function };
}

static bool exports(const void *file, const char *symbol)
{
	return elf_file_symbol((struct elf_file *)file, symbol) != 0;
}

static void consider_export(void *context, const char *name, uint64_t address)
{
	struct surveyor *surveyor = context;
	const struct survey_request *request = surveyor->request;
	const struct api_function *function = api_find_export(
		request->options->api, request->library, name, exports, request->file);

	if (function && !function->slot.table_offset)
		add_candidate(surveyor, function, address);
}

/* With no emulated instruction, so short a slot only returns, or jumps to a function that is
 * probed. */
static bool is_stub(const struct code *code, uint64_t address)
{
	uint64_t start, end;

	return code->bounds(code->context, address, &start, &end) && end - start <= MAX_STUB_SIZE;
}

/* A table's size does not say what it is for, so each row that fits is tried in the probe. */
static void consider_table(void *context, const struct ops_table *table)
{
	struct surveyor *surveyor = context;
	const struct api *api = surveyor->request->options->api;

	for (size_t id = 0; id < api_function_count(api); id++) {
		const struct api_function *function = api_function_at(api, id);
		const struct api_slot *slot = &function->slot;

		if (slot->table_offset && table->size >= slot->min_table_size &&
		    table->size <= slot->max_table_size &&
		    slot->index + 1U < table->size / sizeof(uint64_t) && table->slots[slot->index])
			add_candidate(surveyor, function, table->slots[slot->index]);
	}
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return a->function->id - b->function->id;
}

static int compare_sites(const void *first, const void *second)
{
	const struct placed_site *a = first, *b = second;

	if (a->at_return != b->at_return)
		return a->at_return - b->at_return;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	if (a->site.kind != b->site.kind)
		return a->site.kind - b->site.kind;
	return a->site.kind == SITE_ENTRY ? a->site.entry.function - b->site.entry.function : 0;
}

static struct site *add_site(struct surveyor *surveyor, uint64_t offset, bool at_return)
{
	struct survey *survey = surveyor->survey;

	survey->sites =
		array_grow(survey->sites, survey->count, &survey->capacity, sizeof(*survey->sites));
	survey->sites[survey->count].offset = offset;
	survey->sites[survey->count].at_return = at_return;
	return &survey->sites[survey->count++].site;
}

static void add_name(char **list, const char *name)
{
	size_t length = strlen(name);
	char *longer;

	for (const char *at = *list; at && (at = strstr(at, name)); at += length)
		if (at[length] == ',' || at[length] == '\0')
			return;
	longer = *list ? must_format("%s, %s", *list, name) : must_strdup(name);
	free(*list);
	*list = longer;
}

/* Goes from a virtual address to a file offset, within the executable segment. */
static uint64_t offset_of(const struct surveyor *surveyor, const struct routine *routine,
			  uint64_t address)
{
	return address - routine->code_start + surveyor->request->code_offset;
}

static void add_entries(struct surveyor *surveyor, const struct routine *routine,
			const struct entry_probe *entries, size_t count, bool has_exit)
{
	for (size_t i = 0; i < count; i++)
		site_build_entry(routine, &entries[i], has_exit,
				 add_site(surveyor,
					  offset_of(surveyor, routine, entries[i].address), false));
}

static void add_exits(struct surveyor *surveyor, const struct routine *routine,
		      const struct exit_probe *exits, size_t count, bool at_return)
{
	for (size_t i = 0; i < count; i++)
		site_build_exit(routine, &exits[i],
				add_site(surveyor, offset_of(surveyor, routine, exits[i].address),
					 at_return));
}

static bool is_in_segment(const struct plan *plan, const struct routine *routine)
{
	uint64_t size = routine->code_end - routine->code_start;
	bool inside = routine->address - routine->code_start < size;

	for (size_t i = 0; i < plan->entry_count; i++)
		inside &= plan->entries[i].address - routine->code_start < size;
	for (size_t i = 0; i < plan->exit_count; i++)
		inside &= plan->exits[i].address - routine->code_start < size;
	return inside;
}

static bool wants_exit(const struct surveyor *surveyor, const struct api_function *function)
{
	return surveyor->request->options->all_results || !(function->flags & FUNCTION_ENTRY_ONLY);
}

/* One plan serves all the rows that the code at an address may be. Returns whether one wants exits.
 */
static bool make_plan(struct surveyor *surveyor, const struct candidate *rows, size_t count,
		      enum machine machine, struct plan *plan)
{
	unsigned wanted = site_wanted_parameters(rows->function, machine);
	bool with_exits = false;

	for (size_t i = 0; i < count; i++) {
		wanted = site_wanted_by_both(wanted,
					     site_wanted_parameters(rows[i].function, machine));
		with_exits |= wants_exit(surveyor, rows[i].function);
	}
	planner_plan(surveyor->planner, rows->address, wanted, with_exits, plan);
	return with_exits;
}

static void add_row(struct surveyor *surveyor, const struct routine *routine,
		    const struct plan *plan)
{
	const struct api_function *function = routine->function;
	bool wanted = wants_exit(surveyor, function);
	struct survey *survey = surveyor->survey;

	add_entries(surveyor, routine, plan->entries, plan->entry_count,
		    wanted && plan->exits_complete);
	if (!plan->entry_count) {
		add_name(&survey->without_entry, function->name);
		survey->incomplete |= changes_handles(function);
	} else if (wanted && !plan->exits_complete &&
		   (changes_handles(function) || !function->slot.table_offset)) {
		/* Most slots are not the row that they are tried as, so only the vital ones are
		 * named. */
		add_name(&survey->without_exit, function->name);
	}
}

static bool is_probed_at_symbol(const struct survey_request *request, const struct plan *plan)
{
	return request->options->full_probes && plan->shortfall;
}

static void add_probes(struct surveyor *surveyor, const struct candidate *rows, size_t count)
{
	const struct survey_request *request = surveyor->request;
	const struct code *code = elf_file_code(request->file);
	struct routine routine = { .machine = code->machine,
				   .address = rows->address,
				   .id = rows - surveyor->candidates };
	bool with_exits, unsafe;
	struct plan plan;
	uint64_t offset;

	if (!elf_file_offset(request->file, rows->address, &offset))
		return;
	routine.code_start = rows->address - (offset - request->code_offset);
	routine.code_end = routine.code_start + request->code_size;
	with_exits = make_plan(surveyor, rows, count, code->machine, &plan);
	if (!is_in_segment(&plan, &routine) ||
	    (!plan.entry_count && rows->function->slot.table_offset &&
	     is_stub(code, rows->address)))
		return;
	unsafe = is_probed_at_symbol(request, &plan);
	if (unsafe) {
		plan = (struct plan){ .entry_count = 1, .exit_count = 1, .exits_complete = true };
		plan_at_symbol(code->machine, rows->address, &plan.entries[0], &plan.exits[0]);
		plan.exits[0].address = rows->address;
	}
	if (with_exits && plan.exits_complete && plan.entry_count)
		add_exits(surveyor, &routine, plan.exits, plan.exit_count, unsafe);
	for (size_t i = 0; i < count; i++) {
		routine.function = rows[i].function;
		if (i == 0 || rows[i].function != rows[i - 1].function)
			add_row(surveyor, &routine, &plan);
	}
}

void survey_library(const struct survey_request *request, struct survey *survey)
{
	struct surveyor surveyor = { .request = request, .survey = survey };

	*survey = (struct survey){ 0 };
	elf_file_each_export(request->file, consider_export, &surveyor);
	if (request->library == LIBRARY_FABRIC)
		elf_file_each_ops_table(request->file, consider_table, &surveyor);
	if (!surveyor.count)
		return;
	qsort(surveyor.candidates, surveyor.count, sizeof(*surveyor.candidates),
	      compare_candidates);
	surveyor.planner = planner_new(elf_file_code(request->file));
	for (size_t first = 0, end = 0; first < surveyor.count; first = end) {
		while (end < surveyor.count &&
		       surveyor.candidates[end].address == surveyor.candidates[first].address)
			end++;
		add_probes(&surveyor, &surveyor.candidates[first], end - first);
	}
	planner_free(surveyor.planner);
	free(surveyor.candidates);
	if (survey->count)
		qsort(survey->sites, survey->count, sizeof(*survey->sites), compare_sites);
}

bool survey_before_entry(const struct survey_request *request, uint64_t offset, struct site *site)
{
	const struct code *code = elf_file_code(request->file);
	struct survey unused = { 0 };
	struct surveyor surveyor = { .request = request, .survey = &unused };
	struct routine routine = { .machine = code->machine };
	const struct candidate *row = NULL;
	struct entry_probe entry;
	uint64_t address;
	struct plan plan;
	bool found;

	if (!elf_file_address(request->file, offset, &address))
		return false;
	elf_file_each_export(request->file, consider_export, &surveyor);
	for (size_t i = 0; i < surveyor.count; i++)
		if (surveyor.candidates[i].address <= address &&
		    (!row || surveyor.candidates[i].address > row->address))
			row = &surveyor.candidates[i];
	surveyor.planner = planner_new(code);
	found = row && planner_describe_prologue(surveyor.planner, row->address, address, &entry);
	if (found) {
		make_plan(&surveyor, row, 1, code->machine, &plan);
		found = !is_probed_at_symbol(request, &plan);
		routine.function = row->function;
		site_build_entry(&routine, &entry, false, site);
	}
	planner_free(surveyor.planner);
	free(surveyor.candidates);
	return found;
}

void survey_free(struct survey *survey)
{
	free(survey->sites);
	free(survey->without_entry);
	free(survey->without_exit);
}

#include "attach/survey.h"

#include "attach/site_build.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A bound on the work that an untrusted file can cause. */
#define MAX_CANDIDATES 16384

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
	if (function->flags & FUNCTION_CHECKPOINT)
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

/* `shift` goes from a virtual address to a file offset, within the executable segment. */
static void add_plan(struct surveyor *surveyor, const struct routine *routine,
		     const struct plan *plan, bool has_exit, uint64_t shift)
{
	for (size_t i = 0; i < plan->entry_count; i++)
		site_build_entry(routine, &plan->entries[i], has_exit,
				 add_site(surveyor, plan->entries[i].address + shift, false));
	for (size_t i = 0; plan->exits_complete && has_exit && i < plan->exit_count; i++)
		site_build_exit(routine, &plan->exits[i],
				add_site(surveyor, plan->exits[i].address + shift, false));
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

static void plan_candidate(struct surveyor *surveyor, const struct candidate *candidate,
			   uint32_t id)
{
	const struct survey_request *request = surveyor->request;
	const struct api_function *function = candidate->function;
	bool wants_exit = request->options->all_results || !(function->flags & FUNCTION_ENTRY_ONLY);
	struct routine routine = {
		function, elf_file_code(request->file)->machine, candidate->address, id, 0, 0
	};
	struct survey *survey = surveyor->survey;
	struct exit_probe at_return;
	uint64_t offset, shift;
	struct plan plan;

	if (!elf_file_offset(request->file, candidate->address, &offset))
		return;
	shift = offset - candidate->address;
	routine.code_start = request->code_offset - shift;
	routine.code_end = routine.code_start + request->code_size;
	planner_plan(surveyor->planner, candidate->address,
		     site_wanted_parameters(function, routine.machine), wants_exit, &plan);
	if (!is_in_segment(&plan, &routine))
		plan.entry_count = 0;

	if (plan.entry_count && (!wants_exit || plan.exits_complete)) {
		add_plan(surveyor, &routine, &plan, wants_exit, shift);
	} else if (request->options->full_probes) {
		plan = (struct plan){ .entry_count = 1 };
		plan_at_symbol(routine.machine, candidate->address, &plan.entries[0], &at_return);
		add_plan(surveyor, &routine, &plan, wants_exit, shift);
		if (wants_exit)
			site_build_exit(&routine, &at_return, add_site(surveyor, offset, true));
	} else if (plan.entry_count) {
		add_plan(surveyor, &routine, &plan, false, shift);
		add_name(&survey->without_exit, function->name);
	} else {
		add_name(&survey->without_entry, function->name);
		survey->incomplete |= changes_handles(function);
	}
}

void survey_library(const struct survey_request *request, struct survey *survey)
{
	struct surveyor surveyor = { .request = request, .survey = survey };
	const struct candidate *previous = NULL;

	*survey = (struct survey){ 0 };
	elf_file_each_export(request->file, consider_export, &surveyor);
	if (request->library == LIBRARY_FABRIC)
		elf_file_each_ops_table(request->file, consider_table, &surveyor);
	if (!surveyor.count)
		return;
	qsort(surveyor.candidates, surveyor.count, sizeof(*surveyor.candidates),
	      compare_candidates);
	surveyor.planner = planner_new(elf_file_code(request->file));
	for (size_t i = 0; i < surveyor.count; previous = &surveyor.candidates[i++])
		if (!previous || compare_candidates(previous, &surveyor.candidates[i]))
			plan_candidate(&surveyor, &surveyor.candidates[i], i + 1);
	planner_free(surveyor.planner);
	free(surveyor.candidates);
	if (survey->count)
		qsort(survey->sites, survey->count, sizeof(*survey->sites), compare_sites);
}

void survey_free(struct survey *survey)
{
	free(survey->sites);
	free(survey->without_entry);
	free(survey->without_exit);
}

/*
 * usage: plans LIBRARY CALLS [GLOB]
 * Prints a JSON line for the file, each ops table and loader gate, and the plan of each exported
 * function that matches. Functions in ops tables are named "tableSIZE.SLOT". Each plan is checked
 * against CALLS emulated calls.
 */
#include "verify.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct survey {
	struct elf_file *file;
	struct planner *planner;
	struct verifier *verifier;
	const char *glob;
	unsigned calls;
	json_object *planned; /* by name and address */
};

static void add_number(json_object *line, const char *key, uint64_t number)
{
	json_object_object_add(line, key, json_object_new_uint64(number));
}

static void add_text(json_object *line, const char *key, const char *text)
{
	json_object_object_add(line, key, text ? json_object_new_string(text) : NULL);
}

static json_object *add_list(json_object *line, const char *key)
{
	json_object *list = json_object_new_array();

	json_object_object_add(line, key, list);
	return list;
}

static void print(json_object *line, const char *type)
{
	add_text(line, "type", type);
	puts(json_object_to_json_string(line));
	json_object_put(line);
}

static void add_probe(const struct survey *survey, json_object *list, uint64_t address)
{
	uint64_t offset = 0;

	elf_file_offset(survey->file, address, &offset);
	json_object_array_add(list, json_object_new_uint64(offset));
}

static void print_plan(void *context, const char *name, uint64_t address)
{
	const struct survey *survey = context;
	json_object *line, *entries, *exits;
	struct verdict verdict = { 0 };
	unsigned known = 0;
	struct plan plan;

	if (fnmatch(survey->glob, name, FNM_EXTMATCH) != 0)
		return;
	planner_plan(survey->planner, address, 0, true, &plan);
	if (survey->verifier)
		verdict = verifier_check(survey->verifier, address, &plan, survey->calls);
	line = json_object_new_object();
	add_text(line, "name", name);
	add_number(line, "address", address);
	entries = add_list(line, "entries");
	exits = add_list(line, "exits");
	for (size_t i = 0; i < plan.entry_count; i++)
		add_probe(survey, entries, plan.entries[i].address);
	for (size_t i = 0; i < plan.exit_count; i++)
		add_probe(survey, exits, plan.exits[i].address);
	for (size_t i = 0; plan.entry_count && i < PLAN_MAX_PARAMETERS; i++)
		known |= (plan.entries[0].parameters[i].kind != LOCATION_UNKNOWN) << i;
	add_number(line, "known_parameters", known);
	add_number(line, "complete", plan.exits_complete);
	add_text(line, "shortfall", plan.shortfall);
	add_number(line, "returns", verdict.returns);
	add_number(line, "results", verdict.results);
	add_text(line, "error", verdict.error);
	add_number(line, "seed", verdict.seed);
	print(line, "plan");
}

static void print_table(void *context, const struct ops_table *table)
{
	const struct survey *survey = context;
	json_object *line = json_object_new_object(), *slots = add_list(line, "slots");

	add_number(line, "address", table->address);
	for (size_t i = 0; i < table->size / sizeof(uint64_t) - 1; i++) {
		char *name = must_format("table%u.%zu", table->size, i);
		char *key = must_format("%s %" PRIx64, name, table->slots[i]);

		json_object_array_add(slots, json_object_new_uint64(table->slots[i]));
		if (table->slots[i] && !json_object_object_get_ex(survey->planned, key, NULL))
			print_plan(context, name, table->slots[i]);
		json_object_object_add(survey->planned, key, NULL);
		free(name);
		free(key);
	}
	print(line, "table");
}

static void print_gate(void *context, uint64_t address)
{
	json_object *line = json_object_new_object();

	(void)context;
	add_number(line, "address", address);
	print(line, "gate");
}

static void print_all(struct survey *survey)
{
	json_object *line = json_object_new_object();

	add_text(line, "soname", elf_file_soname(survey->file));
	add_text(line, "build_id", elf_file_build_id(survey->file));
	print(line, "file");
	survey->planner = planner_new(elf_file_code(survey->file));
	survey->planned = json_object_new_object();
	elf_file_each_export(survey->file, print_plan, survey);
	elf_file_each_ops_table(survey->file, print_table, survey);
	elf_file_each_loader_gate(survey->file, print_gate, survey);
	json_object_put(survey->planned);
	planner_free(survey->planner);
}

int main(int argc, char **argv)
{
	struct survey survey = { .glob = argc > 3 ? argv[3] : "*" };
	struct machine_state machine;

	if (argc < 3) {
		fputs("usage: plans LIBRARY CALLS [GLOB]\n", stderr);
		return 2;
	}
	survey.calls = strtoul(argv[2], NULL, 10);
	survey.file = elf_file_open(open(argv[1], O_RDONLY));
	if (!survey.file || (survey.calls && !machine_load(&machine, survey.file))) {
		fprintf(stderr, "%s is not a library for x86-64 or aarch64\n", argv[1]);
		elf_file_close(survey.file);
		return 1;
	}
	if (survey.calls)
		survey.verifier = verifier_new(&machine);
	print_all(&survey);
	if (survey.calls)
		machine_unload(&machine);
	verifier_free(survey.verifier);
	elf_file_close(survey.file);
	return 0;
}

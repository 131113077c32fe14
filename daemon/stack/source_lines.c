#include "stack/source_lines.h"

#include "stack/demangle.h"

#include <dwarf.h>
#include <limits.h>

#define NESTING_LIMIT 64
#define BYTES_PER_ROW 48
#define VISIT_LIMIT   2000000

/* The functions around an address, outermost first. */
struct scopes {
	uint64_t address;
	Dwarf_Die functions[NESTING_LIMIT];
	size_t count;
	size_t visits;
};

static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
	Dwarf_CU *next = NULL;

	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	/* clang writes no .debug_aranges. */
	while (dwarf_get_units(dwarf, next, &next, NULL, NULL, unit, NULL) == 0)
		if (unit->addr && dwarf_haspc(unit, address) > 0)
			return true;
	return false;
}

static bool has_code(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
	       tag == DW_TAG_lexical_block;
}

/* Lambdas, OpenMP regions and Fortran's inner procedures lie outside their parent's code. */
static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block;
}

static bool descend(struct scopes *scopes, Dwarf_Die *parent, size_t depth)
{
	Dwarf_Die die;

	if (depth == NESTING_LIMIT || dwarf_child(parent, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);

		if (has_code(tag) && dwarf_haspc(&die, scopes->address) > 0) {
			if (tag != DW_TAG_lexical_block)
				scopes->functions[scopes->count++] = die;
			descend(scopes, &die, depth + 1);
			return true;
		}
		if (!scopes->count && may_hold_functions(tag) && descend(scopes, &die, depth + 1))
			return true;
	} while (++scopes->visits < VISIT_LIMIT && dwarf_siblingof(&die, &die) == 0);
	return false;
}

static char *function_name(Dwarf_Die *die)
{
	static const unsigned names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	Dwarf_Attribute attribute;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *name =
			dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));

		if (name && (names[i] == DW_AT_name || (name[0] == '_' && name[1] == 'Z')))
			return demangle(name);
	}
	return NULL;
}

static void set_line(struct source_place *place, const char *file, uint64_t line)
{
	if (file)
		place->file = must_format("%.*s", PATH_MAX, file);
	place->line = line;
}

static void set_call_site(struct source_place *place, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		set_line(place, dwarf_filesrc(files, file, NULL, NULL), line);
}

size_t source_lines_lookup(Dwarf *dwarf, uint64_t address, struct source_place *places,
			   size_t *cost)
{
	struct scopes scopes = { .address = address };
	size_t count = 0, rows;
	Dwarf_Lines *lines;
	Dwarf_Line *line;
	Dwarf_Die unit;
	int number;

	if (!find_unit(dwarf, address, &unit))
		return 1;
	if (dwarf_getsrclines(&unit, &lines, &rows) == 0)
		*cost += rows * BYTES_PER_ROW;
	line = dwarf_getsrc_die(&unit, address);
	if (line && dwarf_lineno(line, &number) == 0)
		set_line(&places[0], dwarf_linesrc(line, NULL, NULL), number);
	descend(&scopes, &unit, 0);
	for (size_t i = scopes.count; i-- > 0;) {
		/* Past the limit, the last place is kept for the function that holds them all. */
		if (i && count == INLINE_LIMIT - 1)
			continue;
		places[count].function = function_name(&scopes.functions[i]);
		if (count)
			set_call_site(&places[count], &unit, &scopes.functions[i + 1]);
		count++;
	}
	return count ? count : 1;
}

#include "stack/cfi.h"

#include "stack/module.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define RULE_LIMIT      16384 /* for each module */
#define OPERATION_LIMIT 32    /* for each expression */

struct unwind_rule {
	uint64_t address;
	bool found;
	struct frame_rule rule;
	UT_hash_handle hh;
};

struct cfi_tables {
	Elf *elf;
	Dwarf_CFI *eh_frame;
	/* Go, and C built without unwind tables, have only .debug_frame. */
	bool tried_debug_frame;
	Elf *debug_elf;
	Dwarf *dwarf;
};

static bool fits_offset(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static bool simple_formula(const Dwarf_Op *ops, size_t count, struct formula *formula)
{
	uint64_t base, offset = 0;

	if (count == 1 && (ops[0].atom == DW_OP_bregx || ops[0].atom == DW_OP_regx)) {
		base = ops[0].number;
		offset = ops[0].atom == DW_OP_bregx ? ops[0].number2 : 0;
		if (base >= REGISTER_COUNT)
			return false;
	} else if (ops[0].atom == DW_OP_call_frame_cfa &&
		   (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
		base = REGISTER_CFA;
		offset = count == 2 ? ops[1].number : 0;
	} else {
		return false;
	}
	*formula = (struct formula){ .base = base, .offset = (int32_t)offset };
	return fits_offset(offset);
}

static bool make_formula(const Dwarf_Op *ops, size_t count, struct formula *formula)
{
	struct operation *operations;

	if (!count || count > OPERATION_LIMIT)
		return false;
	if (simple_formula(ops, count, formula))
		return true;
	operations = must_calloc(count, sizeof(*operations));
	for (size_t i = 0; i < count; i++)
		operations[i] = (struct operation){ ops[i].atom, ops[i].number, ops[i].number2 };
	*formula = (struct formula){ .operations = operations, .operation_count = count };
	return true;
}

/*
 * A register without a rule keeps its value, even if libdw calls it undefined: its defaults for
 * x86-64 leave out rbx.
 */
static void add_register(Dwarf_Frame *frame, int number, struct frame_rule *rule)
{
	struct saved_register *saved = &rule->saved[rule->saved_count];
	Dwarf_Op room[3], *ops;
	size_t count;
	bool value;

	if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return;
	if (!count) {
		if (number == rule->return_register && ops)
			rule->outermost = true;
		return;
	}
	value = ops[count - 1].atom == DW_OP_stack_value;
	saved->number = number;
	saved->in_memory = !value && ops[0].atom != DW_OP_regx;
	if (make_formula(ops, count - value, &saved->formula))
		rule->saved_count++;
}

static bool compile(Dwarf_Frame *frame, struct frame_rule *rule)
{
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule->signal_frame);
	Dwarf_Op *ops;
	size_t count;

	if (return_register < 0 || return_register >= REGISTER_COUNT ||
	    dwarf_frame_cfa(frame, &ops, &count) < 0 || !make_formula(ops, count, &rule->cfa))
		return false;
	rule->return_register = return_register;
	rule->saved = must_calloc(REGISTER_COUNT, sizeof(*rule->saved));
	for (int number = 0; number < REGISTER_COUNT; number++)
		if (number != REGISTER_SP)
			add_register(frame, number, rule);
	rule->saved = must_realloc(rule->saved, rule->saved_count, sizeof(*rule->saved));
	return true;
}

static Dwarf_CFI *debug_frame(struct module *module, size_t *cost)
{
	struct cfi_tables *tables = module->cfi;

	if (!tables->tried_debug_frame) {
		size_t ignored = 0;
		Elf *probe = elf_reader_open_sections(module->fd, ".debug_frame", &ignored);

		if (probe)
			tables->debug_elf = elf_reader_open_sections(module->fd, ".debug_", cost);
		elf_end(probe);
		if (tables->debug_elf)
			tables->dwarf = dwarf_begin_elf(tables->debug_elf, DWARF_C_READ, NULL);
		tables->tried_debug_frame = true;
	}
	return tables->dwarf ? dwarf_getcfi(tables->dwarf) : NULL;
}

static bool read_rule(struct module *module, uint64_t address, struct frame_rule *rule)
{
	Dwarf_Frame *frame = NULL;
	size_t cost = 0;
	bool found;

	if (!module->cfi) {
		module->cfi = must_calloc(1, sizeof(*module->cfi));
		module->cfi->elf = elf_reader_open_sections(module->fd, ".eh_frame", &cost);
		if (module->cfi->elf)
			module->cfi->eh_frame = dwarf_getcfi_elf(module->cfi->elf);
	}
	found = dwarf_cfi_addrframe(module->cfi->eh_frame, address, &frame) == 0 ||
		dwarf_cfi_addrframe(debug_frame(module, &cost), address, &frame) == 0;
	found = found && compile(frame, rule);
	free(frame);
	module_used(module, cost);
	return found;
}

const struct frame_rule *cfi_rule(struct module *module, uint64_t address)
{
	struct unwind_rule *entry;
	struct sigaction saved;

	HASH_FIND(hh, module->rules, &address, sizeof(address), entry);
	if (entry)
		return entry->found ? &entry->rule : NULL;
	if (HASH_COUNT(module->rules) >= RULE_LIMIT)
		cfi_forget(module);
	entry = must_calloc(1, sizeof(*entry));
	entry->address = address;
	if (module_readable(module)) {
		truncation_guard_begin(&saved);
		entry->found = read_rule(module, address, &entry->rule);
		truncation_guard_end(&saved);
	}
	HASH_ADD(hh, module->rules, address, sizeof(address), entry);
	return entry->found ? &entry->rule : NULL;
}

void cfi_close_tables(struct module *module)
{
	struct cfi_tables *tables = module->cfi;

	if (!tables)
		return;
	if (tables->eh_frame)
		dwarf_cfi_end(tables->eh_frame);
	dwarf_end(tables->dwarf);
	elf_end(tables->elf);
	elf_end(tables->debug_elf);
	free(tables);
	module->cfi = NULL;
}

void cfi_forget(struct module *module)
{
	struct unwind_rule *entry = module->rules, *next;

	HASH_CLEAR(hh, module->rules);
	for (; entry; entry = next) {
		next = entry->hh.next;
		for (size_t i = 0; i < entry->rule.saved_count; i++)
			free((void *)entry->rule.saved[i].formula.operations);
		free((void *)entry->rule.cfa.operations);
		free(entry->rule.saved);
		free(entry);
	}
}

#include "verify.h"

#include <stdlib.h>
#include <string.h>

#define ALL_OBJECTS (PLAN_MAX_PARAMETERS * OBJECT_BYTES)
#define STACK_WORDS 4

struct verifier {
	struct machine_state *machine;
	const struct plan *plan;
	const char *error;
	unsigned entries, exits;
	uint64_t stack_words[STACK_WORDS];
	const struct exit_probe *exit;
	bool has_result;
	uint64_t result;
	/* What the probe expects the parameters' objects to hold at the return. */
	uint8_t objects[ALL_OBJECTS];
	bool is_unknown[ALL_OBJECTS];
};

static uint64_t cut(uint64_t value, unsigned width, bool is_signed)
{
	unsigned spare = 64 - 8 * width;

	return is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

static bool locate(const struct verifier *verifier, const struct location *location,
		   uint64_t *value)
{
	const struct machine_state *machine = verifier->machine;

	*value = location->offset;
	if (location->kind <= LOCATION_CONSTANT)
		return location->kind == LOCATION_CONSTANT;
	*value += machine_register(machine, location->reg);
	if (location->kind == LOCATION_INDIRECT && !machine_read(machine, *value, 8, value))
		return false;
	if (location->kind != LOCATION_REGISTER &&
	    !machine_read(machine, *value + location->inner, location->width, value))
		return false;
	*value = cut(*value + location->addend, location->width, location->is_signed);
	return true;
}

static bool is_at(const struct verifier *verifier, const struct location *location,
		  uint64_t expected)
{
	uint64_t value;

	return locate(verifier, location, &value) && value == cut(expected, location->width, false);
}

static bool holds(const struct verifier *verifier, const struct guard *guard)
{
	if (guard->kind == GUARD_ALWAYS)
		return true;
	if (guard->kind == GUARD_CASES)
		return guard->mask >> (machine_register(verifier->machine, guard->reg) & 63) & 1;
	if (guard->kind == GUARD_FLAGS)
		return guard->mask >> machine_flags(verifier->machine) & 1;
	return !(machine_register(verifier->machine, guard->reg) & guard->mask) ==
	       (guard->kind == GUARD_ZERO);
}

static uint64_t stack_word(const struct machine_state *machine, size_t index)
{
	uint64_t word;

	machine_read(machine, machine->frame + 8 * (index + !machine->is_arm), 8, &word);
	return word;
}

static void at_entry(struct verifier *verifier, const struct entry_probe *entry)
{
	const struct machine_state *machine = verifier->machine;

	/* Another frame is a recursive call, unless the count comes out wrong at the end. */
	if (!is_at(verifier, &entry->frame, machine->frame) || verifier->entries++)
		return;
	if (!is_at(verifier, &entry->return_address, RETURN_TO))
		verifier->error = "wrong return address";
	for (size_t i = 0; i < PLAN_MAX_PARAMETERS; i++)
		if (entry->parameters[i].kind &&
		    !is_at(verifier, &entry->parameters[i], machine->parameters[i]))
			verifier->error = "wrong parameter";
	for (size_t i = 0; i < STACK_WORDS; i++)
		if (!(entry->stack_words_lost >> i & 1) &&
		    stack_word(machine, i) != verifier->stack_words[i])
			verifier->error = "wrong parameter on the stack";
}

static void expect_store(struct verifier *verifier, const struct pending_store *store)
{
	uint64_t address, value;
	bool is_known = locate(verifier, &store->value, &value);

	if (!locate(verifier, &store->address, &address))
		return;
	for (size_t i = 0; i < store->width; i++) {
		uint64_t index = address + i - OBJECTS;

		if (index >= ALL_OBJECTS)
			continue;
		verifier->objects[index] = is_known ? value >> 8 * i : 0;
		verifier->is_unknown[index] = !is_known;
	}
}

static void at_exit(struct verifier *verifier, const struct exit_probe *exit)
{
	const struct machine_state *machine = verifier->machine;
	uint64_t caller;

	/* The tracer has closed the call by then, whatever a jump through a pointer leads to. */
	if (verifier->exits && verifier->exit->early && !verifier->has_result)
		return;
	if (!holds(verifier, &exit->guard) || !holds(verifier, &exit->second_guard) ||
	    !is_at(verifier, &exit->frame, machine->frame))
		return;
	for (size_t i = 0; i < exit->caller_count; i++)
		if (!machine_read(machine, machine->frame + exit->callers[i].offset, 8, &caller) ||
		    caller != LOAD_BIAS + exit->callers[i].address)
			return;
	if (!verifier->entries)
		verifier->error = "an exit before the entry";
	verifier->exits++;
	verifier->exit = exit;
	verifier->has_result = locate(verifier, &exit->result, &verifier->result);
	uc_mem_read(machine->engine, OBJECTS, verifier->objects, ALL_OBJECTS);
	memset(verifier->is_unknown, exit->stores_unknown, ALL_OBJECTS);
	for (size_t i = 0; i < exit->store_count; i++)
		expect_store(verifier, &exit->stores[i]);
}

static void at_instruction(uc_engine *engine, uint64_t address, uint32_t size, void *context)
{
	struct verifier *verifier = context;
	const struct plan *plan = verifier->plan;

	(void)engine;
	(void)size;
	for (size_t i = 0; i < plan->entry_count; i++)
		if (LOAD_BIAS + plan->entries[i].address == address)
			at_entry(verifier, &plan->entries[i]);
	for (size_t i = 0; i < plan->exit_count; i++)
		if (LOAD_BIAS + plan->exits[i].address == address)
			at_exit(verifier, &plan->exits[i]);
}

static const char *check_return(const struct verifier *verifier)
{
	uint8_t objects[ALL_OBJECTS];

	if (verifier->entries != 1)
		return "not exactly one entry";
	if (!verifier->plan->exits_complete)
		return NULL;
	if (verifier->exits != 1)
		return "not exactly one exit";
	if (verifier->has_result && verifier->result != machine_register(verifier->machine, 0))
		return "wrong result";
	uc_mem_read(verifier->machine->engine, OBJECTS, objects, ALL_OBJECTS);
	if (memcmp(objects, verifier->objects, ALL_OBJECTS) == 0)
		return NULL;
	for (size_t i = 0; i < ALL_OBJECTS; i++)
		if (!verifier->is_unknown[i] && objects[i] != verifier->objects[i])
			return "wrong output";
	return NULL;
}

struct verifier *verifier_new(struct machine_state *machine)
{
	struct verifier *verifier = must_calloc(1, sizeof(*verifier));
	uc_hook hook;

	verifier->machine = machine;
	uc_hook_add(machine->engine, &hook, UC_HOOK_CODE, at_instruction, verifier, 1, 0);
	return verifier;
}

void verifier_free(struct verifier *verifier)
{
	free(verifier);
}

struct verdict verifier_check(struct verifier *verifier, uint64_t function, const struct plan *plan,
			      unsigned calls)
{
	struct verdict verdict = { 0 };

	verifier->plan = plan;
	while (plan->entry_count && !verdict.error && verdict.seed < calls) {
		verifier->error = NULL;
		verifier->entries = verifier->exits = 0;
		verifier->has_result = false;
		machine_prepare(verifier->machine, ++verdict.seed * 1000003 + function);
		for (size_t i = 0; i < STACK_WORDS; i++)
			verifier->stack_words[i] = stack_word(verifier->machine, i);
		if (machine_call(verifier->machine, function)) {
			verdict.error = check_return(verifier);
			verdict.returns++;
			verdict.results += verifier->has_result;
		}
		if (verifier->error)
			verdict.error = verifier->error;
	}
	return verdict;
}

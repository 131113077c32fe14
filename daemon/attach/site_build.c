#include "attach/site_build.h"

#include <string.h>

#define BY_VALUE_SIZE 64

_Static_assert(RECORD_MAX_VALUES == API_MAX_ARGS, "a record holds every argument");
_Static_assert(SITE_MAX_DEREFS == API_MAX_DEREFS && SITE_BLOCK_LIMIT == API_BLOCK_LIMIT,
	       "a fetch holds any argument");
_Static_assert(SITE_MAX_STORES == PLAN_MAX_STORES && SITE_MAX_CALLERS == PLAN_MAX_CALLERS,
	       "a site holds any exit");

/* Where the calling convention puts a parameter. */
struct passing {
	bool in_register;
	bool by_value;  /* the bytes themselves are on the stack */
	unsigned place; /* the register's position, or the offset from the frame */
};

static bool is_copied_to_stack(const struct api_function *function, enum machine machine,
			       unsigned parameter)
{
	/* aarch64 passes a pointer to a copy, as if the header had asked for one. */
	for (size_t i = 0; machine == MACHINE_X86_64 && i < function->arg_count; i++)
		if (function->args[i].parameter == parameter &&
		    function->args[i].flags & ARG_BY_VALUE)
			return true;
	return false;
}

static struct passing passing_of(const struct api_function *function, enum machine machine,
				 unsigned parameter)
{
	unsigned register_count = machine == MACHINE_X86_64 ? 6 : 8;
	unsigned stack =
		machine == MACHINE_X86_64 ? sizeof(uint64_t) : 0; /* past the return address */
	unsigned registers = 0;

	for (unsigned position = 0;; position++) {
		bool by_value = is_copied_to_stack(function, machine, position);
		bool in_register = !by_value && registers < register_count;

		if (position == parameter)
			return (struct passing){ in_register, by_value,
						 in_register ? registers : stack };
		if (in_register)
			registers++;
		else
			stack += by_value ? BY_VALUE_SIZE : sizeof(uint64_t);
	}
}

unsigned site_wanted_parameters(const struct api_function *function, enum machine machine)
{
	unsigned wanted = PLAN_NO_OUTPUTS | (function->slot.table_offset ? 1 : 0);

	for (size_t i = 0; i < function->arg_count; i++) {
		struct passing passing = passing_of(function, machine, function->args[i].parameter);

		if (passing.in_register)
			wanted |= 1U << passing.place;
		if (!(function->args[i].flags & ARG_OUTPUT))
			continue;
		wanted &= ~PLAN_NO_OUTPUTS;
		wanted |= passing.in_register ? PLAN_OUTPUT(passing.place) : PLAN_OUTPUT_ON_STACK;
	}
	return wanted;
}

unsigned site_wanted_by_both(unsigned first, unsigned second)
{
	unsigned both = first | second;

	return first & second & PLAN_NO_OUTPUTS ? both : both & ~PLAN_NO_OUTPUTS;
}

static struct operand operand_of(const struct location *location)
{
	static const __u8 kinds[] = {
		[LOCATION_UNKNOWN] = OPERAND_UNKNOWN,   [LOCATION_CONSTANT] = OPERAND_CONSTANT,
		[LOCATION_REGISTER] = OPERAND_REGISTER, [LOCATION_MEMORY] = OPERAND_MEMORY,
		[LOCATION_INDIRECT] = OPERAND_INDIRECT,
	};
	struct operand operand = {
		.offset = (int32_t)location->offset,
		.inner = (int16_t)location->inner,
		.addend = (int16_t)location->addend,
		.kind = kinds[location->kind],
		.reg = location->reg,
		.width = location->width,
		.is_signed = location->is_signed,
	};

	if (operand.inner != location->inner || operand.addend != location->addend)
		return (struct operand){ 0 };
	if (operand.offset == location->offset)
		return operand;
	/* Of a value that is cut to 32 bits, the low half is enough. */
	if (location->kind <= LOCATION_REGISTER && location->width <= sizeof(int32_t))
		return operand;
	if (location->kind == LOCATION_CONSTANT && location->offset == (uint32_t)location->offset) {
		operand.width = sizeof(uint32_t);
		operand.is_signed = false;
		return operand;
	}
	return (struct operand){ 0 };
}

/* A wrapper that ends in a jump puts its callee's arguments where its own were. */
static bool overwritten(const struct routine *routine, const struct entry_probe *probe,
			const struct passing *passing)
{
	unsigned word = passing->place / sizeof(uint64_t) - (routine->machine == MACHINE_X86_64);

	return word < 32 && probe->stack_words_lost >> word & (passing->by_value ? 0xff : 1);
}

static struct operand parameter_operand(const struct routine *routine,
					const struct entry_probe *probe, unsigned parameter,
					uint8_t width)
{
	struct passing passing = passing_of(routine->function, routine->machine, parameter);
	struct location location =
		passing.in_register ? probe->parameters[passing.place] : probe->frame;

	if (passing.in_register ? location.width < width : location.kind != LOCATION_REGISTER)
		return (struct operand){ 0 };
	if (!passing.in_register && overwritten(routine, probe, &passing))
		return (struct operand){ 0 };
	if (!passing.in_register) {
		location.offset += passing.place;
		location.kind = passing.by_value ? LOCATION_REGISTER : LOCATION_MEMORY;
	}
	location.width = width;
	location.is_signed = false;
	return operand_of(&location);
}

static struct fetch fetch_of(const struct routine *routine, const struct entry_probe *probe,
			     const struct api_arg *arg)
{
	bool is_pointer = arg->derefs || arg->flags & ARG_BLOCK;
	struct fetch fetch = {
		.parameter = parameter_operand(routine, probe, arg->parameter,
					       is_pointer ? sizeof(uint64_t) : arg->width),
		.block_size = arg->block_size,
		.derefs = arg->derefs,
		.width = arg->width,
		.flags = (arg->flags & ARG_OUTPUT ? FETCH_OUTPUT : 0) |
			 (arg->flags & ARG_BLOCK ? FETCH_BLOCK : 0) |
			 (arg->flags & ARG_OPEN_FILE ? FETCH_OPEN_FILE : 0),
		.count_arg = arg->count_arg,
	};

	memcpy(fetch.offsets, arg->offsets, sizeof(fetch.offsets));
	return fetch;
}

static __u8 entry_flags(const struct api_function *function)
{
	__u8 flags = function->flags & FUNCTION_DEEP_STACK ? ENTRY_DEEP_STACK : 0;

	if (function->flags & (FUNCTION_CREATES | FUNCTION_RELEASES))
		flags |= ENTRY_SEND_INNER;
	for (size_t i = 0; i < function->arg_count; i++) {
		flags |= function->args[i].flags & ARG_BLOCK ? ENTRY_HAS_BLOCKS : 0;
		flags |= function->args[i].flags & ARG_OUTPUT ? ENTRY_HAS_OUTPUTS : 0;
	}
	switch (function->result) {
	case RESULT_POINTER:
		return flags | ENTRY_RETURNS_HANDLE;
	case RESULT_COUNT32:
		return flags | ENTRY_RETURNS_COUNT;
	case RESULT_VOID:
		return flags | ENTRY_RETURNS_NOTHING;
	default:
		return flags;
	}
}

static struct slot_test slot_test_of(const struct routine *routine, const struct entry_probe *probe)
{
	const struct api_slot *slot = &routine->function->slot;

	return (struct slot_test){
		.object = parameter_operand(routine, probe, 0, sizeof(uint64_t)),
		.function = (int32_t)(routine->address - probe->address),
		.classes = slot->classes,
		.table_offset = slot->table_offset,
		.slot_offset = (slot->index + 1) * sizeof(uint64_t),
		.min_size = slot->min_table_size,
		.max_size = slot->max_table_size,
	};
}

/* Has the entry read this operand's word along with the others at the frame, if it is there. */
static void use_frame_word(struct site *site, struct operand *operand)
{
	int64_t distance = (int64_t)operand->offset - site->frame.offset;
	int64_t word = distance / (int64_t)sizeof(uint64_t);

	if (site->frame.kind != OPERAND_REGISTER || operand->kind != OPERAND_MEMORY ||
	    operand->reg != site->frame.reg || distance < 0 || distance % sizeof(uint64_t) ||
	    word >= MAX_FRAME_WORDS)
		return;
	*operand = (struct operand){ .offset = operand->addend,
				     .kind = OPERAND_REGISTER,
				     .reg = FIRST_FRAME_WORD + word,
				     .width = operand->width,
				     .is_signed = operand->is_signed };
	if (site->entry.frame_words <= word)
		site->entry.frame_words = word + 1;
}

static bool is_plain(const struct fetch *fetch)
{
	return fetch->parameter.kind == OPERAND_REGISTER &&
	       (fetch->flags & FETCH_OUTPUT ||
		(!fetch->derefs && !(fetch->flags & FETCH_OPEN_FILE)));
}

void site_build_entry(const struct routine *routine, const struct entry_probe *probe, bool has_exit,
		      struct site *site)
{
	const struct api_function *function = routine->function;
	struct entry_site *entry = &site->entry;
	size_t used = 0;

	memset(site, 0, sizeof(*site));
	site->kind = SITE_ENTRY;
	site->routine = routine->id;
	site->frame = operand_of(&probe->frame);
	entry->function = function->id;
	entry->flags = entry_flags(function) | (has_exit ? ENTRY_HAS_EXIT : 0);
	entry->created = function->created_arg;
	entry->released = function->released_arg;
	memset(entry->used, -1, sizeof(entry->used));
	for (size_t i = 0; i < ARRAY_SIZE(function->used_args) && used < SITE_MAX_USED; i++)
		if (function->used_args[i] >= 0)
			entry->used[used++] = function->used_args[i];
	entry->return_address = operand_of(&probe->return_address);
	use_frame_word(site, &entry->return_address);
	entry->code_before = probe->address - routine->code_start;
	entry->code_size = routine->code_end - routine->code_start;
	entry->slot = slot_test_of(routine, probe);
	entry->fetch_count = function->arg_count;
	for (size_t i = 0; i < function->arg_count; i++) {
		struct fetch *fetch = &entry->fetches[i];

		*fetch = fetch_of(routine, probe, &function->args[i]);
		use_frame_word(site, &fetch->parameter);
		fetch->flags |= is_plain(fetch) ? FETCH_PLAIN : 0;
	}
}

static struct site_guard guard_of(const struct guard *guard)
{
	static const __u8 kinds[] = {
		[GUARD_ALWAYS] = SITE_ALWAYS, [GUARD_FLAGS] = SITE_IF_FLAGS,
		[GUARD_ZERO] = SITE_IF_ZERO,  [GUARD_NONZERO] = SITE_IF_NONZERO,
		[GUARD_CASES] = SITE_IF_CASE,
	};

	return (struct site_guard){ guard->mask, kinds[guard->kind], guard->reg };
}

void site_build_exit(const struct routine *routine, const struct exit_probe *probe,
		     struct site *site)
{
	struct exit_site *exit = &site->exit;

	memset(site, 0, sizeof(*site));
	site->kind = SITE_EXIT;
	site->routine = routine->id;
	site->frame = operand_of(&probe->frame);
	exit->guards[0] = guard_of(&probe->guard);
	exit->guards[1] = guard_of(&probe->second_guard);
	exit->caller_count = probe->caller_count;
	for (size_t i = 0; i < probe->caller_count; i++)
		exit->callers[i] = (struct site_caller){ probe->callers[i].offset,
							 (int32_t)(probe->callers[i].address -
								   probe->address) };
	exit->result = operand_of(&probe->result);
	exit->stores_unknown = probe->stores_unknown;
	exit->store_count = probe->store_count;
	for (size_t i = 0; i < probe->store_count; i++) {
		exit->stores[i] = (struct site_store){ operand_of(&probe->stores[i].address),
						       operand_of(&probe->stores[i].value),
						       probe->stores[i].width };
		exit->stores_unknown |= exit->stores[i].address.kind == OPERAND_UNKNOWN;
	}
}

#include "stack/unwind.h"

#include "stack/formula.h"
#include "stack/module.h"

#include <sys/auxv.h>

/* A probe may sit in something that the watched function calls, but not deeper than this. */
#define OWN_FRAME_LIMIT 8

struct cursor {
	const struct range_map *map;
	const struct stack_sample *sample;
	uint64_t registers[REGISTER_COUNT + 1];
	uint64_t pc;
	bool exact;
	bool sp_guessed;
};

enum step {
	STEP_TAKEN,
	STEP_OUTERMOST,
	STEP_LOST,
};

const struct code_range *range_map_find(const struct range_map *map, uint64_t address)
{
	size_t low = 0, high = map->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (address < map->ranges[middle].start)
			high = middle;
		else if (address >= map->ranges[middle].end)
			low = middle + 1;
		else
			return &map->ranges[middle];
	}
	return NULL;
}

static enum step return_to(struct cursor *cursor, uint64_t pc, uint64_t sp)
{
	cursor->pc = pc & RETURN_ADDRESS_MASK;
	cursor->registers[REGISTER_SP] = sp;
	cursor->exact = false;
	cursor->sp_guessed = false;
	return cursor->pc ? STEP_TAKEN : STEP_OUTERMOST;
}

static bool find_cfa(const struct cursor *cursor, const struct frame_rule *rule, uint64_t *cfa)
{
	/* The frame pointer points to where this frame saved its caller's. */
	for (size_t i = 0; cursor->sp_guessed && i < rule->saved_count; i++) {
		const struct formula *place = &rule->saved[i].formula;

		if (rule->saved[i].number == REGISTER_FP && !place->operation_count) {
			*cfa = cursor->registers[REGISTER_FP] - place->offset;
			return true;
		}
	}
	return formula_evaluate(&rule->cfa, cursor->sample, cursor->registers, cfa);
}

static enum step step_by_rule(struct cursor *cursor, const struct frame_rule *rule)
{
	uint64_t old[REGISTER_COUNT + 1], cfa, value;
	enum step result;

	if (rule->outermost)
		return STEP_OUTERMOST;
	if (!find_cfa(cursor, rule, &cfa))
		return STEP_LOST;
	/* Only a leaf has no frame, and only a signal changes stacks. */
	if (!rule->signal_frame && cfa < cursor->registers[REGISTER_SP] + !cursor->exact)
		return STEP_LOST;
	cursor->registers[REGISTER_CFA] = cfa;
	memcpy(old, cursor->registers, sizeof(old));
	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct saved_register *saved = &rule->saved[i];

		/* In an epilogue, a slot below the copied stack has been popped already. */
		if (formula_evaluate(&saved->formula, cursor->sample, old, &value) &&
		    (!saved->in_memory || sample_read(cursor->sample, value, &value)))
			cursor->registers[saved->number] = value;
		else if (saved->number == rule->return_register)
			return STEP_LOST;
	}
	result = return_to(cursor, cursor->registers[rule->return_register], cfa);
	cursor->exact = rule->signal_frame;
	return rule->signal_frame ? STEP_TAKEN : result;
}

static enum step step_by_frame_pointer(struct cursor *cursor)
{
	uint64_t fp = cursor->registers[REGISTER_FP], next_fp, pc, word;
	enum step result;

	if (fp < cursor->registers[REGISTER_SP] || fp % sizeof(fp) ||
	    !sample_read(cursor->sample, fp, &next_fp) ||
	    !sample_read(cursor->sample, fp + sizeof(fp), &pc))
		return STEP_LOST;
	/* Generated code may be newer than the map. A chain that goes on vouches for it. */
	if (!range_map_find(cursor->map, pc & RETURN_ADDRESS_MASK) &&
	    (next_fp <= fp || !sample_read(cursor->sample, next_fp, &word) ||
	     sample_read(cursor->sample, pc, &word)))
		return STEP_LOST;
	cursor->registers[REGISTER_FP] = next_fp;
	result = return_to(cursor, pc, fp + 2 * sizeof(fp));
	/* On aarch64 the frame record may be anywhere in its frame. */
	cursor->sp_guessed = !PUSHED_BY_CALL;
	return result == STEP_TAKEN ? STEP_TAKEN : STEP_LOST;
}

/* After a call through a bad pointer, nothing has run since the call itself. */
static bool step_out_of_wild_call(struct cursor *cursor)
{
	uint64_t sp = cursor->registers[REGISTER_SP], pc = cursor->registers[REGISTER_RETURN];

	if (PUSHED_BY_CALL && !sample_read(cursor->sample, sp, &pc))
		return false;
	return range_map_find(cursor->map, pc & RETURN_ADDRESS_MASK) &&
	       return_to(cursor, pc, sp + PUSHED_BY_CALL) == STEP_TAKEN;
}

#if defined(__aarch64__)
/* The kernel's signal trampoline has no usable rules here, so it is known by its code. */
static bool step_out_of_signal(struct cursor *cursor, const struct code_range *range)
{
	static const uint32_t trampoline[] = { 0xd2801168, 0xd4000001 }; /* mov x8, 139; svc 0 */
	uint64_t saved = cursor->registers[REGISTER_SP] + sizeof(siginfo_t) +
			 offsetof(ucontext_t, uc_mcontext.regs);
	const char *vdso = (const char *)getauxval(AT_SYSINFO_EHDR);
	uint64_t offset = range ? cursor->pc - range->start : 0;

	if (!range || range->inode || !range->module ||
	    offset + sizeof(trampoline) > (uint64_t)range->module->status.st_size ||
	    memcmp(vdso + offset, trampoline, sizeof(trampoline)) != 0 ||
	    !sample_read(cursor->sample, saved + REGISTER_COUNT * sizeof(saved), &cursor->pc))
		return false;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		sample_read(cursor->sample, saved + i * sizeof(saved), &cursor->registers[i]);
	cursor->exact = true;
	return true;
}
#endif

static enum step step(struct cursor *cursor)
{
	uint64_t instruction = cursor->pc - !cursor->exact;
	const struct code_range *range = range_map_find(cursor->map, instruction);
	const struct frame_rule *rule = NULL;

#if defined(__aarch64__)
	if (step_out_of_signal(cursor, range))
		return STEP_TAKEN;
#else
	cursor->registers[REGISTER_RETURN] = cursor->pc;
#endif
	if (range && range->module)
		rule = cfi_rule(range->module, instruction - range->bias);
	if (rule)
		return step_by_rule(cursor, rule);
	if (!range && cursor->exact && step_out_of_wild_call(cursor))
		return STEP_TAKEN;
	return step_by_frame_pointer(cursor);
}

static void leave_watched_function(struct cursor *cursor)
{
	const struct stack_sample *sample = cursor->sample;
	uint64_t caller = sample->return_address & RETURN_ADDRESS_MASK;
	uint64_t sp = sample->frame + PUSHED_BY_CALL;

	for (int i = 0; i < OWN_FRAME_LIMIT && step(cursor) == STEP_TAKEN; i++)
		if (cursor->pc == caller && cursor->registers[REGISTER_SP] >= sp)
			return;
	/* So early in a function, the registers that a callee must keep are likely untouched. */
	memcpy(cursor->registers, sample->registers, REGISTER_COUNT * sizeof(uint64_t));
	return_to(cursor, caller, sp);
}

void unwind(const struct range_map *map, const struct stack_sample *sample,
	    struct native_stack *stack)
{
	struct cursor cursor = { .map = map, .sample = sample, .pc = sample->pc, .exact = true };
	enum step result;

	memcpy(cursor.registers, sample->registers, REGISTER_COUNT * sizeof(uint64_t));
	if (sample->return_address)
		leave_watched_function(&cursor);
	stack->count = 0;
	do {
		stack->frames[stack->count++] = (struct native_frame){
			.pc = cursor.pc, .sp = cursor.registers[REGISTER_SP], .exact = cursor.exact
		};
		result = step(&cursor);
	} while (result == STEP_TAKEN && stack->count < STACK_MAX_FRAMES);
	stack->truncated = result != STEP_OUTERMOST;
}

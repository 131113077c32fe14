#include "attach/place/path.h"
#include "attach/place/run.h"

#define RETURN_ADDRESS_BYTES 8

static bool is_from_caller(struct fact fact)
{
	return fact.kind == FACT_INITIAL || fact.kind == FACT_MEMBER;
}

static bool may_lead_to_output(const struct abi *abi, const struct path *path,
			       const struct activation *activation, struct fact fact)
{
	for (; activation->caller && is_from_caller(fact); activation = activation->caller)
		fact = activation->call->facts.registers[fact.offset];
	for (size_t i = 0; path->outputs && is_from_caller(fact) && i < abi->parameter_count; i++)
		if (abi->parameters[i] == fact.offset)
			return path->outputs >> i & 1;
	return !fact_is_harmless(fact);
}

static bool may_pass_output(const struct abi *abi, const struct path *path, const struct step *call)
{
	struct fact fact = { 0 };

	for (size_t i = 0; i < abi->parameter_count; i++) {
		fact = call->node->facts.registers[abi->parameters[i]];
		if (may_lead_to_output(abi, path, call->activation, fact))
			return true;
	}
	/* Arguments go on the stack only once the last register is taken. */
	return fact.kind != FACT_DEAD && (path->outputs & PLAN_OUTPUT_ON_STACK / PLAN_OUTPUT(0));
}

static bool may_be_stack(const struct step *step, struct fact fact)
{
	if (fact_may_be_stack(fact))
		return true;
	/* A callee may have been handed any address that its callers took. */
	if (is_from_caller(fact) && step->activation->caller) {
		const struct activation *callee = step->activation;
		const struct step call = { callee->call, callee->caller };

		return may_be_stack(&call, callee->call->facts.registers[fact.offset]);
	}
	for (const struct activation *at = step->activation; at->caller; at = at->caller)
		if (fact.kind == FACT_ANY && at->call->facts.exposed)
			return true;
	return false;
}

/* The facts know things about each register that the path alone does not show. */
static void learn(struct run *run, const struct step *step)
{
	const struct activation *activation = step->activation;
	const struct facts *facts = &step->node->facts;

	for (uint8_t reg = 0; reg < REG_GENERAL_COUNT; reg++) {
		struct fact fact = facts->registers[reg];
		struct value *value = &run->registers[reg];

		if (fact.kind == FACT_STACK)
			*value = value_at(BASE_FRAME, (int64_t)activation->frame + fact.offset);
		value->in_file |= fact.kind == FACT_FILE || fact.kind == FACT_IN_FILE;
		value->may_be_stack = fact.kind != FACT_STACK && may_be_stack(step, fact);
	}
	for (;; facts = &activation->call->facts, activation = activation->caller) {
		run->exposed[activation->depth] =
			(struct span){ (int64_t)activation->frame + facts->exposed,
				       activation->frame };
		if (!activation->caller)
			return;
	}
}

static void move_stack_pointer(struct run *run, int distance)
{
	const struct operand moved = operand_sum(run->abi->stack_pointer, distance, 8);

	run->registers[moved.reg] = run_read(run, &moved);
}

static void skip_call(struct run *run, const struct path *path, const struct step *step,
		      struct exit_probe *exit)
{
	const struct node *node = step->node;

	run_skip_call(run);
	exit->early = true;
	if (node->callee.is_harmless)
		return;
	exit->stores_unknown |= may_pass_output(run->abi, path, step);
	run->memory_changed = true;
	/* The callee may overwrite what the path has stored so far. */
	for (size_t i = 0; i < run->write_count; i++) {
		struct write *write = &run->writes[i];

		if (!run_is_stack(run, &write->address)
			    ? exit->stores_unknown
			    : run_is_exposed(run, &write->address, write->width))
			write->value.base = BASE_UNKNOWN;
	}
}

static void take_step(struct run *run, const struct path *path, size_t index,
		      struct exit_probe *exit)
{
	const struct step *step = &path->steps[index];
	const struct node *node = step->node;
	int next_depth = index ? path->steps[index - 1].activation->depth : 0;

	learn(run, step);
	run_step(run, &node->insn);
	if (next_depth > step->activation->depth)
		move_stack_pointer(run, -RETURN_ADDRESS_BYTES);
	else if (node->insn.flow == FLOW_CALL || node->is_tail_call)
		skip_call(run, path, step, exit);
	if (next_depth < step->activation->depth)
		move_stack_pointer(run, RETURN_ADDRESS_BYTES);
}

static struct location frame_by_facts(const struct abi *abi, const struct step *probe)
{
	struct location frame = { .kind = LOCATION_UNKNOWN };

	for (uint8_t reg = 0; reg < REG_GENERAL_COUNT; reg++) {
		struct fact fact = probe->node->facts.registers[reg];

		if (fact.kind == FACT_STACK &&
		    (frame.kind == LOCATION_UNKNOWN || reg == abi->stack_pointer))
			frame = (struct location){ .kind = LOCATION_REGISTER,
						   .reg = reg,
						   .width = 8,
						   .offset = -((int64_t)probe->activation->frame +
							       fact.offset) };
	}
	return frame;
}

/* To make room, stores close to each other become one store of unknown bytes. */
static bool widen_store(struct pending_store *store, struct value *start, const struct write *write,
			const struct location *frame)
{
	int64_t distance, low, high;

	if (!value_distance(&write->address, start, &distance) || distance < -UINT8_MAX ||
	    distance > UINT8_MAX)
		return false;
	low = distance < 0 ? distance : 0;
	high = distance + write->width > store->width ? distance + write->width : store->width;
	if (high - low > UINT8_MAX)
		return false;
	if (low)
		*start = write->address;
	*store = (struct pending_store){ .address = value_location(start, frame),
					 .width = high - low };
	return true;
}

static bool can_be_output(const struct run *run, const struct write *write)
{
	return !run_is_stack(run, &write->address) && !write->address.in_file;
}

static bool list_stores(const struct run *run, size_t first, bool widen, struct exit_probe *exit)
{
	struct value starts[PLAN_MAX_STORES];

	exit->store_count = 0;
	for (size_t i = first; i < run->write_count; i++) {
		const struct write *write = &run->writes[i];
		struct pending_store store = { value_location(&write->address, &exit->frame),
					       value_location(&write->value, &exit->frame),
					       write->width };
		size_t count = exit->store_count, slot = widen ? 0 : count;

		if (!can_be_output(run, write))
			continue;
		if (store.address.kind == LOCATION_UNKNOWN || !write->width)
			return false;
		while (slot < count &&
		       !widen_store(&exit->stores[slot], &starts[slot], write, &exit->frame))
			slot++;
		if (slot < count)
			continue;
		if (count == PLAN_MAX_STORES)
			return false;
		starts[count] = write->address;
		exit->stores[exit->store_count++] = store;
	}
	return true;
}

/* If not all stores can be listed, the last ones are: nothing overwrites those. */
static void describe_stores(const struct run *run, struct exit_probe *exit)
{
	exit->stores_unknown |= run->lost_writes;
	if (!exit->stores_unknown &&
	    (list_stores(run, 0, false, exit) || list_stores(run, 0, true, exit)))
		return;
	exit->stores_unknown = true;
	for (size_t first = 0; !list_stores(run, first, false, exit);)
		first++;
}

static struct guard guard_of(const struct path *path)
{
	const struct insn *insn = &path->steps[path->length - 1].node->insn;
	const struct guard always = { .kind = GUARD_ALWAYS };
	uint64_t target = insn->target.offset;

	if (insn->flow != FLOW_BRANCH || target == insn->address + insn->size)
		return always;
	if (path->steps[path->length - 2].node->insn.address == target)
		return insn->taken;
	return guard_negated(insn->taken);
}

/* Whether the path leaves `node` by one of several ways, which the node's own guard cannot tell. */
static bool forks(const struct node *node)
{
	return node->out && node->out->next_out && !(node->insn.emulated && node->insn.taken.kind);
}

static bool reads_table(const struct node *node)
{
	const struct operand *from = &node->insn.ops[0].from;

	return node->insn.op_count && from->kind == OPERAND_MEMORY && from->is_signed &&
	       from->index != REG_NONE && from->reg < REG_GENERAL_COUNT &&
	       node->facts.registers[from->reg].kind == FACT_FILE;
}

bool path_lacks_index(const struct path *path)
{
	for (size_t i = path->length; i-- > 0 && !reads_table(path->steps[i].node);)
		if (forks(path->steps[i].node))
			return true;
	return false;
}

/* At a jump table, the probe can tell the way if it holds the index in a register. */
static bool guard_case(struct run *run, const struct value *index, const struct node *jump,
		       const struct node *next)
{
	const struct edge *edge = jump->out;

	while (edge->to != next)
		edge = edge->next_out;
	if (!edge->cases || run->assumed.kind != GUARD_ALWAYS || index->base >= REG_GENERAL_COUNT ||
	    index->loads || index->offsets[0])
		return false;
	run->assumed = (struct guard){ GUARD_CASES, index->base, edge->cases };
	return true;
}

/* Returns false if no guard can tell that the path is taken. */
static bool take_steps(struct run *run, const struct path *path, struct exit_probe *exit)
{
	struct value index = value_at(BASE_UNKNOWN, 0);

	for (size_t i = path->length; i-- > 0;) {
		const struct node *node = path->steps[i].node;

		if (reads_table(node))
			index = run->registers[node->insn.ops[0].from.index];
		if (forks(node) && !guard_case(run, &index, node, path->steps[i - 1].node))
			return false;
		take_step(run, path, i, exit);
	}
	return true;
}

static const char *evaluate(const struct abi *abi, const struct path *path, bool assumption,
			    struct exit_probe *exit)
{
	const struct step *probe = &path->steps[path->length - 1];
	const struct value frame = value_at(BASE_FRAME, 0);
	const char *no_frame = "its frame cannot be found before a return";
	const struct value *stack;
	struct run run;

	*exit = (struct exit_probe){ .address = probe->node->insn.address,
				     .guard = guard_of(path),
				     .frame = frame_by_facts(abi, probe) };
	for (const struct activation *at = probe->activation; at->caller; at = at->caller)
		exit->callers[exit->caller_count++] =
			(struct caller_check){ at->frame,
					       at->call->insn.address + at->call->insn.size };
	run_start(&run, abi);
	run.may_assume = true;
	run.assumption = assumption;
	if (!take_steps(&run, path, exit))
		return "a jump table leads straight to a return";

	/* At the return, the stack pointer is the frame. */
	stack = &run.registers[abi->stack_pointer];
	if (exit->frame.kind == LOCATION_UNKNOWN)
		exit->frame = value_location(stack, &exit->frame);
	else if (stack->base == BASE_FRAME && !value_equals(stack, &frame))
		return no_frame;
	exit->second_guard = run.assumed;
	exit->result = value_location(&run.registers[abi->result], &exit->frame);
	describe_stores(&run, exit);
	return exit->frame.kind == LOCATION_REGISTER ? NULL : no_frame;
}

const char *path_evaluate(const struct abi *abi, const struct path *path,
			  struct exit_probe exits[2], size_t *count)
{
	const char *failure = evaluate(abi, path, false, &exits[0]);
	enum guard_kind assumed = exits[0].second_guard.kind;

	*count = assumed == GUARD_ALWAYS || assumed == GUARD_CASES ? 1 : 2;
	return failure || *count == 1 ? failure : evaluate(abi, path, true, &exits[1]);
}

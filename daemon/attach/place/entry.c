/* The entry probe: the first emulated instruction that runs exactly once in each call. */
#include "attach/place/planner.h"
#include "attach/place/run.h"

#include <stdlib.h>

#define MAX_PROLOGUE_INSNS 256

/* The registers at the probe, which are what its locations must be given in. */
static struct location relative_to_register(const struct run *run, const struct value *wanted)
{
	struct location best = { .kind = LOCATION_UNKNOWN };

	for (uint8_t reg = REG_GENERAL_COUNT; reg-- > 0;) {
		struct value value = run->registers[reg];
		uint8_t width = value.width;
		int64_t distance;

		value.width = 8;
		value.is_signed = false;
		if (!value_distance(wanted, &value, &distance) || distance != (int32_t)distance ||
		    width < best.width || (width == best.width && (distance || !best.offset)))
			continue;
		best = (struct location){
			.kind = LOCATION_REGISTER, .reg = reg, .width = width, .offset = distance
		};
	}
	return best;
}

/* Where the value that `reg` had at the function's start is now: in a register, or spilled. */
static struct location find_initial(const struct run *run, uint8_t reg)
{
	const struct value wanted = value_at(reg, 0);
	struct location best = relative_to_register(run, &wanted);

	for (size_t i = 0; i < run->write_count && best.width < 8; i++) {
		const struct write *write = &run->writes[i];
		struct location place = relative_to_register(run, &write->address);
		struct operand slot = operand_memory(place.reg, place.offset, write->width);
		struct value value = run_read(run, &slot);

		if (place.width == 8 && value.base == reg && !value.loads && !value.offsets[0] &&
		    value.width > best.width) {
			best = place;
			best.kind = LOCATION_MEMORY;
			best.width = value.width;
		}
	}
	return best;
}

/* A wrapper that ends in a jump builds the next function's arguments over its own. */
static uint32_t stack_words_lost(const struct run *run)
{
	int64_t first = run->abi->link == REG_NONE ? sizeof(uint64_t) : 0;
	uint32_t lost = run->lost_writes ? UINT32_MAX : 0;

	for (int word = 0; word < 32 && run->write_count; word++) {
		const struct value address = value_at(BASE_FRAME, first + 8 * word);

		for (size_t i = 0; i < run->write_count; i++) {
			int64_t distance;

			if (value_distance(&address, &run->writes[i].address, &distance) &&
			    distance > -8 && distance < run->writes[i].width)
				lost |= 1U << word;
		}
	}
	return lost;
}

static bool describe_entry(const struct run *run, uint64_t address, struct entry_probe *entry)
{
	const struct abi *abi = run->abi;
	const struct value frame = value_at(BASE_FRAME, 0);

	*entry = (struct entry_probe){ .address = address,
				       .stack_words_lost = stack_words_lost(run) };
	entry->frame = relative_to_register(run, &frame);
	if (abi->link == REG_NONE) {
		entry->return_address = entry->frame;
		entry->return_address.kind = LOCATION_MEMORY;
	} else {
		entry->return_address = find_initial(run, abi->link);
	}
	for (size_t i = 0; i < abi->parameter_count; i++)
		entry->parameters[i] = find_initial(run, abi->parameters[i]);
	return entry->frame.width == 8 && entry->return_address.width == 8;
}

static bool add_entry(const struct run *run, uint64_t address, unsigned wanted, struct plan *plan)
{
	struct entry_probe *entry = &plan->entries[plan->entry_count++];

	if (!describe_entry(run, address, entry))
		return false;
	for (size_t i = 0; i < run->abi->parameter_count; i++)
		if (entry->parameters[i].kind == LOCATION_UNKNOWN && (wanted >> i & 1))
			plan->shortfall = "an argument is gone by the first emulated instruction";
	return true;
}

static void refuse(struct plan *plan, const char *why)
{
	plan->entry_count = 0;
	plan->shortfall = why;
}

/* Marks what can run after `node`, and returns the mark. */
static unsigned mark_later(struct graph *graph, struct node *node)
{
	unsigned mark = ++graph->last_mark;
	struct node **pending = must_calloc(HASH_COUNT(graph->nodes) + 1, sizeof(*pending));
	size_t count = 0;

	for (pending[count++] = node; count;) {
		for (const struct edge *edge = pending[--count]->out; edge; edge = edge->next_out) {
			if (edge->to->mark != mark)
				pending[count++] = edge->to;
			edge->to->mark = mark;
		}
	}
	free(pending);
	return mark;
}

/* Whether every call meets `node` before it returns or calls anything. */
static bool comes_first(struct graph *graph, struct node *node)
{
	struct node *current = graph->start;
	unsigned mark = ++graph->last_mark;
	bool found_more = true;

	current->mark = mark;
	while (found_more) {
		found_more = false;
		for (current = graph->nodes; current; current = current->hh.next) {
			if (current->mark != mark || current == node)
				continue;
			if (!current->out || current->insn.flow == FLOW_CALL)
				return false;
			for (const struct edge *edge = current->out; edge; edge = edge->next_out) {
				found_more |= edge->to->mark != mark;
				edge->to->mark = mark;
			}
		}
	}
	return true;
}

/* The function begins with a loop: go past it, with what the facts still know there. */
static void place_after_loop(struct planner *planner, struct graph *graph, unsigned wanted,
			     struct plan *plan)
{
	struct node *node = graph->nodes;
	struct run run;

	for (size_t tried = 0; node && tried < MAX_PROLOGUE_INSNS; tried++, node = node->hh.next) {
		if (!node->insn.emulated || !comes_first(graph, node) ||
		    mark_later(graph, node) == node->mark)
			continue;
		run_start(&run, planner->abi);
		for (uint8_t reg = 0; reg < REG_GENERAL_COUNT; reg++) {
			struct fact fact = node->facts.registers[reg];

			if (fact.kind == FACT_STACK)
				run.registers[reg] = value_at(BASE_FRAME, fact.offset);
			else
				run.registers[reg].base =
					fact.kind == FACT_INITIAL ? fact.offset : BASE_UNKNOWN;
		}
		if (add_entry(&run, node->insn.address, wanted, plan))
			return;
		break;
	}
	refuse(plan, "its first emulated instruction is in a loop");
}

/* A loop around a push would fill the stack, so the rest of such a function need not be read. */
static bool is_in_loop(struct planner *planner, uint64_t function, const struct insn *insn)
{
	struct graph *graph;
	struct node *node;

	if (planner->x86 && insn->emulated && insn->op_count)
		return false;
	graph = graph_of(planner, function);
	HASH_FIND(hh, graph->nodes, &insn->address, sizeof(insn->address), node);
	return node && mark_later(graph, node) == node->mark;
}

static void start_at_function(struct run *run, const struct abi *abi)
{
	run_start(run, abi);
	run->registers[abi->stack_pointer] = value_at(BASE_FRAME, 0);
}

/* An argument is judged before the function can fault on it. */
static bool may_fault(const struct run *run, const struct insn *insn)
{
	for (size_t i = 0; i < insn->op_count; i++) {
		const struct op *op = &insn->ops[i];
		struct operand memory = op->to.kind == OPERAND_MEMORY ? op->to : op->from;
		struct value address;

		if (memory.kind != OPERAND_MEMORY)
			continue;
		memory.kind = OPERAND_SUM;
		memory.width = 8;
		address = run_read(run, &memory);
		if (!run_is_stack(run, &address) && !address.in_file)
			return true;
	}
	return insn->clobbered;
}

static bool has_exit_at(const struct plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->exit_count; i++)
		if (plan->exits[i].address == address)
			return true;
	return false;
}

static bool knows_as_much(const struct entry_probe *entry, const struct entry_probe *other,
			  unsigned wanted)
{
	for (size_t i = 0; i < PLAN_MAX_PARAMETERS; i++)
		if ((wanted >> i & 1) && entry->parameters[i].width < other->parameters[i].width)
			return false;
	return entry->stack_words_lost == other->stack_words_lost;
}

void entry_join_exit(struct planner *planner, uint64_t function, unsigned wanted, struct plan *plan)
{
	const struct node *node = graph_of(planner, function)->start;
	struct entry_probe entry;
	struct run run;

	start_at_function(&run, planner->abi);
	for (; node && node->insn.flow == FLOW_NEXT; node = node->out ? node->out->to : NULL) {
		if (may_fault(&run, &node->insn))
			return;
		run_step(&run, &node->insn);
	}
	if (node && node->insn.flow == FLOW_BRANCH && has_exit_at(plan, node->insn.address) &&
	    describe_entry(&run, node->insn.address, &entry) &&
	    knows_as_much(&entry, &plan->entries[0], wanted) &&
	    !is_in_loop(planner, function, &node->insn))
		plan->entries[0] = entry;
}

/* Evaluates up to `stop` or the first emulated instruction, and leaves that in `insn`. */
static const char *run_prologue(struct planner *planner, uint64_t function, uint64_t stop,
				struct run *run, struct insn *insn)
{
	const struct code *code = planner->code;
	uint64_t address = function, start, end;

	if (!code->bounds(code->context, function, &start, &end))
		end = UINT64_MAX;
	else if (start != function && !planner_is_boundary(planner, function))
		end = 0;
	start_at_function(run, planner->abi);
	for (int count = 0;; count++, address += insn->size) {
		if (count == MAX_PROLOGUE_INSNS || address >= end ||
		    !planner_decode(planner, address, insn))
			return "its first instructions are not understood";
		if (insn->emulated || address == stop)
			return NULL;
		if (insn->flow != FLOW_NEXT)
			return "it calls or returns before any emulated instruction";
		run_step(run, insn);
	}
}

bool planner_describe_prologue(struct planner *planner, uint64_t function, uint64_t address,
			       struct entry_probe *entry)
{
	struct insn insn;
	struct run run;
	bool is_described = !run_prologue(planner, function, address, &run, &insn) &&
			    !insn.emulated && !is_in_loop(planner, function, &insn) &&
			    describe_entry(&run, address, entry);

	graph_free_all(planner);
	return is_described;
}

void entry_place(struct planner *planner, uint64_t function, unsigned wanted, struct plan *plan)
{
	struct insn insn;
	struct run run;
	const char *failure = run_prologue(planner, function, 0, &run, &insn);

	if (failure)
		refuse(plan, failure);
	else if (is_in_loop(planner, function, &insn))
		place_after_loop(planner, graph_of(planner, function), wanted, plan);
	else if (!add_entry(&run, insn.address, wanted, plan))
		refuse(plan, "its frame is lost by the first emulated instruction");
}

/*
 * Exit probes: walks back from each return to the last emulated instruction on every way there.
 * A call on the way is stepped over if it cannot matter, and is otherwise walked into.
 */
#include "attach/place/path.h"

#define MAX_WORK   8192
#define MAX_GRAPHS 24

enum {
	BLIND_TO_OUTPUTS = 1,
	BLIND_TO_RESULT = 2,
};

struct search {
	struct planner *planner;
	struct plan *plan;
	bool with_outputs;
	uint8_t max_depth;
	unsigned work;
	const char *failure;
	struct path path;
};

static const char too_many[] = "it has too many ways to return";

static void walk_from(struct search *search, const struct node *node,
		      const struct activation *activation);

/* How much an exit leaves unknown. */
static int blindness(const struct search *search, const struct exit_probe *exit)
{
	return (exit->result.kind == LOCATION_UNKNOWN ? BLIND_TO_RESULT : 0) |
	       (search->with_outputs && exit->stores_unknown ? BLIND_TO_OUTPUTS : 0);
}

/* Whether the exits from `first` on lose no result that `limit` has, and one is less blind. */
static bool sees_more(const struct search *search, size_t first, int limit)
{
	bool is_better = false;

	for (size_t i = first; i < search->plan->exit_count; i++) {
		int blind = blindness(search, &search->plan->exits[i]);

		if (blind / BLIND_TO_RESULT > limit / BLIND_TO_RESULT)
			return false;
		is_better |= blind < limit;
	}
	return is_better;
}

static int worst_blindness(const struct search *search, size_t first)
{
	int worst = 0;

	for (size_t i = first; i < search->plan->exit_count; i++)
		worst |= blindness(search, &search->plan->exits[i]);
	return worst;
}

static void add_exits(struct search *search)
{
	struct plan *plan = search->plan;
	struct exit_probe exits[2];
	size_t count;

	search->failure = path_evaluate(search->planner->abi, &search->path, exits, &count);
	if (!search->failure && plan->exit_count + count > PLAN_MAX_EXITS)
		search->failure = too_many;
	for (size_t i = 0; i < count && !search->failure; i++) {
		if (!search->with_outputs) {
			exits[i].stores_unknown |= exits[i].store_count > 0;
			exits[i].store_count = 0;
		}
		plan->exits[plan->exit_count++] = exits[i];
	}
}

static bool push_step(struct search *search, const struct node *node,
		      const struct activation *activation)
{
	if (search->path.length == PATH_MAX_STEPS || ++search->work > MAX_WORK)
		search->failure = "it runs too long after its last emulated instruction";
	if (search->failure)
		return false;
	search->path.steps[search->path.length++] = (struct step){ node, activation };
	return true;
}

static bool has_exit_at(const struct plan *plan, size_t count, uint64_t address)
{
	for (size_t i = 0; i < count; i++)
		if (plan->exits[i].address == address)
			return true;
	return false;
}

/*
 * An error path often ends in a call to a logger. The branch that leads to it has a probe for the
 * other way already, and if that one sees as much, it spares each failing call a trap.
 */
static void add_exits_before_call(struct search *search, const struct node *call,
				  const struct activation *activation)
{
	struct plan *plan = search->plan;
	size_t first = plan->exit_count, hoisted;
	bool keep;

	add_exits(search);
	hoisted = plan->exit_count;
	if (search->failure || !call->in || call->in->next_in || call->in->from->insn.emulated ||
	    hoisted != first + 1)
		return;
	walk_from(search, call->in->from, activation);
	keep = !search->failure && plan->exit_count == hoisted + 1 &&
	       has_exit_at(plan, first, plan->exits[hoisted].address) &&
	       blindness(search, &plan->exits[hoisted]) <= blindness(search, &plan->exits[first]);
	if (keep)
		plan->exits[first] = plan->exits[hoisted];
	search->failure = NULL;
	plan->exit_count = hoisted;
}

/* Goes on from `node` itself, which for a call means the moment before it is made. */
static void walk_through(struct search *search, const struct node *node,
			 const struct activation *activation)
{
	if (!push_step(search, node, activation))
		return;
	if (node->insn.emulated && node->insn.flow == FLOW_CALL && search->path.length > 1 &&
	    !activation->caller) {
		add_exits_before_call(search, node, activation);
	} else if (node->insn.emulated &&
		   !(node->insn.flow == FLOW_NEXT && path_lacks_index(&search->path))) {
		add_exits(search);
	} else {
		for (const struct edge *edge = node->in; edge; edge = edge->next_in)
			walk_from(search, edge->from, activation);
		if (node == activation->graph->start && activation->caller)
			walk_through(search, activation->call, activation->caller);
	}
	search->path.length--;
}

static void walk_returns(struct search *search, const struct activation *activation)
{
	for (const struct node *node = activation->graph->nodes; node; node = node->hh.next)
		if (node_returns(node))
			walk_through(search, node, activation);
}

static bool can_read_callee(const struct planner *planner, const struct node *node)
{
	size_t count = 0;

	for (const struct graph *graph = planner->graphs; graph; graph = graph->next)
		count++;
	return node->insn.flow == FLOW_CALL && node->callee.address && !node->callee.is_harmless &&
	       count < MAX_GRAPHS;
}

static const struct graph *graph_to_follow(const struct search *search, const struct node *call,
					   const struct activation *activation)
{
	struct planner *planner = search->planner;
	const struct graph *graph;

	if (!planner->x86 || activation->depth == search->max_depth ||
	    call->facts.registers[planner->abi->stack_pointer].kind != FACT_STACK)
		return NULL;
	graph = graph_of(planner, call->callee.address);
	return graph->gap ? NULL : graph;
}

static void walk_from(struct search *search, const struct node *node,
		      const struct activation *activation)
{
	struct plan *plan = search->plan;
	size_t first = plan->exit_count;
	struct activation callee = { .caller = activation, .call = node };
	bool is_readable = can_read_callee(search->planner, node);
	int stepping_over;

	if (search->failure ||
	    (is_readable && graph_never_returns(search->planner, node->callee.address)))
		return;
	walk_through(search, node, activation);
	if (!is_readable || search->failure)
		return;
	stepping_over = worst_blindness(search, first);
	/* A probe in a logger would slow every function's failures, for outputs that mean nothing.
	 */
	if (stepping_over == BLIND_TO_OUTPUTS && plan->exit_count == first + 1 &&
	    has_exit_at(plan, first, plan->exits[first].address))
		return;
	callee.graph = stepping_over ? graph_to_follow(search, node, activation) : NULL;
	if (!callee.graph)
		return;
	callee.depth = activation->depth + 1;
	callee.frame = (uint32_t)activation->frame - sizeof(uint64_t) +
		       node->facts.registers[search->planner->abi->stack_pointer].offset;
	plan->exit_count = first;
	walk_returns(search, &callee);
	if (search->failure ? search->failure == too_many : sees_more(search, first, stepping_over))
		return;
	search->failure = NULL;
	plan->exit_count = first;
	walk_through(search, node, activation);
}

static const char *shortfall_of(const struct search *search)
{
	int blind = worst_blindness(search, 0);

	if (search->failure)
		return search->failure;
	if (blind & BLIND_TO_RESULT)
		return "some of its results are made after the last emulated instruction";
	return blind ? "some of its outputs are written after the last emulated instruction" : NULL;
}

void exits_place(struct planner *planner, uint64_t function, unsigned wanted, struct plan *plan)
{
	const struct activation root = { .graph = graph_of(planner, function) };
	struct search search = { .planner = planner,
				 .plan = plan,
				 .with_outputs = !(wanted & PLAN_NO_OUTPUTS),
				 .path.outputs = wanted / PLAN_OUTPUT(0) };

	/* If the callees have too many exits between them, follow them less far. */
	search.failure = root.graph->gap ? root.graph->gap : too_many;
	for (int depth = PLAN_MAX_CALLERS; depth >= 0 && search.failure == too_many; depth--) {
		search.max_depth = depth;
		search.failure = NULL;
		search.work = 0;
		plan->exit_count = 0;
		walk_returns(&search, &root);
	}
	plan->exits_complete = !search.failure;
	if (search.failure)
		plan->exit_count = 0;
	if (!plan->shortfall)
		plan->shortfall = shortfall_of(&search);
}

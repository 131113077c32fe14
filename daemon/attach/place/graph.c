/* Finds a function's instructions by following its control flow, and the facts at each. */
#include "attach/place/planner.h"

#include <stdlib.h>

#define MAX_VISITS (GRAPH_MAX_NODES * 64)

struct builder {
	struct planner *planner;
	struct graph *graph;
	struct node *first_queued, *last_queued;
};

static void enqueue(struct builder *builder, struct node *node)
{
	if (node->is_queued)
		return;
	node->is_queued = true;
	node->next_queued = NULL;
	if (builder->first_queued)
		builder->last_queued->next_queued = node;
	else
		builder->first_queued = node;
	builder->last_queued = node;
}

static struct edge *connect(struct node *from, struct node *to)
{
	struct edge *edge;

	for (edge = from->out; edge; edge = edge->next_out)
		if (edge->to == to)
			return edge;
	edge = must_calloc(1, sizeof(*edge));
	*edge = (struct edge){ .from = from, .to = to, .next_in = to->in, .next_out = from->out };
	from->out = to->in = edge;
	return edge;
}

static struct node *find_node(const struct graph *graph, uint64_t address)
{
	struct node *node;

	HASH_FIND(hh, graph->nodes, &address, sizeof(address), node);
	return node;
}

static struct node *add_node(struct builder *builder, const struct node *from, uint64_t address)
{
	const struct code *code = builder->planner->code;
	struct graph *graph = builder->graph;
	struct node *node;
	uint64_t start;

	if (HASH_COUNT(graph->nodes) >= GRAPH_MAX_NODES) {
		graph->gap = "it is too long";
		return NULL;
	}
	node = must_calloc(1, sizeof(*node));
	if (!planner_decode(builder->planner, address, &node->insn)) {
		graph->gap = "it has an instruction that is not known";
		free(node);
		return NULL;
	}
	if (from && address > from->insn.address && address < from->function_end)
		node->function_end = from->function_end;
	else if (!code->bounds(code->context, address, &start, &node->function_end))
		node->function_end = 0;
	HASH_ADD(hh, graph->nodes, insn.address, sizeof(address), node);
	return node;
}

/* Returns the edge, if there is one. */
static struct edge *reach(struct builder *builder, struct node *from, uint64_t address,
			  const struct facts *facts)
{
	struct node *node = find_node(builder->graph, address);

	if (node) {
		if (facts_merge(&node->facts, facts))
			enqueue(builder, node);
	} else {
		node = add_node(builder, from, address);
		if (!node)
			return NULL;
		node->facts = *facts;
		enqueue(builder, node);
	}
	return from ? connect(from, node) : NULL;
}

/* Control never runs off the end of a function: a call there is one that does not return. */
static void fall_through(struct builder *builder, struct node *node, const struct facts *facts)
{
	uint64_t next = node->insn.address + node->insn.size;

	if (!node->function_end && node->insn.flow == FLOW_CALL)
		builder->graph->gap = "it has no unwind information";
	else if (!node->function_end || next < node->function_end)
		reach(builder, node, next, facts);
}

/* x86-64 tables hold distances from their own start. */
static bool follow_table(struct builder *builder, struct node *node, uint64_t table)
{
	const struct code *code = builder->planner->code;
	size_t cases = node->facts.cases;
	struct facts facts = node->facts;

	facts.cases = 0;
	for (size_t i = 0; i < cases; i++) {
		struct edge *edge;
		int32_t distance;

		if (!code->copy(code->context, table + i * sizeof(distance), &distance,
				sizeof(distance)))
			return false;
		/* A wrong guess must never put a breakpoint inside an instruction. */
		if (!find_node(builder->graph, table + distance) &&
		    !planner_is_boundary(builder->planner, table + distance))
			return false;
		edge = reach(builder, node, table + distance, &facts);
		if (edge && cases <= 64)
			edge->cases |= 1ULL << i;
	}
	return cases > 0;
}

/*
 * aarch64 has many forms of table, but its `ret` is probed itself, so it is enough to reach all the
 * code: whatever follows an instruction that does not fall through may be a case.
 */
static bool follow_any_case(struct builder *builder, struct node *node)
{
	const struct code *code = builder->planner->code;
	struct facts facts = node->facts;
	uint64_t address, end;
	struct insn insn;

	if (!code->bounds(code->context, node->insn.address, &address, &end) ||
	    end - address > GRAPH_MAX_NODES * 4)
		return false;
	for (; address + 4 < end; address += 4) {
		if (!planner_decode(builder->planner, address, &insn))
			return false;
		if (insn.flow != FLOW_NEXT && insn.flow != FLOW_BRANCH)
			reach(builder, node, address + 4, &facts);
	}
	return true;
}

static void follow_jump(struct builder *builder, struct node *node)
{
	struct fact stack = node->facts.registers[builder->planner->abi->stack_pointer];
	struct fact target = facts_of(&node->facts, &node->insn.target);
	bool is_followed;

	node->is_tail_call = false;
	if (node->callee.never_returns)
		return;
	if (node->callee.address && !node->callee.is_harmless) {
		reach(builder, node, node->callee.address, &node->facts);
		return;
	}
	if (target.kind == FACT_IN_FILE) {
		is_followed = builder->planner->x86 ? follow_table(builder, node, target.offset)
						    : follow_any_case(builder, node);
	} else {
		node->is_tail_call = !node->out && stack.kind == FACT_STACK && stack.offset == 0;
		is_followed = node->is_tail_call;
	}
	if (!is_followed)
		builder->graph->gap = "it has a jump whose targets are not known";
}

static void visit(struct builder *builder, struct node *node)
{
	const struct insn *insn = &node->insn;
	struct facts after = node->facts;

	facts_step(builder->planner->abi, &after, insn);
	if ((insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP) &&
	    !(insn->target.kind == OPERAND_CONSTANT && node->out))
		node->callee = callee_find(builder->planner, insn, &node->facts);
	if (insn->flow == FLOW_JUMP) {
		follow_jump(builder, node);
	} else if (insn->flow == FLOW_BRANCH) {
		facts_branch(&after, insn, false);
		fall_through(builder, node, &after);
		facts_branch(&after, insn, true);
		reach(builder, node, insn->target.offset, &after);
	} else if (insn->flow == FLOW_NEXT ||
		   (insn->flow == FLOW_CALL && !node->callee.never_returns)) {
		fall_through(builder, node, &after);
	}
}

struct graph *graph_of(struct planner *planner, uint64_t function)
{
	struct builder builder = { .planner = planner };
	struct graph *graph;
	struct facts facts;

	for (graph = planner->graphs; graph; graph = graph->next)
		if (graph->function == function)
			return graph;
	graph = builder.graph = must_calloc(1, sizeof(*graph));
	graph->function = function;
	graph->next = planner->graphs;
	planner->graphs = graph;
	facts_start(planner->abi, &facts);
	reach(&builder, NULL, function, &facts);
	graph->start = graph->nodes;
	for (size_t visits = 0; builder.first_queued; visits++) {
		struct node *node = builder.first_queued;

		if (visits == MAX_VISITS) {
			graph->gap = "it is too long";
			break;
		}
		builder.first_queued = node->next_queued;
		node->is_queued = false;
		visit(&builder, node);
	}
	return graph;
}

bool node_returns(const struct node *node)
{
	return node->insn.flow == FLOW_RETURN || node->is_tail_call;
}

bool graph_never_returns(struct planner *planner, uint64_t function)
{
	uint64_t *known = &planner->returning[function % ARRAY_SIZE(planner->returning)];
	const struct graph *graph;
	const struct node *node;

	if (*known == function)
		return false;
	graph = graph_of(planner, function);
	for (node = graph->nodes; node && !node_returns(node);)
		node = node->hh.next;
	if (!node && !graph->gap)
		return true;
	*known = function;
	return false;
}

static void free_nodes(struct graph *graph)
{
	struct node *node = graph->nodes, *next;

	HASH_CLEAR(hh, graph->nodes);
	for (; node; node = next) {
		next = node->hh.next;
		while (node->out) {
			struct edge *edge = node->out;

			node->out = edge->next_out;
			free(edge);
		}
		free(node);
	}
}

void graph_free_all(struct planner *planner)
{
	while (planner->graphs) {
		struct graph *graph = planner->graphs;

		planner->graphs = graph->next;
		free_nodes(graph);
		free(graph);
	}
}

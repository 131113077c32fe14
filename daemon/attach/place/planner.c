#include "attach/place/planner.h"
#include "attach/place/x86.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SWEEP_BYTES  (1U << 16)
#define MAX_SEARCH_BYTES (8U << 20)

const struct abi *abi_of(enum machine machine)
{
	static const struct abi abis[] = {
		[MACHINE_X86_64] = { .stack_pointer = 7,
				     .frame_pointer = 6,
				     .result = 0,
				     .link = REG_NONE,
				     .parameter_count = 6,
				     .parameters = { 5, 4, 1, 2, 8, 9 },
				     .preserved = 0xf0c8, /* rbx, rbp, rsp, r12 to r15 */
				     .alignment = 1 },
		[MACHINE_AARCH64] = { .stack_pointer = 31,
				      .frame_pointer = 29,
				      .result = 0,
				      .link = 30,
				      .parameter_count = 8,
				      .parameters = { 0, 1, 2, 3, 4, 5, 6, 7 },
				      .preserved = 0xbff80000, /* x19 to x29, sp */
				      .alignment = 4 },
	};

	return &abis[machine];
}

struct planner *planner_new(const struct code *code)
{
	struct planner *planner = must_calloc(1, sizeof(*planner));

	planner->code = code;
	planner->abi = abi_of(code->machine);
	if (code->machine == MACHINE_X86_64)
		planner->x86 = x86_decoder_new();
	return planner;
}

void planner_free(struct planner *planner)
{
	if (planner && planner->x86)
		x86_decoder_free(planner->x86);
	free(planner);
}

static void clear(struct insn *insn, uint64_t address)
{
	memset(insn, 0, offsetof(struct insn, ops));
	insn->address = address;
}

bool planner_decode(struct planner *planner, uint64_t address, struct insn *insn)
{
	size_t size;
	const uint8_t *bytes = planner->code->read(planner->code->context, address, &size);

	clear(insn, address);
	if (!bytes)
		return false;
	return planner->x86 ? x86_decode(planner->x86, bytes, size, insn)
			    : aarch64_decode(bytes, size, insn);
}

bool planner_is_boundary(struct planner *planner, uint64_t address)
{
	uint64_t next, end;
	struct insn insn;

	if (!planner->x86)
		return address % planner->abi->alignment == 0;
	if (!planner->code->bounds(planner->code->context, address, &next, &end) ||
	    address - next > MAX_SWEEP_BYTES)
		return false;
	while (next < address && planner_decode(planner, next, &insn))
		next += insn.size;
	return next == address;
}

void planner_plan(struct planner *planner, uint64_t function, unsigned wanted, bool with_exits,
		  struct plan *plan)
{
	memset(plan, 0, sizeof(*plan));
	entry_place(planner, function, wanted, plan);
	if (with_exits && plan->entry_count)
		exits_place(planner, function, wanted, plan);
	if (plan->exit_count)
		entry_join_exit(planner, function, wanted, plan);
	graph_free_all(planner);
}

static struct location in_register(uint8_t reg, int64_t offset)
{
	return (struct location){
		.kind = LOCATION_REGISTER, .reg = reg, .width = 8, .offset = offset
	};
}

void plan_at_symbol(enum machine machine, uint64_t function, struct entry_probe *entry,
		    struct exit_probe *at_return)
{
	const struct abi *abi = abi_of(machine);
	bool is_pushed = abi->link == REG_NONE;

	*entry = (struct entry_probe){
		.address = function,
		.frame = in_register(abi->stack_pointer, 0),
		.return_address = in_register(is_pushed ? abi->stack_pointer : abi->link, 0),
	};
	if (is_pushed)
		entry->return_address.kind = LOCATION_MEMORY;
	for (size_t i = 0; i < abi->parameter_count; i++)
		entry->parameters[i] = in_register(abi->parameters[i], 0);
	*at_return = (struct exit_probe){
		.address = function,
		.frame = in_register(abi->stack_pointer, is_pushed ? -8 : 0),
		.result = in_register(abi->result, 0),
	};
}

void planner_find_calls(struct planner *planner, uint64_t start, uint64_t end, uint64_t target,
			void (*visit)(void *context, uint64_t address), void *context)
{
	const struct code *code = planner->code;

	for (uint64_t address = start; address < end && address - start < MAX_SEARCH_BYTES;
	     address += planner->abi->alignment) {
		size_t size;
		const uint8_t *bytes = code->read(code->context, address, &size);
		struct insn insn;

		if (!bytes)
			return;
		clear(&insn, address);
		if ((planner->x86 ? x86_decode_by_bytes : aarch64_decode)(bytes, size, &insn) &&
		    insn.emulated && insn.target.kind == OPERAND_CONSTANT &&
		    (uint64_t)insn.target.offset == target && planner_is_boundary(planner, address))
			visit(context, address);
	}
}

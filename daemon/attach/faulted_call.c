#include "attach/faulted_call.h"

#include "attach/survey.h"

#include <string.h>

static bool is_within(const struct code_mapping *mapping, uint64_t address)
{
	return address >= mapping->start && address < mapping->end;
}

static const struct region *library_at(const struct process *process, uint64_t address)
{
	for (size_t i = 0; i < process->region_count; i++) {
		const struct region *region = &process->regions[i];

		if (is_within(&region->mapping, address) && region->image &&
		    region->image->kind == IMAGE_LIBRARY)
			return region;
	}
	return NULL;
}

static bool find_site(const struct tracer *tracer, const struct region *region, uint64_t pc,
		      struct site *site)
{
	struct survey_request request = { .options = &tracer->options,
					  .file = elf_file_open(region->image->fd),
					  .library = region->image->library };
	bool found = request.file &&
		     survey_before_entry(&request,
					 pc - region->mapping.start + region->mapping.offset, site);

	elf_file_close(request.file);
	return found;
}

static bool read_word(const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
	struct block block = snapshot_block(snapshot, address, sizeof(*word));

	if (block.size == sizeof(*word))
		memcpy(word, block.bytes, sizeof(*word));
	free((void *)block.bytes);
	return block.size == sizeof(*word);
}

/* An entry has only these two kinds of operand, and the words at its frame as further registers. */
static bool evaluate(const struct snapshot *snapshot, uint64_t frame, const struct operand *operand,
		     uint64_t *value)
{
	if (operand->kind != OPERAND_REGISTER && operand->kind != OPERAND_MEMORY)
		return false;
	if (operand->reg < GENERAL_REGISTERS)
		*value = snapshot->registers->general[operand->reg];
	else if (!read_word(snapshot, frame + (operand->reg - FIRST_FRAME_WORD) * sizeof(*value),
			    value))
		return false;
	*value += operand->offset;
	if (operand->kind == OPERAND_MEMORY && !read_word(snapshot, *value, value))
		return false;
	*value &= UINT64_MAX >> (64 - 8 * operand->width);
	return true;
}

bool faulted_call_find(const struct tracer *tracer, struct thread *thread, struct call_event *call)
{
	const struct snapshot *snapshot = &thread->snapshot;
	const struct region *region =
		snapshot->registers ? library_at(thread->process, snapshot->registers->pc) : NULL;
	uint64_t frame, caller;
	struct site site;

	if (!region || !find_site(tracer, region, snapshot->registers->pc, &site) ||
	    !evaluate(snapshot, 0, &site.frame, &frame) ||
	    !evaluate(snapshot, frame, &site.entry.return_address, &caller) ||
	    is_within(&region->mapping, caller))
		return false;
	*call = (struct call_event){ .function = tracer->functions[site.entry.function].function };
	for (size_t i = 0; i < site.entry.fetch_count; i++) {
		const struct fetch *fetch = &site.entry.fetches[i];

		if (!fetch->derefs &&
		    !(fetch->flags & (FETCH_OUTPUT | FETCH_BLOCK | FETCH_OPEN_FILE)) &&
		    evaluate(snapshot, frame, &fetch->parameter, &call->args[i]))
			call->known |= 1U << i;
	}
	call->known = api_meaningful(call->function, call->args, call->known);
	call->stack = snapshot_unwind(&thread->snapshot, thread->process->space, caller, frame);
	return true;
}

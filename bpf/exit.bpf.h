/* The return of a watched call, seen at the last emulated instruction before it. */
#pragma once

#include "bpf/entry.bpf.h"

static __always_inline bool guard_holds(const struct registers *registers,
					const struct site_guard *guard)
{
	__u64 value = registers->general[guard->reg & (GENERAL_REGISTERS - 1)];

	if (guard->kind == SITE_ALWAYS)
		return true;
	if (guard->kind == SITE_IF_FLAGS)
		return guard->mask >> packed_flags(registers->flags) & 1;
	if (guard->kind == SITE_IF_CASE)
		return guard->mask >> (value & 63) & 1;
	return !(value & guard->mask) == (guard->kind == SITE_IF_ZERO);
}

VERIFIED_ALONE int has_these_callers(const struct thread *thread, const struct exit_site *exit,
				     __u64 frame)
{
	__u64 word;

	if (!thread || !exit)
		return false;
	for (int i = 0; i < SITE_MAX_CALLERS && i < exit->caller_count; i++)
		if (read_user(&word, frame + exit->callers[i].offset, 8) ||
		    word != thread->registers.pc + exit->callers[i].distance)
			return false;
	return true;
}

/* Returns whether it is known where each store that is still to come will go. */
VERIFIED_ALONE int load_stores(struct thread *thread, const struct exit_site *exit)
{
	if (!thread || !exit)
		return false;
	for (int i = 0; i < SITE_MAX_STORES && i < exit->store_count; i++) {
		struct known_store *store = &thread->stores[i];

		if (evaluate_any(thread, &exit->stores[i].address, &store->address))
			return false;
		store->has_value = !evaluate_any(thread, &exit->stores[i].value, &store->value);
		store->width = exit->stores[i].width;
	}
	thread->store_count = exit->store_count;
	return true;
}

/* A block cannot be patched with the stores to come, so it is known only without them. */
VERIFIED_ALONE int fetch_output(const struct thread *thread, const struct fetch *fetch,
				__u64 *value)
{
	if (!thread || !fetch || !value || follow_fetch(thread, fetch, value))
		return -1;
	if (!(fetch->flags & FETCH_BLOCK))
		return 0;
	if (thread->memory_stale)
		return -1;
	for (__u32 i = 0; i < SITE_MAX_STORES && i < thread->store_count; i++)
		if (overlaps(&thread->stores[i], *value, fetch->block_size))
			return -1;
	return 0;
}

VERIFIED_ALONE int fetch_outputs(const struct thread *thread, const struct entry_site *entry,
				 struct call_record *record, int readable)
{
	if (!entry || !record)
		return 0;
	for (int i = 0; i < RECORD_MAX_VALUES && i < entry->fetch_count; i++) {
		if (!(entry->fetches[i].flags & FETCH_OUTPUT))
			continue;
		if (!readable || fetch_output(thread, &entry->fetches[i], &record->values[i]))
			forget_value(record, i);
	}
	return 0;
}

static __always_inline bool has_failed(const struct entry_site *entry,
				       const struct call_record *record)
{
	if (!(record->header.flags & RECORD_HAS_RESULT))
		return false;
	if (entry->flags & ENTRY_RETURNS_HANDLE)
		return record->result == 0;
	if (entry->flags & ENTRY_RETURNS_COUNT)
		return (__s32)record->result < 0;
	return (__s32)record->result != 0;
}

static __always_inline void update_marks(const struct entry_site *entry,
					 const struct open_call *call, int failed)
{
	const struct call_record *record = &call->record;
	__u64 hash;

	if (failed && entry->released >= 0) {
		hash = mark_hash(record->header.pid, value_at(record, entry->released));
		shared.marks[mark_slot(hash)] = call->mark_before;
	} else if (!failed && (entry->created >= 0 || entry->flags & ENTRY_RETURNS_HANDLE)) {
		hash = mark_hash(record->header.pid, entry->created >= 0
							     ? value_at(record, entry->created)
							     : record->result);
		shared.marks[mark_slot(hash)] = mark_live(hash);
	}
}

VERIFIED_ALONE int send_return(struct thread *thread, const struct exit_site *exit,
			       struct open_call *call)
{
	const struct entry_site *entry;
	struct call_record *record;
	const struct site *site;
	__u64 result = 0;
	__u32 site_index;
	bool failed;

	if (!thread || !exit || !call)
		return 0;
	site_index = call->site;
	site = bpf_map_lookup_elem(&sites, &site_index);
	if (!site)
		return 0;
	entry = &site->entry;
	record = &call->record;
	record->entry_time = record->header.time;
	record->ticket = 0;
	record->header.type = RECORD_RETURN;
	record->header.lost = shared.lost;
	record->header.time = bpf_ktime_get_ns();
	if (entry->flags & ENTRY_RETURNS_NOTHING || !evaluate(thread, &exit->result, &result))
		record->header.flags |= RECORD_HAS_RESULT;
	record->result = result;
	failed = has_failed(entry, record);
	thread->memory_stale = exit->stores_unknown;
	if (entry->flags & ENTRY_HAS_OUTPUTS)
		fetch_outputs(thread, entry, record,
			      !failed && (!exit->store_count || load_stores(thread, exit)));
	thread->store_count = 0;
	thread->memory_stale = false;
	if (entry->flags & ENTRY_HAS_BLOCKS)
		send_blocks(thread, entry, record, FETCH_OUTPUT);
	update_marks(entry, call, failed);
	return send_call(record, entry->fetch_count, false);
}

VERIFIED_ALONE int leave_call(struct thread *thread, const struct site *site)
{
	__u64 frame = 0;

	if (!thread || !site || !thread->depth ||
	    !guard_holds(&thread->registers, &site->exit.guards[0]) ||
	    !guard_holds(&thread->registers, &site->exit.guards[1]) ||
	    evaluate(thread, &site->frame, &frame))
		return 0;
	if (site->exit.caller_count && !has_these_callers(thread, &site->exit, frame))
		return 0;
	for (__u32 depth = 0; depth < MAX_NESTED_CALLS && depth < thread->depth; depth++) {
		struct open_call *call = &thread->calls[depth];

		if (call->frame == frame && call->routine == site->routine) {
			thread->depth = depth;
			return send_return(thread, &site->exit, call);
		}
	}
	return 0;
}

/* The entry of a watched call. */
#pragma once

#include "bpf/fetch.bpf.h"
#include "bpf/hold.bpf.h"

#define MAX_FID_CLASS 32

enum suspicion {
	SUSPECT_NONE,
	SUSPECT_UNKNOWN, /* a release of what is not known to be live */
	SUSPECT_RELEASED,
};

/* Whether the first argument's table holds the probed function where this row wants it. */
VERIFIED_ALONE int passes_slot_test(const struct thread *thread, const struct slot_test *test)
{
	__u64 object = 0, table, word;

	if (!thread || !test || evaluate(thread, &test->object, &object))
		return false;
	if (read_user(&table, object + test->table_offset, 8) || table < MEMORY_PIECE_SIZE ||
	    bpf_probe_read_user(&word, 8, (void *)table + test->slot_offset) ||
	    word != thread->registers.pc + test->function)
		return false;
	if (read_user(&word, table, 8) || word < test->min_size || word > test->max_size)
		return false;
	if (!test->classes || read_user(&word, object, 8))
		return true;
	/* malloc overwrites the class of a closed object, and that call is the one that matters. */
	return word == 0 || word >= MAX_FID_CLASS || test->classes >> word & 1;
}

static __always_inline __u64 value_at(const struct call_record *record, __s8 index)
{
	return record->values[index & (RECORD_MAX_VALUES - 1)];
}

static __always_inline bool is_released(__s32 pid, __u64 handle)
{
	__u64 hash = mark_hash(pid, handle);
	__u64 granule = handle >> GRANULE_BITS;

	return shared.marks[mark_slot(hash)] == (mark_live(hash) | MARK_RELEASED) ||
	       shared.granules[granule_slot(pid, granule)] == granule_mark(pid, granule);
}

/* Looks the call's handles up among the suspects, and marks the one that it releases. */
static __always_inline int suspect_call(const struct entry_site *entry, struct open_call *call)
{
	int suspicion = SUSPECT_NONE;
	__s32 pid = call->record.header.pid;

	for (int i = 0; i < SITE_MAX_USED && entry->used[i] >= 0; i++) {
		__u64 handle = value_at(&call->record, entry->used[i]);

		if (handle && is_released(pid, handle))
			suspicion = SUSPECT_RELEASED;
	}
	if (entry->released >= 0) {
		__u64 hash = mark_hash(pid, value_at(&call->record, entry->released));
		__u32 *mark = &shared.marks[mark_slot(hash)];

		call->mark_before = *mark;
		*mark = mark_live(hash) | MARK_RELEASED;
		if (call->mark_before == (mark_live(hash) | MARK_RELEASED))
			return SUSPECT_RELEASED;
		if (call->mark_before != mark_live(hash) && suspicion == SUSPECT_NONE)
			return SUSPECT_UNKNOWN;
	}
	return suspicion;
}

/* The arguments that take more than a register. */
VERIFIED_ALONE int fetch_other_inputs(const struct thread *thread, const struct entry_site *entry,
				      struct call_record *record)
{
	if (!entry || !record)
		return 0;
	for (int i = 0; i < RECORD_MAX_VALUES && i < entry->fetch_count; i++)
		if (!(entry->fetches[i].flags & FETCH_PLAIN) &&
		    fetch_input(thread, &entry->fetches[i], &record->values[i]))
			forget_value(record, i);
	return 0;
}

static __always_inline void fetch_inputs(const struct thread *thread,
					 const struct entry_site *entry, struct call_record *record)
{
	__u8 flags_of_all = FETCH_PLAIN;

	record->known = 0xffff;
	for (int i = 0; i < RECORD_MAX_VALUES && i < entry->fetch_count; i++) {
		record->values[i] = plain_value(thread, &entry->fetches[i].parameter);
		flags_of_all &= entry->fetches[i].flags;
	}
	if (!flags_of_all)
		fetch_other_inputs(thread, entry, record);
}

static __always_inline void send_stack_if_due(struct thread *thread, bool always, bool suspect,
					      __u64 now)
{
	__u64 sp = thread->registers.general[STACK_POINTER];

	if (!always && !may_copy_stack(thread->routine_stacks_at, now) &&
	    !(suspect && may_copy_stack(thread->suspect_stacks_at, now)))
		return;
	if (!ring_has_room_for_stacks())
		return;
	if (always)
		send_stack(thread, sp);
	else if (may_copy_stack(thread->routine_stacks_at, now))
		charge_stack(&thread->routine_stacks_at, now,
			     send_stack(thread, sp) * ROUTINE_NS_PER_PIECE);
	else
		charge_stack(&thread->suspect_stacks_at, now,
			     send_stack(thread, sp) * SUSPECT_NS_PER_PIECE);
}

/* Returns whether the record went out. */
static __always_inline bool send_entry(struct thread *thread, const struct entry_site *entry,
				       struct open_call *call)
{
	struct call_record *record = &call->record;
	int suspicion;

	record->function = entry->function;
	record->return_address = call->return_address;
	record->frame = call->frame;
	record->ticket = 0;
	fetch_inputs(thread, entry, record);
	suspicion = suspect_call(entry, call);
	if (!(record->header.flags & RECORD_INNER)) {
		if (suspicion == SUSPECT_RELEASED && thread->process.flags & PROCESS_HOLD_SUSPECTS)
			record->ticket = take_ticket();
		send_stack_if_due(thread,
				  record->ticket || settings.full_stacks ||
					  entry->flags & ENTRY_DEEP_STACK,
				  suspicion != SUSPECT_NONE, record->header.time);
	}
	if (entry->flags & ENTRY_HAS_BLOCKS)
		send_blocks(thread, entry, record, 0);
	return send_call(record, entry->fetch_count, record->ticket != 0);
}

/*
 * Forgets the calls that longjmp or an exception left. Returns the depth for a new call, or -1 if
 * the open call has only jumped here: the same frame and caller, but other code.
 */
VERIFIED_ALONE int depth_for_call(const struct thread *thread, __u64 frame, __u64 return_address,
				  __u32 routine)
{
	if (!thread)
		return -1;
	for (__u32 depth = 0; depth < MAX_NESTED_CALLS; depth++) {
		const struct open_call *open = &thread->calls[depth];

		if (depth == thread->depth || open->frame < frame)
			return depth;
		if (open->frame == frame)
			return open->return_address == return_address && open->routine != routine
				       ? -1
				       : (int)depth;
	}
	return MAX_NESTED_CALLS;
}

/* Returns a ticket to wait on, 1 if this site took the call, or 0 if another may. */
VERIFIED_ALONE int enter_call(struct thread *thread, const struct site *site, __u32 site_index)
{
	const struct entry_site *entry;
	__u64 frame = 0, return_address = 0;
	struct open_call *call;
	bool inner, watched;
	__u64 depth;

	if (!thread || !site)
		return 0;
	entry = &site->entry;
	if (evaluate(thread, &site->frame, &frame) ||
	    read_frame_words(thread, frame, entry->frame_words) ||
	    evaluate(thread, &entry->return_address, &return_address))
		return 0;
	inner = return_address - (thread->registers.pc - entry->code_before) < entry->code_size;
	if (inner && !(entry->flags & ENTRY_SEND_INNER))
		return 0;
	if (entry->slot.table_offset && !passes_slot_test(thread, &entry->slot))
		return 0;
	depth = thread->depth ? (__u32)depth_for_call(thread, frame, return_address, site->routine)
			      : 0;
	OPAQUE(depth);
	if (depth > MAX_NESTED_CALLS)
		return 1;

	call = &thread->calls[depth];
	call->frame = frame;
	call->return_address = return_address;
	call->site = site_index;
	call->routine = site->routine;
	watched = entry->flags & ENTRY_HAS_EXIT && depth < MAX_NESTED_CALLS;
	call->record.header =
		new_header(watched ? RECORD_ENTER : RECORD_CALL, thread->pid, thread->tid);
	call->record.header.flags = inner ? RECORD_INNER : 0;
	thread->depth = depth;
	if (!watched && !inner) {
		thread->unwatched_frame = frame;
		thread->unwatched_return_address = return_address;
	}
	if (!send_entry(thread, entry, call))
		return 1;
	thread->depth = depth + watched;
	return call->record.ticket ? call->record.ticket : 1;
}

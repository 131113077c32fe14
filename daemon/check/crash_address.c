#include "check/crash.h"

#include <inttypes.h>

#define OBJECT_REACH   256 /* how far into an object a field is taken to lie */
#define NULL_PAGE_SIZE 4096
#define MODULE_REACH   (16ULL << 20)

static bool covers(const struct handle *handle, uint64_t address)
{
	if (handle->type == GDR_MAPPING)
		return handle->address && address - handle->address < handle->size;
	if (handle_is(handle, ANY_RANGE))
		return address - handle->value < (handle->size ? handle->size : 1);
	return !handle_has(handle, TRAIT_NUMBERED) && handle->state != HANDLE_LIVE &&
	       address - handle->value < OBJECT_REACH;
}

/* The newest, except that a reservation only stands behind what is mapped in it. */
static const struct handle *handle_at(struct process *process, uint64_t address)
{
	struct handle_list list = store_list(process);
	const struct handle *found = NULL;

	for (size_t i = 0; i < list.count; i++) {
		const struct handle *handle = list.handles[i];

		if (covers(handle, address) && !(handle->flags & HANDLE_INNER) &&
		    (!found || handle->type != CUDA_RESERVATION))
			found = handle;
	}
	handle_list_free(&list);
	return found;
}

static void tell_handle(struct crash_account *account, uint64_t address)
{
	const struct handle *handle = account->handle;
	const struct note *end = handle_note(handle, NOTE_END);
	const struct handle *peer = handle_peer(handle);
	struct text *text = &account->message;

	text_add(text, " lies %" PRIu64 " bytes into ",
		 address - (handle->type == GDR_MAPPING ? handle->address : handle->value));
	text_add_handle(text, handle);
	if (handle->flags & HANDLE_STALE && account->process->checkpoint.replayed) {
		text_add(text, ", which belonged to the old process");
		account->of_old_process = true;
	} else if (end) {
		text_add(text, ", which %s %s", end->mark.function->name,
			 handle->state == HANDLE_ENDED ? "ended" : handle_info(handle)->ended);
		text_add_earlier(text, end->mark.time, account->event->time);
	} else if (handle->flags & (HANDLE_STALE | HANDLE_MAYBE_STALE)) {
		text_add(text, ", which was made before the dump and did not survive it");
	} else if (handle_source_is_gone(handle)) {
		text_add(text, ", whose original is gone");
	} else {
		text_add(text, ", which is live");
	}
	if (peer) {
		text_add(text, " (shared with ");
		text_add_process(text, peer->process, account->process);
		text_add(text, ")");
	}
	history_add_related(&account->history, handle);
	history_add_peers(&account->history, handle);
}

static void add_mapping(struct text *text, const struct mapping_event *mapping)
{
	text_add(text, "%.200s (%.4s, 0x%" PRIx64 "-0x%" PRIx64 ")",
		 mapping->name && *mapping->name ? mapping->name : "anonymous memory",
		 mapping->permissions, mapping->start, mapping->end);
}

/* With no map of the old process, its stacks still show where its modules were. */
static const char *old_module_at(struct process *process, uint64_t address)
{
	struct handle_list list = store_list(process);
	const char *module = NULL;

	for (size_t i = 0; i < list.count && !module; i++) {
		const struct frame *frames;
		const struct mark *made = &list.handles[i]->made;
		size_t count = made->serial < process->restored_at && made->who->process != process
				       ? stack_frames(made->stack, &frames)
				       : 0;

		for (size_t at = 0; at < count && !module; at++)
			if (frames[at].address && frames[at].module &&
			    address - (frames[at].address - frames[at].offset) <
				    frames[at].offset + MODULE_REACH)
				module = frames[at].module;
	}
	handle_list_free(&list);
	return module;
}

static void tell_old_address(struct crash_account *account, uint64_t address)
{
	const struct checkpoint_state *state = &account->process->checkpoint;
	struct text *text = &account->message;
	const char *module;

	for (size_t i = 0; i < state->mapping_count; i++) {
		if (address < state->mappings[i].start || address >= state->mappings[i].end)
			continue;
		text_add(text, state->replayed ? "; it belonged to the old process, in "
					       : "; before the dump it was in ");
		add_mapping(text, &state->mappings[i]);
		account->of_old_process = state->replayed;
		return;
	}
	if (!state->replayed || account->handle ||
	    account->event->crash.address_state == ADDRESS_MAPPED ||
	    !(module = old_module_at(account->process, address)))
		return;
	text_add(text, "; it probably belonged to the old process, in or near %.200s", module);
	account->of_old_process = true;
}

void crash_tell_address(struct crash_account *account)
{
	const struct crash_event *crash = &account->event->crash;
	struct text *text = &account->message;

	if (crash->address_state == ADDRESS_NONE)
		return;
	text_add(text, "; the fault address 0x%" PRIx64, crash->address);
	if (crash->address >= NULL_PAGE_SIZE)
		account->handle = handle_at(account->process, crash->address);
	if (crash->address_state == ADDRESS_UNMAPPED)
		text_add(text, account->handle ? " is not mapped, and" : " is not mapped");
	if (account->handle) {
		tell_handle(account, crash->address);
	} else if (crash->address_state == ADDRESS_MAPPED) {
		text_add(text, " is in ");
		add_mapping(text, &crash->mapping);
	} else if (crash->address_state == ADDRESS_UNKNOWN) {
		text_add(text, " belongs to no known handle");
	}
	if (account->process->restored_at)
		tell_old_address(account, crash->address);
}

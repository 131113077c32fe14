/* What to do about a faulty call. */
#include "check/account.h"

#include <string.h>

static const char *const fixed_hints[CAUSE_COUNT] = {
	[CAUSE_DEAD_EXPORT] =
		"the exporter must keep what it exported until each importer has "
		"opened and closed it. A cache of IPC handles must drop an entry when "
		"its memory is freed.",
	[CAUSE_DEAD_CONTEXT] = "a destroyed context stays current in other threads. Stop them, or "
			       "give them another context, before destroying it.",
	[CAUSE_MAYBE_RESET] = "a context takes its streams, events, modules and memory with it. "
			      "Release them first, or skip their clean-up afterwards.",
	[CAUSE_NULL] = "the handle was never set, or was cleared by an earlier clean-up. Check the "
		       "result of the call that should have made it.",
	[CAUSE_NEVER_MAPPED] =
		"call gdr_map first, and check its result. If this pin's value was an "
		"earlier pin's too, the caller is holding on to that one.",
	[CAUSE_INHERITED] = "a handle is valid only in the process that made it. Fork before the "
			    "library is first used, or exec in the child: in Python, use the spawn "
			    "start method. A child that only exits should call _exit.",
	[CAUSE_WRONG_TYPE] = "either the wrong variable is passed, or the handle was released and "
			     "its address now holds another object.",
	[CAUSE_OTHER_OWNER] = "a pin or registration works only with the gdr_t or domain that made "
			      "it. Pass that one, or register the memory with each.",
	[CAUSE_OTHER_CONTEXT] = "make both with the same context current. With the runtime API, "
				"call cudaSetDevice before creating each.",
	[CAUSE_IMPORTED_POOL] = "allocate in the exporting process, and pass the memory with "
				"cuMemPoolExportPointer and cuMemPoolImportPointer.",
	[CAUSE_WRONG_FUNCTION] = "keep with each pointer how it was obtained, and release it the "
				 "same way. It is still live after this call.",
	[CAUSE_WRONG_SIZE] = "pass the size that it was made with. A mapping cannot be unmapped in "
			     "part.",
	[CAUSE_IN_CALL] = "wait for the other thread's call to return before the release: join it, "
			  "or hold one lock around both.",
	[CAUSE_HAS_IMPORTER] = "each importer must close its mapping before the exporter frees the "
			       "memory. Put a barrier between the two.",
};

static bool same_text(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

/* Names the module that made both calls, and where their paths part. */
static void add_common_caller(struct text *text, const struct mark *first,
			      const struct mark *second)
{
	const char *module = mark_module(first);
	const struct frame *a, *b;
	size_t a_count = stack_frames(first->stack, &a), b_count = stack_frames(second->stack, &b);
	size_t depth = 0;

	if (!same_text(module, mark_module(second))) {
		if (module && mark_module(second))
			text_add(text, " The first call came from %.96s, and this one from %.96s.",
				 module, mark_module(second));
		return;
	}
	text_add(text, " Both calls were made by %.96s", module);
	while (depth < a_count && depth < b_count &&
	       same_text(a[depth].function, b[depth].function))
		depth++;
	if (depth && depth < a_count && depth < b_count && a[depth].function && b[depth].function)
		text_add(text, ", first by way of %.128s and now by way of %.128s",
			 a[depth].function, b[depth].function);
	text_add(text, ".");
}

static void hint_ended(struct text *text, const struct handle *handle)
{
	const struct handle *cause = handle_end_cause(handle);

	if (cause == handle || handle_is(cause, ANY_CONTEXT))
		text_add(text, "%s A static destructor or an exit handler often runs too late.",
			 fixed_hints[CAUSE_MAYBE_RESET]);
	else
		text_add(text, "keep the %s until the last call on its %s.",
			 handle_info(cause)->name, handle_info(handle)->name);
}

static void hint_released(struct text *text, const struct misuse *misuse)
{
	const struct handle *handle = misuse->verdict->handle;
	const struct mark *end = &handle_note(handle, NOTE_END)->mark;
	const char *name = handle->type == GDR_MAPPING ? "mapping" : handle_info(handle)->name;
	bool again = misuse->call->function->effects->verb == VERB_RELEASE &&
		     handle_is(handle, misuse->call->function->effects->types);
	bool two_threads = end->who->process == misuse->process && end->who != misuse->call->who &&
			   end->who->tid != misuse->call->who->tid;

	if (handle->state == HANDLE_ENDED)
		hint_ended(text, handle);
	else if (again && two_threads)
		text_add(
			text,
			"two threads each think that they own this %s. Let one of them release it.",
			name);
	else if (again && handle->type == CUDA_IPC_MEMORY)
		text_add(text,
			 "each cuIpcOpenMemHandle needs exactly one close. If several transfers "
			 "share the mapping, close it after the last.");
	else if (again)
		text_add(text, "release this %s once, and clear the variable that held it.", name);
	else if (two_threads)
		text_add(text,
			 "one thread released this %s while another still had it. Release it only "
			 "after its last user is done.",
			 name);
	else
		text_add(text,
			 "something still holds this %s after its release: look for a cache or "
			 "a copy of the handle.",
			 name);
	if (handle->type == CUDA_HOST_MEMORY && misuse->verdict->likely)
		text_add(text, " If malloc has reused these addresses, this is harmless.");
	add_common_caller(text, end, misuse->call);
}

static void hint_source_gone(struct text *text, const struct misuse *misuse)
{
	const struct handle *handle = misuse->verdict->handle, *memory = misuse->verdict->other;
	const struct handle *now;

	if (handle_has(handle, TRAIT_IMPORTED)) {
		text_add(text,
			 "an import is valid only while its exporter keeps the original. Have "
			 "the exporter wait until its importers are done, and have importers "
			 "drop the handles of a peer that died.");
		return;
	}
	now = store_find_around(memory->process, memory->value, ANY_MEMORY);
	text_add(text, "the registration still points to the old pages%s. ",
		 now && now->state == HANDLE_LIVE ? ", though the address is in use again" : "");
	text_add(text,
		 "A registration cache must hear of each free: check its memory hooks (in "
		 "libfabric, FI_MR_CUDA_CACHE_MONITOR_ENABLED), or register the memory again.");
}

static void hint_unexportable(struct text *text, const struct misuse *misuse)
{
	const struct handle *memory = misuse->verdict->handle;
	const char *module = mark_module(&memory->made);

	if (memory->type == CUDA_POOL_MEMORY || memory->type == CUDA_GRAPH_MEMORY) {
		text_add(text,
			 "turn the allocator's memory pool off, or export through the pool's own "
			 "calls (cuMemPoolExportToShareableHandle and cuMemPoolExportPointer). If "
			 "the pool is off already, the allocator ignored the setting");
		if (module)
			text_add(text, ": %.96s made this allocation", module);
		text_add(text, ".");
	} else if (memory->type == CUDA_MAPPING) {
		text_add(text,
			 "export its allocation with cuMemExportToShareableHandle, or allocate "
			 "with cuMemAlloc. In PyTorch, turn expandable_segments off.");
	} else if (misuse->call->function->effects->types == ONLY(CUDA_POOL_MEMORY)) {
		text_add(text, "allocate it from the exported pool, with cuMemAllocFromPoolAsync.");
	} else {
		text_add(text, "allocate this buffer with cuMemAlloc.");
	}
	text_add(text, " It is harmless if the caller only tries, and has another way.");
}

static void hint_never_created(struct text *text, const struct misuse *misuse)
{
	const char *module = mark_module(misuse->call);

	if (misuse->elsewhere)
		text_add(text,
			 "a handle means nothing in another process. Share it through the "
			 "library's export and import calls. Equal values may also be chance.");
	else
		text_add(text, "the value is uninitialised, overwritten, or read from a structure "
			       "that was freed.");
	if (!misuse->elsewhere && misuse->verdict->likely)
		text_add(text, " If this process replays an earlier one, add --restored-from.");
	if (module)
		text_add(text, " It was passed by %.96s.", module);
}

static void hint_stale(struct text *text, const struct misuse *misuse)
{
	if (misuse->process->checkpoint.replayed)
		text_add(text, "the records hold the old process's values. Translate each to the "
			       "handle that the replayed call returned.");
	else if (handle_blocker(misuse->verdict->handle))
		text_add(text,
			 "%s. Release it before the checkpoint, and make it again after the "
			 "restore.",
			 handle_blocker(misuse->verdict->handle));
	else
		text_add(text, "it was not saved in the dump. Make it again after the restore; for "
			       "CUDA, run cuda-checkpoint --toggle before the dump.");
}

void misuse_hint(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	switch (verdict->cause) {
	case CAUSE_RELEASED:
		hint_released(text, misuse);
		break;
	case CAUSE_SOURCE_GONE:
		hint_source_gone(text, misuse);
		break;
	case CAUSE_STALE:
		hint_stale(text, misuse);
		break;
	case CAUSE_NEVER_CREATED:
		hint_never_created(text, misuse);
		break;
	case CAUSE_UNEXPORTABLE:
		hint_unexportable(text, misuse);
		break;
	case CAUSE_WRONG_ADDRESS:
		text_add(text,
			 verdict->handle->type == GDR_MAPPING
				 ? "gdr_unmap gives this address to munmap, which destroys "
				   "whatever is mapped there. Pass the one that gdr_map returned."
				 : "pass the address that the allocation returned, not one "
				   "inside it.");
		break;
	case CAUSE_HAS_DEPENDANT:
		text_add(text,
			 verdict->handle->type == GDR_CONNECTION
				 ? "call gdr_unmap on each mapping before gdr_close. Before "
				   "gdrcopy 2.4.4, this order could crash the kernel."
			 : verdict->handle->type == GDR_PIN
				 ? "call gdr_unmap before gdr_unpin_buffer, as the header asks."
				 : "close libfabric objects in the reverse of the order in "
				   "which they were opened and bound.");
		break;
	default:
		text_add(text, "%s", fixed_hints[verdict->cause]);
	}
}

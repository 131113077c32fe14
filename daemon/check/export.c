/* Turns what is remembered of some processes back into events. */
#include "check/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* One call to make again: a creation, or what a note says. */
struct entry {
	const struct mark *mark;
	const struct handle *handle;
	const struct note *note;
};

struct export
{
	struct checker *checker;
	const struct event_sink *sink;
	char *peer_host;
	struct index members; /* the processes that were asked for */
	struct index peers;
	struct index handles;
	struct index threads; /* that have been named */
	struct entry *entries;
	size_t count, capacity;
};

/* Returns whether it is new. */
static bool set_add(struct index *set, const void *item, uint32_t tag, bool add)
{
	uint32_t hash = index_hash((uintptr_t)item);

	INDEX_FOREACH(slot, set, hash)
	if (slot->item == item && slot->tag == tag)
		return false;
	if (add)
		index_add(set, hash, tag, (void *)item);
	return true;
}

static bool is_member(struct export *export, const struct process *process)
{
	return !set_add(&export->members, process, 0, false);
}

static void send(struct export *export, const struct process *process, struct event event)
{
	event.pid = process->pid;
	event.host = is_member(export, process) ? process->host->name : export->peer_host;
	export->sink->event(export->sink->context, &event);
}

static void add_entry(struct export *export, const struct handle *handle, const struct note *note)
{
	export->entries =
		array_grow(export->entries, export->count, &export->capacity, sizeof(struct entry));
	export->entries[export->count++] =
		(struct entry){ note ? &note->mark : &handle->made, handle, note };
}

static bool is_exportable(const struct handle *handle)
{
	return handle->state != HANDLE_FORGOTTEN && handle->type != FABRIC_DESCRIPTOR &&
	       !(handle->flags & (HANDLE_INNER | HANDLE_LEFT_BEHIND)) &&
	       process_trusts(handle->process, handle);
}

static void add_handle(struct export *export, const struct handle *handle)
{
	const struct note *exported;

	if (!handle || !is_exportable(handle) || !set_add(&export->handles, handle, 0, true))
		return;
	if (!is_member(export, handle->process) &&
	    set_add(&export->peers, handle->process, 0, true)) {
		struct event start = { EVENT_PROCESS, .process = handle->process->identity };

		start.process.complete = false;
		send(export, handle->process, start);
	}
	if (!(handle->flags & HANDLE_ADOPTED))
		add_entry(export, handle, NULL);
	for (const struct note *note = handle->notes; note; note = note->next)
		if (note->kind == NOTE_FAILURE || note->kind == NOTE_EXPORT ||
		    (note->kind == NOTE_END && !(handle->flags & HANDLE_RELEASING)))
			add_entry(export, handle, note);
	add_handle(export, handle->source);
	if (!is_member(export, handle->process))
		return;
	add_handle(export, handle->owner);
	exported = handle_note(handle, NOTE_EXPORT);
	for (size_t i = 0; exported && i < exported->sharing->importer_count; i++)
		if (exported->sharing->importers[i]->state == HANDLE_LIVE)
			add_handle(export, exported->sharing->importers[i]);
}

static void set_arg(struct call_event *call, int index, uint64_t value)
{
	if (index < 0)
		return;
	call->args[index] = value;
	call->known |= 1U << index;
}

static void set_role(struct call_event *call, enum api_role role, uint64_t value)
{
	set_arg(call, call->function->effects->roles[role], value);
}

static void set_sharing(struct call_event *call, const struct handle *handle, bool import)
{
	const struct note *note = handle_note(handle, import ? NOTE_IMPORT : NOTE_EXPORT);

	/* Only the latest export is remembered, so its importers take its name. */
	if (import && handle->source && handle_note(handle->source, NOTE_EXPORT))
		note = handle_note(handle->source, NOTE_EXPORT);
	if (note && note->sharing->file) {
		set_role(call, ROLE_FILE, note->sharing->file);
	} else if (note && note->sharing->token_size) {
		call->blocks[0] = (struct block){ note->sharing->token, note->sharing->token_size };
		set_role(call, ROLE_TOKEN, 0);
	}
}

static void set_owner(struct call_event *call, const struct handle *handle)
{
	const struct api_effects *effects = call->function->effects;

	for (const struct handle *owner = handle->owner; owner; owner = owner->owner)
		for (size_t i = 0; i < effects->use_count; i++)
			if (handle_is(owner, effects->uses[i].types) &&
			    !(call->known & 1U << effects->uses[i].arg) &&
			    (effects->uses[i].flags & USE_OWNER || owner->type == GDR_PIN))
				set_arg(call, effects->uses[i].arg, owner->value);
}

static struct event call_on(const struct mark *mark, const struct handle *handle)
{
	struct event event = {
		EVENT_CALL,
		.tid = mark->who->tid,
		.time = mark->time,
		.call = { .function = mark->function, .has_ret = true, .stack = mark->stack },
	};

	set_role(&event.call, ROLE_HANDLE, handle->value);
	if (handle->size)
		set_role(&event.call, ROLE_SIZE, handle->size);
	set_role(&event.call, ROLE_HEIGHT, 1);
	if (handle->address || handle->type == CUDA_BINDING)
		set_role(&event.call, ROLE_ADDRESS, handle->address);
	if (handle->type == CUDA_PRIMARY_CONTEXT)
		set_role(&event.call, ROLE_DEVICE, handle->address);
	if (mark->function->result == RESULT_POINTER)
		event.call.ret = handle->value;
	set_owner(&event.call, handle);
	return event;
}

static void name_thread(struct export *export, const struct process *process, const struct who *who)
{
	if (who->name && set_add(&export->threads, who, process->pid, true))
		send(export, process,
		     (struct event){ EVENT_THREAD, .tid = who->tid, .thread = { who->name } });
}

static void send_set_context(struct export *export, const struct process *process, int32_t tid,
			     uint64_t time, uint64_t context)
{
	struct event event = { EVENT_CALL, .tid = tid, .time = time };

	event.call.function = api_find(export->checker->options.api, "cuCtxSetCurrent");
	event.call.has_ret = true;
	set_arg(&event.call, 0, context);
	send(export, process, event);
}

static void send_creation(struct export *export, const struct handle *handle)
{
	struct event event = call_on(&handle->made, handle);
	const struct handle *child;
	bool in_context = handle->owner && handle_is(handle->owner, ANY_CONTEXT) &&
			  handle_has(handle, TRAIT_IN_CONTEXT) &&
			  is_member(export, handle->process);
	bool pushes = handle->type == CUDA_CONTEXT;

	if (in_context)
		send_set_context(export, handle->process, event.tid, event.time,
				 handle->owner->value);
	set_sharing(&event.call, handle, true);
	if (handle->type == CUDA_MAPPING && handle->source)
		set_arg(&event.call, event.call.function->effects->uses[0].arg,
			handle->source->value);
	if (handle->type == FABRIC_REGION)
		set_role(&event.call, ROLE_DESCRIPTOR,
			 handle->flags & HANDLE_ALIASED ? 0 : handle->value);
	DL_FOREACH(handle->children, child)
		if (child->type == FABRIC_DESCRIPTOR)
			set_role(&event.call, ROLE_DESCRIPTOR, child->value);
	event.call.has_ret = !(handle->flags & HANDLE_UNPROVEN);
	send(export, handle->process, event);
	if (in_context || pushes)
		send_set_context(export, handle->process, event.tid, event.time, 0);
}

static void send_end(struct export *export, const struct entry *entry)
{
	const struct handle *cause = handle_end_cause(entry->handle);
	const struct note *end = handle_note(cause, NOTE_END);
	struct event event = call_on(entry->mark, cause);

	/* A handle that its owner may have left alive says nothing of the owner's own release. */
	event.call.has_ret = !(cause->flags & HANDLE_DOUBTFUL);
	if (cause == entry->handle && cause->state == HANDLE_ENDED) {
		event.call.known = 0;
		set_role(&event.call, ROLE_DEVICE, 0);
	}
	send(export, cause->process, event);
	/* It has been retained again since. */
	if (entry->mark->function->effects->verb == VERB_RELEASE_PRIMARY &&
	    (!end || end->mark.serial != entry->mark->serial) && !(cause->flags & HANDLE_ADOPTED))
		send_creation(export, cause);
}

static void send_entry(struct export *export, const struct entry *entry)
{
	const struct handle *handle = entry->handle;
	struct event event;

	name_thread(export, handle->process, entry->mark->who);
	if (!entry->note) {
		send_creation(export, handle);
		return;
	}
	if (entry->note->kind == NOTE_END) {
		send_end(export, entry);
		return;
	}
	event = call_on(entry->mark, handle);
	if (entry->note->kind == NOTE_EXPORT) {
		set_arg(&event.call, entry->mark->function->effects->uses[0].arg, handle->value);
		set_sharing(&event.call, handle, false);
	} else if (handle->state == HANDLE_LIVE &&
		   handle_is(handle, entry->mark->function->effects->types)) {
		event.call.ret = entry->note->ret;
	} else {
		return;
	}
	send(export, handle->process, event);
}

/* References beyond the first are given last, so that no earlier release needs them. */
static void send_references(struct export *export, const struct handle *handle)
{
	const struct note *retain = handle_note(handle, NOTE_RETAIN);

	for (uint32_t i = 1; handle->state == HANDLE_LIVE && i < handle->count; i++) {
		struct event event = call_on(retain ? &retain->mark : &handle->made, handle);

		set_sharing(&event.call, handle, true);
		send(export, handle->process, event);
	}
}

static int by_serial(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;
	uint64_t x = first->mark->serial, y = second->mark->serial;

	/* An export comes before its imports, though only the latest export is remembered. */
	if (first->note && first->note->kind == NOTE_EXPORT)
		x = first->handle->made.serial;
	if (second->note && second->note->kind == NOTE_EXPORT)
		y = second->handle->made.serial;
	return x != y ? (x > y) - (x < y) : !!first->note - !!second->note;
}

static void send_entries(struct export *export)
{
	if (export->count)
		qsort(export->entries, export->count, sizeof(*export->entries), by_serial);
	for (size_t i = 0; i < export->count; i++) {
		const struct entry *entry = &export->entries[i];

		/* One call ended them all; but an unmap of several mappings is told for each. */
		if (i && entry->mark->serial == entry[-1].mark->serial && entry->note &&
		    entry[-1].note && entry->handle->type != CUDA_MAPPING)
			continue;
		send_entry(export, entry);
	}
	for (size_t i = 0; i < export->count; i++)
		if (!export->entries[i].note)
			send_references(export, export->entries[i].handle);
}

static void send_start(struct export *export, struct process *process)
{
	const struct mark *version = &process->checkpoint.version;
	struct event event = { EVENT_PROCESS, .process = process->identity };
	const struct library_copy *copy;

	event.process.complete &= !process->unsure_types && !process->parent;
	send(export, process, event);
	LL_FOREACH(process->libraries, copy)
		send(export, process,
		     (struct event){ EVENT_LIBRARY, .time = copy->time, .library = copy->event });
	if (!version->serial)
		return;
	event = (struct event){ EVENT_CALL, .tid = version->who->tid, .time = version->time,
				.call = { .function = version->function, .has_ret = true } };
	set_role(&event.call, ROLE_HANDLE, process->checkpoint.cuda_version);
	send(export, process, event);
}

static void send_threads(struct export *export, const struct process *process)
{
	const struct thread *thread;

	DL_FOREACH(process->threads, thread) {
		name_thread(export, process, thread->who);
		if (thread->context_depth)
			send_set_context(export, process, thread->who->tid, 0,
					 thread->contexts[thread->context_depth - 1]);
		for (unsigned i = 0; i < thread->depth; i++) {
			const struct call *call = &thread->calls[i];
			const struct api_effects *effects = call->mark.function->effects;
			struct event event = { EVENT_ENTER, .tid = thread->who->tid,
					       .time = call->mark.time,
					       .call = { .function = call->mark.function,
							 .stack = call->mark.stack } };

			if (effects->verb == VERB_RELEASE && call->has_subject && !call->reported)
				set_role(&event.call, ROLE_HANDLE, call->subject);
			for (size_t use = 0; use < effects->use_count && !call->reported; use++)
				if (call->used[use])
					set_arg(&event.call, effects->uses[use].arg,
						call->used[use]->value);
			if (!call->overtaken)
				send(export, process, event);
		}
	}
}

static void send_action(struct export *export, const struct process *process,
			const struct milestone *action)
{
	struct event event = { EVENT_CHECKPOINT, .time = action->mark.time,
			       .checkpoint = action->event };

	event.checkpoint.fn = action->fn;
	event.checkpoint.stack = action->mark.stack;
	if (action->before == CUDA_STATE_UNKNOWN && action->event.action == CHECKPOINT_TOGGLE)
		event.checkpoint.has_ret = false;
	send(export, process, event);
}

/* The actions since CUDA last ran lead a new checker to the same state. */
static void send_checkpoint(struct export *export, const struct process *process)
{
	const struct checkpoint_state *state = &process->checkpoint;
	const struct milestone *dump = checkpoint_latest(process, MILESTONE_DUMP);
	size_t first = 0;

	for (size_t i = 0; i < state->log_count; i++)
		if (state->log[i].kind == MILESTONE_ACTION && state->log[i].before == CUDA_RUNNING)
			first = i;
	for (size_t i = first; i < state->log_count && state->state != CUDA_RUNNING; i++)
		if (state->log[i].kind == MILESTONE_ACTION)
			send_action(export, process, &state->log[i]);
	for (size_t i = 0; i < state->mapping_count; i++)
		send(export, process,
		     (struct event){ EVENT_MAPPING, .mapping = state->mappings[i] });
	if (dump && state->dump_seen)
		send(export, process, (struct event){ EVENT_DUMP, .time = dump->mark.time });
}

int checker_export(struct checker *checker, const char *host, const int32_t *pids, size_t count,
		   const struct event_sink *sink)
{
	struct export export = { checker, sink,
				 .peer_host = must_format("%s" PEER_SUFFIX, host ? host : "") };
	struct process **members = must_calloc(count, sizeof(*members));
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		struct process *process = process_known(checker, host, pids[i]);

		if (process && set_add(&export.members, process, 0, true))
			send_start(&export, members[found++] = process);
	}
	for (size_t i = 0; i < found; i++) {
		struct handle_list list = store_list(members[i]);

		for (size_t at = 0; at < list.count; at++)
			add_handle(&export, list.handles[at]);
		handle_list_free(&list);
	}
	send_entries(&export);
	for (size_t i = 0; i < found; i++) {
		send_threads(&export, members[i]);
		send_checkpoint(&export, members[i]);
	}
	index_clear(&export.members);
	index_clear(&export.peers);
	index_clear(&export.handles);
	index_clear(&export.threads);
	free(export.entries);
	free(export.peer_host);
	free(members);
	return found || !count ? 0 : -ESRCH;
}

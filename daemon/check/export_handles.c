/* Makes again the calls that gave each remembered handle its history. */
#include "check/export.h"

#include <stdlib.h>
#include <utlist.h>

static void add_entry(struct export *export, struct entry entry)
{
	export->entries =
		array_grow(export->entries, export->count, &export->capacity, sizeof(entry));
	export->entries[export->count++] = entry;
}

static void add_call(struct export *export, const struct handle *handle, const struct note *note)
{
	const struct mark *mark = note ? &note->mark : &handle->made;
	/* An export comes before its imports, though only the latest export is remembered. */
	uint64_t serial = note && note->kind == NOTE_EXPORT ? handle->made.serial : mark->serial;

	add_entry(export, (struct entry){ serial, mark, handle, .note = note });
}

/* A function that makes handles of this family, to stand for the call that made one unseen. */
static const struct api_function *maker_of(const struct api *api, uint64_t family)
{
	for (size_t id = 0; id < api_function_count(api); id++) {
		const struct api_function *function = api_function_at(api, id);
		const struct api_effects *effects = function->effects;

		if ((effects->verb == VERB_CREATE || effects->verb == VERB_FIND) &&
		    ONLY(effects->type) & family)
			return function;
	}
	return NULL;
}

static void add_gap(struct export *export, const struct process *process, enum handle_type type,
		    uint64_t serial)
{
	const struct api_function *maker =
		maker_of(export->checker->options.api, type_family(type));

	add_entry(export, (struct entry){ serial, .process = process, .maker = maker });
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

	if (!handle || !is_exportable(handle) || !export_set_add(&export->handles, handle, 0, true))
		return;
	if (!export_is_member(export, handle->process) &&
	    export_set_add(&export->peers, handle->process, 0, true)) {
		struct event start = { EVENT_PROCESS, .process = handle->process->identity };

		start.process.complete = false;
		export_send(export, handle->process, start);
	}
	if (handle->state == HANDLE_LIVE && context_may_have_ended(handle)) {
		add_gap(export, handle->process, handle->type, handle->made.serial);
		return;
	}
	if (!(handle->flags & HANDLE_ADOPTED))
		add_call(export, handle, NULL);
	for (const struct note *note = handle->notes; note; note = note->next)
		if (note->kind == NOTE_FAILURE || note->kind == NOTE_EXPORT ||
		    (note->kind == NOTE_END && !(handle->flags & HANDLE_RELEASING)))
			add_call(export, handle, note);
	add_handle(export, handle->source);
	if (!export_is_member(export, handle->process))
		return;
	add_handle(export, handle->owner);
	exported = handle_note(handle, NOTE_EXPORT);
	for (size_t i = 0; exported && i < exported->sharing->importer_count; i++)
		if (exported->sharing->importers[i]->state == HANDLE_LIVE)
			add_handle(export, exported->sharing->importers[i]);
}

void export_add_handles(struct export *export, struct process *process)
{
	struct handle_list list = store_list(process);

	for (size_t i = 0; i < list.count; i++)
		add_handle(export, list.handles[i]);
	handle_list_free(&list);
	for (int type = 0; type < HANDLE_TYPE_COUNT; type++)
		if (process->unseen_at[type] && (int)first_type(type_family(type)) == type)
			add_gap(export, process, type, process->unseen_at[type]);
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

static void send_creation(struct export *export, const struct handle *handle)
{
	struct event event = call_on(&handle->made, handle);
	const struct handle *child;
	bool in_context = handle->owner && handle_is(handle->owner, ANY_CONTEXT) &&
			  handle_has(handle, TRAIT_IN_CONTEXT) &&
			  export_is_member(export, handle->process);
	bool pushes = handle->type == CUDA_CONTEXT;

	if (in_context)
		export_set_context(export, handle->process, event.tid, event.time,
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
	export_send(export, handle->process, event);
	if (in_context || pushes)
		export_set_context(export, handle->process, event.tid, event.time, 0);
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
	export_send(export, cause->process, event);
	/* It has been retained again since. */
	if (entry->mark->function->effects->verb == VERB_RELEASE_PRIMARY &&
	    (!end || end->mark.serial != entry->mark->serial) && !(cause->flags & HANDLE_ADOPTED))
		send_creation(export, cause);
}

static void send_entry(struct export *export, const struct entry *entry)
{
	const struct handle *handle = entry->handle;
	struct event event;

	export_name_thread(export, handle->process, entry->mark->who);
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
	export_send(export, handle->process, event);
}

/* Its references before the releases in flight, whose entries are sent again afterwards. */
static uint32_t references_of(const struct handle *handle)
{
	const struct thread *thread;
	uint32_t count = handle->count;

	if (!handle_note(handle, NOTE_RETAIN) && handle->type != CUDA_PRIMARY_CONTEXT)
		return count;
	DL_FOREACH(handle->process->threads, thread)
		for (unsigned i = 0; i < thread->depth; i++)
			count += thread->calls[i].target == handle &&
				 thread->calls[i].step == RELEASE_REFERENCE;
	return count;
}

/* References beyond the first are given last, so that no earlier release needs them. */
static void send_references(struct export *export, const struct handle *handle)
{
	const struct note *retain = handle_note(handle, NOTE_RETAIN);
	const struct note *drop = handle_note(handle, NOTE_DROP);
	/* A reference that may or may not have been given up is taken, and dropped with no result.
	 */
	bool unsure = retain && drop && handle->flags & HANDLE_UNCOUNTED;
	struct event dropped;

	if (handle->state != HANDLE_LIVE && !(handle->flags & HANDLE_RELEASING))
		return;
	for (uint32_t left = references_of(handle) + unsure; left > 1; left--) {
		struct event event = call_on(retain ? &retain->mark : &handle->made, handle);

		set_sharing(&event.call, handle, true);
		export_send(export, handle->process, event);
	}
	if (!unsure)
		return;
	dropped = call_on(&drop->mark, handle);
	dropped.call.has_ret = false;
	export_send(export, handle->process, dropped);
}

static int by_serial(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;

	if (first->serial != second->serial)
		return first->serial > second->serial ? 1 : -1;
	return (2 * !!first->maker + !!first->note) - (2 * !!second->maker + !!second->note);
}

/* A call that is still making something has no result; one that is done has no output. */
static void send_gap(struct export *export, const struct entry *entry)
{
	struct event event = { EVENT_CALL, .call = { entry->maker } };

	event.call.has_ret = entry->serial != UINT64_MAX && entry->maker->result != RESULT_POINTER;
	export_send(export, entry->process, event);
}

void export_send_handles(struct export *export)
{
	if (export->count)
		qsort(export->entries, export->count, sizeof(*export->entries), by_serial);
	for (size_t i = 0; i < export->count; i++) {
		const struct entry *entry = &export->entries[i];

		if (!entry->handle) {
			send_gap(export, entry);
			continue;
		}
		/* One call ended them all; but an unmap of several mappings is told for each. */
		if (i && entry->note && entry[-1].note &&
		    entry->mark->serial == entry[-1].mark->serial &&
		    entry->handle->type != CUDA_MAPPING)
			continue;
		send_entry(export, entry);
	}
	for (size_t i = 0; i < export->count; i++)
		if (export->entries[i].handle && !export->entries[i].note)
			send_references(export, export->entries[i].handle);
}

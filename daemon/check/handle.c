#include "check/handle.h"

#include "check/process.h"

#include <stdlib.h>

struct handle *handle_new(struct process *process, enum handle_type type, uint64_t value,
			  const struct mark *made)
{
	/* Not calloc, which passes by glibc's per-thread cache. */
	struct handle *handle = must_realloc(NULL, 1, sizeof(*handle));

	*handle = (struct handle){
		.value = value,
		.process = process_hold(process),
		.made = mark_copy(made),
		.references = 1,
		.count = 1,
		.type = type,
	};
	return handle;
}

void handle_free(struct handle *handle)
{
	handle_set_source(handle, NULL);
	while (handle->notes)
		handle_remove_note(handle, handle->notes->kind);
	handle_drop(handle->owner);
	mark_clear(&handle->made);
	process_drop(handle->process);
	free(handle);
}

static bool has_sharing(enum note_kind kind)
{
	return kind == NOTE_EXPORT || kind == NOTE_IMPORT;
}

struct note *handle_set_note(struct handle *handle, enum note_kind kind, const struct mark *mark)
{
	struct note *note = handle_note(handle, kind);
	struct mark copy = mark_copy(mark);

	if (note) {
		mark_clear(&note->mark);
		note->mark = copy;
		return note;
	}
	note = must_realloc(NULL, 1, sizeof(*note));
	*note = (struct note){ .next = handle->notes, .kind = kind, .mark = copy };
	if (has_sharing(kind))
		note->sharing = must_calloc(1, sizeof(*note->sharing));
	handle->notes = note;
	return note;
}

void handle_remove_note(struct handle *handle, enum note_kind kind)
{
	struct note **link = &handle->notes;
	struct note *note;

	while (*link && (*link)->kind != kind)
		link = &(*link)->next;
	note = *link;
	if (!note)
		return;
	*link = note->next;
	if (has_sharing(kind)) {
		free(note->sharing->importers);
		free(note->sharing);
	}
	mark_clear(&note->mark);
	free(note);
}

/* The export that lists `handle` among its importers, or NULL. */
static struct sharing *export_of(const struct handle *handle)
{
	const struct note *note;

	if (!handle->source || !handle_has(handle, TRAIT_IMPORTED))
		return NULL;
	note = handle_note(handle->source, NOTE_EXPORT);
	return note ? note->sharing : NULL;
}

void handle_set_source(struct handle *handle, struct handle *source)
{
	struct sharing *export = export_of(handle);
	struct handle *old = handle->source;

	for (size_t i = 0; export && i < export->importer_count; i++)
		if (export->importers[i] == handle)
			export->importers[i] = export->importers[--export->importer_count];
	handle->source = handle_hold(source);
	handle_drop(old);
	export = export_of(handle);
	if (!export)
		return;
	export->importers = array_grow(export->importers, export->importer_count,
				       &export->importer_capacity, sizeof(*export->importers));
	export->importers[export->importer_count++] = handle;
}

struct handle *handle_ancestor(struct handle *handle, uint64_t types)
{
	while (handle && !handle_is(handle, types))
		handle = handle->owner;
	return handle;
}

const struct handle *handle_end_cause(const struct handle *handle)
{
	const struct note *end = handle_note(handle, NOTE_END);

	while (end && handle->state == HANDLE_ENDED && handle->owner) {
		const struct note *above = handle_note(handle->owner, NOTE_END);

		handle = handle->owner;
		if (!above || above->mark.serial != end->mark.serial)
			break;
	}
	return handle;
}

bool handle_is_held(const struct handle *handle)
{
	return handle->state == HANDLE_LIVE && process_trusts(handle->process, handle) &&
	       !(handle->flags &
		 (HANDLE_INNER | HANDLE_ADOPTED | HANDLE_BORROWED | HANDLE_UNPROVEN));
}

bool handle_may_be_gone(const struct handle *handle)
{
	return handle->flags & HANDLE_UNPROVEN || context_may_have_ended(handle) ||
	       handle->process->unsure_releases & ONLY(handle->type);
}

bool handle_source_is_gone(const struct handle *handle)
{
	/* A mapping, and an import through a file or fabric handle, holds its memory itself. */
	const uint64_t independent =
		ONLY(CUDA_IMPORTED_POOL) | ONLY(CUDA_IMPORTED_ALLOCATION) | ONLY(CUDA_MAPPING);
	const struct handle *source = handle->source;

	if (!source || handle_is(handle, independent))
		return false;
	if (handle_is_dead(source))
		return true;
	return handle_has(handle, TRAIT_IMPORTED) &&
	       (source->process->end != END_NONE ||
		source->process->restored_at > handle->made.serial);
}

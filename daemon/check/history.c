#include "check/account.h"

#include "check/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PEERS_SHOWN 4

void mark_actor(const struct mark *mark, struct actor *actor)
{
	process_actor(mark->who->process, actor);
	actor->tid = mark->who->tid;
	actor->thread = mark->who->name;
}

static struct history_entry *add_entry(struct history *history, uint64_t serial)
{
	struct history_entry *entry;

	history->entries =
		array_grow(history->entries, history->count, &history->capacity, sizeof(*entry));
	entry = &history->entries[history->count++];
	entry->serial = serial;
	entry->detail[0] = '\0';
	return entry;
}

static void set_detail(struct history *history, const char *detail)
{
	char *copy = history->entries[history->count - 1].detail;

	*(char *)mempcpy(copy, detail, strnlen(detail, DETAIL_SIZE - 1)) = '\0';
}

struct step *history_add(struct history *history, const struct mark *mark, const char *action,
			 const char *detail)
{
	struct history_entry *entry = add_entry(history, mark->serial);

	entry->step = (struct step){
		.fn = mark->function ? mark->function->name : NULL,
		.action = action,
		.time = mark->time,
		.stack = mark->stack,
	};
	mark_actor(mark, &entry->step.actor);
	if (detail)
		set_detail(history, detail);
	return &entry->step;
}

struct step *history_add_call(struct history *history, const struct past_call *call,
			      const char *action)
{
	const struct api_function *function = call->mark.function;
	bool failed = call->has_ret && !api_succeeded(function, call->ret);
	struct step *step = history_add(history, &call->mark, action,
					failed ? api_error_name(function, call->ret) : NULL);

	step->has_handle = call->has_handle;
	step->handle = call->handle;
	step->has_ret = call->has_ret;
	step->ret = call->ret;
	return step;
}

static struct step *add_on(struct history *history, const struct handle *handle,
			   const struct mark *mark, const char *action, const char *detail)
{
	struct step *step = history_add(history, mark, action, detail);

	step->has_handle = true;
	step->handle = handle->value;
	return step;
}

static void describe_pinned(struct text *text, const struct handle *pin)
{
	if (pin->size) {
		text_add_size(text, pin->size);
		text_add(text, " of ");
	}
	if (pin->source)
		text_add(text, "%s", handle_info(pin->source)->name);
	else
		text_add(text, pin->type == GDR_PIN ? "device memory" : "memory");
	text_add(text, " at 0x%" PRIx64, pin->address);
}

static void describe_creation(struct text *text, const struct handle *handle)
{
	if (handle_has(handle, TRAIT_PIN) && handle->address) {
		describe_pinned(text, handle);
	} else if (handle->type == GDR_MAPPING && handle->address) {
		if (handle->size)
			text_add_size(text, handle->size);
		text_add(text, "%sat host address 0x%" PRIx64, handle->size ? " " : "",
			 handle->address);
	} else {
		text_add_handle(text, handle);
	}
	if (handle->type == CUDA_BINDING)
		text_add(text, " at offset %" PRIu64, handle->address);
}

static void add_end(struct history *history, const struct handle *handle, const struct mark *end)
{
	const struct handle *cause = handle_end_cause(handle);
	bool reset = end->function->effects->verb == VERB_RESET_PRIMARY;
	struct text text;

	if (handle->state != HANDLE_ENDED) {
		add_on(history, handle, end, handle_info(handle)->ended, NULL);
		return;
	}
	text_start(&text);
	if (cause == handle)
		text_add(&text, "its context");
	else
		text_add_handle(&text, cause);
	text_add(&text, ", which ended the %s", handle_info(handle)->name);
	add_on(history, cause, end, reset ? "reset" : handle_info(cause)->ended, text.data);
}

static void add_note(struct history *history, const struct handle *handle, const struct note *note)
{
	struct step *step;
	struct text text;

	text_start(&text);
	switch (note->kind) {
	case NOTE_END:
		if (!(handle->flags & HANDLE_LEFT_BEHIND))
			add_end(history, handle, &note->mark);
		break;
	case NOTE_FAILURE:
		text_add(&text, "%s failed with ", note->mark.function->name);
		text_add_error(&text, note->mark.function, note->ret);
		step = add_on(history, handle, &note->mark, "left as it was", text.data);
		step->has_ret = true;
		step->ret = note->ret;
		break;
	case NOTE_EXPORT:
		add_on(history, handle, &note->mark, "exported", NULL);
		break;
	case NOTE_RETAIN:
		add_on(history, handle, &note->mark, "retained", "one more reference");
		break;
	case NOTE_DROP:
		add_on(history, handle, &note->mark, handle_info(handle)->ended,
		       "one of several references");
		break;
	case NOTE_IMPORT:
		break;
	}
}

void history_add_handle(struct history *history, const struct handle *handle)
{
	struct text text;

	if (!handle)
		return;
	if (!(handle->flags & HANDLE_ADOPTED)) {
		text_start(&text);
		describe_creation(&text, handle);
		add_on(history, handle, &handle->made, handle_info(handle)->made, text.data);
	}
	for (const struct note *note = handle->notes; note; note = note->next)
		add_note(history, handle, note);
}

void history_add_related(struct history *history, const struct handle *handle)
{
	const struct handle *mapping;

	if (!handle)
		return;
	history_add_handle(history, handle);
	if (handle->type == GDR_MAPPING) {
		history_add_handle(history, handle->owner);
	} else if (handle->type == GDR_PIN) {
		mapping = store_find(handle->process, handle->value, ONLY(GDR_MAPPING));
		if (mapping && mapping->owner == handle)
			history_add_handle(history, mapping);
	} else if (handle_has(handle, TRAIT_IMPORTED) && handle->source) {
		history_add_handle(history, handle->source);
		history_add_end(history, handle->source->process);
	}
}

void history_add_peers(struct history *history, const struct handle *handle)
{
	const struct note *export = handle_note(handle, NOTE_EXPORT);
	size_t shown = 0;

	for (size_t i = 0; export && i < export->sharing->importer_count; i++) {
		const struct handle *importer = export->sharing->importers[i];

		if (importer->state == HANDLE_LIVE && shown++ < MAX_PEERS_SHOWN)
			history_add_handle(history, importer);
	}
}

struct step *history_add_event(struct history *history, const struct process *process,
			       uint64_t serial, uint64_t time, const char *fn, const char *action)
{
	struct history_entry *entry = add_entry(history, serial);

	entry->step = (struct step){ .fn = fn, .action = action, .time = time };
	process_actor(process, &entry->step.actor);
	return &entry->step;
}

void history_add_end(struct history *history, const struct process *process)
{
	struct text text;

	if (process->end == END_NONE)
		return;
	history_add_event(history, process, process->ended_at, process->end_time,
			  process->end == END_EXEC ? "exec" : "exit", "ended");
	text_start(&text);
	if (process->end == END_EXEC)
		text_add(&text, "the process ran another program");
	else if (process->end == END_UNSEEN)
		text_add(&text, "another process took its place");
	else if (process->exit.signal)
		text_add(&text, "the process died of signal %d", process->exit.signal);
	else
		text_add(&text, "the process exited with status %d", process->exit.status);
	set_detail(history, text.data);
}

static const char *action_word(const struct milestone *milestone)
{
	static const char *const words[] = {
		[CHECKPOINT_TOGGLE] = "toggled",          [CHECKPOINT_LOCK] = "locked",
		[CHECKPOINT_CHECKPOINT] = "checkpointed", [CHECKPOINT_RESTORE] = "restored",
		[CHECKPOINT_UNLOCK] = "unlocked",
	};

	if (milestone->kind != MILESTONE_ACTION)
		return milestone->kind == MILESTONE_DUMP ? "dumped" : "restored";
	return milestone->event.has_ret && milestone->event.ret ? "attempted"
								: words[milestone->event.action];
}

void history_add_milestones(struct history *history, const struct process *process)
{
	for (size_t i = 0; i < process->checkpoint.log_count; i++) {
		const struct milestone *milestone = &process->checkpoint.log[i];
		const struct checkpoint_event *event = &milestone->event;
		struct step *step;
		struct text text;

		text_start(&text);
		if (event->caller)
			text_add(&text, "from process %d%s", event->caller,
				 event->by_criu ? ", CRIU's CUDA plugin" : "");
		if (event->has_ret && event->ret) {
			text_add(&text, "%sit failed with ", text.length ? "; " : "");
			text_add_action_error(&text, process, milestone);
		}
		step = history_add(history, &milestone->mark, action_word(milestone), text.data);
		step->fn = milestone->fn;
		step->has_ret = event->has_ret;
		step->ret = event->ret;
	}
}

static int by_serial(const void *a, const void *b)
{
	const struct history_entry *first = a, *second = b;

	if (first->serial != second->serial)
		return first->serial > second->serial ? 1 : -1;
	/* Of two accounts of one call, the plain one comes first and is kept. */
	return (int)strlen(first->detail) - (int)strlen(second->detail);
}

static struct step_list finish(struct history *history, bool each_once)
{
	size_t count = 0;

	free(history->steps);
	history->steps = must_calloc(history->count, sizeof(*history->steps));
	for (size_t i = 0; i < history->count; i++) {
		struct history_entry *entry = &history->entries[i];

		if (each_once && (entry->serial == history->left_out ||
				  (i && entry->serial == entry[-1].serial)))
			continue;
		if (entry->detail[0])
			entry->step.detail = entry->detail;
		history->steps[count++] = entry->step;
	}
	return (struct step_list){ history->steps, count };
}

struct step_list history_sorted(struct history *history)
{
	if (history->count)
		qsort(history->entries, history->count, sizeof(*history->entries), by_serial);
	return finish(history, true);
}

struct step_list history_as_added(struct history *history)
{
	return finish(history, false);
}

void history_free(struct history *history)
{
	free(history->entries);
	free(history->steps);
	*history = (struct history){ 0 };
}

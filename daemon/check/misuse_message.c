/* The one line that says what is wrong with a call. */
#include "check/account.h"

#include <inttypes.h>

/* "thread 143 unmapped 2.1 ms earlier" */
static void add_deed(struct text *text, const struct misuse *misuse, const struct mark *mark,
		     const char *deed)
{
	text_add_who(text, mark->who, misuse->process);
	text_add(text, " %s", deed);
	if (mark->serial < misuse->process->restored_at)
		text_add(text, " before the dump");
	else
		text_add_earlier(text, mark->time, misuse->call->time);
}

/* Follows "which" or "that". */
static void add_end(struct text *text, const struct misuse *misuse, const struct handle *handle)
{
	const struct mark *end = &handle_note(handle, NOTE_END)->mark;
	const struct handle *cause = handle_end_cause(handle);

	if (handle->state == HANDLE_RELEASED) {
		add_deed(text, misuse, end,
			 handle->flags & HANDLE_RELEASING ? "began to release"
							  : handle_info(handle)->ended);
		return;
	}
	text_add(text, "ended with its %s when ",
		 cause == handle ? "context" : handle_info(cause)->name);
	text_add_who(text, end->who, misuse->process);
	text_add(text, " called %s", end->function->name);
	text_add_earlier(text, end->time, misuse->call->time);
}

static void add_value(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;
	const struct handle *handle = verdict->handle;

	text_add(text, "0x%" PRIx64, verdict->value);
	if (handle && handle_is(handle, ANY_RANGE) && handle->value != verdict->value) {
		text_add(text, ", %" PRIu64 " bytes into ", verdict->value - handle->value);
		text_add_handle(text, handle);
	}
}

static void released(struct text *text, const struct misuse *misuse)
{
	const struct handle *handle = misuse->verdict->handle;
	const struct api_effects *effects = misuse->call->function->effects;

	/* In a call with several handles, the type tells which is meant. */
	if (handle->type == FABRIC_REGION && effects->use_count > 1)
		text_add(text, "descriptor ");
	else if (!handle_is(handle, ANY_RANGE | ONLY(GDR_PIN) | ONLY(GDR_MAPPING)))
		text_add(text, "%s ", handle_info(handle)->name);
	add_value(text, misuse);
	text_add(text, handle->type == FABRIC_REGION && effects->use_count > 1 ? ", whose region "
									       : ", which ");
	add_end(text, misuse, handle);
}

static void add_exporter_end(struct text *text, const struct misuse *misuse,
			     const struct handle *source)
{
	const struct process *exporter = source->process;

	if (handle_is_dead(source)) {
		text_add(text, ", whose original ");
		add_end(text, misuse, source);
		return;
	}
	text_add(text, ", whose exporter, ");
	text_add_process(text, exporter, misuse->process);
	if (exporter->end == END_NONE) {
		text_add(text, ", has been dumped and restored since");
		return;
	}
	text_add(text, exporter->end == END_EXEC ? ", ran another program"
		       : exporter->exit.signal   ? ", died"
						 : ", exited");
	text_add_earlier(text, exporter->end_time, misuse->call->time);
}

static void source_gone(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	if (!handle_is(verdict->handle, ANY_RANGE))
		text_add(text, "%s ", handle_info(verdict->handle)->name);
	add_value(text, misuse);
	if (handle_has(verdict->handle, TRAIT_IMPORTED)) {
		add_exporter_end(text, misuse, verdict->other);
		return;
	}
	text_add(text, ", whose %s ", handle_info(verdict->other)->name);
	add_end(text, misuse, verdict->other);
}

static void dead_export(struct text *text, const struct misuse *misuse)
{
	text_add(text, "an export of ");
	text_add_handle(text, misuse->verdict->handle);
	add_exporter_end(text, misuse, misuse->verdict->handle);
}

static void dead_context(struct text *text, const struct misuse *misuse)
{
	text_add(text, "a thread whose current context is 0x%" PRIx64 ", which ",
		 misuse->verdict->value);
	add_end(text, misuse, misuse->verdict->handle);
}

static void maybe_reset(struct text *text, const struct misuse *misuse)
{
	const struct mark *reset = &misuse->process->last_reset;

	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", which the driver rejected; it probably ended with its context when ");
	text_add_who(text, reset->who, misuse->process);
	text_add(text, " called %s", reset->function->name);
	text_add_earlier(text, reset->time, misuse->call->time);
}

static void stale(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	if (misuse->process->checkpoint.replayed)
		text_add(text, ", a handle of the process that this one replays");
	else
		text_add(text, ", which was made before the dump and did not survive it");
}

static void null(struct text *text, const struct misuse *misuse)
{
	text_add(text, "NULL, where it needs ");
	text_add_type(text, first_type(misuse->verdict->types));
}

static void never_created(struct text *text, const struct misuse *misuse)
{
	uint64_t types = misuse->verdict->types;
	const char *name = types == ANY_FID ? "object" : handle_types[first_type(types)].name;

	add_value(text, misuse);
	if (misuse->elsewhere) {
		text_add(text, ", which is ");
		text_add_type(text, misuse->elsewhere->type);
		text_add(text, " of ");
		text_add_process(text, misuse->elsewhere->process, misuse->process);
		text_add(text, ", not of this process");
		return;
	}
	text_add(text, ", which is no %s that this process %s", name,
		 misuse->verdict->likely ? "was seen to get" : "ever got");
	if (misuse->process->store.evicted)
		text_add(text, ", unless it was released too long ago to be remembered");
}

static void never_mapped(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", which has never been mapped");
}

static void inherited(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", which this process inherited from ");
	text_add_process(text, misuse->verdict->handle->process, misuse->process);
	text_add(text, " through fork");
}

static void wrong_type(struct text *text, const struct misuse *misuse)
{
	add_value(text, misuse);
	text_add(text, ", which is ");
	text_add_type(text, misuse->verdict->handle->type);
	text_add(text, ", not ");
	text_add_type(text, first_type(misuse->verdict->types));
}

static void other_owner(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;
	const struct handle *owner =
		handle_ancestor(verdict->handle, ONLY(GDR_CONNECTION) | ONLY(FABRIC_DOMAIN));

	text_add_handle(text, verdict->handle);
	text_add(text, ", which belongs to ");
	text_add_handle(text, owner);
	text_add(text, ", not to 0x%" PRIx64, verdict->given);
}

static void other_context(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", which belongs to another context than ");
	text_add_handle(text, misuse->verdict->other);
}

static void imported_pool(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", from which only its exporter may allocate");
}

static void wrong_function(struct text *text, const struct misuse *misuse)
{
	const struct handle_type_info *info = handle_info(misuse->verdict->handle);

	text_add_handle(text, misuse->verdict->handle);
	if (info->releaser)
		text_add(text, ", which must be released with %s", info->releaser);
	else
		text_add(text, ", which is not the program's to release");
}

static void wrong_address(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	add_value(text, misuse);
	if (verdict->handle->type == GDR_MAPPING)
		text_add(text, " with address 0x%" PRIx64 ", but its mapping is at 0x%" PRIx64,
			 verdict->given, verdict->handle->address);
}

static void wrong_size(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	add_value(text, misuse);
	text_add(text, " with a size of ");
	text_add_size(text, verdict->given);
	text_add(text, ", but the %s has ", handle_info(verdict->handle)->name);
	text_add_size(text, verdict->handle->size);
}

static void in_call(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	text_add_handle(text, verdict->handle);
	text_add(text, ", while ");
	text_add_who(text, verdict->rival.who, misuse->process);
	text_add(text, " is using it in %s", verdict->rival.function->name);
}

static void has_dependant(struct text *text, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	text_add_handle(text, verdict->handle);
	if (verdict->handle->type == GDR_PIN) {
		text_add(text, ", which is still mapped");
	} else if (verdict->other->type == GDR_MAPPING) {
		text_add(text, ", whose pin 0x%" PRIx64 " is still mapped", verdict->other->value);
	} else {
		text_add(text, ", whose ");
		text_add_handle(text, verdict->other);
		text_add(text, " is still open");
	}
}

static void has_importer(struct text *text, const struct misuse *misuse)
{
	text_add_handle(text, misuse->verdict->handle);
	text_add(text, ", which ");
	text_add_process(text, misuse->verdict->other->process, misuse->process);
	text_add(text, " still has open");
}

static void unexportable(struct text *text, const struct misuse *misuse)
{
	const struct handle *memory = misuse->verdict->handle;

	text_add(text, "0x%" PRIx64 ", which is ", misuse->verdict->value);
	text_add_type(text, memory->type);
	text_add(text, " from %s; this call does not support that kind",
		 memory->made.function->name);
}

void misuse_message(struct text *text, const struct misuse *misuse)
{
	static void (*const writers[CAUSE_COUNT])(struct text *, const struct misuse *) = {
		[CAUSE_RELEASED] = released,
		[CAUSE_SOURCE_GONE] = source_gone,
		[CAUSE_DEAD_EXPORT] = dead_export,
		[CAUSE_DEAD_CONTEXT] = dead_context,
		[CAUSE_MAYBE_RESET] = maybe_reset,
		[CAUSE_STALE] = stale,
		[CAUSE_NULL] = null,
		[CAUSE_NEVER_CREATED] = never_created,
		[CAUSE_NEVER_MAPPED] = never_mapped,
		[CAUSE_INHERITED] = inherited,
		[CAUSE_WRONG_TYPE] = wrong_type,
		[CAUSE_OTHER_OWNER] = other_owner,
		[CAUSE_OTHER_CONTEXT] = other_context,
		[CAUSE_IMPORTED_POOL] = imported_pool,
		[CAUSE_WRONG_FUNCTION] = wrong_function,
		[CAUSE_WRONG_ADDRESS] = wrong_address,
		[CAUSE_WRONG_SIZE] = wrong_size,
		[CAUSE_IN_CALL] = in_call,
		[CAUSE_HAS_DEPENDANT] = has_dependant,
		[CAUSE_HAS_IMPORTER] = has_importer,
		[CAUSE_UNEXPORTABLE] = unexportable,
	};

	text_add(text, "%s on ", misuse->call->function->name);
	writers[misuse->verdict->cause](text, misuse);
}

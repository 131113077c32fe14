/* Turns a verdict into a finding. */
#include "check/account.h"
#include "check/state.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static const char *const reasons[CAUSE_COUNT] = {
	[CAUSE_DEAD_EXPORT] = "exporter-gone",
	[CAUSE_DEAD_CONTEXT] = "owner-gone",
	[CAUSE_MAYBE_RESET] = "owner-gone",
	[CAUSE_NULL] = "null",
	[CAUSE_NEVER_CREATED] = "never-created",
	[CAUSE_NEVER_MAPPED] = "never-created",
	[CAUSE_INHERITED] = "inherited",
	[CAUSE_WRONG_TYPE] = "wrong-type",
	[CAUSE_OTHER_OWNER] = "other-owner",
	[CAUSE_OTHER_CONTEXT] = "other-owner",
	[CAUSE_IMPORTED_POOL] = "other-process",
	[CAUSE_WRONG_FUNCTION] = "wrong-function",
	[CAUSE_WRONG_ADDRESS] = "wrong-address",
	[CAUSE_WRONG_SIZE] = "wrong-size",
	[CAUSE_IN_CALL] = "in-call",
	[CAUSE_HAS_DEPENDANT] = "dependant",
	[CAUSE_HAS_IMPORTER] = "importer",
};

static const char *reason_of(const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;

	if (misuse->elsewhere)
		return "other-process";
	if (verdict->cause == CAUSE_SOURCE_GONE)
		return handle_has(verdict->handle, TRAIT_IMPORTED) ? "exporter-gone"
								   : "memory-gone";
	if (verdict->cause == CAUSE_RELEASED && verdict->handle->state == HANDLE_ENDED)
		return "owner-gone";
	if (verdict->cause == CAUSE_NEVER_MAPPED && verdict->kind == KIND_WRONG_RELEASE)
		return "not-mapped";
	return reasons[verdict->cause];
}

/* One user's report must not show another's process. */
static bool same_party(const struct process *a, const struct process *b)
{
	const struct process_event *first = &a->identity, *second = &b->identity;

	return a->host == b->host && first->has_uid == second->has_uid &&
	       first->uid == second->uid && first->privileged == second->privileged &&
	       (!first->job || !second->job || strcmp(first->job, second->job) == 0);
}

static const struct handle *find_elsewhere(const struct process *process,
					   const struct verdict *verdict)
{
	struct process *other;

	if (verdict->cause != CAUSE_NEVER_CREATED)
		return NULL;
	DL_FOREACH(process->checker->running, other) {
		const struct handle *handle;

		if (other == process || !same_party(process, other))
			continue;
		handle = store_find(other, verdict->value, type_family(first_type(verdict->types)));
		if (handle && handle_is_held(handle))
			return handle;
	}
	return NULL;
}

static void gather_history(struct history *history, const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;
	const struct process *process = misuse->process;

	history_add_related(history, verdict->handle);
	history_add_handle(history, verdict->other);
	history_add_handle(history, misuse->elsewhere);
	if (verdict->rival.serial)
		history_add(history, &verdict->rival, "still in use", "this call had not returned");
	if (verdict->cause == CAUSE_MAYBE_RESET)
		history_add(history, &process->last_reset, "reset", "a context, perhaps its own");
	if (verdict->cause == CAUSE_DEAD_EXPORT)
		history_add_end(history, verdict->handle->process);
	if (verdict->cause == CAUSE_INHERITED && process->parent)
		history_add_event(history, process->parent, process->forked_at, process->fork_time,
				  "fork", "forked");
	if (verdict->handle && verdict->handle->made.serial < process->restored_at)
		history_add_milestones(history, process);
}

static uint64_t serial_of(const struct handle *handle)
{
	const struct note *end = handle ? handle_note(handle, NOTE_END) : NULL;

	return end ? end->mark.serial : handle ? handle->made.serial : 0;
}

/* Equal for a fault that the same thread repeats at the same place. */
static uint64_t wording_key(const struct misuse *misuse)
{
	const struct verdict *verdict = misuse->verdict;
	const struct mark *call = misuse->call;
	const uint64_t parts[] = {
		call->who->process->started_at,
		(uint64_t)call->who->tid << 32 | call->function->id << 16 | verdict->cause << 8 |
			verdict->kind,
		call->stack ? call->stack->call_site : 0,
		verdict->value,
		verdict->given,
		verdict->rival.serial,
		serial_of(verdict->handle),
		serial_of(verdict->other),
		serial_of(misuse->elsewhere),
	};
	uint64_t key = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		key = ((key ^ key >> 29) + parts[i]) * 0x9e3779b97f4a7c15ULL;
	return key;
}

static const struct wording *wording_of(struct checker *checker, const struct misuse *misuse)
{
	uint64_t key = wording_key(misuse);
	struct wording *wording = &checker->wordings[index_hash(key) % WORDING_CACHE_SIZE];
	struct text text;

	if (wording->message && wording->key == key)
		return wording;
	free(wording->message);
	free(wording->hint);
	wording->key = key;
	text_start(&text);
	misuse_message(&text, misuse);
	wording->message = must_strdup(text.data);
	text_start(&text);
	misuse_hint(&text, misuse);
	wording->hint = must_strdup(text.data);
	return wording;
}

void verdict_report(struct process *process, const struct mark *call, const struct verdict *verdict)
{
	struct misuse misuse = { process, call, verdict, find_elsewhere(process, verdict) };
	const struct wording *wording = wording_of(process->checker, &misuse);
	struct history history = { .left_out = call->serial };
	struct finding finding = {
		.kind = verdict->kind,
		.warning = verdict->warning,
		.likely = verdict->likely,
		.time = call->time,
		.library = api_library_name(call->function->library),
		.fn = call->function->name,
		.has_handle = true,
		.handle = verdict->value,
		.reason = reason_of(&misuse),
		.message = wording->message,
		.hint = wording->hint,
		.stack = call->stack,
	};

	gather_history(&history, &misuse);
	finding.history = history_sorted(&history);
	mark_actor(call, &finding.actor);
	finding_send(process, &finding, call);
	history_free(&history);
}

static bool is_remembered(const struct process *process, const struct finding *finding)
{
	for (size_t i = 0; i < RECENT_FINDINGS; i++) {
		const struct past_finding *past = &process->findings[i];

		if (past->message && past->kind == finding->kind &&
		    past->handle == finding->handle && strcmp(past->message, finding->message) == 0)
			return true;
	}
	return false;
}

/* The first findings are the likeliest causes, so half of the places keep those. */
static void remember(struct process *process, const struct finding *finding,
		     const struct mark *call)
{
	const size_t half = RECENT_FINDINGS / 2;
	uint64_t count = process->finding_count++;
	struct past_finding *past = &process->findings[count < half ? count : half + count % half];

	mark_clear(&past->mark);
	free(past->fn);
	free(past->message);
	*past = (struct past_finding){
		.mark = mark_copy(call),
		.kind = finding->kind,
		.warning = finding->warning,
		.has_handle = finding->has_handle,
		.handle = finding->handle,
		.fn = must_strdup(finding->fn),
		.message = must_strdup(finding->message),
	};
}

void finding_send(struct process *process, const struct finding *finding, const struct mark *call)
{
	const struct finding_sink *sink = &process->checker->options.findings;

	if (call && !is_remembered(process, finding))
		remember(process, finding, call);
	if (sink->finding)
		sink->finding(sink->context, finding);
}

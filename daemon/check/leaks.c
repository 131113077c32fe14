/* At exit: the handles that were never released. */
#include "check/account.h"
#include "check/state.h"

static bool is_leaked(const struct handle *handle)
{
	const struct process *process = handle->process;

	if (!handle_is_held(handle) || handle_has(handle, TRAIT_BORROWED) ||
	    handle->flags & (HANDLE_STALE | HANDLE_MAYBE_STALE) || handle_may_be_gone(handle))
		return false;
	if (process->incomplete_libraries & 1U << handle_info(handle)->library)
		return false;
	return !handle->owner || handle->owner->state == HANDLE_LIVE ||
	       handle_note(handle, NOTE_FAILURE);
}

static void report(struct process *process, const struct handle *handle, uint64_t time,
		   bool exit_seen)
{
	const struct note *failure = handle_note(handle, NOTE_FAILURE);
	const struct handle_type_info *info = handle_info(handle);
	struct history history = { 0 };
	struct text message, hint;
	struct finding finding = {
		.kind = KIND_LEAK,
		.warning = true,
		.likely = !exit_seen,
		.time = time,
		.library = api_library_name(info->library),
		.fn = handle->made.function->name,
		.has_handle = true,
		.handle = handle->value,
		.message = message.data,
		.hint = hint.data,
		.stack = handle->made.stack,
	};

	text_start(&message);
	text_start(&hint);
	text_add_handle(&message, handle);
	text_add(&message, ", from %s, was never %s", finding.fn, info->ended);
	if (failure && failure->mark.function->flags & FUNCTION_RELEASES) {
		finding.reason = "failed-release";
		text_add(&message, ": %s failed with ", failure->mark.function->name);
		text_add_error(&message, failure->mark.function, failure->ret);
		text_add(&hint, "check the result of %s: when it fails, nothing is released.",
			 failure->mark.function->name);
	} else {
		text_add(&hint, "call %s on it%s.", info->releaser,
			 handle->count > 1 ? ", once for each time that it was returned" : "");
	}
	history_add_handle(&history, handle);
	finding.history = history_sorted(&history);
	process_actor(process, &finding.actor);
	finding.actor.tid = handle->made.who->tid;
	finding.actor.thread = handle->made.who->name;
	finding_send(process, &finding, NULL);
	history_free(&history);
}

void leaks_report(struct process *process, uint64_t time, bool exit_seen)
{
	struct handle_list list;

	if (!process->checker->options.leaks)
		return;
	list = store_list(process);
	for (size_t i = 0; i < list.count; i++)
		if (is_leaked(list.handles[i]))
			report(process, list.handles[i], time, exit_seen);
	handle_list_free(&list);
}

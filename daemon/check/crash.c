/* The account of a fatal signal: what was going on, and what the fault address belonged to. */
#include "check/account.h"
#include "check/state.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <utlist.h>

#define MAX_THREADS_SHOWN 256
#define OBJECT_REACH      256 /* how far into an object a field is taken to lie */
#define NULL_PAGE_SIZE    4096
#define MODULE_REACH      (16ULL << 20)

struct account {
	struct process *process;
	const struct event *event;
	const struct thread *thread; /* NULL if it never made a watched call */
	const struct mark *call;     /* that it was in, or NULL */
	const struct handle *handle; /* that the address belongs to, or NULL */
	bool of_old_process;
	struct text message, hint;
	struct history history, in_flight, recent, failed, earlier;
};

static const char *signal_name(int signal)
{
	static const char *const names[] = {
		[SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
		[SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE",   [SIGSEGV] = "SIGSEGV",
		[SIGSYS] = "SIGSYS", [SIGQUIT] = "SIGQUIT",
	};

	return signal > 0 && (size_t)signal < ARRAY_SIZE(names) ? names[signal] : NULL;
}

static const struct mark *innermost_call(const struct account *account)
{
	const struct thread *thread = account->thread;
	const struct past_call *unwatched = thread ? thread_unwatched_call(thread) : NULL;

	if (unwatched && account->event->crash.in_last_call)
		return &unwatched->mark;
	if (thread && thread->depth && !thread->calls[thread->depth - 1].overtaken)
		return &thread->calls[thread->depth - 1].mark;
	return NULL;
}

static void gather_thread(struct account *account, const struct thread *thread)
{
	uint64_t count = thread->recent_count;
	const struct past_call *unwatched = thread_unwatched_call(thread);

	history_add_in_flight(&account->in_flight, thread);
	if (unwatched && account->call == &unwatched->mark) {
		history_add_call(&account->in_flight, unwatched, "entered");
		count--;
	}
	for (uint64_t i = thread->recent_count > RECENT_CALLS ? thread->recent_count - RECENT_CALLS
							      : 0;
	     i < count; i++)
		history_add_call(&account->recent, &thread->recent[i % RECENT_CALLS], "called");
}

static void gather_past(struct account *account, const struct process *process)
{
	for (size_t i = 0; i < RECENT_FAILURES; i++)
		if (process->failures[i].mark.serial)
			history_add_call(&account->failed, &process->failures[i], "failed");
	for (size_t i = 0; i < RECENT_FINDINGS; i++) {
		const struct past_finding *past = &process->findings[i];
		struct step *step;

		if (!past->message)
			continue;
		step = history_add(&account->earlier, &past->mark, finding_kind_name(past->kind),
				   NULL);
		step->fn = past->fn;
		step->detail = past->message;
		step->has_handle = past->has_handle;
		step->handle = past->handle;
	}
}

static void gather(struct account *account)
{
	const struct thread *thread;
	size_t shown = 0;

	if (account->thread)
		gather_thread(account, account->thread);
	DL_FOREACH(account->process->threads, thread)
		if (thread != account->thread && (thread->depth || shown++ < MAX_THREADS_SHOWN))
			gather_thread(account, thread);
	gather_past(account, account->process);
}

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

static void tell_handle(struct account *account, uint64_t address)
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

static void tell_old_address(struct account *account, uint64_t address)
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

static void tell_address(struct account *account)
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

static void tell_place(struct account *account)
{
	const struct crash_event *crash = &account->event->crash;
	const char *module = mark_module(&(struct mark){ .stack = crash->stack });
	struct text *text = &account->message;

	if (signal_name(crash->signal))
		text_add(text, "%s", signal_name(crash->signal));
	else
		text_add(text, "signal %d", crash->signal);
	if (module)
		text_add(text, " in %.96s", module);
	if (account->event->tid)
		text_add(text, " on thread %d", account->event->tid);
	if (account->call)
		text_add(text, ", inside %s", account->call->function->name);
	else if (account->in_flight.count)
		text_add(text, ", which was in no watched call");
	else
		text_add(text, "; no watched call was in flight");
}

static const struct past_finding *likeliest_cause(const struct process *process)
{
	const struct past_finding *cause = NULL;

	for (size_t i = 0; i < RECENT_FINDINGS; i++) {
		const struct past_finding *past = &process->findings[i];

		if (past->message && (!cause || (past->warning == cause->warning
							 ? past->mark.serial > cause->mark.serial
							 : cause->warning)))
			cause = past;
	}
	return cause;
}

static bool changes_gdr_list(const struct call *call)
{
	const struct api_effects *effects = call->mark.function->effects;

	return !call->overtaken && call->used[0] &&
	       ((effects->verb == VERB_CREATE && effects->type == GDR_PIN) ||
		(effects->verb == VERB_RELEASE && effects->types == ONLY(GDR_PIN)));
}

static bool two_threads_pin(const struct process *process)
{
	const struct handle *connection = NULL;
	const struct thread *thread;

	DL_FOREACH(process->threads, thread) {
		const struct call *call = thread->depth ? &thread->calls[thread->depth - 1] : NULL;

		if (!call || !changes_gdr_list(call))
			continue;
		if (call->used[0] == connection)
			return true;
		connection = call->used[0];
	}
	return false;
}

static void tell_cause(struct account *account)
{
	const struct process *process = account->process;
	const struct past_finding *cause = likeliest_cause(process);
	struct text *hint = &account->hint;

	if (cause)
		text_add(&account->message, "; it follows the %s in %s",
			 finding_kind_name(cause->kind), cause->fn);
	else
		text_add(&account->message, "; no handle misuse was seen");
	if (account->of_old_process)
		text_add(hint, "a pointer from the old process was kept in the records and used "
			       "here. Save what it points to, not its value.");
	else if (cause)
		text_add(hint, "start with the earlier %s: %s.", finding_kind_name(cause->kind),
			 cause->message);
	else if (account->handle && account->handle->state != HANDLE_LIVE)
		text_add(hint,
			 "the program went on using this %s after its release, outside any "
			 "watched call.",
			 handle_info(account->handle)->name);
	else if (two_threads_pin(process))
		text_add(hint,
			 "two threads were pinning or unpinning on one gdr_t. libgdrapi takes "
			 "no locks: put one around these calls.");
	else if (account->call)
		text_add(hint, "the watched calls kept to the library's rules, as far as they were "
			       "seen. That does not show where the fault is: the calls in flight "
			       "and each thread's last calls are what a bug report needs.");
	else
		text_add(hint, "the fault is outside the watched calls, so start from the stack.");
	if (!cause && !process->identity.complete)
		text_add(hint, " Part of this process's history was not seen.");
}

void crash_report(struct process *process, const struct event *event)
{
	struct thread *thread = thread_find(process, event->tid);
	struct account account = { .process = process, .event = event, .thread = thread };
	struct crash_detail detail = { .event = &event->crash };
	struct finding finding = { .kind = KIND_CRASH,
				   .time = event->time,
				   .message = account.message.data,
				   .hint = account.hint.data,
				   .stack = event->crash.stack,
				   .crash = &detail };

	process->crashed = true;
	if (thread)
		call_crashed(thread, event->crash.in_last_call);
	checkpoint_tick(process, UINT64_MAX);
	account.call = innermost_call(&account);
	gather(&account);
	tell_place(&account);
	tell_address(&account);
	tell_cause(&account);
	if (process->restored_at || process->checkpoint.state > CUDA_RUNNING)
		history_add_milestones(&account.history, process);
	if (account.call) {
		finding.library = api_library_name(account.call->function->library);
		finding.fn = account.call->function->name;
	}
	finding.has_handle = account.handle;
	finding.handle = account.handle ? account.handle->value : 0;
	finding.history = history_sorted(&account.history);
	detail.in_flight = history_as_added(&account.in_flight);
	detail.recent = history_as_added(&account.recent);
	detail.failed = history_sorted(&account.failed);
	detail.earlier = history_sorted(&account.earlier);
	process_actor(process, &finding.actor);
	finding.actor.tid = event->tid;
	finding.actor.thread = thread ? thread->who->name : NULL;
	finding_send(process, &finding, NULL);
	history_free(&account.history);
	history_free(&account.in_flight);
	history_free(&account.recent);
	history_free(&account.failed);
	history_free(&account.earlier);
}

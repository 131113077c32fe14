/* The account of a fatal signal: what was going on, and what the fault address belonged to. */
#include "check/crash.h"
#include "check/state.h"

#include <signal.h>
#include <string.h>
#include <utlist.h>

#define MAX_THREADS_SHOWN 256

static const char *signal_name(int signal)
{
	static const char *const names[] = {
		[SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
		[SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE",   [SIGSEGV] = "SIGSEGV",
		[SIGSYS] = "SIGSYS", [SIGQUIT] = "SIGQUIT",
	};

	return signal > 0 && (size_t)signal < ARRAY_SIZE(names) ? names[signal] : NULL;
}

/* Whether the crash is below the place that the call was made from, and by way of its library. */
static bool is_on_stack(const struct crash_account *account, const struct past_call *call)
{
	const struct frame *crash, *caller;
	size_t count = stack_frames(account->event->crash.stack, &crash);
	bool in_library = false;
	const char *library;

	if (!call->mark.serial || !stack_frames(call->mark.stack, &caller))
		return false;
	while (caller->python &&
	       caller + 1 < call->mark.stack->frames + call->mark.stack->frame_count)
		caller++;
	library = api_library_name(call->mark.function->library);
	for (size_t i = 0; i < count; i++) {
		const char *module = crash[i].module;

		if (in_library && crash[i].address && crash[i].address == caller->address)
			return true;
		in_library |= module && (strstr(module, library) || strstr(module, "-fi.so"));
	}
	return false;
}

static void add_unreturned(struct crash_account *account, struct past_call call)
{
	call.has_ret = false;
	history_add_call(&account->in_flight, &call, "entered");
}

/* An exit probe fires a little before the return, and some returns have none. */
static const struct past_call *unreturned_last_call(const struct crash_account *account)
{
	const struct thread *thread = account->thread;
	const struct past_call *last = &thread->recent[(thread->recent_count - 1) % RECENT_CALLS];

	if (thread->depth && thread->calls[thread->depth - 1].mark.serial > last->mark.serial)
		return NULL;
	if ((last->return_unwatched && account->event->crash.in_last_call) ||
	    is_on_stack(account, last))
		return last;
	return NULL;
}

static void gather_recent(struct crash_account *account, const struct thread *thread,
			  const struct past_call *left_out)
{
	uint64_t end = thread->recent_count;

	for (uint64_t i = end > RECENT_CALLS ? end - RECENT_CALLS : 0; i < end; i++)
		if (&thread->recent[i % RECENT_CALLS] != left_out)
			history_add_call(&account->recent, &thread->recent[i % RECENT_CALLS],
					 "called");
}

static void gather_crashed_thread(struct crash_account *account)
{
	const struct thread *thread = account->thread;
	const struct past_call *last = unreturned_last_call(account);

	if (is_on_stack(account, &thread->outer)) {
		add_unreturned(account, thread->outer);
		account->call = &thread->outer.mark;
	}
	history_add_in_flight(&account->in_flight, thread);
	if (thread->depth && !thread->calls[thread->depth - 1].overtaken)
		account->call = &thread->calls[thread->depth - 1].mark;
	if (last) {
		add_unreturned(account, *last);
		account->call = &last->mark;
	}
	gather_recent(account, thread, last);
}

static void gather_past(struct crash_account *account, const struct process *process)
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

static void gather(struct crash_account *account)
{
	const struct thread *thread;
	size_t shown = 0;

	if (account->thread)
		gather_crashed_thread(account);
	DL_FOREACH(account->process->threads, thread) {
		if (thread == account->thread || (!thread->depth && shown++ >= MAX_THREADS_SHOWN))
			continue;
		history_add_in_flight(&account->in_flight, thread);
		gather_recent(account, thread, NULL);
	}
	gather_past(account, account->process);
}

static void tell_place(struct crash_account *account)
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

static void tell_cause(struct crash_account *account)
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
	struct crash_account account = { .process = process, .event = event, .thread = thread };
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
	gather(&account);
	tell_place(&account);
	crash_tell_address(&account);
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

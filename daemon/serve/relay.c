#include "serve/relay.h"

#include "base/clock.h"

#include <errno.h>
#include <utlist.h>

#define RECHECK_BATCH 32

/* One client's claim on one process. */
struct interest {
	struct subscriber *subscriber;
	struct followed *process;
	bool reading;                 /* under --all, only once the process has a watched library */
	struct interest *prev, *next; /* of the process */
	struct interest *own_prev, *own_next; /* of the subscriber */
};

struct history {
	const struct interest *interest;
	uint64_t now;
	bool introduced;
};

static struct interest *find_interest(const struct followed *process,
				      const struct subscriber *subscriber)
{
	struct interest *interest = NULL;

	if (process)
		DL_SEARCH_SCALAR(process->interests, interest, subscriber, subscriber);
	return interest;
}

static struct interest *add_interest(struct subscriber *subscriber, struct followed *process)
{
	struct interest *interest = must_calloc(1, sizeof(*interest));

	interest->subscriber = subscriber;
	interest->process = process;
	interest->reading = subscriber->request->type != REQUEST_TRACE_ALL;
	DL_APPEND(process->interests, interest);
	DL_APPEND2(subscriber->interests, interest, own_prev, own_next);
	subscriber->process_count++;
	return interest;
}

static void remove_interest(struct relay *relay, struct interest *interest)
{
	struct subscriber *subscriber = interest->subscriber;

	relay->has_orphans |= interest->process->on_request;
	DL_DELETE(interest->process->interests, interest);
	DL_DELETE2(subscriber->interests, interest, own_prev, own_next);
	free(interest);
	if (--subscriber->process_count == 0 && subscriber->ends_when_empty) {
		feed_flush(&subscriber->feed);
		reply_end(subscriber->feed.reply);
	}
}

static void revoke_interest(struct relay *relay, struct interest *interest)
{
	struct feed *feed = &interest->subscriber->feed;
	struct event loss = {
		.type = EVENT_LOSS,
		.pid = interest->process->pid,
		.time = relay->latest,
		.host = feed->host,
		.loss.reason = "the process became privileged or not dumpable, so only root may "
			       "trace it",
	};

	if (interest->reading)
		feed_event(feed, &loss);
	remove_interest(relay, interest);
}

static void forget(struct relay *relay, struct followed *process)
{
	struct interest *interest, *next;

	if (!process)
		return;
	DL_FOREACH_SAFE(process->interests, interest, next)
		remove_interest(relay, interest);
	roster_remove(&relay->roster, process);
}

/* The process and its libraries are announced as if the client had attached by itself. */
static void send_history_event(void *context, const struct event *event)
{
	struct history *history = context;
	const struct followed *process = history->interest->process;
	struct feed *feed = &history->interest->subscriber->feed;
	struct event library = *event;

	if (event->pid != process->pid || event->type == EVENT_LIBRARY)
		return;
	if (history->introduced || event->type != EVENT_PROCESS) {
		feed_past_event(feed, event, history->now);
		return;
	}
	history->introduced = true;
	feed_event(feed, event);
	library.type = EVENT_LIBRARY;
	for (size_t i = 0; i < process->library_count; i++) {
		library.library = process->libraries[i];
		feed_event(feed, &library);
	}
}

static void start_reading(struct relay *relay, struct interest *interest)
{
	struct history history = { .interest = interest, .now = utc_ns() };
	struct event_sink sink = { send_history_event, &history };

	interest->reading = true;
	checker_export(relay->checker, interest->subscriber->feed.host, &interest->process->pid, 1,
		       &sink);
}

/* The probe's word on the user holds even if /proc now tells of another program or process. */
static bool wants(const struct subscriber *subscriber, const struct followed *process)
{
	const struct request *request = subscriber->request;
	const struct peer *peer = subscriber->peer;
	bool all = request->type == REQUEST_TRACE_ALL;
	enum access access = ACCESS_GONE;
	bool inside = all;
	struct proc proc;

	if (!all && request->type != REQUEST_TRACE_CGROUP)
		return false;
	if (!peer->admin && (process->privileged || !process->has_uid || process->uid != peer->uid))
		return false;
	if (proc_open(&proc, process->pid)) {
		access = peer_access(peer, &proc);
		inside = all || proc_in_cgroup(&proc, request->cgroup);
		proc_close(&proc);
	}
	if (access == ACCESS_GONE)
		return inside && !peer->confined && !peer->pid_depth && (peer->admin || peer->uid);
	return inside && access == ACCESS_GRANTED;
}

/* `event` starts a program, so a client that joins here has missed nothing. */
static void offer(struct relay *relay, struct followed *process, const struct event *event)
{
	struct event introduction = *event;
	struct subscriber *subscriber;

	introduction.type = EVENT_PROCESS;
	DL_FOREACH(relay->subscribers, subscriber)
		if (!find_interest(process, subscriber) && wants(subscriber, process) &&
		    add_interest(subscriber, process)->reading)
			feed_event(&subscriber->feed, &introduction);
}

static struct followed *begin_process(struct relay *relay, const struct event *event)
{
	struct followed *process, *parent;
	struct interest *interest;

	forget(relay, roster_find(&relay->roster, event->pid));
	parent = event->type == EVENT_FORK ? roster_find(&relay->roster, event->fork.parent) : NULL;
	process = roster_add(&relay->roster, event->pid);
	if (parent) {
		followed_inherit(process, parent);
		DL_FOREACH(parent->interests, interest)
			add_interest(interest->subscriber, process)->reading = interest->reading;
	} else if (relay->joining && relay->joined->pid == event->pid) {
		process->on_request = true;
		/* It still lives, so this event is not of a later process with its PID. */
		if (proc_alive(relay->joined))
			add_interest(relay->joining, process);
	}
	relay->has_orphans |= process->on_request && !process->interests;
	return process;
}

static void deliver(struct relay *relay, struct interest *interest, const struct event *event)
{
	struct subscriber *subscriber = interest->subscriber;
	struct event shown;

	if (interest->process->privileged && !subscriber->peer->admin) {
		revoke_interest(relay, interest);
		return;
	}
	if (!interest->reading)
		return;
	/* Whoever checkpoints the process may be another user, whose stack is not the client's. */
	if (event->type == EVENT_CHECKPOINT && !subscriber->peer->admin &&
	    !relay_has(relay, subscriber, event->checkpoint.caller)) {
		shown = *event;
		shown.checkpoint.stack = NULL;
		event = &shown;
	}
	feed_event(&subscriber->feed, event);
}

void relay_event(struct relay *relay, const struct event *event)
{
	struct interest *interest, *next;
	struct subscriber *subscriber;
	struct followed *process;

	relay->latest = event->time;
	if (!event->pid) {
		DL_FOREACH(relay->subscribers, subscriber)
			feed_event(&subscriber->feed, event);
		return;
	}
	process = event->type == EVENT_PROCESS || event->type == EVENT_FORK
			  ? begin_process(relay, event)
			  : roster_find(&relay->roster, event->pid);
	if (!process)
		return;
	if (event->type == EVENT_LIBRARY)
		DL_FOREACH(process->interests, interest)
			if (!interest->reading)
				start_reading(relay, interest);
	followed_update(process, event);
	DL_FOREACH_SAFE(process->interests, interest, next)
		deliver(relay, interest, event);
	if (event->type == EVENT_PROCESS || event->type == EVENT_EXEC)
		offer(relay, process, event);
	if (event->type == EVENT_EXIT)
		forget(relay, process);
}

void relay_catch_up(struct relay *relay)
{
	uint64_t now = utc_ns();

	while (tracer_poll(relay->tracer) && relay->latest < now)
		continue;
}

struct followed *relay_find_orphan(struct relay *relay)
{
	struct followed *process = relay->has_orphans ? relay->roster.processes : NULL;

	while (process && (process->interests || !process->on_request))
		process = process->hh.next;
	relay->has_orphans = process;
	return process;
}

void relay_free(struct relay *relay)
{
	while (relay->roster.processes)
		forget(relay, relay->roster.processes);
}

void relay_subscribe(struct relay *relay, struct subscriber *subscriber)
{
	DL_APPEND(relay->subscribers, subscriber);
}

void relay_unsubscribe(struct relay *relay, struct subscriber *subscriber)
{
	struct interest *interest, *next;

	subscriber->ends_when_empty = false;
	DL_FOREACH_SAFE2(subscriber->interests, interest, next, own_next)
	remove_interest(relay, interest);
	DL_DELETE(relay->subscribers, subscriber);
}

bool relay_has(const struct relay *relay, const struct subscriber *subscriber, int32_t pid)
{
	return find_interest(roster_find(&relay->roster, pid), subscriber);
}

static int follow(struct relay *relay, struct subscriber *subscriber, const struct proc *proc,
		  unsigned flags)
{
	int error;

	relay->joining = subscriber;
	relay->joined = proc;
	error = tracer_follow(relay->tracer, proc->pid, flags);
	relay_catch_up(relay);
	relay->joining = NULL;
	relay->joined = NULL;
	return error;
}

int relay_join(struct relay *relay, struct subscriber *subscriber, const struct proc *proc,
	       unsigned follow_flags)
{
	struct followed *process;
	struct interest *interest;
	int error = 0;

	/* From here on, what the roster has under this PID is no earlier process or program. */
	relay_catch_up(relay);
	if (!proc_alive(proc))
		return -ESRCH;
	if (!roster_find(&relay->roster, proc->pid))
		error = follow(relay, subscriber, proc, follow_flags);
	if (error || relay_has(relay, subscriber, proc->pid))
		return error;
	process = roster_find(&relay->roster, proc->pid);
	/* If it ended as it was being followed, the client has had what there was. */
	if (!process || !proc_alive(proc))
		return 0;
	if (process->privileged && !subscriber->peer->admin)
		return -EPERM;
	interest = add_interest(subscriber, process);
	if (interest->reading || process->library_count)
		start_reading(relay, interest);
	return 0;
}

void relay_recheck(struct relay *relay, struct subscriber *subscriber)
{
	size_t count = subscriber->process_count;

	for (size_t i = 0; i < count && i < RECHECK_BATCH && subscriber->interests; i++) {
		struct interest *interest = subscriber->interests;
		int32_t pid = interest->process->pid;
		enum access access = ACCESS_GONE;
		struct proc proc;

		DL_DELETE2(subscriber->interests, interest, own_prev, own_next);
		DL_APPEND2(subscriber->interests, interest, own_prev, own_next);
		if (proc_open(&proc, pid))
			access = peer_access(subscriber->peer, &proc);
		proc_close(&proc);
		if (access == ACCESS_GRANTED || access == ACCESS_GONE)
			continue;
		/* The client's own process may have ended since, and left its PID to this one. */
		relay_catch_up(relay);
		interest = find_interest(roster_find(&relay->roster, pid), subscriber);
		if (interest)
			revoke_interest(relay, interest);
	}
}

/* The path of each event and each finding. */
#include "session/state.h"

#include "base/clock.h"
#include "record/hash.h"
#include "record/reader.h"
#include "report/text.h"

/* The process of a crash or leak is gone, and stopping one in a checkpoint would ruin it. */
static bool can_stop(const struct finding *finding)
{
	return !finding->warning && finding->kind != KIND_CRASH && finding->kind != KIND_LEAK &&
	       finding->kind != KIND_CHECKPOINT_BLOCKER &&
	       finding->kind != KIND_TOGGLE_AFTER_RESTORE;
}

static enum finding_stop stop_process(struct session *session, const struct finding *finding)
{
	const struct session_options *options = &session->options;
	struct buffer text = { 0 };
	enum stop_result result;
	enum finding_stop stop;

	if (!options->stop || session->closing || !can_stop(finding))
		return FINDING_NOT_STOPPED;
	result = options->stop(options->tracer, finding->actor.pid, finding->actor.tid);
	if (result < STOP_AFTER_CALL) {
		say("could not stop process %d at its %s; it may have ended", finding->actor.pid,
		    finding_kind_name(finding->kind));
		return FINDING_NOT_STOPPED;
	}
	stop = result == STOP_BEFORE_CALL ? FINDING_STOPPED_BEFORE_CALL
					  : FINDING_STOPPED_AFTER_CALL;
	/* The user must learn why the job stands still, wherever the report goes. */
	if (options->json || options->output) {
		text_stop(&text, finding->actor.pid, stop);
		say("%s: %s", finding_kind_name(finding->kind), buffer_text(&text));
		buffer_free(&text);
	}
	return stop;
}

/* An earlier run's verdicts can fall due later, as its leaks do at the end. */
static bool is_of_the_past(const struct session *session, const struct actor *actor)
{
	return session->in_past ||
	       hash_counts_get(&session->past_processes, hash_process(actor->host, actor->pid));
}

static void leave_the_past(struct session *session, const struct event *event)
{
	uint64_t key;

	if (!session->past_processes.entries)
		return;
	key = hash_process(event->host, event->pid);
	if (hash_counts_get(&session->past_processes, key))
		*hash_counts_at(&session->past_processes, key) = 0;
}

static bool rests_on_a_missing_call(const struct finding *finding)
{
	return finding->kind == KIND_LEAK ||
	       (finding->reason && strcmp(finding->reason, "never-created") == 0);
}

void session_finding(void *context, const struct finding *found)
{
	struct session *session = context;
	const struct finding_sink *observer = &session->options.finding_observer;
	struct finding finding = *found;
	enum finding_stop stop;

	if (is_of_the_past(session, &finding.actor))
		return;
	if (session->options.error_kinds & 1U << finding.kind)
		finding.warning = false;
	finding.likely |= session->damaged && rests_on_a_missing_call(&finding);
	if (suppressions_match(session->suppressions, &finding)) {
		session->summary.suppressed++;
		return;
	}
	if (!repeats_admit(session->repeats, &finding)) {
		session->summary.repeats++;
		return;
	}
	session->summary.findings++;
	session->summary.errors += !finding.warning;
	stop = stop_process(session, &finding);
	if (session->printer)
		printer_finding(session->printer, &finding, stop);
	if (observer->finding)
		observer->finding(observer->context, &finding);
}

void session_suspect(void *context, int32_t pid, uint64_t handle, uint64_t size, bool released)
{
	const struct session *session = context;

	if (!session->closing && !session->in_past)
		session->options.suspect(session->options.tracer, pid, handle, size, released);
}

static struct cluster *start_cluster(struct session *session)
{
	struct cluster_options options = {
		.api = session->options.api,
		.findings = { session_finding, session },
		.live = !session->options.offline,
		.skew_ns = session->options.skew_ns,
	};

	return cluster_new(&options);
}

static void check(struct session *session, const struct event *event)
{
	const struct event_sink *observer = &session->options.event_observer;

	if (observer->event)
		observer->event(observer->context, event);
	checker_event(session->checker, event);
	if (!session->cluster)
		session->cluster = start_cluster(session);
	cluster_event(session->cluster, event);
	repeats_event(session->repeats, event);
}

static void count(struct session *session, const struct event *event)
{
	if (event->type == EVENT_CALL || event->type == EVENT_ENTER)
		session->summary.calls += !event->call.inner;
	else if (event->type == EVENT_LOSS)
		session->summary.lost += event->loss.count;
	else if (event->type == EVENT_LIBRARY)
		session->libraries += !event->library.unloaded;
}

static void record(struct session *session, const struct event *event)
{
	if (event->type != EVENT_TICK || checker_wants_tick(session->checker))
		record_write(session->recorder, event);
	if (event->type == EVENT_TICK)
		record_writer_tick(session->recorder);
}

static void take(struct session *session, const struct event *event)
{
	count(session, event);
	if (session->recorder)
		record(session, event);
	if (session->printer)
		printer_event(session->printer, event);
	/* What these two bring about is the end of the earlier process with that PID. */
	if (event->type != EVENT_PROCESS && event->type != EVENT_FORK)
		leave_the_past(session, event);
	check(session, event);
	leave_the_past(session, event);
}

void session_event(void *context, const struct event *event)
{
	struct session *session = context;
	struct event restore;

	session->past_loaded = 0;
	if (session->restored &&
	    restored_match(session->restored, session->checker, event, &restore)) {
		take(session, &restore);
		if (event->type == EVENT_RESTORE)
			return;
	}
	take(session, event);
}

void session_past_event(void *context, const struct event *event)
{
	struct session *session = context;

	if (!session->past_loaded && !session->options.offline)
		session->past_loaded = utc_ns();
	if (session->recorder)
		record_write_past(session->recorder, event, session->past_loaded);
	*hash_counts_at(&session->past_processes, hash_process(event->host, event->pid)) = 1;
	session->in_past = true;
	check(session, event);
	session->in_past = false;
}

bool session_has_output(const struct session *session)
{
	return !session->printer || !printer_failed(session->printer) ||
	       (session->recorder && !record_writer_failed(session->recorder)) ||
	       session->options.finding_observer.finding;
}

static void replay_event(void *context, const struct event *event)
{
	struct session *session = context;

	session_event(session, event);
	session->unheard = !session_has_output(session);
}

int session_replay(struct session *session, const char *const *paths, size_t count)
{
	struct record_read_totals totals;
	struct record_read_options options = {
		.api = session->options.api,
		.sink = { replay_event, session },
		.past = { session_past_event, session },
		.other = session->options.other_line,
		.other_context = session->options.other_context,
		.stop = &session->unheard,
		.damaged = &session->damaged,
		.shared_progress = &session->progress,
	};
	int error;

	session->options.offline = true;
	error = record_read_files(&options, paths, count, &totals);
	session->summary.skipped += totals.skipped;
	session->summary.bad_lines += totals.bad_lines;
	session->read_nothing = error && totals.events == 0;
	return error;
}

struct checker *session_checker(struct session *session)
{
	return session->checker;
}

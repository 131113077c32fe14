#include "report/page/perfetto.h"

#include "record/hash.h"
#include "record/json_write.h"
#include "report/page/backdrop.h"
#include "report/page/series.h"
#include "report/text.h"

#include <inttypes.h>

#define FLUSH_BYTES (256 << 10)
#define NS_PER_DAY  (86400 * NS_PER_SECOND)
#define OPEN_CALLS  16
/* Above every real PID. Hosts repeat each other's numbers, and the format has no hosts. */
#define FIRST_SPARE_ID 5000000
#define TOTALS_ID      (FIRST_SPARE_ID - 1)

/* A thread, or with tid equal to pid also its process. */
struct track {
	uint64_t key;
	int32_t id;
	int32_t process_id;
	bool process_named;
	size_t depth;
	const struct api_function *open[OPEN_CALLS];
	UT_hash_handle hh;
	UT_hash_handle by_id;
};

struct perfetto {
	struct output *output;
	struct track *tracks;
	struct track *ids;
	int32_t spare_id;
	uint64_t origin; /* the midnight before the first time, so that viewers show the time of day
			  */
	uint64_t now;    /* since `origin` */
	uint64_t flows;
	struct checker_totals held;
	struct buffer scratch;
};

/* The caller adds fields, and then calls end_record(). */
static struct buffer *begin_record(struct perfetto *trace, const char *phase, const char *name,
				   const struct track *track, uint64_t at)
{
	struct buffer *out = &trace->output->text;

	buffer_printf(out, ",\n{\"ts\":%llu.%03llu", at / NS_PER_US, at % NS_PER_US);
	json_put_string(out, "ph", phase);
	json_put_string(out, "name", name);
	json_put_int(out, "pid", track ? track->process_id : TOTALS_ID);
	json_put_int(out, "tid", track ? track->id : TOTALS_ID);
	return out;
}

/* Closes `args` too, which each record has last. */
static void end_record(struct perfetto *trace)
{
	buffer_puts(&trace->output->text, "}}");
	if (trace->output->text.length >= FLUSH_BYTES)
		output_flush(trace->output);
}

static void put_name(struct perfetto *trace, const char *what, const struct track *track,
		     const char *name)
{
	struct buffer *out = begin_record(trace, "M", what, track, 0);

	json_open(out, "args", '{');
	json_put_string(out, "name", name);
	end_record(trace);
}

static struct buffer *empty_scratch(struct perfetto *trace)
{
	trace->scratch.length = 0;
	return &trace->scratch;
}

static struct track *find_track(struct perfetto *trace, const char *host, int32_t pid, int32_t tid)
{
	uint64_t key = hash_number(hash_number(hash_text(0, host), pid), tid);
	struct track *track, *holder;

	HASH_FIND(hh, trace->tracks, &key, sizeof(key), track);
	if (track)
		return track;
	HASH_FIND(by_id, trace->ids, &tid, sizeof(tid), holder);
	track = must_calloc(1, sizeof(*track));
	track->key = key;
	track->id = holder || tid <= 0 || tid >= TOTALS_ID ? trace->spare_id++ : tid;
	track->process_id = track->id;
	HASH_ADD(hh, trace->tracks, key, sizeof(key), track);
	HASH_ADD(by_id, trace->ids, id, sizeof(track->id), track);
	return track;
}

/* Names the process the first time, and again when `rename` says that there is a better name. */
static struct track *track_of(struct perfetto *trace, const struct actor *actor, bool rename)
{
	struct track *process = find_track(trace, actor->host, actor->pid, actor->pid);
	struct track *thread =
		actor->tid ? find_track(trace, actor->host, actor->pid, actor->tid) : process;

	thread->process_id = process->id;
	if (rename || !process->process_named) {
		text_process(empty_scratch(trace), actor);
		put_name(trace, "process_name", process, buffer_text(&trace->scratch));
		process->process_named = true;
	}
	if (actor->thread)
		put_name(trace, "thread_name", thread, actor->thread);
	return thread;
}

/* What has no time is placed now, and what precedes the origin at the origin. */
static uint64_t position_of(struct perfetto *trace, uint64_t time)
{
	if (!time)
		return trace->now;
	if (!trace->origin)
		trace->origin = time < NS_PER_DAY ? 1 : time - time % NS_PER_DAY;
	return time > trace->origin ? time - trace->origin : 0;
}

static void put_call_args(struct perfetto *trace, const struct call_event *call)
{
	struct buffer *out = &trace->output->text;
	const struct frame *frames;

	json_put_string(out, "cat", api_library_name(call->function->library));
	json_open(out, "args", '{');
	for (size_t i = 0; i < call->function->arg_count; i++) {
		const struct api_arg *arg = &call->function->args[i];

		if (!(call->known & 1U << i) || arg->flags & ARG_BLOCK)
			continue;
		if (arg->flags & ARG_DECIMAL)
			json_put_count(out, arg->name, call->args[i]);
		else
			json_put_hex(out, arg->name, call->args[i]);
	}
	if (call->has_ret && call->function->result == RESULT_POINTER)
		json_put_hex(out, "ret", call->ret);
	else if (call->has_ret)
		json_put_int(out, "ret", call->ret);
	if (stack_frames(call->stack, &frames)) {
		text_place(empty_scratch(trace), frames);
		json_put_string(out, "caller", buffer_text(&trace->scratch));
	}
	end_record(trace);
}

/* Slices must nest, so this also ends the inner calls whose return was never seen. */
static void put_return(struct perfetto *trace, struct track *track, const struct call_event *call)
{
	size_t depth = track->depth;

	while (depth && track->open[depth - 1] != call->function)
		depth--;
	if (!depth)
		return;
	for (; track->depth > depth; track->depth--) {
		const char *name = track->open[track->depth - 1]->name;

		json_open(begin_record(trace, "E", name, track, trace->now), "args", '{');
		end_record(trace);
	}
	track->depth--;
	begin_record(trace, "E", call->function->name, track, trace->now);
	put_call_args(trace, call);
}

static void put_call(struct perfetto *trace, struct track *track, const struct event *event)
{
	const struct api_function *function = event->call.function;

	if (event->type == EVENT_ENTER && track->depth < OPEN_CALLS) {
		track->open[track->depth++] = function;
		begin_record(trace, "B", function->name, track, trace->now);
	} else {
		json_put_int(begin_record(trace, "X", function->name, track, trace->now), "dur", 0);
	}
	put_call_args(trace, &event->call);
}

static void put_milestone(struct perfetto *trace, const struct actor *actor, const char *action,
			  const char *detail)
{
	struct track *track = actor->pid ? track_of(trace, actor, false) : NULL;
	struct buffer *out = begin_record(trace, "i", action, track, trace->now);

	json_put_string(out, "cat", "process");
	json_put_string(out, "s", "p");
	json_open(out, "args", '{');
	json_put_string(out, "detail", detail);
	end_record(trace);
}

void perfetto_event(struct perfetto *trace, const struct event *event)
{
	struct actor actor = { .host = event->host, .pid = event->pid, .tid = event->tid };
	const char *fn = NULL;
	const char *action = milestone_action(event, &fn);

	trace->now = event->time ? position_of(trace, event->time) : trace->now + NS_PER_US;
	if (action) {
		put_milestone(trace, &actor, action, fn);
	} else if (event->type == EVENT_LOSS) {
		put_milestone(trace, &actor, "events lost", event->loss.reason);
	} else if (event_starts_call(event)) {
		put_call(trace, track_of(trace, &actor, false), event);
	} else if (event->type == EVENT_RETURN && !event->call.inner) {
		put_return(trace, track_of(trace, &actor, false), &event->call);
	} else if (event->type == EVENT_THREAD) {
		actor.thread = event->thread.name;
		track_of(trace, &actor, false);
	} else if (event->type == EVENT_PROCESS || event->type == EVENT_IDENTITY ||
		   event->type == EVENT_EXEC) {
		actor.process = event->process;
		track_of(trace, &actor, true);
	}
}

static void put_counters(struct perfetto *trace, const char *name, const uint64_t *before,
			 const uint64_t *after)
{
	for (int library = 0; library < LIBRARY_COUNT; library++) {
		struct buffer *out;

		if (before[library] == after[library])
			continue;
		out = begin_record(trace, "C", name, NULL, trace->now);
		json_open(out, "args", '{');
		json_put_count(out, api_library_name(library), after[library]);
		end_record(trace);
	}
}

void perfetto_totals(struct perfetto *trace, const struct checker_totals *held)
{
	put_counters(trace, "live handles", trace->held.live_handles, held->live_handles);
	put_counters(trace, "allocated bytes", trace->held.live_bytes, held->live_bytes);
	put_counters(trace, "pinned bytes", trace->held.pinned_bytes, held->pinned_bytes);
	trace->held = *held;
}

/* One link of the current flow. It leaves `args` open. */
static struct buffer *begin_step(struct perfetto *trace, const char *category,
				 const struct step *step, bool first, bool last)
{
	struct track *track = track_of(trace, &step->actor, false);
	struct buffer *out = begin_record(trace, "X", step->action ? step->action : "step", track,
					  position_of(trace, step->time));

	json_put_string(out, "cat", category);
	json_put_int(out, "dur", 0);
	json_put_hex(out, "bind_id", trace->flows);
	json_put_flag(out, "flow_in", !first);
	json_put_flag(out, "flow_out", !last);
	json_open(out, "args", '{');
	json_put_string(out, "fn", step->fn);
	json_put_string(out, "detail", step->detail);
	if (step->has_handle)
		json_put_hex(out, "handle", step->handle);
	text_stack(empty_scratch(trace), step->stack);
	json_put_string(out, "stack", buffer_text(&trace->scratch));
	return out;
}

void perfetto_finding(struct perfetto *trace, const struct finding *finding)
{
	const struct step fault = {
		.fn = finding->fn,
		.action = finding_kind_name(finding->kind),
		.detail = finding->message,
		.time = finding->time,
		.actor = finding->actor,
		.stack = finding->stack,
		.has_handle = finding->has_handle,
		.handle = finding->handle,
	};
	struct buffer *out;

	trace->flows++;
	for (size_t i = 0; i < finding->history.count; i++) {
		begin_step(trace, "history", &finding->history.steps[i], i == 0, false);
		end_record(trace);
	}
	out = begin_step(trace, "finding", &fault, finding->history.count == 0, true);
	json_put_string(out, "severity", finding->warning ? "warning" : "error");
	json_put_string(out, "hint", finding->hint);
	end_record(trace);
}

struct perfetto *perfetto_new(struct output *output)
{
	struct perfetto *trace = must_calloc(1, sizeof(*trace));

	trace->output = output;
	trace->spare_id = FIRST_SPARE_ID;
	buffer_printf(&output->text,
		      "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":"
		      "\"process_name\",\"pid\":%d,\"args\":{\"name\":\"all processes\"}}",
		      TOTALS_ID);
	return trace;
}

void perfetto_finish(struct perfetto *trace)
{
	struct track *track = trace->tracks;

	buffer_puts(&trace->output->text, "\n]}\n");
	HASH_CLEAR(by_id, trace->ids);
	HASH_CLEAR(hh, trace->tracks);
	for (struct track *next; track; track = next) {
		next = track->hh.next;
		free(track);
	}
	buffer_free(&trace->scratch);
	free(trace);
}

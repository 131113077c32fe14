/*
 * One run's path from events to output: the recording, the checker, suppressions, repeats, and the
 * text or JSON report. Live tracing and replay differ only in where the events come from.
 */
#pragma once

#include "event/finding.h"
#include "record/json_read.h"

enum stop_result {
	STOP_FAILED = -1,
	STOP_AFTER_CALL,
	STOP_BEFORE_CALL,
};

struct session_options {
	const struct api *api;
	const char *output; /* may have %h, %p, %r and %j; NULL for `default_fd` */
	int default_fd;     /* -1 for no report at all, where only the observers matter */
	const char *record;
	const char *suppressions;
	const char *restored_from;
	bool json;
	bool calls;
	bool leaks;
	uint32_t error_kinds; /* a bit for each kind given to --error-on */
	int32_t named_pid;    /* whose PID, rank and job fill in the file names; 0 for our own */
	/* Optional, from the tracer: see checker_options.suspect, and --on-fault stop. */
	void (*suspect)(void *tracer, int32_t pid, uint64_t handle, uint64_t size, bool released);
	enum stop_result (*stop)(void *tracer, int32_t pid, int32_t tid);
	void *tracer; /* not used once session_close() is called */
	/* Optional. Sees each event before the checker does, those of earlier runs too. */
	struct event_sink event_observer;
	/* Optional. Sees each finding that is neither suppressed nor a repeat. */
	struct finding_sink finding_observer;
	/* Optional. See record_read_options.other; for session_replay(). */
	bool (*other_line)(void *context, const char *type, struct json *line);
	void *other_context;
	bool offline; /* the events come from recordings, so nothing is waiting for the report */
	uint64_t skew_ns; /* see cluster_options */
};

struct session_totals {
	uint64_t calls;
	uint64_t lost;
	uint64_t findings;
	uint64_t errors;
	uint64_t suppressed;
	uint64_t repeats;
	uint64_t libraries;
	bool output_failed;
};

struct session;

/* On failure it has told the user why, and returns a negative errno. */
int session_open(const struct session_options *options, struct session **session);
/* Has the form of event_sink.event. A tick also flushes the recording. */
void session_event(void *session, const struct event *event);
/*
 * The same for the history of an earlier run, such as a state file's. It reaches the checker and
 * the recording, but is not counted or shown, and gives no finding, now or in a replay.
 */
void session_past_event(void *session, const struct event *event);
/* Feeds it recordings, merged by time. Fails as record_read_files() does. */
int session_replay(struct session *session, const char *const *paths, size_t count);
/* False once the report has failed, and no recording or observer of findings is left. */
bool session_has_output(const struct session *session);
struct checker *session_checker(struct session *session);
/* Settles the last verdicts, writes the summary and frees the session. */
void session_close(struct session *session, struct session_totals *totals);

/*
 * gpuhandled's web side: the report page, /metrics, /healthz and /api/v1/. Requests are answered on
 * a thread of its own, from copies, so no client can delay the caller's loop and there is nothing
 * to poll. Call these from one thread. All that is passed in is copied.
 */
#pragma once

#include "attach/tracer.h"
#include "check/checker.h"

/* Each may be NULL. */
struct http_options {
	/* "PORT" for loopback, "ADDRESS:PORT" or "[ADDRESS]:PORT". Without it, nothing listens. */
	const char *listen;
	/* Without it, findings are served to nobody. */
	const char *token_file;
	/* PEM files. With both, the server speaks HTTPS only. */
	const char *tls_certificate;
	const char *tls_key;
};

struct http;

/* Counts and remembers from now on, but does not listen yet. */
struct http *http_new(void);
void http_free(struct http *http);

/*
 * Starts, moves or stops the server, and reads the files again. On failure it has told the user
 * why, the earlier settings still hold, and it returns a negative errno.
 */
int http_configure(struct http *http, const struct http_options *options);

/* Counts calls, and takes no lock. Has the form of event_sink.event. */
void http_event(void *http, const struct event *event);

/*
 * One line of JSON output, with or without its newline; any but a finding is ignored. `past` marks
 * a finding from before this run, which is served but not counted in the metrics.
 */
void http_finding(struct http *http, const char *line, size_t length, bool past);

/*
 * Publishes the totals, of which a collector may lack either. Due about once a second: /healthz
 * fails when these calls stop.
 */
void http_update(struct http *http, const struct checker_totals *held,
		 const struct tracer_stats *tracer);

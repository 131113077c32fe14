#include "serve/http/routes.h"

#include "record/json_write.h"
#include "report/finding_json.h"
#include "serve/http/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <microhttpd.h>
#include <stdio.h>
#include <unistd.h>

#define JSON_TYPE     "application/json"
#define DEFAULT_LIMIT 100

struct findings_query {
	uint64_t after;
	uint64_t limit;
	const char *job;
	const char *kind;
	const char *severity;
};

static void refuse(struct reply *reply, unsigned status, const char *why)
{
	reply->status = status;
	reply->content_type = JSON_TYPE;
	json_begin_line(&reply->body, "error");
	json_put_string(&reply->body, "error", why);
	json_end_line(&reply->body);
}

static void serve_page(struct board *board, const struct request *request, struct reply *reply)
{
	(void)board, (void)request;
	page_to_html(&reply->body, NULL);
}

static void serve_metrics(struct board *board, const struct request *request, struct reply *reply)
{
	struct metrics metrics;

	(void)request;
	board_metrics(board, &metrics);
	metrics_write(&reply->body, &metrics);
}

static void serve_health(struct board *board, const struct request *request, struct reply *reply)
{
	struct metrics metrics;

	(void)request;
	board_metrics(board, &metrics);
	reply->status = metrics.healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
	buffer_puts(&reply->body, metrics.healthy ? "ok\n" : "the main loop has stalled\n");
}

/* Leaves `number` alone if there is no text. */
static bool parse_number(const char *text, uint64_t *number)
{
	char *end;

	if (!text)
		return true;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_query(const struct request *request, struct findings_query *query)
{
	*query = (struct findings_query){
		.limit = DEFAULT_LIMIT,
		.job = request->parameter(request->context, "job"),
		.kind = request->parameter(request->context, "kind"),
		.severity = request->parameter(request->context, "severity"),
	};
	if (!parse_number(request->parameter(request->context, "after"), &query->after))
		return "after must be the number that an earlier answer gave as next";
	if (!parse_number(request->parameter(request->context, "limit"), &query->limit) ||
	    !query->limit)
		return "limit must be a number above 0";
	if (query->kind && finding_kind_named(query->kind) < 0)
		return "kind must be one that gpuhandle-trace explain lists";
	if (query->severity && strcmp(query->severity, "error") != 0 &&
	    strcmp(query->severity, "warning") != 0)
		return "severity must be error or warning";
	return NULL;
}

static bool allows(const char *wanted, const char *value)
{
	return !wanted || (value && strcmp(wanted, value) == 0);
}

static bool selects(const struct findings_query *query, const struct posting *posting)
{
	return posting->number > query->after && allows(query->job, posting->job) &&
	       allows(query->kind, finding_kind_name(posting->kind)) &&
	       allows(query->severity, posting->warning ? "warning" : "error");
}

static void put_findings(struct buffer *out, const struct board_view *view,
			 const struct findings_query *query)
{
	uint64_t next = view->last_number;
	uint64_t sent = 0;

	json_begin_line(out, "findings");
	json_open(out, "findings", '[');
	for (size_t i = 0; i < view->count; i++) {
		const struct posting *posting = view->postings[i];

		if (!selects(query, posting))
			continue;
		if (sent == query->limit) {
			next = posting->number - 1;
			break;
		}
		buffer_printf(out, "%s%s", sent++ ? "," : "", posting->json);
	}
	json_close(out, ']');
	json_put_count(out, "next", next);
	json_put_flag(out, "more", next != view->last_number);
	json_put_count(out, "dropped", view->totals.errors + view->totals.warnings - view->count);
	json_end_line(out);
}

static void serve_findings(struct board *board, const struct request *request, struct reply *reply)
{
	struct findings_query query;
	const char *problem = parse_query(request, &query);
	struct board_view *view;

	if (problem) {
		refuse(reply, MHD_HTTP_BAD_REQUEST, problem);
		return;
	}
	view = board_view(board);
	put_findings(&reply->body, view, &query);
	board_view_free(view);
}

/* Newest first: on a node that is never restarted, those are the ones that someone looks for. */
static void gather_faults(struct faults *faults, const struct board_view *view)
{
	for (size_t i = view->count; i-- > 0;) {
		const struct posting *posting = view->postings[i];
		struct finding *finding = finding_parse(posting->json, posting->length);

		faults_add(faults, finding);
		finding_free(finding);
	}
}

static void serve_report(struct board *board, const struct request *request, struct reply *reply)
{
	const char *known = request->parameter(request->context, "revision");
	struct board_view *view = board_view(board);
	struct faults *faults = faults_new();
	char host[HOST_NAME_MAX + 1] = "";
	char revision[24];
	struct page page = {
		.title = host,
		.revision = revision,
		.lost = view->metrics.tracer.lost,
		.findings = view->totals,
		.backdrop = &(struct backdrop){ 0 },
		.series = &view->series,
	};

	gethostname(host, HOST_NAME_MAX);
	snprintf(revision, sizeof(revision), "%" PRIu64, view->last_number);
	for (int library = 0; library < LIBRARY_COUNT; library++)
		page.calls += view->metrics.calls[library];
	if (!known || strcmp(known, revision) != 0) {
		gather_faults(faults, view);
		page.faults = faults;
	}
	page_to_json(&reply->body, &page);
	faults_free(faults);
	board_view_free(view);
}

static const struct route {
	const char *path;
	const char *content_type;
	bool needs_token;
	void (*serve)(struct board *board, const struct request *request, struct reply *reply);
} routes[] = {
	{ "/", "text/html; charset=utf-8", false, serve_page },
	{ "/metrics", "text/plain; version=0.0.4; charset=utf-8", false, serve_metrics },
	{ "/healthz", "text/plain; charset=utf-8", false, serve_health },
	{ "/api/v1/findings", JSON_TYPE, true, serve_findings },
	{ "/api/page", JSON_TYPE, true, serve_report },
};

struct reply route_request(struct board *board, const char *token, const struct request *request)
{
	const struct route *route = NULL;
	struct reply reply = { .status = MHD_HTTP_OK };

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (strcmp(request->path, routes[i].path) == 0)
			route = &routes[i];

	if (!route) {
		refuse(&reply, MHD_HTTP_NOT_FOUND, "try /, /metrics, /healthz or /api/v1/findings");
	} else if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) {
		refuse(&reply, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET or HEAD");
	} else if (route->needs_token && !token) {
		refuse(&reply, MHD_HTTP_FORBIDDEN,
		       "This daemon serves no findings: set token_file in the [http] section of "
		       "its "
		       "configuration.");
	} else if (route->needs_token && !token_presented(token, request->authorization)) {
		refuse(&reply, MHD_HTTP_UNAUTHORIZED,
		       "send the daemon's token in the header Authorization: Bearer TOKEN");
	} else {
		reply.content_type = route->content_type;
		route->serve(board, request, &reply);
	}
	return reply;
}

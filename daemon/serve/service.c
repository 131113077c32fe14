#include "serve/service.h"

#include "base/clock.h"
#include "record/encode.h"
#include "report/finding_json.h"
#include "report/suppress.h"
#include "serve/findings_task.h"
#include "serve/handles_task.h"
#include "serve/http/http.h"
#include "serve/node.h"
#include "serve/server.h"
#include "serve/trace_task.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#define SWAP(a, b)                                                                                 \
	do {                                                                                       \
		__typeof__(a) swapped = (a);                                                       \
		(a) = (b);                                                                         \
		(b) = swapped;                                                                     \
	} while (0)

struct service {
	const char *config_path;
	struct config config;
	char host[HOST_NAME_MAX + 1];
	struct api *api;
	struct suppressions *suppressions;
	struct log *log;
	struct http *http;
	struct server *server;
	struct member *member; /* NULL without a cluster */
	struct node *node;     /* NULL in a collector */
	struct buffer line;
	uint64_t lost; /* events, since the last line in the log that said so */
	uint64_t next_second;
};

static void keep_finding(void *context, const struct finding *finding)
{
	struct service *service = context;

	if (suppressions_match(service->suppressions, finding))
		return;
	service->line.length = 0;
	finding_to_json(&service->line, finding);
	log_write(service->log, service->line.data, service->line.length);
	http_finding(service->http, service->line.data, service->line.length, false);
	if (service->member && !service->config.cluster.collector)
		member_finding(service->member, finding);
}

static void keep_loss(void *context, const struct event *event)
{
	struct service *service = context;

	service->line.length = 0;
	event_begin_json(&service->line, event);
	json_end_line(&service->line);
	log_write(service->log, service->line.data, service->line.length);
}

static void take_event(void *context, const struct event *event)
{
	struct service *service = context;

	if (event->type == EVENT_LOSS)
		service->lost += event->loss.count;
	http_event(service->http, event);
	if (service->member)
		member_event(service->member, event);
}

static struct task *start_task(void *context, const struct task *base)
{
	struct service *service = context;

	if (base->request->type == REQUEST_FINDINGS)
		return findings_task_new(base, service->log);
	if (!service->node) {
		reply_fail(base->reply, "this gpuhandled is a collector, which has only findings; "
					"ask the one on the job's node");
		return NULL;
	}
	if (base->request->type == REQUEST_HANDLES)
		return handles_task_new(base, node_relay(service->node));
	return trace_task_new(base, node_relay(service->node), &service->config);
}

static int configure_http(struct service *service, const struct config *config)
{
	struct http_options options = {
		.listen = config->http_listen,
		.token_file = config->http_token_file,
		.tls_certificate = config->http_tls_certificate,
		.tls_key = config->http_tls_key,
	};

	return http_configure(service->http, &options);
}

/* Opens the files that `config` names, and uses them only if all is well. */
static int open_outputs(struct service *service, const struct config *config)
{
	struct suppressions *suppressions = NULL;
	struct log *log = NULL;
	int error =
		config->suppressions ? suppressions_load(config->suppressions, &suppressions) : 0;

	if (!error)
		error = log_open(&config->log, &log);
	if (!error)
		error = configure_http(service, config);
	if (!error) {
		SWAP(service->suppressions, suppressions);
		SWAP(service->log, log);
	}
	suppressions_free(suppressions);
	log_close(log);
	return error;
}

static void recall_findings(struct service *service)
{
	struct log_reader *reader = log_reader_new(service->log);
	struct line line;

	while (log_reader_next(reader, &line))
		http_finding(service->http, line.text, line.length, true);
	log_reader_free(reader);
}

static int join_cluster(struct service *service)
{
	struct member_options options = {
		.api = service->api,
		.settings = &service->config.cluster,
		.host = service->node ? tracer_host(node_relay(service->node)->tracer)
				      : service->host,
		.findings = { keep_finding, service },
		.losses = { keep_loss, service },
	};

	return options.settings->servers ? member_open(&options, &service->member) : 0;
}

static void leave_cluster(struct service *service)
{
	if (service->member)
		member_close(service->member);
	service->member = NULL;
}

static int start(struct service *service)
{
	const struct config *config = &service->config;
	struct server_options server = { config->socket, config->clients, start_task, service };
	struct node_options node = {
		service->api, config, { take_event, service }, { keep_finding, service }
	};
	int error = server_open(&server, &service->server);

	if (!error)
		error = open_outputs(service, config);
	if (error)
		return error;
	recall_findings(service);
	if (!config->cluster.collector)
		error = node_open(&node, &service->node);
	if (!error)
		error = join_cluster(service);
	if (!error && service->node)
		error = node_watch(service->node);
	return error;
}

static void tend(struct service *service)
{
	struct event loss = { .type = EVENT_LOSS,
			      .time = utc_ns(),
			      .host = service->host,
			      .loss = { service->lost, "gpuhandled did not keep up" } };
	struct checker_totals held;
	struct tracer_stats stats;

	service->next_second = monotonic_ns() + NS_PER_SECOND;
	if (!service->node) {
		http_update(service->http, NULL, NULL);
		return;
	}
	if (service->lost)
		keep_loss(service, &loss);
	service->lost = 0;
	node_watch(service->node);
	checker_totals(node_relay(service->node)->checker, &held);
	tracer_stats(node_relay(service->node)->tracer, &stats);
	http_update(service->http, &held, &stats);
}

int service_open(const char *config_path, struct service **opened)
{
	struct service *service = must_calloc(1, sizeof(*service));
	int error = config_load(config_path, &service->config);

	service->config_path = config_path;
	service->api = api_load();
	service->http = http_new();
	gethostname(service->host, sizeof(service->host) - 1);
	if (!error)
		error = start(service);
	if (error) {
		service_close(service);
		return error;
	}
	tend(service);
	say("ready on %s", service->config.socket);
	*opened = service;
	return 0;
}

void service_close(struct service *service)
{
	if (service->node)
		relay_catch_up(node_relay(service->node));
	server_close(service->server);
	node_close(service->node);
	leave_cluster(service);
	http_free(service->http);
	log_close(service->log);
	suppressions_free(service->suppressions);
	api_free(service->api);
	config_free(&service->config);
	buffer_free(&service->line);
	free(service);
}

static const char *needs_restart(const struct config *old, const struct config *fresh)
{
	if (strcmp(old->socket, fresh->socket) != 0)
		return "socket";
	if (!probe_config_equal(&old->probes, &fresh->probes))
		return "[trace]";
	if (old->cluster.collector != fresh->cluster.collector)
		return "mode";
	return old->watch == WATCH_ALL && fresh->watch != WATCH_ALL ? "watch = all" : NULL;
}

static int apply(struct service *service, struct config *fresh)
{
	const char *fixed = needs_restart(&service->config, fresh);
	bool same_cluster = cluster_settings_equal(&service->config.cluster, &fresh->cluster);
	int error = fixed ? -EBUSY : open_outputs(service, fresh);

	if (fixed)
		say("a change to %s takes a restart", fixed);
	if (error)
		return error;
	/* The tracer may still refer to the strings that it was opened with. */
	SWAP(service->config.probes, fresh->probes);
	SWAP(service->config, *fresh);
	server_set_limits(service->server, &service->config.clients);
	if (!same_cluster || !service->member) {
		leave_cluster(service);
		if (join_cluster(service))
			say("out of the cluster until [cluster] is mended and reloaded");
	}
	tend(service);
	return 0;
}

void service_reload(struct service *service)
{
	struct config fresh;
	int error = config_load(service->config_path, &fresh);

	if (!error) {
		error = apply(service, &fresh);
		config_free(&fresh);
	}
	if (error)
		say("not reloaded: the earlier configuration still holds");
	else
		say("reloaded");
}

void service_run(struct service *service, int wake_fd)
{
	struct pollfd fds[] = {
		{ wake_fd, POLLIN, 0 },
		{ server_fd(service->server), POLLIN, 0 },
		{ service->node ? tracer_fd(node_relay(service->node)->tracer) : -1, POLLIN, 0 },
		{ service->member ? member_fd(service->member) : -1, POLLIN, 0 },
	};

	while (!fds[0].revents) {
		bool more = service->node && node_poll(service->node);

		if (service->member)
			member_poll(service->member);
		more |= server_poll(service->server);
		if (monotonic_ns() >= service->next_second)
			tend(service);
		poll(fds, ARRAY_SIZE(fds), more ? 0 : TRACER_POLL_MS);
	}
}

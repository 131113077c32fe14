#include "serve/http/http.h"

#include "base/signals.h"
#include "serve/http/routes.h"
#include "serve/http/settings.h"

#include <errno.h>
#include <microhttpd.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONNECTION_LIMIT 64
#define IDLE_SECONDS     10

struct http {
	struct board *board;
	uint64_t calls[LIBRARY_COUNT];
	/* The server's thread reads these, so they change only while there is no server. */
	struct http_settings settings;
	struct MHD_Daemon *server;
};

static const char *query_parameter(void *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply *reply)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(
		reply->body.length, reply->body.data, MHD_RESPMEM_MUST_FREE);
	enum MHD_Result result;

	if (!response) {
		buffer_free(&reply->body);
		return MHD_NO;
	}
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Content-Security-Policy", "frame-ancestors 'none'");
	if (reply->status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(connection, reply->status, response);
	MHD_destroy_response(response);
	return result;
}

/* It answers as soon as the headers are in, so no body is read and the connection then closes. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **state)
{
	struct http *http = context;
	struct request request = {
		.method = method,
		.path = path,
		.authorization = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
							     MHD_HTTP_HEADER_AUTHORIZATION),
		.parameter = query_parameter,
		.context = connection,
	};
	struct reply reply = route_request(http->board, http->settings.token, &request);

	(void)version, (void)upload, (void)upload_size, (void)state;
	return send_reply(connection, &reply);
}

/* The socket, or a negative errno. */
static int listen_at(const union socket_address *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, error;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, &address->any, sizeof(*address)) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	error = -errno;
	close(fd);
	return error;
}

/* Returns -EPROTO if the socket is fine but the library refuses to start. */
static int start_server(struct http *http)
{
	const struct http_settings *settings = &http->settings;
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL },
		{ settings->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, settings->key },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, settings->certificate },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned flags =
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | (settings->key ? MHD_USE_TLS : 0);
	struct stat given = { 0 }, left;
	sigset_t before;
	int fd;

	if (settings->address.any.sa_family == AF_UNSPEC)
		return 0;
	fd = listen_at(&settings->address);
	if (fd < 0)
		return fd;
	fstat(fd, &given);
	/* The new thread inherits this mask, which leaves every signal to the caller's loop. */
	block_signals(&before);
	http->server =
		MHD_start_daemon(flags, 0, NULL, NULL, answer, http, MHD_OPTION_LISTEN_SOCKET, fd,
				 MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (http->server)
		return 0;
	/* Whether the library closes the socket when it fails depends on how far it got. */
	if (fstat(fd, &left) == 0 && left.st_dev == given.st_dev && left.st_ino == given.st_ino)
		close(fd);
	return -EPROTO;
}

static void stop_server(struct http *http)
{
	if (http->server)
		MHD_stop_daemon(http->server);
	http->server = NULL;
}

struct http *http_new(void)
{
	struct http *http = must_calloc(1, sizeof(*http));

	http->board = board_new();
	return http;
}

void http_free(struct http *http)
{
	if (!http)
		return;
	stop_server(http);
	http_settings_free(&http->settings);
	board_free(http->board);
	free(http);
}

static void explain_failure(const struct http_options *options, int error)
{
	if (error != -EPROTO)
		say("cannot listen on %s: %s; change listen in [http]", options->listen,
		    strerror(-error));
	else if (options->tls_key)
		say("cannot serve HTTPS: %s and %s must be a matching pair in PEM form, and "
		    "libmicrohttpd must be built with TLS",
		    options->tls_certificate, options->tls_key);
	else
		say("cannot start the HTTP server; check the limits on threads and open files");
}

int http_configure(struct http *http, const struct http_options *options)
{
	struct http_settings earlier = http->settings, wanted;
	int error = http_settings_load(options, &wanted);

	if (error)
		return error;
	if (http->server && http_settings_equal(&earlier, &wanted)) {
		http_settings_free(&wanted);
		return 0;
	}
	stop_server(http);
	http->settings = wanted;
	error = start_server(http);
	if (error) {
		explain_failure(options, error);
		http_settings_free(&http->settings);
		http->settings = earlier;
		if (start_server(http))
			say("the earlier HTTP address is gone too; nothing is served until a "
			    "reload");
		return error;
	}
	http_settings_free(&earlier);
	if (wanted.token && !wanted.key && !address_is_loopback(&wanted.address))
		say("the token and the findings cross the network unencrypted; set tls_certificate "
		    "and tls_key in [http]");
	return 0;
}

void http_event(void *context, const struct event *event)
{
	struct http *http = context;

	if (event_starts_call(event))
		http->calls[event->call.function->library]++;
}

void http_finding(struct http *http, const char *line, size_t length, bool past)
{
	board_post(http->board, line, length, past);
}

void http_update(struct http *http, const struct checker_totals *held,
		 const struct tracer_stats *tracer)
{
	board_update(http->board, http->calls, held, tracer);
}

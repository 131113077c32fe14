#include "cli/client_link.h"

#include "record/decoder.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define READ_SIZE        (256 << 10)
#define PATIENCE_SECONDS 30

int client_link_connect(void)
{
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct sockaddr_un address;
	int fd, error;

	if (!protocol_socket_address(protocol_socket_path(), &address))
		return -ENAMETOOLONG;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(fd, (void *)&address, sizeof(address)) == 0)
		return fd;
	error = -errno;
	close(fd);
	return error;
}

int client_link_open(struct client_link *link, const struct request *request)
{
	struct buffer line = { 0 };

	*link = (struct client_link){ .fd = client_link_connect() };
	if (link->fd < 0) {
		say("no gpuhandled answers at %s (%s): ask the administrator to start it, or set "
		    "GPUHANDLE_SOCKET",
		    protocol_socket_path(), strerror(-link->fd));
		return link->fd;
	}
	request_write(&line, request);
	/* If this fails, the daemon has refused us already, and its reply says why. */
	send(link->fd, line.data, line.length, MSG_NOSIGNAL);
	buffer_free(&line);
	return 0;
}

void client_link_close(struct client_link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	buffer_free(&link->input);
}

static void give_up(struct client_link *link, int error, const char *why)
{
	say("%s", why);
	link->ended = true;
	link->error = error;
}

char *client_link_line(struct client_link *link, size_t *length)
{
	size_t left = link->input.length - link->taken;
	char *line = left && !link->ended ? link->input.data + link->taken : NULL;
	char *end = line ? memchr(line, '\n', left) : NULL;

	if (!end)
		return NULL;
	*end = '\0';
	*length = end - line;
	link->taken += *length + 1;
	return line;
}

bool client_link_read(struct client_link *link)
{
	ssize_t length;

	if (link->ended)
		return false;
	if (link->taken)
		buffer_consume(&link->input, link->taken);
	link->taken = 0;
	length = recv(link->fd, buffer_reserve(&link->input, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
	if (length > 0)
		link->input.length += length;
	if (link->input.length > RECORD_MAX_LINE + READ_SIZE)
		give_up(link, -EPROTO, "gpuhandled sent a line that is too long");
	else if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
		give_up(link, -ECONNRESET,
			"gpuhandled went away, so this report is incomplete; the job is unharmed");
	return length > 0;
}

void client_link_wait(struct client_link *link)
{
	struct pollfd readable = { link->fd, POLLIN, 0 };

	if (!link->ended && poll(&readable, 1, PATIENCE_SECONDS * 1000) == 0)
		give_up(link, -ETIMEDOUT,
			"gpuhandled does not answer; ask the administrator to restart it");
	client_link_read(link);
}

bool client_link_control(struct client_link *link, struct json *line)
{
	struct json_parser errors = { 0 };
	const char *type = json_string(&errors, json_take(line, "type"));
	const char *message = json_string(&errors, json_take(line, "message"));

	if (!type)
		give_up(link, -EPROTO, "what answers at that socket is not gpuhandled");
	else if (strcmp(type, "error") == 0)
		give_up(link, -EPROTO, message ? message : "gpuhandled refused the request");
	else if (strcmp(type, "notice") == 0 && message)
		say("%s", message);
	else if (strcmp(type, "end") == 0)
		link->ended = true;
	else
		return false;
	return true;
}

int client_link_ask(const struct request *request,
		    void (*visit)(void *context, const char *text, struct json *line),
		    void *context)
{
	struct json_parser parser = { 0 };
	struct client_link link;
	int error = client_link_open(&link, request);

	while (!error && !link.ended) {
		size_t length;
		char *text = client_link_line(&link, &length), *original;
		struct json *line;

		if (!text) {
			client_link_wait(&link);
			continue;
		}
		original = must_strdup(text);
		line = json_parse(&parser, text, length);
		if (!client_link_control(&link, line))
			visit(context, original, line);
		free(original);
	}
	json_parser_free(&parser);
	client_link_close(&link);
	return error ? error : link.error;
}

bool request_set_pids(struct request *request, const int32_t *pids, size_t count)
{
	if (count > REQUEST_MAX_PIDS) {
		say("gpuhandled takes at most %d PIDs at once: name their parent or their cgroup",
		    REQUEST_MAX_PIDS);
		return false;
	}
	memcpy(request->pids, pids, count * sizeof(*pids));
	request->pid_count = count;
	return true;
}

#include "cli/client.h"

#include "cli/client_link.h"
#include "record/decoder.h"
#include "serve/procfs.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct client {
	const struct cli_options *options;
	struct session *session;
	struct client_link link;
	struct record_decoder *decoder;
	bool ready;
	int32_t *library_users;
	size_t user_count;
	size_t user_capacity;
};

const char *client_socket_path(void)
{
	return protocol_socket_path();
}

int client_probe(void)
{
	int fd = client_link_connect();

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

static size_t find_user(const struct client *client, int32_t pid)
{
	size_t i = 0;

	while (i < client->user_count && client->library_users[i] != pid)
		i++;
	return i;
}

static void count_users(struct client *client, const struct event *event)
{
	bool gains = event->type == EVENT_LIBRARY ||
		     (event->type == EVENT_FORK &&
		      find_user(client, event->fork.parent) < client->user_count);
	size_t at;

	if (!gains && event->type != EVENT_EXIT && event->type != EVENT_EXEC)
		return;
	at = find_user(client, event->pid);
	if (gains && at == client->user_count) {
		client->library_users = array_grow(client->library_users, client->user_count,
						   &client->user_capacity, sizeof(event->pid));
		client->library_users[client->user_count++] = event->pid;
	} else if (!gains && at < client->user_count) {
		client->library_users[at] = client->library_users[--client->user_count];
	}
}

static void note_if_ignored(bool asked, bool granted, const char *flag, const char *setting)
{
	if (asked && !granted)
		say("%s has no effect through this gpuhandled, whose probes serve everyone: the "
		    "administrator can set \"%s\" under [trace]",
		    flag, setting);
}

static void take_ready(struct client *client, struct json *line)
{
	const struct tracer_options *asked = &client->options->tracer;
	struct json_parser errors = { 0 };

	client->ready = true;
	note_if_ignored(asked->full_probes, json_flag(&errors, json_take(line, "full_probes")),
			"--probes full", "probes = full");
	note_if_ignored(asked->full_stacks, json_flag(&errors, json_take(line, "full_stacks")),
			"--stacks full", "stacks = full");
	note_if_ignored(asked->all_results && !client->options->session.calls,
			json_flag(&errors, json_take(line, "all_results")), "--all-results",
			"all_results = yes");
	note_if_ignored(asked->skip, false, "--skip", "skip");
	note_if_ignored(asked->buffer_bytes, false, "--buffer", "buffer_mib");
	if (!json_flag(&errors, json_take(line, "other_pids")))
		return;
	say("gpuhandled is outside this container, and the report has the PIDs that it sees");
	if (client->options->stop_on_fault) {
		say("--on-fault stop needs those PIDs: run this outside the container");
		client->link.ended = true;
		client->link.error = -ENOTSUP;
	}
}

/* A line that we cannot use may have been a create or a release. */
static void take_unreadable(struct client *client)
{
	struct event loss = {
		.type = EVENT_LOSS,
		.loss = { 1, "gpuhandled is of another version, and sent what is not understood" },
	};

	session_event(client->session, &loss);
}

static void take_line(struct client *client, char *line, size_t length)
{
	const struct record *record = record_decode(client->decoder, line, length);

	if (record->status == RECORD_UNKNOWN_TYPE) {
		if (!client_link_control(&client->link, record->json) &&
		    strcmp(record->problem, "ready") == 0)
			take_ready(client, record->json);
	} else if (record->status != RECORD_OK) {
		if (client->ready)
			take_unreadable(client);
		else
			client_link_control(&client->link, NULL);
	}
	for (size_t i = 0; record->status == RECORD_OK && i < record->event_count; i++) {
		count_users(client, &record->events[i]);
		(record->past ? session_past_event : session_event)(client->session,
								    &record->events[i]);
	}
}

static void take_lines(struct client *client)
{
	size_t length;
	char *line;

	while ((line = client_link_line(&client->link, &length)))
		take_line(client, line, length);
}

static bool make_request(const struct cli_options *options, int32_t launched,
			 struct request *request)
{
	*request = (struct request){ .type = launched ? REQUEST_TRACE_LAUNCH : REQUEST_TRACE_PIDS };
	if (launched)
		return request_set_pids(request, &launched, 1);
	if (options->pid_count)
		return request_set_pids(request, options->pids, options->pid_count);
	request->type = options->cgroup ? REQUEST_TRACE_CGROUP : REQUEST_TRACE_ALL;
	if (!options->cgroup || (request->cgroup = cgroup_id(options->cgroup)))
		return true;
	say("cannot follow the cgroup %s (%s): give its whole path, such as /sys/fs/cgroup/NAME",
	    options->cgroup, errno == EMEDIUMTYPE ? "not a cgroup of version 2" : strerror(errno));
	return false;
}

static int client_free(struct client *client)
{
	int error = client->link.error;

	client_link_close(&client->link);
	record_decoder_free(client->decoder);
	free(client->library_users);
	free(client);
	return error;
}

int client_open(const struct cli_options *options, int32_t launched, struct session *session,
		struct client **opened)
{
	struct client_link link;
	struct request request;
	struct client *client;
	int error = make_request(options, launched, &request) ? client_link_open(&link, &request)
							      : -EINVAL;

	if (error)
		return error;
	client = must_calloc(1, sizeof(*client));
	client->options = options;
	client->session = session;
	client->link = link;
	client->decoder = record_decoder_new(options->session.api);
	while (!client->ready && !client->link.ended) {
		client_link_wait(&client->link);
		take_lines(client);
	}
	if (!client->ready || client->link.error) {
		error = client_free(client);
		return error ? error : -EPROTO;
	}
	*opened = client;
	return 0;
}

int client_close(struct client *client)
{
	shutdown(client->link.fd, SHUT_WR);
	while (!client->link.ended) {
		client_link_wait(&client->link);
		take_lines(client);
	}
	return client_free(client);
}

int client_fd(const struct client *client)
{
	return client->link.ended ? -1 : client->link.fd;
}

bool client_poll(struct client *client)
{
	if (client_link_read(&client->link))
		take_lines(client);
	return !client->link.ended;
}

size_t client_library_users(const struct client *client)
{
	return client->link.ended ? 0 : client->user_count;
}

enum stop_result client_stop_process(void *unused, int32_t pid, int32_t tid)
{
	(void)unused;
	(void)tid;
	return pid > 0 && kill(pid, SIGSTOP) == 0 ? STOP_AFTER_CALL : STOP_FAILED;
}

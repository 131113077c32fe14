#include "serve/server.h"

#include "base/clock.h"
#include "serve/listener.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#define REQUEST_TIMEOUT_NS (10 * NS_PER_SECOND)
#define LINGER_NS          (60 * NS_PER_SECOND) /* for a finished reply that nobody reads */
#define FAREWELL_MS        1000
#define EVENTS_PER_POLL    64
#define ACCEPTS_PER_POLL   16
#define KEPT_CAPACITY      (256 << 10)

struct user {
	uid_t uid;
	uint32_t clients;
	size_t waiting;
	uint64_t rests_until; /* keeps the user's tasks to half of our time */
	UT_hash_handle hh;
};

struct connection {
	int fd;
	struct peer peer;
	struct user *user;
	struct buffer input;
	struct request *request; /* NULL until it has arrived */
	struct reply reply;
	size_t counted; /* in user->waiting */
	struct task *task;
	uint64_t due;
	uint64_t deadline; /* 0 for none */
	bool input_ended;
	bool blocked; /* the socket is full */
	bool broken;
	struct connection *prev, *next;
};

struct server {
	struct server_options options;
	struct listener listener;
	int epoll;
	struct connection *connections;
	uint32_t connection_count;
	struct user *users;
};

int server_open(const struct server_options *options, struct server **opened)
{
	struct server *server = must_calloc(1, sizeof(*server));
	struct epoll_event event = { .events = EPOLLIN };
	int error = listener_open(&server->listener, options->path);

	if (error) {
		free(server);
		return error;
	}
	server->options = *options;
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, server->listener.fd, &event) < 0) {
		error = -errno;
		say("cannot wait for clients: %s", strerror(errno));
		server_close(server);
		return error;
	}
	*opened = server;
	return 0;
}

void server_set_limits(struct server *server, const struct client_limits *limits)
{
	server->options.limits = *limits;
}

int server_fd(const struct server *server)
{
	return server->epoll;
}

static void watch(struct server *server, struct connection *connection, int operation)
{
	struct epoll_event event = {
		.events = (connection->input_ended ? 0 : EPOLLIN) |
			  (connection->blocked ? EPOLLOUT : 0),
		.data.ptr = connection,
	};

	if (epoll_ctl(server->epoll, operation, connection->fd, &event) < 0)
		connection->broken = true;
}

static struct user *user_of(struct server *server, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, server->users, &uid, sizeof(uid), user);
	if (!user) {
		user = must_calloc(1, sizeof(*user));
		user->uid = uid;
		HASH_ADD(hh, server->users, uid, sizeof(uid), user);
	}
	return user;
}

static bool admit(struct server *server, int fd, struct peer *peer, struct reply *refusal)
{
	const struct client_limits *limits = &server->options.limits;

	if (!peer_identify(fd, peer))
		reply_fail(refusal,
			   "gpuhandled cannot tell which process is asking; it must run in "
			   "the host's PID namespace");
	else if (peer->admin && user_of(server, peer->uid)->clients < limits->per_user)
		return true;
	else if (user_of(server, peer->uid)->clients >= limits->per_user)
		reply_fail(refusal,
			   "gpuhandled serves at most %u clients of one user; end one, or ask "
			   "the administrator to raise max_clients_per_user",
			   limits->per_user);
	else if (server->connection_count >= limits->total)
		reply_fail(refusal,
			   "gpuhandled serves at most %u clients; try later, or ask the "
			   "administrator to raise max_clients",
			   limits->total);
	return !refusal->ended;
}

/* A client first connects only to learn whether there is a daemon. */
static bool has_hung_up(int fd)
{
	struct pollfd state = { .fd = fd };

	return poll(&state, 1, 0) > 0;
}

static bool accept_client(struct server *server)
{
	int fd = accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection *connection;
	struct reply refusal = { 0 };
	struct peer peer;

	if (fd < 0)
		return false;
	if (has_hung_up(fd) || !admit(server, fd, &peer, &refusal)) {
		send(fd, refusal.text.data, refusal.text.length, MSG_NOSIGNAL);
		buffer_free(&refusal.text);
		socket_close(fd);
		return true;
	}
	connection = must_calloc(1, sizeof(*connection));
	connection->fd = fd;
	connection->peer = peer;
	connection->user = user_of(server, peer.uid);
	connection->user->clients++;
	connection->reply.limit = REPLY_SMALL_LIMIT;
	connection->deadline = monotonic_ns() + REQUEST_TIMEOUT_NS;
	DL_APPEND(server->connections, connection);
	server->connection_count++;
	watch(server, connection, EPOLL_CTL_ADD);
	return true;
}

static void end_task(struct connection *connection)
{
	if (connection->task)
		connection->task->ops->free(connection->task);
	connection->task = NULL;
}

static void disconnect(struct server *server, struct connection *connection)
{
	end_task(connection);
	epoll_ctl(server->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
	socket_close(connection->fd);
	DL_DELETE(server->connections, connection);
	server->connection_count--;
	connection->user->clients--;
	connection->user->waiting -= connection->counted;
	buffer_free(&connection->input);
	buffer_free(&connection->reply.text);
	free(connection->request);
	free(connection);
}

static void start_task(struct server *server, struct connection *connection, size_t length)
{
	struct task base = { .peer = &connection->peer, .reply = &connection->reply };
	char *problem;

	base.request = connection->request = must_calloc(1, sizeof(*connection->request));
	connection->deadline = 0;
	connection->input.data[length] = '\0';
	problem = request_parse(connection->input.data, length, connection->request);
	if (problem)
		reply_fail(&connection->reply, "%s", problem);
	else
		connection->task = server->options.start(server->options.context, &base);
	free(problem);
	buffer_free(&connection->input);
}

static void receive(struct server *server, struct connection *connection)
{
	struct buffer *input = &connection->input;
	size_t room = REQUEST_MAX_BYTES - input->length;
	long length = socket_receive(connection->fd, buffer_reserve(input, room), room);
	const char *end;

	if (length < 0 && errno == EAGAIN)
		return;
	input->length += length > 0 ? length : 0;
	end = memchr(input->data, '\n', input->length);
	if (!length && connection->task) {
		if (connection->task->ops->finish)
			connection->task->ops->finish(connection->task);
	} else if (length <= 0 || connection->request || input->length == REQUEST_MAX_BYTES ||
		   (end && end + 1 != input->data + input->length)) {
		reply_fail(&connection->reply, "a request is one line of less than %d bytes",
			   REQUEST_MAX_BYTES);
	} else if (end) {
		start_task(server, connection, end - input->data);
	}
	if (length <= 0 || connection->reply.ended) {
		connection->input_ended = true;
		watch(server, connection, EPOLL_CTL_MOD);
	}
}

static void transmit(struct server *server, struct connection *connection)
{
	struct reply *reply = &connection->reply;
	ssize_t length;

	if (connection->blocked || !reply_waiting(reply))
		return;
	length = send(connection->fd, reply->text.data + reply->sent, reply_waiting(reply),
		      MSG_NOSIGNAL);
	connection->broken |= length < 0 && errno != EAGAIN;
	if (length > 0) {
		reply->sent += length;
		if (reply->ended)
			connection->deadline = 0;
	}
	if (reply->sent >= reply_waiting(reply)) {
		buffer_consume(&reply->text, reply->sent);
		reply->sent = 0;
	}
	if (!reply->text.length && reply->text.capacity > KEPT_CAPACITY)
		buffer_free(&reply->text);
	connection->blocked = reply_waiting(reply);
	if (connection->blocked)
		watch(server, connection, EPOLL_CTL_MOD);
}

static void handle_events(struct server *server, int timeout_ms)
{
	struct epoll_event events[EVENTS_PER_POLL];
	int count = epoll_wait(server->epoll, events, EVENTS_PER_POLL, timeout_ms);
	bool newcomers = false;

	for (int i = 0; i < count; i++) {
		struct connection *connection = events[i].data.ptr;

		if (!connection) {
			newcomers = true;
		} else if (events[i].events & (EPOLLHUP | EPOLLERR)) {
			disconnect(server, connection);
		} else if (events[i].events & EPOLLIN) {
			receive(server, connection);
		} else {
			connection->blocked = false;
			watch(server, connection, EPOLL_CTL_MOD);
		}
	}
	/* Last, so that those who have left do not count against the limits. */
	for (int i = 0; newcomers && i < ACCEPTS_PER_POLL; i++)
		newcomers = accept_client(server);
}

/* One task has a turn, and goes to the back of the line. */
static bool give_turn(struct server *server)
{
	uint64_t start = monotonic_ns(), end;
	struct connection *connection;

	DL_FOREACH(server->connections, connection)
		if (connection->task && !connection->reply.ended && !connection->broken &&
		    connection->due <= start &&
		    connection->user->rests_until <= start + TASK_TURN_NS)
			break;
	if (!connection)
		return false;
	connection->due = connection->task->ops->work(connection->task);
	end = monotonic_ns();
	if (connection->user->rests_until < start)
		connection->user->rests_until = start;
	connection->user->rests_until += 2 * (end - start);
	DL_DELETE(server->connections, connection);
	DL_APPEND(server->connections, connection);
	return true;
}

static void tend(struct server *server, struct connection *connection, uint64_t now)
{
	struct reply *reply = &connection->reply;
	struct user *user = connection->user;

	if (!connection->request && !reply->ended && now > connection->deadline)
		reply_fail(reply, "no request came within %llu seconds",
			   REQUEST_TIMEOUT_NS / NS_PER_SECOND);
	if (reply->ended)
		end_task(connection);
	transmit(server, connection);
	user->waiting += reply_waiting(reply) - connection->counted;
	connection->counted = reply_waiting(reply);
	reply->limit = user->waiting < REPLY_USER_LIMIT ? REPLY_QUEUE_LIMIT : REPLY_SMALL_LIMIT;
	if (reply->ended && !connection->deadline)
		connection->deadline = now + LINGER_NS;
	if (connection->broken ||
	    (reply->ended && (!reply_waiting(reply) || now > connection->deadline)))
		disconnect(server, connection);
}

static void tend_all(struct server *server, uint64_t now)
{
	struct connection *connection, *next_connection;
	struct user *user, *next_user;

	DL_FOREACH_SAFE(server->connections, connection, next_connection)
		tend(server, connection, now);
	HASH_ITER(hh, server->users, user, next_user) {
		if (user->clients || user->rests_until > now)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's head */
		HASH_DEL(server->users, user);
		free(user);
	}
}

bool server_poll(struct server *server)
{
	bool worked;

	handle_events(server, 0);
	worked = give_turn(server);
	tend_all(server, monotonic_ns());
	return worked;
}

void server_close(struct server *server)
{
	uint64_t deadline = monotonic_ns() + FAREWELL_MS * NS_PER_MS;
	struct connection *connection;

	if (!server)
		return;
	listener_close(&server->listener);
	DL_FOREACH(server->connections, connection) {
		end_task(connection);
		reply_fail(&connection->reply,
			   "gpuhandled was stopped; nothing is traced from here");
	}
	while (server->connections && monotonic_ns() < deadline) {
		tend_all(server, monotonic_ns());
		handle_events(server, 1);
	}
	while (server->connections)
		disconnect(server, server->connections);
	tend_all(server, UINT64_MAX);
	if (server->epoll >= 0)
		close(server->epoll);
	free(server);
}

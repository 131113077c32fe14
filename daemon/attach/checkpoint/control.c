#include "attach/checkpoint/control.h"

#include "attach/checkpoint/tasks.h"
#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* The 1 is the version of the messages. */
#define NAME_PREFIX "gpuhandle-criu-1/"
#define NAME_SIZE   64
#define MAX_CLIENTS 16

/* With it come a pidfd, which means the same in every PID namespace, and maybe one more file. */
struct message {
	uint32_t operation;
	uint32_t images;
};

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(2 * sizeof(int))];
};

struct control {
	int (*serve)(void *context, const struct control_request *request);
	void *context;
	int listener;
	int epoll;
	int clients[MAX_CLIENTS];
	size_t client_count;
};

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(address->sun_path + 1, NAME_SIZE, "%s", name);
	return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

static bool peer_is_trusted(int connection)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       (peer.uid == 0 || peer.uid == geteuid());
}

static int watch(const struct control *control, int fd)
{
	return epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd });
}

struct control *control_open(int (*serve)(void *context, const struct control_request *request),
			     void *context)
{
	struct control *control = must_calloc(1, sizeof(*control));
	struct sockaddr_un address;
	char name[NAME_SIZE];

	control->serve = serve;
	control->context = context;
	snprintf(name, sizeof(name), NAME_PREFIX "%d/%" PRIx64, getpid(), monotonic_ns());
	control->epoll = epoll_create1(EPOLL_CLOEXEC);
	control->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = address_of(name, &address);

	if (bind(control->listener, (struct sockaddr *)&address, size) ||
	    listen(control->listener, SOMAXCONN) || watch(control, control->listener)) {
		int error = errno;

		control_close(control);
		errno = error;
		return NULL;
	}
	return control;
}

void control_close(struct control *control)
{
	if (!control)
		return;
	for (size_t i = 0; i < control->client_count; i++)
		close(control->clients[i]);
	close(control->listener);
	close(control->epoll);
	free(control);
}

int control_fd(const struct control *control)
{
	return control->epoll;
}

/* Returns false if the request has not come yet. */
static bool answer(const struct control *control, int client)
{
	struct message message;
	union rights rights;
	struct msghdr received = {
		.msg_iov = &(struct iovec){ &message, sizeof(message) },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t size = recvmsg(client, &received, MSG_CMSG_CLOEXEC);
	int fds[2] = { -1, -1 };
	int32_t result = -EINVAL;

	if (size < 0)
		return errno != EAGAIN;
	if (CMSG_FIRSTHDR(&received) && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	if (size == sizeof(message) && message.operation <= CONTROL_RESTORED) {
		const struct control_request request = { message.operation, task_of_pidfd(fds[0]),
							 fds[1], message.images };

		result = request.pid > 0 ? control->serve(control->context, &request) : -ESRCH;
	}
	send(client, &result, sizeof(result), MSG_NOSIGNAL);
	for (size_t i = 0; i < ARRAY_SIZE(fds) && fds[i] >= 0; i++)
		close(fds[i]);
	return true;
}

static void accept_clients(struct control *control)
{
	for (int tries = 0; tries < MAX_CLIENTS && control->client_count < MAX_CLIENTS; tries++) {
		int client = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (client < 0)
			return;
		if (peer_is_trusted(client) && !watch(control, client))
			control->clients[control->client_count++] = client;
		else
			close(client);
	}
}

void control_poll(struct control *control)
{
	accept_clients(control);
	for (size_t i = control->client_count; i-- > 0;) {
		if (!answer(control, control->clients[i]))
			continue;
		epoll_ctl(control->epoll, EPOLL_CTL_DEL, control->clients[i], NULL);
		close(control->clients[i]);
		control->clients[i] = control->clients[--control->client_count];
	}
}

void control_each_tracer(void (*visit)(void *context, const char *name), void *context)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[256];

	if (!sockets)
		return;
	while (fgets(line, sizeof(line), sockets)) {
		char *name = strstr(line, " @" NAME_PREFIX);

		/* The flag of a listener: its accepted sockets are listed under its name too. */
		if (!name || !strstr(line, " 00010000 "))
			continue;
		name[strcspn(name, "\n")] = 0;
		visit(context, name + 2);
	}
	fclose(sockets);
}

static int exchange(int connection, const struct control_request *request, int pidfd)
{
	struct message message = { request->operation, request->images };
	const int fds[2] = { pidfd, request->fd };
	size_t fds_size = request->fd < 0 ? sizeof(int) : sizeof(fds);
	union rights rights = { .room = "" };
	const struct msghdr sent = {
		.msg_iov = &(struct iovec){ &message, sizeof(message) },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_SPACE(fds_size),
	};
	int32_t result;

	rights.header.cmsg_len = CMSG_LEN(fds_size);
	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&rights.header), fds, fds_size);
	if (sendmsg(connection, &sent, MSG_NOSIGNAL) < 0)
		return -errno;
	ssize_t size = recv(connection, &result, sizeof(result), 0);

	if (size < 0)
		return -errno;
	return size == sizeof(result) ? result : -ECONNRESET;
}

int control_ask(const char *name, const struct control_request *request, int timeout_seconds)
{
	const struct timeval timeout = { .tv_sec = timeout_seconds };
	int pidfd = syscall(SYS_pidfd_open, request->pid, 0);
	struct sockaddr_un address;
	socklen_t size = address_of(name, &address);
	int result;

	if (pidfd < 0)
		return -errno;
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(connection, (struct sockaddr *)&address, size))
		result = -errno;
	else
		result =
			peer_is_trusted(connection) ? exchange(connection, request, pidfd) : -EPERM;
	close(connection);
	close(pidfd);
	return result == -EAGAIN ? -ETIMEDOUT : result;
}

#include "serve/listener.h"

#include "serve/log.h"
#include "serve/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

static int take_lock(struct listener *listener, const char *path)
{
	char *name = must_format("%s.lock", path);
	int error = 0;

	listener->lock = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (listener->lock < 0 || flock(listener->lock, LOCK_EX | LOCK_NB) < 0)
		error = -errno;
	free(name);
	return error;
}

static int bind_socket(struct listener *listener, const char *path)
{
	struct sockaddr_un address;
	struct stat status;
	int off = 0;

	if (!protocol_socket_address(path, &address))
		return -ENAMETOOLONG;
	/* We hold the lock, so a socket that is there was left by a daemon that died. */
	if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
		unlink(path);
	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->fd < 0 || bind(listener->fd, (void *)&address, sizeof(address)) < 0)
		return -errno;
	listener->path = must_strdup(path);
	setsockopt(listener->fd, SOL_SOCKET, SO_PASSRIGHTS, &off, sizeof(off));
	return chmod(path, 0666) < 0 || listen(listener->fd, SOMAXCONN) < 0 ? -errno : 0;
}

int listener_open(struct listener *listener, const char *path)
{
	int error;

	*listener = (struct listener){ .fd = -1, .lock = -1 };
	make_parent_directory(path, 0755);
	error = take_lock(listener, path);
	if (!error)
		error = bind_socket(listener, path);
	if (error == -EWOULDBLOCK)
		say("another gpuhandled serves %s; stop it, or set \"socket\" under [daemon]",
		    path);
	else if (error)
		say("cannot listen on %s: %s; run as root, or set \"socket\" under [daemon]", path,
		    strerror(-error));
	if (error)
		listener_close(listener);
	return error;
}

void listener_close(struct listener *listener)
{
	if (listener->path)
		unlink(listener->path);
	if (listener->fd >= 0)
		close(listener->fd);
	if (listener->lock >= 0)
		close(listener->lock);
	free(listener->path);
	*listener = (struct listener){ .fd = -1, .lock = -1 };
}

/*
 * Before Linux 6.16 a client can always send descriptors. Whoever drops the last reference to one
 * waits for its release, which a lingering socket drags out at will. So a message that has any is
 * left in the socket, and a socket with unread messages is closed on another thread.
 */
long socket_receive(int fd, char *bytes, size_t size)
{
	struct iovec room = { bytes, size };
	struct msghdr message = { .msg_iov = &room, .msg_iovlen = 1 };
	ssize_t length = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT);

	if (length > 0 && (message.msg_flags & MSG_CTRUNC)) {
		errno = EPROTO;
		return -1;
	}
	return length > 0 ? recv(fd, bytes, length, MSG_DONTWAIT) : length;
}

static void *close_slowly(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

void socket_close(int fd)
{
	pthread_t thread;
	int unread = 0;

	shutdown(fd, SHUT_RDWR);
	if (ioctl(fd, FIONREAD, &unread) == 0 && unread &&
	    pthread_create(&thread, NULL, close_slowly, (void *)(intptr_t)fd) == 0)
		pthread_detach(thread);
	else
		close(fd);
}

/* Two ranks of one program, joined by a socket. The second is a child, run from a fresh exec. */
#pragma once

#include "device.h"

#include <sys/socket.h>

#define PEER_SOCKET 100

/* True in the child, whose rank is 1 in the variable that the second argument names. */
static inline bool is_exporter(void)
{
	bool exporter = getenv("SCENARIO_CONTINUED");
	int ends[2];

	if (!exporter) {
		OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
		pid_t child = fork();

		dup2(ends[!child], PEER_SOCKET);
		if (!child) {
			setenv(arguments[2] ?: "RANK", "1", 1);
			become(arguments[1]);
		}
		close(ends[1]);
	}
	new_context();
	return exporter;
}

static inline void give(const void *bytes, size_t size)
{
	CHECK(write(PEER_SOCKET, bytes, size) == (ssize_t)size);
}

static inline void take(void *bytes, size_t size)
{
	CHECK(read(PEER_SOCKET, bytes, size) == (ssize_t)size);
}

/* Returns once the other rank has reached its own meet(). */
static inline void meet(void)
{
	char byte = 0;

	give(&byte, 1);
	take(&byte, 1);
}

/* Sends a descriptor, or with -1 receives one. It gets another number than the sender's. */
static inline int pass_descriptor(int fd)
{
	char byte = 0, space[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = space,
				  .msg_controllen = sizeof(space) };
	struct cmsghdr *control = (struct cmsghdr *)space;

	*control = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(control), &fd, sizeof(fd));
	CHECK((fd < 0 ? recvmsg(PEER_SOCKET, &message, 0) : sendmsg(PEER_SOCKET, &message, 0)) ==
	      1);
	memcpy(&fd, CMSG_DATA(control), sizeof(fd));
	return dup2(fd, PEER_SOCKET + 1);
}

static inline void wait_for_exporter(void)
{
	int status;

	CHECK(wait(&status) > 0);
}

/*
 * The one line of JSON that a client sends to gpuhandled (docs/daemon.md). It holds no path and no
 * descriptor, so there is nothing in it that the daemon could be made to open.
 */
#pragma once

#include "record/buffer.h"

#include <sys/un.h>

#define REQUEST_MAX_BYTES 16384
#define REQUEST_MAX_PIDS  1024
#define REQUEST_MAX_JOB   255

enum request_type {
	REQUEST_TRACE_PIDS,
	REQUEST_TRACE_LAUNCH, /* one PID, which has not run its command yet */
	REQUEST_TRACE_CGROUP,
	REQUEST_TRACE_ALL,
	REQUEST_HANDLES,
	REQUEST_FINDINGS,
	REQUEST_TYPE_COUNT,
};

struct request {
	enum request_type type;
	int32_t pids[REQUEST_MAX_PIDS]; /* in the client's PID namespace */
	size_t pid_count;
	uint64_t cgroup;               /* its id: the inode number of its directory */
	char job[REQUEST_MAX_JOB + 1]; /* empty for any */
};

/* $GPUHANDLE_SOCKET, or the default. */
const char *protocol_socket_path(void);
/* False if the path is too long for a socket. */
bool protocol_socket_address(const char *path, struct sockaddr_un *address);

void request_write(struct buffer *out, const struct request *request);
/* Overwrites `line`, which is terminated. Returns NULL, or a sentence that the caller frees. */
char *request_parse(char *line, size_t length, struct request *request);

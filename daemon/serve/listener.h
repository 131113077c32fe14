/* The daemon's Unix socket: its file, and the care that a socket open to everyone needs. */
#pragma once

#include "base/base.h"

struct listener {
	int fd;
	int lock;
	char *path;
};

/* On failure it has told the user why, and returns a negative errno. */
int listener_open(struct listener *listener, const char *path);
void listener_close(struct listener *listener);

/* Like recv(), but fails with EPROTO if descriptors were sent along. Never blocks. */
long socket_receive(int fd, char *bytes, size_t size);
/* Like close(). Never blocks. */
void socket_close(int fd);

/* Accepts clients, reads each one's request, and sends what its task writes. It never blocks. */
#pragma once

#include "serve/config.h"
#include "serve/reply.h"

struct server_options {
	const char *path;
	struct client_limits limits;
	/* Makes a task from `base`, which lacks only `ops`; or ends the reply and returns NULL. */
	struct task *(*start)(void *context, const struct task *base);
	void *context;
};

struct server;

/* On failure it has told the user why, and returns a negative errno. */
int server_open(const struct server_options *options, struct server **server);
/* Tells the clients, and gives them a moment to take what is waiting. */
void server_close(struct server *server);
void server_set_limits(struct server *server, const struct client_limits *limits);
/* server_poll() is due when this is readable, after new events, and every few milliseconds. */
int server_fd(const struct server *server);
/* Returns true if a task had a turn, so that another may be due at once. */
bool server_poll(struct server *server);

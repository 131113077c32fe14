/* The answer to each request, apart from how it travels. */
#pragma once

#include "serve/http/board.h"

struct request {
	const char *method;
	const char *path;
	const char *authorization; /* may be NULL */
	/* The value of a query parameter, or NULL. */
	const char *(*parameter)(void *context, const char *name);
	void *context;
};

struct reply {
	unsigned status;
	const char *content_type;
	struct buffer body; /* the caller frees it */
};

/* `token` is NULL if none is configured. */
struct reply route_request(struct board *board, const char *token, const struct request *request);

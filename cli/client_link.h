/* One request to gpuhandled, and the lines of its reply. The caller owns the struct. */
#pragma once

#include "record/json_read.h"
#include "serve/protocol.h"

struct client_link {
	int fd;
	struct buffer input;
	size_t taken;
	bool ended; /* no more lines will come */
	int error;  /* why not, as a negative errno; the user has been told */
};

/* A connected socket, or a negative errno. Says nothing. */
int client_link_connect(void);
/* On failure it has told the user why, and returns a negative errno. */
int client_link_open(struct client_link *link, const struct request *request);
void client_link_close(struct client_link *link);

/* The next line that has arrived, terminated and lent until the next call; or NULL. */
char *client_link_line(struct client_link *link, size_t *length);
/* Reads what is there, without waiting. Returns false if nothing was. */
bool client_link_read(struct client_link *link);
/* Waits for more, and gives up on a daemon that stays silent. */
void client_link_wait(struct client_link *link);
/* Deals with a notice, an error or the end. Returns false for any other line. */
bool client_link_control(struct client_link *link, struct json *line);

/* For a short exchange: sends the request, and visits every line that is not a control line. */
int client_link_ask(const struct request *request,
		    void (*visit)(void *context, const char *text, struct json *line),
		    void *context);
/* Says why, and returns false, if there are too many. */
bool request_set_pids(struct request *request, const int32_t *pids, size_t count);

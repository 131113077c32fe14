/*
 * Tracing without root: gpuhandled holds the probes and sends the events, and this process checks
 * them and writes every file. A client stands in for a tracer in the caller's loop.
 */
#pragma once

#include "cli/cli.h"

struct client;

/* $GPUHANDLE_SOCKET, or the default. */
const char *client_socket_path(void);
/* 0 if a daemon answers there, or a negative errno. Says nothing. */
int client_probe(void);

/*
 * Follows `launched` (a child that is still held) if it is not 0, and otherwise what the options
 * name. The probes are in place on return. The events go to `session`, which must outlive the
 * client. On failure it has told the user why, and returns a negative errno.
 */
int client_open(const struct cli_options *options, int32_t launched, struct session *session,
		struct client **client);
/* Takes the last events. Returns a negative errno if the daemon was lost at any time. */
int client_close(struct client *client);

/* Readable when client_poll() is due; -1 once it has returned false. */
int client_fd(const struct client *client);
/*
 * Never blocks. Returns false once nothing more will come: every process followed has ended, or
 * the daemon is gone, which the user has then been told.
 */
bool client_poll(struct client *client);
/* How many of the processes that are followed have a watched library. */
size_t client_library_users(const struct client *client);

/* For session_options.stop; its first argument is unused. The stop comes after the call. */
enum stop_result client_stop_process(void *unused, int32_t pid, int32_t tid);

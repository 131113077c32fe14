/*
 * A live run: a session, fed by our own tracer or, without the privilege for that, by gpuhandled.
 * The caller owns the struct, which must not move while it is open.
 */
#pragma once

#include "cli/cli.h"

#include <sys/signalfd.h>

struct live {
	const struct cli_options *options;
	struct session *session;
	struct tracer *tracer; /* one of these two is NULL */
	struct client *client;
	bool client_done;
	bool saw_library;
	int signals;
	uint64_t deadline;
};

/*
 * Follows `launched`, a child that is still held, or what the options name. It takes over the
 * signals that would end us. On failure it has told the user why.
 */
int live_open(struct live *live, const struct cli_options *options, int32_t launched);
/* Deals with events for a few milliseconds at most. Returns true if it took a signal. */
bool live_step(struct live *live, struct signalfd_siginfo *signal);
/* Whether that signal asks us to end. */
bool live_signal_ends(const struct signalfd_siginfo *signal);
bool live_is_overdue(const struct live *live);
/* Whether any followed process still runs; with `users_only`, any that has a watched library. */
bool live_has_processes(const struct live *live, bool users_only);
/* Removes the probes and writes the summary. Returns false if the run was cut short by a fault. */
bool live_close(struct live *live, struct session_totals *totals);
/* Waits for a signal, before or after live_close(). */
void live_next_signal(struct live *live, struct signalfd_siginfo *signal);

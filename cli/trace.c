/* The command without a verb: launches a command, or attaches to running processes. */
#include "base/clock.h"
#include "cli/launch.h"
#include "cli/live.h"

#include <signal.h>

#define WATCHED_LIBRARIES "libcuda, libgdrapi, libfabric or libcxi"

/* How long a child that outlives the command gets to load a watched library. */
#define STRAGGLER_NS (500 * NS_PER_MS)

/* The terminal signals the whole foreground group, the command included. */
static void pass_on(const struct launch *launch, const struct signalfd_siginfo *signal)
{
	bool from_keyboard = signal->ssi_code == SI_KERNEL &&
			     (signal->ssi_signo == SIGINT || signal->ssi_signo == SIGQUIT);

	if (signal->ssi_signo != SIGCHLD && !from_keyboard &&
	    (int32_t)signal->ssi_pid != launch->pid)
		kill(launch->pid, (int)signal->ssi_signo);
}

/* A script may start its ranks and leave. A mere background process must not keep us, though. */
static void trace_stragglers(struct live *live)
{
	uint64_t patience = monotonic_ns() + STRAGGLER_NS;
	struct signalfd_siginfo signal;
	bool said = false;

	while (live_has_processes(live, monotonic_ns() > patience) && !live_is_overdue(live)) {
		if (!said && monotonic_ns() > patience) {
			say("the command has ended; tracing the processes that it left, until they "
			    "end or you press Ctrl-C");
			said = true;
		}
		if (live_step(live, &signal) && live_signal_ends(&signal))
			return;
	}
}

static int trace_command(const struct cli_options *options)
{
	struct signalfd_siginfo signal;
	struct session_totals totals;
	bool interrupted = false;
	struct launch launch;
	struct live live;
	int status = -1;

	if (launch_start(&launch, options->operands))
		return EXIT_TOOL_FAILURE;
	if (live_open(&live, options, launch.pid)) {
		launch_cancel(&launch);
		return EXIT_TOOL_FAILURE;
	}
	launch_warn_of_remote_ranks(options->operands[0]);
	launch_release(&launch);
	while (status < 0 && !live_is_overdue(&live)) {
		if (!live_step(&live, &signal))
			continue;
		interrupted |= live_signal_ends(&signal);
		pass_on(&launch, &signal);
		status = launch_status(&launch, false);
	}
	if (!interrupted)
		trace_stragglers(&live);
	if (!live.saw_library && status != EXIT_NOT_FOUND && status != EXIT_CANNOT_RUN)
		say("%s loaded none of " WATCHED_LIBRARIES
		    ", so nothing was checked: trace the program that does, linked dynamically",
		    options->operands[0]);
	live_close(&live, &totals);
	while (status < 0 && (status = launch_status(&launch, false)) < 0) {
		live_next_signal(&live, &signal);
		pass_on(&launch, &signal);
	}
	return cli_exit_status(options, &totals, status);
}

static void announce(const struct cli_options *options)
{
	if (options->all)
		say("tracing every process that loads a watched library; Ctrl-C detaches");
	else if (options->cgroup)
		say("tracing the cgroup %s; Ctrl-C detaches", options->cgroup);
	else if (options->pid_count == 1)
		say("tracing process %d; Ctrl-C detaches", options->pids[0]);
	else
		say("tracing %zu processes; Ctrl-C detaches", options->pid_count);
}

static int trace_running(const struct cli_options *options)
{
	bool open_ended = options->all || options->cgroup;
	struct signalfd_siginfo signal;
	struct session_totals totals;
	struct live live;

	if (live_open(&live, options, 0))
		return EXIT_TOOL_FAILURE;
	announce(options);
	if (!open_ended && !live.saw_library)
		say("it has not loaded " WATCHED_LIBRARIES
		    " yet, and is traced from when it does: if it never will, name the process of "
		    "a rank instead");
	while (((open_ended && live.tracer) || live_has_processes(&live, false)) &&
	       !live_is_overdue(&live) && session_has_output(live.session))
		if (live_step(&live, &signal) && live_signal_ends(&signal))
			break;
	if (!session_has_output(live.session))
		say("detaching, since nothing more can be reported or recorded");
	if (!live_close(&live, &totals) || totals.output_failed)
		return EXIT_TOOL_FAILURE;
	return cli_exit_status(options, &totals, 0);
}

int command_trace(const struct cli_options *options)
{
	return options->operand_count ? trace_command(options) : trace_running(options);
}

#include "cli/live.h"

#include "attach/kernel.h"
#include "attach/procfs.h"
#include "base/clock.h"
#include "cli/client.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void pass_event(void *context, const struct event *event)
{
	struct live *live = context;

	session_event(live->session, event);
}

static void pass_past_event(void *context, const struct event *event)
{
	struct live *live = context;

	session_past_event(live->session, event);
}

static struct checker *checker_of(void *context)
{
	struct live *live = context;

	return session_checker(live->session);
}

static void observe(void *context, const struct event *event)
{
	struct live *live = context;

	live->saw_library |= event->type == EVENT_LIBRARY;
}

static enum stop_result stop_process(void *tracer, int32_t pid, int32_t tid)
{
	int held = tracer_stop_process(tracer, pid, tid);

	return held < 0 ? STOP_FAILED : held ? STOP_BEFORE_CALL : STOP_AFTER_CALL;
}

static int take_signals(void)
{
	static const int taken[] = { SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1,
				     SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaddset(&set, taken[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

static int open_session(struct live *live, int32_t launched)
{
	const struct cli_options *options = live->options;
	struct session_options session = options->session;

	if (launched)
		session.named_pid = launched;
	session.event_observer = (struct event_sink){ observe, live };
	session.tracer = live->tracer;
	session.suspect = live->tracer ? tracer_suspect : NULL;
	if (options->stop_on_fault)
		session.stop = live->tracer ? stop_process : client_stop_process;
	return session_open(&session, &live->session);
}

static void explain_pid(int32_t pid, int error)
{
	int64_t process = procfs_status_number(pid, "Tgid");

	if (error == -ESRCH && process > 0 && process != pid)
		say("%d is a thread: name its process, with -p %d", pid, (int)process);
	else if (error == -ESRCH)
		say("no running program has PID %d: look it up with pgrep, on the node and in the "
		    "container where you run this",
		    pid);
	else if (error == -EOPNOTSUPP)
		say("process %d uses a hardware shadow stack, which probes can break: start it "
		    "without SHSTK in GLIBC_TUNABLES",
		    pid);
	else
		say("cannot trace process %d (%s): run `gpuhandle-trace doctor -p %d`", pid,
		    strerror(-error), pid);
}

static int follow_cgroup(struct tracer *tracer, const char *path, unsigned flags)
{
	int error = tracer_follow_cgroup(tracer, path, flags);

	if (error == -EMEDIUMTYPE)
		say("%s is not a cgroup of version 2: name a folder under the cgroup2 mount", path);
	else if (error)
		say("cannot follow the cgroup %s (%s): give its whole path, such as "
		    "/sys/fs/cgroup/NAME",
		    path, strerror(-error));
	return error;
}

static int follow_targets(struct live *live, int32_t launched)
{
	const struct cli_options *options = live->options;
	unsigned flags = options->stop_on_fault ? FOLLOW_HOLD_SUSPECTS : 0;
	int error = 0;

	if (options->all)
		error = tracer_follow_all(live->tracer, flags);
	if (!error && options->cgroup)
		error = follow_cgroup(live->tracer, options->cgroup, flags);
	if (!error && launched &&
	    (error = tracer_follow(live->tracer, launched, flags | FOLLOW_FROM_START)))
		explain_pid(launched, error);
	for (size_t i = 0; !error && i < options->pid_count; i++)
		if ((error = tracer_follow(live->tracer, options->pids[i],
					   flags | FOLLOW_DESCENDANTS)))
			explain_pid(options->pids[i], error);
	return error;
}

/* Before anything is created, so that a mistyped PID costs no output file. */
static int check_pids(const struct cli_options *options)
{
	for (size_t i = 0; i < options->pid_count; i++) {
		if (procfs_status_number(options->pids[i], "Tgid") != options->pids[i]) {
			explain_pid(options->pids[i], -ESRCH);
			return -ESRCH;
		}
	}
	return 0;
}

int live_open(struct live *live, const struct cli_options *options, int32_t launched)
{
	struct tracer_options tracer = options->tracer;
	bool through_daemon = kernel_loads_programs() == -EPERM && client_probe() == 0;
	struct session_totals totals;
	int error = check_pids(options);

	*live = (struct live){ .options = options, .signals = take_signals() };
	tracer.sink = (struct event_sink){ pass_event, live };
	tracer.history = (struct tracer_history){ { pass_past_event, live }, checker_of };
	tracer.all_results |= options->session.calls;
	if (!error && !through_daemon)
		error = tracer_open(&tracer, &live->tracer);
	if (!error)
		error = open_session(live, launched);
	if (!error && tracer.full_probes)
		say("with --probes full, a traced process may keep a [uprobes] mapping for good, "
		    "and criu before 4.2 then refuses to dump it");
	if (!error)
		error = through_daemon
				? client_open(options, launched, live->session, &live->client)
				: follow_targets(live, launched);
	if (error)
		live_close(live, &totals);
	live->deadline = options->duration_ns ? monotonic_ns() + options->duration_ns : UINT64_MAX;
	return error;
}

void live_next_signal(struct live *live, struct signalfd_siginfo *signal)
{
	if (read(live->signals, signal, sizeof(*signal)) != sizeof(*signal))
		*signal = (struct signalfd_siginfo){ .ssi_signo = SIGCHLD };
}

bool live_step(struct live *live, struct signalfd_siginfo *signal)
{
	struct pollfd watched[2] = { { live->signals, POLLIN, 0 }, { -1, POLLIN, 0 } };
	bool more = false;

	if (live->tracer)
		more = tracer_poll(live->tracer);
	else if (!live->client_done)
		live->client_done = !client_poll(live->client);
	watched[1].fd = live->tracer ? tracer_fd(live->tracer) : client_fd(live->client);
	if (poll(watched, ARRAY_SIZE(watched), more ? 0 : TRACER_POLL_MS) <= 0 ||
	    !watched[0].revents)
		return false;
	live_next_signal(live, signal);
	return true;
}

bool live_signal_ends(const struct signalfd_siginfo *signal)
{
	return signal->ssi_signo != SIGCHLD && signal->ssi_signo != SIGUSR1 &&
	       signal->ssi_signo != SIGUSR2;
}

bool live_is_overdue(const struct live *live)
{
	return monotonic_ns() >= live->deadline;
}

bool live_has_processes(const struct live *live, bool users_only)
{
	struct tracer_stats stats;

	if (!live->tracer)
		return !live->client_done && (!users_only || client_library_users(live->client));
	tracer_stats(live->tracer, &stats);
	return users_only ? stats.library_users : stats.processes;
}

bool live_close(struct live *live, struct session_totals *totals)
{
	bool whole = !live->client || client_close(live->client) == 0;

	*totals = (struct session_totals){ 0 };
	if (live->tracer)
		tracer_close(live->tracer);
	if (live->session)
		session_close(live->session, totals);
	return whole;
}

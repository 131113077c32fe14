/* Runs the real criu, with this program as its action script, and traces what it restores. */
#include "cli/criu.h"

#include "attach/kernel.h"
#include "attach/procfs.h"
#include "base/clock.h"
#include "cli/launch.h"
#include "cli/live.h"
#include "record/state.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPERAND 1 /* as getopt returns one */

/* What we need to know of criu's own command line. */
struct criu_job {
	bool dumps;
	bool restores;
	int32_t root;
	const char *images;
};

static struct criu_job read_job(const struct cli_options *options)
{
	static const struct option known[] = {
		{ "tree", required_argument, NULL, 't' },
		{ "images-dir", required_argument, NULL, 'D' },
		{ "work-dir", required_argument, NULL, 'W' },
		{ "log-file", required_argument, NULL, 'o' },
		{ 0 },
	};
	char **words = must_calloc(options->operand_count + 2, sizeof(*words));
	struct criu_job job = { .images = "." };
	int code;

	words[0] = "criu";
	memcpy(words + 1, options->operands, options->operand_count * sizeof(*words));
	optind = opterr = 0;
	while ((code = getopt_long((int)options->operand_count + 1, words, "-t:D:W:o:v::", known,
				   NULL)) != -1) {
		if (code == 't')
			job.root = (int32_t)strtol(optarg, NULL, 10);
		else if (code == 'D')
			job.images = optarg;
		if (code != OPERAND || job.dumps || job.restores)
			continue;
		job.dumps = strcmp(optarg, "dump") == 0;
		job.restores = strcmp(optarg, "restore") == 0;
	}
	free(words);
	return job;
}

/* Returns -1 once it runs, or else the exit status to give. */
static int start_criu(const struct cli_options *options, struct launch *criu)
{
	char **words = must_calloc(options->operand_count + 4, sizeof(*words));
	posix_spawnattr_t attributes;
	sigset_t none;
	int error;

	words[0] = "criu";
	words[1] = "--action-script";
	words[2] = must_format("/proc/%d/exe", getpid());
	memcpy(words + 3, options->operands, options->operand_count * sizeof(*words));
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	error = posix_spawnp(&criu->pid, words[0], NULL, &attributes, words, environ);
	if (error == ENOENT)
		error = posix_spawn(&criu->pid, "/usr/sbin/criu", NULL, &attributes, words,
				    environ);
	posix_spawnattr_destroy(&attributes);
	free(words[2]);
	free(words);
	if (!error)
		return -1;
	say("cannot run criu (%s): install it, or add its folder to PATH", strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_untraced(const struct cli_options *options)
{
	struct launch criu;
	int status = start_criu(options, &criu);

	return status < 0 ? launch_status(&criu, true) : status;
}

/* Under --background: gives criu's status to the process that the user waits for, and leaves it. */
static void go_to_background(const struct cli_options *options, int waiter, int status)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	setsid();
	dup2(nothing, STDIN_FILENO);
	if (!options->session.output || strcmp(options->session.output, "-") != 0)
		dup2(nothing, STDOUT_FILENO);
	if (options->session.output)
		dup2(nothing, STDERR_FILENO);
	close(nothing);
	if (write(waiter, &status, sizeof(status)) < 0)
		say("cannot report criu's status (%s)", strerror(errno));
	close(waiter);
}

static unsigned follow_flags(const struct cli_options *options)
{
	return options->stop_on_fault ? FOLLOW_HOLD_SUSPECTS : 0;
}

/* Returns false when the run should end. */
static bool step(struct live *live)
{
	struct signalfd_siginfo signal;

	return !live_is_overdue(live) && !(live_step(live, &signal) && live_signal_ends(&signal));
}

/* Takes over `live`, and `waiter` unless it is -1. */
static int run_traced(struct live *live, bool restores, int waiter)
{
	const struct cli_options *options = live->options;
	struct session_totals totals;
	bool tracing = true;
	struct launch criu;
	int status = start_criu(options, &criu);

	if (status < 0 && restores)
		tracer_expect_restore(live->tracer, criu.pid, follow_flags(options));
	while (status < 0 && (tracing = step(live)))
		status = launch_status(&criu, false);
	if (tracing && restores && status == 0 && live_has_processes(live, false)) {
		say("tracing the restored processes; Ctrl-C detaches");
		if (waiter >= 0)
			go_to_background(options, waiter, status);
		while (live_has_processes(live, false) && step(live))
			continue;
	}
	live_close(live, &totals);
	return cli_exit_status(options, &totals, status < 0 ? launch_status(&criu, true) : status);
}

int criu_trace_restore(const struct cli_options *options, int32_t criu, int ready)
{
	struct session_totals totals;
	struct live live;

	if (live_open(&live, options, 0))
		return EXIT_TOOL_FAILURE;
	tracer_expect_restore(live.tracer, criu, follow_flags(options));
	close(ready);
	while ((live_has_processes(&live, false) || procfs_live_thread(criu, 0)) && step(&live))
		continue;
	live_close(&live, &totals);
	return cli_exit_status(options, &totals, 0);
}

static int restore(const struct cli_options *options, int waiter)
{
	struct live live;

	return live_open(&live, options, 0) ? EXIT_TOOL_FAILURE : run_traced(&live, true, waiter);
}

/* The child tells criu's status if it goes on tracing, and otherwise exits with it. */
static int restore_in_background(const struct cli_options *options)
{
	struct launch child;
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC) || (child.pid = fork()) < 0) {
		say("cannot go to the background (%s)", strerror(errno));
		return EXIT_TOOL_FAILURE;
	}
	close(ends[child.pid != 0]);
	if (!child.pid)
		return restore(options, ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &status, sizeof(status))) != sizeof(status))
		status = launch_status(&child, true);
	close(ends[0]);
	return status;
}

/* The tracer that holds the history has reported these too, but maybe to someone else. */
static void list_blockers(struct session *session, const struct api *api, const char *images)
{
	int folder = open(images, O_PATH | O_CLOEXEC), fd;
	struct state_header header;

	if (state_open(api, folder, &header, &fd) == STATE_WHOLE) {
		state_read(api, fd, &(struct event_sink){ session_past_event, session }, NULL);
		for (size_t i = 0; i < header.process_count; i++)
			session_event(session, &(struct event){ .type = EVENT_DUMP,
								.host = header.host,
								.pid = header.processes[i].pid,
								.time = utc_ns() });
		state_header_free(&header);
		close(fd);
	}
	if (folder >= 0)
		close(folder);
}

static int dump_traced_elsewhere(const struct cli_options *options, const struct criu_job *job)
{
	struct session_totals totals;
	struct session *session;
	int status;

	if (session_open(&options->session, &session))
		return EXIT_TOOL_FAILURE;
	status = run_untraced(options);
	if (status == 0)
		list_blockers(session, options->session.api, job->images);
	else
		say("the dump failed; the tracer of process %d has listed any checkpoint blockers",
		    job->root);
	session_close(session, &totals);
	return cli_exit_status(options, &totals, status);
}

static int dump(const struct cli_options *options, struct criu_job *job)
{
	struct cli_options attach = *options;
	struct live live;

	attach.session.named_pid = job->root;
	if (criu_is_traced(job->root))
		return dump_traced_elsewhere(&attach, job);
	say("process %d was not being traced, so its earlier handles are unknown: start it under "
	    "gpuhandle-trace to learn what blocks a checkpoint",
	    job->root);
	attach.pids = &job->root;
	attach.pid_count = 1;
	return live_open(&live, &attach, 0) ? run_untraced(options) : run_traced(&live, false, -1);
}

int command_criu(const struct cli_options *options)
{
	struct criu_job job = read_job(options);

	if (!job.restores && (!job.dumps || job.root <= 0))
		return run_untraced(options);
	if (kernel_loads_programs() == -EPERM) {
		say("running criu without tracing, which needs root: use sudo to keep the history");
		return run_untraced(options);
	}
	if (job.dumps)
		return dump(options, &job);
	return options->background ? restore_in_background(options) : restore(options, -1);
}

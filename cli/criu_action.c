/*
 * This program as criu's --action-script. A status other than 0 aborts criu, so only a dump that
 * would be spoiled gets one.
 */
#include "cli/criu.h"

#include "attach/checkpoint/control.h"
#include "attach/checkpoint/tasks.h"
#include "attach/kernel.h"
#include "cli/options.h"
#include "record/state.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define DRAFT_NAME STATE_FILE_NAME ".new"
#define LOG_NAME   "gpuhandle.log"

struct action {
	int32_t criu;
	int32_t root;
	int folder;
	int best; /* the highest answer so far */
	int best_fd;
	bool unsafe;
};

/* Also tells a stalled tracer from a busy one, before it is given long work. */
static int ask_traces(const char *tracer, int32_t pid)
{
	int answer = control_ask(tracer, &(struct control_request){ CONTROL_TRACES, pid, -1, 0 },
				 TRACER_PATIENCE_SECONDS);

	if (answer == -ETIMEDOUT)
		say("the tracer @%s does not answer: if it is stopped, let it go on", tracer);
	return answer;
}

static int ask(const char *tracer, struct action *action, enum control_operation operation, int fd)
{
	const struct control_request request = { operation, action->criu, fd,
						 state_images_id(action->folder) };

	return control_ask(tracer, &request, TRACER_WORK_SECONDS);
}

static void note_traces(void *context, const char *tracer)
{
	struct action *action = context;

	action->best |= ask_traces(tracer, action->root) > 0;
}

bool criu_is_traced(int32_t pid)
{
	struct action action = { .root = pid };

	control_each_tracer(note_traces, &action);
	return action.best;
}

static void guard(void *context, const char *tracer)
{
	struct action *action = context;
	int traces = ask_traces(tracer, action->root);
	int error = traces < 0 ? 0 : ask(tracer, action, CONTROL_GUARD, -1);

	/* A stalled tracer still holds a criu that it has gated already. */
	if (traces == -ETIMEDOUT && !task_runs_usual_criu(action->criu))
		error = traces;
	if (!error || !traces)
		return;
	say("the tracer cannot hold this criu (%s), so its probes could be in the images: detach "
	    "it, and dump again",
	    strerror(-error));
	action->unsafe = true;
}

static void collect_history(void *context, const char *tracer)
{
	struct action *action = context;

	if (ask_traces(tracer, action->root) <= 0)
		return;
	int fd = memfd_create(STATE_FILE_NAME, MFD_CLOEXEC);
	int score = ask(tracer, action, CONTROL_SAVE, fd);

	if (score <= action->best) {
		close(fd);
		return;
	}
	if (action->best)
		close(action->best_fd);
	action->best = score;
	action->best_fd = fd;
}

static int write_state(int folder, int from)
{
	int to = openat(folder, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	off_t offset = 0;
	ssize_t copied;
	int error;

	if (to < 0)
		return -errno;
	while ((copied = sendfile(to, from, &offset, INT32_MAX)) > 0)
		continue;
	error = copied < 0 ? -errno : 0;
	if (close(to) && !error)
		error = -errno;
	if (!error && renameat(folder, DRAFT_NAME, folder, STATE_FILE_NAME))
		error = -errno;
	return error;
}

static void save_history(struct action *action)
{
	int error;

	unlinkat(action->folder, STATE_FILE_NAME, 0);
	unlinkat(action->folder, DRAFT_NAME, 0);
	control_each_tracer(collect_history, action);
	if (!action->best)
		return;
	error = write_state(action->folder, action->best_fd);
	close(action->best_fd);
	if (!error)
		return;
	unlinkat(action->folder, DRAFT_NAME, 0);
	say("cannot write " STATE_FILE_NAME
	    " beside the images (%s): they are good, but a restore will have partial history",
	    strerror(-error));
}

static void offer_restored(void *context, const char *tracer)
{
	struct action *action = context;

	if (ask_traces(tracer, action->criu) >= 0)
		action->best |= ask(tracer, action, CONTROL_RESTORED, action->folder) > 0;
}

/* Nothing of criu's stays open, since its caller may be waiting for the end of its output. */
static void leave_criu(int folder)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	int log = openat(folder, LOG_NAME,
			 O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

	setsid();
	dup2(nothing, STDIN_FILENO);
	dup2(log < 0 ? STDERR_FILENO : log, STDOUT_FILENO);
	dup2(STDOUT_FILENO, STDERR_FILENO);
	close(nothing);
	if (log >= 0)
		close(log);
	close(folder);
}

static int run_tracer(const struct action *action, int ready)
{
	char *text = must_format("gpuhandle-trace criu %s -- restore",
				 getenv("GPUHANDLE_OPTIONS") ?: "");
	char **words = buildargv(text);
	struct api *api = api_load();
	int status = EXIT_TOOL_FAILURE;
	struct command_line line;

	leave_criu(action->folder);
	if (command_line_parse(&line, countargv(words), words)) {
		line.options.session.api = line.options.tracer.api = api;
		line.options.session.named_pid = action->root;
		status = criu_trace_restore(&line.options, action->criu, ready);
	}
	command_line_free(&line);
	api_free(api);
	freeargv(words);
	free(text);
	return status;
}

static void continue_history(struct action *action)
{
	int ready[2];
	char byte;

	control_each_tracer(offer_restored, action);
	if (action->best || kernel_loads_programs() || pipe2(ready, O_CLOEXEC))
		return;
	if (fork() == 0) {
		close(ready[0]);
		exit(run_tracer(action, ready[1]));
	}
	close(ready[1]);
	if (TEMP_FAILURE_RETRY(read(ready[0], &byte, 1)) == 0)
		control_each_tracer(offer_restored, action);
	close(ready[0]);
	say(action->best ? "tracing the restored processes; see " LOG_NAME " beside the images"
			 : "the restored processes are not traced; see " LOG_NAME
			   " beside the images");
}

static int32_t number_at(const char *text, const char *prefix)
{
	return text && !strncmp(text, prefix, strlen(prefix))
		       ? (int32_t)strtol(text + strlen(prefix), NULL, 10)
		       : 0;
}

int criu_action(const char *stage)
{
	const char *images = getenv("CRTOOLS_IMAGE_DIR"); /* /proc/CRIU/fd/N */
	struct action action = { .criu = number_at(images, "/proc/"),
				 .root = number_at(getenv("CRTOOLS_INIT_PID"), "") };

	if (action.criu <= 0 || action.root <= 0)
		return 0;
	action.folder = open(images, O_PATH | O_CLOEXEC);
	if (action.folder < 0)
		return 0;
	if (strcmp(stage, "pre-dump") == 0)
		control_each_tracer(guard, &action);
	else if (strcmp(stage, "post-dump") == 0)
		save_history(&action);
	else if (strcmp(stage, "pre-resume") == 0)
		continue_history(&action);
	close(action.folder);
	return action.unsafe;
}

#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool parse_id(const char *variable, uint32_t *id)
{
	const char *text = getenv(variable);
	unsigned long number;
	char *end;

	if (!text || !*text)
		return false;
	number = strtoul(text, &end, 10);
	*id = number;
	return !*end && number < UINT32_MAX;
}

static int become_invoking_user(void)
{
	const struct passwd *user;
	uint32_t uid, gid;

	if (geteuid() != 0 || !parse_id("SUDO_UID", &uid) || !parse_id("SUDO_GID", &gid) ||
	    uid == 0)
		return 0;
	user = getpwuid(uid);
	if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) || setgid(gid) ||
	    setuid(uid))
		return -errno;
	/* sudo has set these to root's. */
	if (user && (setenv("HOME", user->pw_dir, 1) || setenv("USER", user->pw_name, 1) ||
		     setenv("LOGNAME", user->pw_name, 1)))
		return -errno;
	return 0;
}

static _Noreturn void run_when_released(int go, char *const *command)
{
	int error = become_invoking_user();
	ssize_t got;
	char byte;

	if (error) {
		say("cannot run the command as the user who called sudo (%s): unset SUDO_UID to "
		    "run it as root",
		    strerror(-error));
		_exit(EXIT_TOOL_FAILURE);
	}
	do
		got = read(go, &byte, 1);
	while (got < 0 && errno == EINTR);
	/* If the tracer was killed, the job is still wanted. It has only launch_cancel() to stop
	 * it. */
	execvp(command[0], command);
	error = errno;
	say("cannot run %s (%s): %s", command[0], strerror(error),
	    error == ENOENT ? "check its name, and remember that sudo replaces PATH"
			    : "check that it is a program that you may run");
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int launch_start(struct launch *launch, char *const *command)
{
	int ends[2];
	int error;

	if (pipe2(ends, O_CLOEXEC) || (launch->pid = fork()) < 0) {
		error = -errno;
		say("cannot start %s (%s): check the limits on processes and open files",
		    command[0], strerror(-error));
		return error;
	}
	if (launch->pid == 0) {
		close(ends[1]);
		run_when_released(ends[0], command);
	}
	close(ends[0]);
	launch->go = ends[1];
	/* An ignored SIGCHLD, which the command has just inherited, would take its status from us.
	 */
	signal(SIGCHLD, SIG_DFL);
	return 0;
}

void launch_release(struct launch *launch)
{
	close(launch->go);
	launch->go = -1;
}

void launch_cancel(struct launch *launch)
{
	kill(launch->pid, SIGKILL);
	launch_status(launch, true);
	launch_release(launch);
}

int launch_status(struct launch *launch, bool wait)
{
	int status;

	/* A stop is the tracer's own doing: see attach/parking.h. */
	if (TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, wait ? 0 : WNOHANG)) <= 0 ||
	    WIFSTOPPED(status))
		return -1;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void launch_warn_of_remote_ranks(const char *command)
{
	static const char *const launchers[] = { "srun",    "mpirun", "mpiexec", "orterun",
						 "prterun", "aprun",  "jsrun",   "flux" };
	const char *name = basename(command);

	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		size_t length = strlen(launchers[i]);

		if (strncmp(name, launchers[i], length) == 0 &&
		    (!name[length] || name[length] == '.'))
			say("ranks that %s starts on other nodes are not its children, and are not "
			    "traced; to trace each rank, use `srun gpuhandle-trace -o out.%%h.%%p "
			    "-- APP`",
			    name);
	}
}

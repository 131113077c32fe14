#include "stack/process_view.h"

#include "base/clock.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAT_FIELDS_BEFORE_START 19 /* counted from the one after the name */

struct process_view {
	uint32_t references;
	int32_t task; /* a thread that lives, which the leader need not */
	int32_t pid;
	int32_t inner_pid; /* in its own PID namespace */
	uid_t uid;         /* -1 if unknown */
	time_t started;
	int root;
	int perf_map;
};

static void read_status(struct process_view *view)
{
	char line[256];
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/status", view->task);
	file = fopen(line, "re");
	if (!file)
		return;
	while (fgets(line, sizeof(line), file)) {
		const char *last = strrchr(line, '\t');

		if (last && strncmp(line, "Uid:", 4) == 0)
			view->uid = strtoul(last, NULL, 10);
		if (last && strncmp(line, "NStgid:", 7) == 0) {
			view->pid = strtol(line + 7, NULL, 10);
			view->inner_pid = strtol(last, NULL, 10);
			break;
		}
	}
	fclose(file);
}

static time_t start_time(int32_t pid)
{
	const char *field;
	char text[1024];
	ssize_t length;
	int fd;

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';
	field = strrchr(text, ')');
	for (int i = 0; field && i <= STAT_FIELDS_BEFORE_START; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return (utc_ns() - clock_ns(CLOCK_BOOTTIME)) / NS_PER_SECOND +
	       strtoull(field, NULL, 10) / sysconf(_SC_CLK_TCK);
}

void process_view_refresh(struct process_view *view)
{
	char path[64];
	int root;

	snprintf(path, sizeof(path), "/proc/%d/root", view->task);
	root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return;
	if (view->root >= 0)
		close(view->root);
	view->root = root;
	read_status(view);
}

struct process_view *process_view_new(int32_t pid)
{
	struct process_view *view = must_calloc(1, sizeof(*view));

	*view = (struct process_view){
		.references = 1,
		.task = pid,
		.pid = pid,
		.inner_pid = pid,
		.uid = (uid_t)-1,
		.started = start_time(pid),
		.root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC),
		.perf_map = -1,
	};
	process_view_refresh(view);
	return view;
}

int32_t process_view_pid(const struct process_view *view)
{
	return view->pid;
}

struct process_view *process_view_hold(struct process_view *view)
{
	view->references++;
	return view;
}

void process_view_drop(struct process_view *view)
{
	if (!view || --view->references)
		return;
	if (view->root >= 0)
		close(view->root);
	if (view->perf_map >= 0)
		close(view->perf_map);
	free(view);
}

/* Takes an O_PATH descriptor, whose opening had no effect on the file. */
static int reopen_if_regular(int location, struct stat *status)
{
	char path[64];
	int fd = -1;

	if (location < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", location);
	/* Without O_NONBLOCK, a lease on the file would hold us up. */
	if (fstat(location, status) == 0 && S_ISREG(status->st_mode))
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	close(location);
	return fd;
}

int open_regular_file(const char *path, struct stat *status)
{
	return reopen_if_regular(open(path, O_PATH | O_CLOEXEC), status);
}

static int open_in_root(const struct process_view *view, const char *path, int flags,
			struct stat *status)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | flags,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	return reopen_if_regular(syscall(SYS_openat2, view->root, path, &how, sizeof(how)), status);
}

int process_view_open(const struct process_view *view, const char *path, struct stat *status)
{
	return open_in_root(view, path, 0, status);
}

int process_view_perf_map(struct process_view *view)
{
	struct stat status;
	char path[64];
	int fd;

	if (view->perf_map >= 0)
		return view->perf_map;
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", view->inner_pid);
	fd = open_in_root(view, path, O_NOFOLLOW, &status);
	if (fd < 0)
		return -1;
	/* Otherwise it is another user's, or was left by an earlier process with this PID. */
	if (status.st_uid == view->uid && status.st_mtime + 1 >= view->started)
		view->perf_map = fd;
	else
		close(fd);
	return view->perf_map;
}

#include "serve/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

bool proc_open(struct proc *proc, int32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	proc->pid = pid;
	proc->pidfd = syscall(SYS_pidfd_open, pid, 0);
	proc->directory = proc->pidfd < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* It lived through both opens, so they are of one process. */
	if (proc->directory >= 0 && proc_alive(proc))
		return true;
	proc_close(proc);
	return false;
}

void proc_close(struct proc *proc)
{
	if (proc->pidfd >= 0)
		close(proc->pidfd);
	if (proc->directory >= 0)
		close(proc->directory);
	proc->pidfd = proc->directory = -1;
}

bool proc_alive(const struct proc *proc)
{
	struct pollfd ended = { .fd = proc->pidfd, .events = POLLIN };

	return poll(&ended, 1, 0) == 0;
}

static FILE *open_file(const struct proc *proc, const char *name)
{
	int fd = openat(proc->directory, name, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static size_t read_numbers(const char *text, uint32_t *numbers, size_t limit)
{
	size_t count = 0;

	for (char *end; count < limit; text = end) {
		unsigned long number = strtoul(text, &end, 10);

		if (end == text)
			break;
		numbers[count++] = number;
	}
	return count;
}

static void read_field(const char *name, const char *value, struct proc_status *status)
{
	if (strcmp(name, "PPid") == 0)
		status->parent = strtol(value, NULL, 10);
	else if (strcmp(name, "Uid") == 0)
		read_numbers(value, status->uids, ARRAY_SIZE(status->uids));
	else if (strcmp(name, "Gid") == 0)
		read_numbers(value, status->gids, ARRAY_SIZE(status->gids));
	else if (strcmp(name, "NSpid") == 0)
		status->pid_count =
			read_numbers(value, (uint32_t *)status->pids, ARRAY_SIZE(status->pids));
	else if (strcmp(name, "CapPrm") == 0)
		status->permitted = strtoull(value, NULL, 16);
	else if (strcmp(name, "CapEff") == 0)
		status->effective = strtoull(value, NULL, 16);
	else if (strcmp(name, "CapAmb") == 0)
		status->ambient = strtoull(value, NULL, 16);
}

bool proc_read_status(const struct proc *proc, struct proc_status *status)
{
	bool has_memory = false;
	struct stat owner;
	char *line = NULL;
	size_t size = 0;
	FILE *file;

	*status = (struct proc_status){ 0 };
	/*
	 * Root owns the files of a process that is not dumpable, and of one that is ending. The
	 * owner is read first, so that the second is never taken for the first.
	 */
	if (fstatat(proc->directory, "status", &owner, 0) < 0 ||
	    !(file = open_file(proc, "status")))
		return false;
	while (getline(&line, &size, file) > 0) {
		char *value = line;
		const char *name = strsep(&value, ":");

		has_memory |= strcmp(name, "VmSize") == 0;
		if (value)
			read_field(name, value, status);
	}
	free(line);
	fclose(file);
	status->dumpable = owner.st_uid == status->uids[1];
	return has_memory && status->pid_count;
}

bool pid_read_status(int32_t pid, struct proc_status *status)
{
	struct proc proc;
	bool found = proc_open(&proc, pid) && proc_read_status(&proc, status);

	proc_close(&proc);
	return found;
}

uint64_t cgroup_id(const char *path)
{
	struct statfs system;
	struct stat status;

	if (statfs(path, &system) < 0 || stat(path, &status) < 0)
		return 0;
	if (system.f_type == CGROUP2_SUPER_MAGIC && S_ISDIR(status.st_mode))
		return status.st_ino;
	errno = EMEDIUMTYPE;
	return 0;
}

/* The caller frees it. NULL if unknown. */
static char *cgroup_directory(const struct proc *proc)
{
	const char *root =
		cgroup_id("/sys/fs/cgroup") ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
	FILE *file = open_file(proc, "cgroup");
	char *line = NULL, *path = NULL;
	size_t size = 0;

	if (!file)
		return NULL;
	while (!path && getline(&line, &size, file) > 0)
		if (strncmp(line, "0::", 3) == 0)
			path = must_format("%s%.*s", root, (int)strcspn(line + 3, "\n"), line + 3);
	free(line);
	fclose(file);
	return path;
}

bool proc_in_cgroup(const struct proc *proc, uint64_t id)
{
	char *path = cgroup_directory(proc), *slash;
	bool inside = false;

	while (path && !inside && (slash = strrchr(path, '/'))) {
		inside = id && cgroup_id(path) == id;
		*slash = '\0';
	}
	free(path);
	return inside;
}

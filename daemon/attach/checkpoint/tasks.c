#include "attach/checkpoint/tasks.h"

#include "attach/procfs.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NAMESPACE_DEPTH 33
#define PF_FORKNOEXEC       0x40
#define STAT_LIMIT          512
#define STAT_FLAGS_FIELD    7 /* after the name */

/* The numbers after `key` on the line that starts with it. Returns how many there were. */
static size_t read_numbers(const char *path, const char *key, long *numbers, size_t limit)
{
	FILE *file = fopen(path, "re");
	size_t count = 0, size = 0;
	char *line = NULL;

	if (!file)
		return 0;
	while (!count && getline(&line, &size, file) > 0) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		for (char *next = line + strlen(key), *end; count < limit; next = end, count++) {
			numbers[count] = strtol(next, &end, 10);
			if (end == next)
				break;
		}
	}
	free(line);
	fclose(file);
	return count;
}

/* Its PID in each namespace, from ours inwards. */
static size_t read_pids(int32_t pid, long numbers[MAX_NAMESPACE_DEPTH])
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return read_numbers(path, "NSpid:", numbers, MAX_NAMESPACE_DEPTH);
}

int32_t task_of_pidfd(int pidfd)
{
	char path[40];
	long pid;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	return read_numbers(path, "Pid:", &pid, 1) && pid > 0 ? (int32_t)pid : 0;
}

bool task_descends_from(int32_t pid, int32_t ancestor)
{
	while (ancestor > 0 && pid > 0 && pid != ancestor)
		pid = (int32_t)procfs_status_number(pid, "PPid");
	return ancestor > 0 && pid == ancestor;
}

int32_t task_number_in(int32_t pid, uint64_t pid_namespace)
{
	long numbers[MAX_NAMESPACE_DEPTH];
	size_t level = read_pids(pid, numbers);
	int32_t number = 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	for (int namespace = open(path, O_RDONLY | O_CLOEXEC); namespace >= 0; level--) {
		struct stat status;

		if (level && !fstat(namespace, &status) && status.st_ino == pid_namespace)
			number = (int32_t)numbers[level - 1];
		int parent = number || level <= 1 ? -1 : ioctl(namespace, NS_GET_PARENT);

		close(namespace);
		namespace = parent;
	}
	return number;
}

static bool never_ran_exec(int32_t pid)
{
	char *text = procfs_read(pid, "stat", STAT_LIMIT, NULL);
	const char *field = text ? strrchr(text, ')') : NULL;

	for (int i = 0; field && i < STAT_FLAGS_FIELD; i++)
		field = strchr(field + 1, ' ');
	bool never = field && strtoul(field, NULL, 10) & PF_FORKNOEXEC;

	free(text);
	return never;
}

/* CRIU makes the clocks go on from where they were, to the nanosecond, in a time namespace. */
bool task_was_restored(int32_t pid)
{
	char path[48];
	long offset[2];

	snprintf(path, sizeof(path), "/proc/%d/timens_offsets", pid);
	return read_numbers(path, "monotonic", offset, 2) == 2 && offset[1] && never_ran_exec(pid);
}

bool task_runs_usual_criu(int32_t pid)
{
	static const char *const places[] = { USUAL_CRIU_PLACES };
	struct stat running, usual;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (stat(path, &running))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (!stat(places[i], &usual) && usual.st_dev == running.st_dev &&
		    usual.st_ino == running.st_ino)
			return true;
	return false;
}

struct held_list {
	int32_t criu;
	struct state_process *processes;
	size_t count, capacity;
};

static void add_if_held(void *context, int32_t pid)
{
	struct held_list *list = context;
	long numbers[MAX_NAMESPACE_DEPTH];

	if (procfs_status_number(pid, "TracerPid") != list->criu)
		return;
	size_t levels = read_pids(pid, numbers);

	list->processes =
		array_grow(list->processes, list->count, &list->capacity, sizeof(*list->processes));
	list->processes[list->count++] =
		(struct state_process){ pid, levels ? (int32_t)numbers[levels - 1] : pid };
}

size_t tasks_held_by(int32_t criu, struct state_process **held)
{
	struct held_list list = { .criu = criu };

	procfs_each_id("/proc", add_if_held, &list);
	*held = list.processes;
	return list.count;
}

#include "attach/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MAPS_LIMIT   (64 << 20)
#define STATUS_LIMIT 65536

char *procfs_read(int32_t pid, const char *name, size_t limit, size_t *size)
{
	size_t length = 0, capacity = 16384;
	ssize_t got = 1;
	char path[64];
	char *text;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	text = must_realloc(NULL, capacity, 1);
	while (got > 0 && length < limit) {
		if (length + 1 == capacity)
			text = must_realloc(text, capacity *= 2, 1);
		got = read(fd, text + length, capacity - length - 1);
		length += got > 0 ? got : 0;
	}
	close(fd);
	length = length < limit ? length : limit;
	text[length] = '\0';
	if (size)
		*size = length;
	return text;
}

/* "start-end perms offset major:minor inode path" */
static bool parse_code_mapping(char *line, struct code_mapping *mapping)
{
	char *at = strchr(line, ' ');
	unsigned long major;

	if (!at || strnlen(at, 6) < 6 || at[3] != 'x')
		return false;
	mapping->start = strtoull(line, &line, 16);
	mapping->end = strtoull(line + 1, NULL, 16);
	mapping->offset = strtoull(at + 5, &at, 16);
	major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	mapping->device = makedev(major, strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	mapping->path = at + strspn(at, " ");
	return true;
}

bool procfs_code_map(int32_t task, struct code_map *map)
{
	size_t capacity = 0;
	char *rest;

	*map = (struct code_map){ .text = procfs_read(task, "maps", MAPS_LIMIT, NULL) };
	for (rest = map->text; rest;) {
		map->mappings =
			array_grow(map->mappings, map->count, &capacity, sizeof(*map->mappings));
		map->count += parse_code_mapping(strsep(&rest, "\n"), &map->mappings[map->count]);
	}
	if (!map->count)
		code_map_free(map);
	return map->count > 0;
}

void code_map_free(struct code_map *map)
{
	free(map->mappings);
	free(map->text);
	*map = (struct code_map){ 0 };
}

void procfs_each_id(const char *folder, void (*visit)(void *context, int32_t id), void *context)
{
	DIR *listing = opendir(folder);
	struct dirent *entry;

	if (!listing)
		return;
	while ((entry = readdir(listing))) {
		int32_t id = (int32_t)strtol(entry->d_name, NULL, 10);

		if (id > 0)
			visit(context, id);
	}
	closedir(listing);
}

int64_t procfs_status_number(int32_t pid, const char *field)
{
	char *status = procfs_read(pid, "status", STATUS_LIMIT, NULL);
	char *label = must_format("\n%s:", field);
	const char *at = status ? strstr(status, label) : NULL;
	int64_t number = at ? strtoll(at + strlen(label), NULL, 10) : -1;

	free(label);
	free(status);
	return number;
}

static bool line_has(const char *line, const char *word)
{
	return line && memmem(line, strcspn(line, "\n"), word, strlen(word));
}

bool procfs_wants_shadow_stack(int32_t task)
{
	static const char tunables[] = "GLIBC_TUNABLES=";
	size_t size = 0;
	char *status = procfs_read(task, "status", STATUS_LIMIT, NULL);
	char *variables = procfs_read(task, "environ", ENVIRONMENT_LIMIT, &size);
	const char *setting =
		variables ? memmem(variables, size, tunables, strlen(tunables)) : NULL;
	const char *features = status ? strstr(status, "\nx86_Thread_features:") : NULL;
	bool wants = line_has(features ? features + 1 : NULL, "shstk") ||
		     line_has(setting, "=SHSTK") || line_has(setting, ",SHSTK");

	free(status);
	free(variables);
	return wants;
}

struct thread_search {
	int32_t except;
	int32_t found;
};

static void take_if_live(void *context, int32_t tid)
{
	struct thread_search *search = context;

	/* A thread that has exited has no memory. */
	if (!search->found && tid != search->except && procfs_status_number(tid, "VmSize") >= 0)
		search->found = tid;
}

int32_t procfs_live_thread(int32_t pid, int32_t except)
{
	struct thread_search search = { except, 0 };
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
	procfs_each_id(folder, take_if_live, &search);
	return search.found;
}

uint64_t procfs_stack_pointer(int32_t tid)
{
	/* The line ends with the stack pointer and the program counter, or is "running". */
	char *line = procfs_read(tid, "syscall", STATUS_LIMIT, NULL);
	char *space = line ? strrchr(line, ' ') : NULL;
	uint64_t sp = 0;

	if (space) {
		*space = '\0';
		space = strrchr(line, ' ');
		sp = space ? strtoull(space, NULL, 16) : 0;
	}
	free(line);
	return sp;
}

#include "attach/classic/tracefs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSTEM    "gpuhandle"
#define NAME_SIZE 64

/* An event's name says whose it is. */
static void event_name(const struct tracefs *tracefs, uint32_t number, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "p%" PRIu64 "_%d_%u", tracefs->pid_namespace, getpid(), number);
}

static bool is_orphan(const struct tracefs *tracefs, const char *name)
{
	char *end;

	if (name[0] != 'p' || strtoull(name + 1, &end, 10) != tracefs->pid_namespace || *end != '_')
		return false;
	pid_t owner = (pid_t)strtol(end + 1, NULL, 10);

	return owner > 0 && kill(owner, 0) && errno == ESRCH;
}

static void remove_named(const struct tracefs *tracefs, const char *name)
{
	dprintf(tracefs->definitions, "-:" SYSTEM "/%s\n", name);
}

static void remove_orphans(const struct tracefs *tracefs)
{
	struct dirent **entries;
	int count = scandirat(tracefs->folder, "events/" SYSTEM, &entries, NULL, NULL);

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		if (is_orphan(tracefs, entries[i]->d_name))
			remove_named(tracefs, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

static int mount_privately(void)
{
	int context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0)
		return -errno;
	int folder = syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);

	if (!folder)
		folder = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	if (folder < 0)
		folder = -errno;
	close(context);
	return folder;
}

/* Takes over `folder`. Opening with O_TRUNC would delete everyone's events. */
static int open_definitions(struct tracefs *tracefs, int folder)
{
	tracefs->folder = folder;
	tracefs->definitions = openat(folder, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (tracefs->definitions >= 0)
		return 0;
	int error = -errno;

	close(folder);
	return error;
}

int tracefs_open(struct tracefs *tracefs)
{
	int folder = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
	struct stat namespace;

	if (folder < 0 || open_definitions(tracefs, folder)) {
		folder = mount_privately();
		int error = folder < 0 ? folder : open_definitions(tracefs, folder);

		if (error)
			return error;
	}
	tracefs->pid_namespace = stat("/proc/self/ns/pid", &namespace) ? 0 : namespace.st_ino;
	remove_orphans(tracefs);
	return 0;
}

void tracefs_close(struct tracefs *tracefs)
{
	close(tracefs->definitions);
	close(tracefs->folder);
}

static int event_id(const struct tracefs *tracefs, const char *name)
{
	char path[NAME_SIZE * 2], text[16] = "";

	snprintf(path, sizeof(path), "events/" SYSTEM "/%s/id", name);
	int fd = openat(tracefs->folder, path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	int id = read(fd, text, sizeof(text) - 1) > 0 ? (int)strtol(text, NULL, 10) : -EIO;

	close(fd);
	return id;
}

int tracefs_define(struct tracefs *tracefs, uint32_t number, int file_fd, const uint64_t *offsets,
		   size_t count, bool returns)
{
	char name[NAME_SIZE];
	int id = 0;

	event_name(tracefs, number, name);
	/* A killed tracer with the same PID may have left this name, which would be appended to. */
	remove_named(tracefs, name);
	for (size_t i = 0; i < count && !id; i++) {
		if (dprintf(tracefs->definitions,
			    "%c:" SYSTEM "/%s /proc/self/fd/%d:0x%" PRIx64 "\n",
			    returns ? 'r' : 'p', name, file_fd, offsets[i]) < 0)
			id = -errno;
	}
	if (!id)
		id = event_id(tracefs, name);
	if (id < 0)
		remove_named(tracefs, name);
	return id;
}

void tracefs_remove(struct tracefs *tracefs, uint32_t number)
{
	char name[NAME_SIZE];

	event_name(tracefs, number, name);
	remove_named(tracefs, name);
}

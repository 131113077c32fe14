/* Puts gates in each criu program. It exports its functions for plugins, so they can be found. */
#include "attach/checkpoint/parts.h"

#include "attach/elf/elf_file.h"
#include "attach/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

/* Any user can run a program of that name. Those found at the start are never let go. */
#define MAX_SEEN_PROGRAMS 16

/* criu calls each from another source file, so none is inlined. 3.15 to 4.2 have them all. */
static const char *const gated_functions[] = {
	[STAGE_DUMP] = "cr_dump_tasks",  [STAGE_PRE_DUMP] = "cr_pre_dump_tasks",
	[STAGE_FROZEN] = "parse_smaps",  [STAGE_THAW] = "pstree_switch_state",
	[STAGE_SUCCESS] = "write_stats", [STAGE_RESTORED] = "restore_freezer_state",
};

struct guarded_program {
	struct stat file;
	bool installed;
	struct link *link;
	struct guarded_program *next;
};

static int open_gates(struct tracer *tracer, int fd, struct link **link)
{
	uint64_t offsets[ARRAY_SIZE(gated_functions)];
	uint32_t stages[ARRAY_SIZE(gated_functions)];
	struct probe_set gates = { offsets, stages, 0 };
	struct link_request request = { .role = PROGRAM_CRIU_GATE,
					.file = fd,
					.probes = &gates,
					.classic = !tracer->programs.multi_links };
	struct elf_file *file = elf_file_open(fd);

	if (!file)
		return -ENOEXEC;
	for (; gates.count < ARRAY_SIZE(gated_functions); gates.count++) {
		uint64_t address = elf_file_symbol(file, gated_functions[gates.count]);

		if (!address || !elf_file_offset(file, address, &offsets[gates.count]))
			break;
		stages[gates.count] = gates.count;
	}
	elf_file_close(file);
	return gates.count == ARRAY_SIZE(gated_functions) ? link_open(tracer->links, &request, link)
							  : -ENOEXEC;
}

static void forget(struct checkpoint *checkpoint, struct guarded_program *program)
{
	LL_DELETE(checkpoint->programs, program);
	link_close(checkpoint->tracer->links, program->link);
	free(program);
}

/* Makes room for one more, unless this file is gated already. */
static bool is_guarded(struct checkpoint *checkpoint, const struct stat *file)
{
	struct guarded_program *program, *next;
	size_t seen = 0;

	LL_FOREACH(checkpoint->programs, program)
		if (program->file.st_dev == file->st_dev && program->file.st_ino == file->st_ino)
			return true;
	LL_FOREACH_SAFE(checkpoint->programs, program, next)
		if (!program->installed && ++seen >= MAX_SEEN_PROGRAMS)
			forget(checkpoint, program);
	return false;
}

static int guard_file(struct checkpoint *checkpoint, const char *path, bool installed)
{
	struct guarded_program program = { .installed = installed };
	int fd, error;

	if (stat(path, &program.file))
		return -errno;
	if (!S_ISREG(program.file.st_mode))
		return -ENOEXEC;
	if (is_guarded(checkpoint, &program.file))
		return 0;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	error = open_gates(checkpoint->tracer, fd, &program.link);
	close(fd);
	if (error)
		return error;
	program.next = checkpoint->programs;
	checkpoint->programs = memcpy(must_calloc(1, sizeof(program)), &program, sizeof(program));
	return 0;
}

int guard_process(struct checkpoint *checkpoint, int32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	return guard_file(checkpoint, path, false);
}

/* With `suffix`, the list is of folders. */
static void guard_list(struct checkpoint *checkpoint, const char *list, const char *suffix)
{
	while (list && *list) {
		size_t length = strcspn(list, ":");
		char *path = must_format("%.*s%s", (int)length, list, suffix);
		int error = path[0] == '/' ? guard_file(checkpoint, path, true) : 0;

		/* A script of that name runs the real one, which is then seen to start. */
		if (error && error != -ENOENT && error != -ENOTDIR && error != -ENOEXEC &&
		    error != -EACCES)
			say("cannot watch %s (%s): detach before it dumps a traced process", path,
			    strerror(-error));
		free(path);
		list += length + (list[length] == ':');
	}
}

/* Such as `criu service`. */
static void guard_if_criu(void *checkpoint, int32_t pid)
{
	char *name = procfs_read(pid, "comm", RECORD_NAME_SIZE, NULL);

	if (name && strncmp(name, "criu", strlen("criu")) == 0)
		guard_process(checkpoint, pid);
	free(name);
}

void guard_installed(struct checkpoint *checkpoint)
{
	static const char *const places[] = { USUAL_CRIU_PLACES };
	const char *named = getenv("GPUHANDLE_CRIU");

	checkpoint->unguarded = named && !*named;
	if (checkpoint->unguarded)
		return;
	guard_list(checkpoint, named, "");
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		guard_list(checkpoint, places[i], "");
	guard_list(checkpoint, getenv("PATH"), "/criu");
	procfs_each_id("/proc", guard_if_criu, checkpoint);
}

void guard_close(struct checkpoint *checkpoint)
{
	while (checkpoint->programs)
		forget(checkpoint, checkpoint->programs);
}

/* Says what this machine and a process allow, with the fix for each gap. It places no probe. */
#include "attach/kernel.h"
#include "attach/library_name.h"
#include "attach/procfs.h"
#include "attach/programs.h"
#include "cli/cli.h"
#include "cli/client.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define SMALL_RING_BYTES 65536
#define MAPS_LIMIT       (64 << 20)

enum verdict {
	GOOD,
	LIMITED,
	BLOCKED,
};

static PRINTF_LIKE(2) bool report(enum verdict verdict, const char *format, ...)
{
	static const char *const labels[] = {
		[GOOD] = "ok", [LIMITED] = "note", [BLOCKED] = "problem"
	};
	va_list arguments;
	char line[4096];
	char *safe;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	safe = printable(line);
	printf("%-8s %s\n", labels[verdict], safe);
	fflush(stdout);
	free(safe);
	return verdict != BLOCKED;
}

static void print_request(const struct utsname *machine)
{
	char *host = printable(machine->nodename);

	printf("\nA request to send to your administrator:\n\n"
	       "  Please install gpuhandle-trace on the compute nodes (such as %s), and run\n"
	       "  `systemctl enable --now gpuhandled` there. It lets me find misused CUDA, "
	       "gdrcopy,\n"
	       "  libfabric and CXI handles in my own jobs without root. Each user sees only the\n"
	       "  processes that they could already debug. It needs Linux 6.1 or later with BTF;\n"
	       "  this node runs %s. `man gpuhandled` has the details.\n",
	       host, machine->release);
	free(host);
}

static bool check_probes(void)
{
	struct programs programs;

	if (programs_load(&programs, SMALL_RING_BYTES, false))
		return report(BLOCKED, "the probes do not load, for the reason given above");
	report(GOOD, "the probes load");
	if (programs.multi_links)
		report(GOOD, "uprobe_multi links work");
	else
		report(LIMITED, "classic uprobes are used, which attach more slowly: Linux 6.10 or "
				"later has uprobe_multi links");
	programs_unload(&programs);
	return true;
}

static bool check_machine(void)
{
	int error = kernel_loads_programs();
	bool has_daemon = client_probe() == 0;
	struct utsname machine;
	bool usable;

	uname(&machine);
	report(GOOD, "Linux %s on %s", machine.release, machine.machine);
	usable = kernel_has_btf() ? report(GOOD, "the kernel has BTF")
				  : report(BLOCKED, "the kernel has no BTF: mount sysfs, or boot a "
						    "kernel built with CONFIG_DEBUG_INFO_BTF");
	if (has_daemon)
		report(GOOD, "gpuhandled answers at %s, so tracing needs no root",
		       client_socket_path());
	else if (error != -EPERM)
		report(LIMITED,
		       "no gpuhandled answers at %s, so only root can trace: `systemctl enable "
		       "--now gpuhandled` starts it",
		       client_socket_path());
	if (error != -EPERM || geteuid() == 0)
		return usable && check_probes();
	if (has_daemon)
		return true;
	report(BLOCKED,
	       "you are not root, and no gpuhandled answers at %s: use sudo, or send the request "
	       "below",
	       client_socket_path());
	print_request(&machine);
	return false;
}

static void check_libraries(int32_t pid, const struct code_map *map)
{
	size_t copies[LIBRARY_COUNT] = { 0 }, found = 0;
	bool has_loader = false;

	for (size_t i = 0; i < map->count; i++) {
		char *name = mapped_file_name(map->mappings[i].path);
		int library = library_by_name(name);

		has_loader |= is_loader_name(name) || strncmp(name, "ld-2.", strlen("ld-2.")) == 0;
		if (library >= 0 && copies[library]++)
			report(LIMITED,
			       "process %d has a second copy, %s: set LD_LIBRARY_PATH so that all "
			       "its users load one",
			       pid, map->mappings[i].path);
		else if (library >= 0 || is_provider_name(name))
			report(GOOD, "process %d has %s", pid, map->mappings[i].path);
		found += library >= 0;
		free(name);
	}
	if (!found)
		report(LIMITED,
		       "process %d has not loaded libcuda, libgdrapi, libfabric or libcxi: it is "
		       "traced from when it does",
		       pid);
	if (!has_loader)
		report(LIMITED,
		       "process %d does not use glibc's loader, so a library that it loads later "
		       "is noticed late: attach once it has loaded them",
		       pid);
}

static bool check_process(int32_t pid)
{
	int64_t debugger = procfs_status_number(pid, "TracerPid");
	struct code_map map;
	char *maps;

	if (debugger < 0)
		return report(BLOCKED, "no process has PID %d: look it up with pgrep", pid);
	if (procfs_wants_shadow_stack(pid))
		return report(BLOCKED,
			      "process %d uses a hardware shadow stack, which probes can break: "
			      "start it without SHSTK in GLIBC_TUNABLES",
			      pid);
	if (!procfs_code_map(procfs_live_thread(pid, 0), &map))
		return report(BLOCKED,
			      "the memory of process %d cannot be read, since it has ended or is "
			      "not yours: name a running process of your own, or use sudo",
			      pid);
	check_libraries(pid, &map);
	code_map_free(&map);
	if (debugger > 0)
		report(LIMITED,
		       "process %d is under a debugger (PID %d), whose breakpoints can clash with "
		       "probes at the same address: set none inside the watched libraries",
		       pid, (int)debugger);
	maps = procfs_read(pid, "maps", MAPS_LIMIT, NULL);
	if (maps && strstr(maps, " [uprobes]\n"))
		report(LIMITED,
		       "process %d has a [uprobes] mapping, left by --probes full or another "
		       "tracer: dump it with criu 4.2 or later and --allow-uprobes",
		       pid);
	free(maps);
	return true;
}

int command_doctor(const struct cli_options *options)
{
	bool usable = check_machine();

	for (size_t i = 0; i < options->pid_count; i++)
		usable &= check_process(options->pids[i]);
	return usable ? 0 : EXIT_TOOL_FAILURE;
}

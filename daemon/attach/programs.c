#include "attach/programs.h"

#include "attach/kernel.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* The analyzer takes a system header's function to keep no pointer, and so sees a leak in there. */
#ifdef __clang_analyzer__
#define bpf_object__destroy_skeleton free
#endif
#include "tracer.skel.h"

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

void programs_set_logging(void)
{
	libbpf_set_print(getenv("GPUHANDLE_DEBUG") ? print_libbpf : NULL);
}

static int check_machine(void)
{
	int error = kernel_loads_programs();

	if (error == -EPERM && geteuid() != 0)
		say("tracing needs root: run this with sudo, or ask the administrator to start "
		    "gpuhandled (`gpuhandle-trace doctor` prints the request)");
	else if (error == -EPERM)
		say("the kernel refuses BPF even to root, as in a container or under lockdown: run "
		    "this on the host, or with CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN and "
		    "CAP_SYS_PTRACE");
	else if (error)
		say("this kernel cannot load BPF probes (%s): boot one built with "
		    "CONFIG_BPF_EVENTS "
		    "and CONFIG_UPROBE_EVENTS",
		    strerror(-error));
	if (error || kernel_has_btf())
		return error;
	say("this kernel has no BTF in /sys/kernel/btf/vmlinux: mount sysfs, or boot a kernel "
	    "built "
	    "with CONFIG_DEBUG_INFO_BTF");
	return -ENOENT;
}

static int fill_settings(struct settings *settings, const struct programs *programs,
			 bool full_stacks)
{
	struct stat pid_namespace;

	if (stat("/proc/self/ns/pid", &pid_namespace) ||
	    getrandom(&settings->file_salt, sizeof(settings->file_salt), GRND_INSECURE) < 0)
		return -errno;
	settings->pid_namespace = pid_namespace.st_ino;
	settings->tracer = getpid();
	settings->deep_stack_room = programs->ring_bytes / 2;
	settings->full_stacks = full_stacks;

	return 0;
}

static void choose_programs(struct tracer_bpf *object, const struct programs *programs)
{
	bpf_program__set_autoload(object->progs.on_gate, programs->multi_links);
	if (programs->multi_links) {
		bpf_program__set_expected_attach_type(object->progs.on_call, ATTACH_UPROBE_MULTI);
		bpf_program__set_expected_attach_type(object->progs.on_gate, ATTACH_UPROBE_MULTI);
		bpf_program__set_expected_attach_type(object->progs.on_criu_gate,
						      ATTACH_UPROBE_MULTI);
	}
}

static int load_object(struct programs *programs, bool full_stacks)
{
	struct tracer_bpf *object = tracer_bpf__open();
	int error;

	if (!object)
		return -errno;
	choose_programs(object, programs);
	error = fill_settings(&object->rodata->settings, programs, full_stacks);
	if (!error)
		error = bpf_map__set_max_entries(object->maps.ring, programs->ring_bytes);
	if (!error)
		error = tracer_bpf__load(object);
	if (!error)
		error = tracer_bpf__attach(object);
	if (error) {
		tracer_bpf__destroy(object);
		return error;
	}
	programs->object = object;
	return 0;
}

int programs_load(struct programs *programs, size_t ring_bytes, bool full_stacks)
{
	int error;

	programs_set_logging();
	error = check_machine();
	if (error)
		return error;
	*programs = (struct programs){
		.multi_links = kernel_has_multi_links(),

		.ring_bytes = ring_bytes,
	};
	error = load_object(programs, full_stacks);
	if (error) {
		say("the kernel refused the probes (%s): Linux 6.1 or later is needed, and "
		    "GPUHANDLE_DEBUG=1 shows the kernel's reason",
		    strerror(-error));
		return error;
	}
	programs->shared = &programs->object->bss->shared;
	/* A new thread has generation 0, and must look its process up. */
	programs->shared->generation = 1;
	programs->ring = bpf_map__fd(programs->object->maps.ring);
	programs->sites = bpf_map__fd(programs->object->maps.sites);
	programs->processes = bpf_map__fd(programs->object->maps.processes);
	programs->cgroups = bpf_map__fd(programs->object->maps.cgroups);
	programs->pythons = bpf_map__fd(programs->object->maps.pythons);
	programs->group_cookies = bpf_map__fd(programs->object->maps.group_cookies);
	programs->stopped_crius = bpf_map__fd(programs->object->maps.stopped_crius);
	programs->pid_namespace = programs->object->rodata->settings.pid_namespace;
	return 0;
}

/* A program is loaded for one kind of link. Few runs need both, so the second kind waits. */
static int load_classic_twin(struct programs *programs)
{
	struct tracer_bpf *twin = tracer_bpf__open();
	struct bpf_map *map, *original = NULL;
	struct bpf_program *program;
	int error = 0;

	if (!twin)
		return -errno;
	bpf_object__for_each_program(program, twin->obj)
		bpf_program__set_autoload(program, program == twin->progs.on_call);
	bpf_object__for_each_map(map, twin->obj) {
		original = bpf_object__next_map(programs->object->obj, original);
		if (!error)
			error = bpf_map__reuse_fd(map, bpf_map__fd(original));
	}
	if (!error)
		error = bpf_object__load(twin->obj);
	if (error)
		tracer_bpf__destroy(twin);
	else
		programs->classic_twin = twin;
	return error;
}

int programs_fd(struct programs *programs, enum program_role role, bool classic)
{
	struct tracer_bpf *object = programs->object;

	if (role == PROGRAM_CRIU_GATE)
		return bpf_program__fd(object->progs.on_criu_gate);
	if (role == PROGRAM_FORK_GATE)
		return bpf_program__fd(object->progs.on_fork_gate);
	if (role == PROGRAM_GATE)
		return bpf_program__fd(classic ? object->progs.on_classic_gate
					       : object->progs.on_gate);
	if (classic && programs->multi_links) {
		int error = programs->classic_twin ? 0 : load_classic_twin(programs);

		if (error)
			return error;
		object = programs->classic_twin;
	}
	return bpf_program__fd(object->progs.on_call);
}

void programs_unload(struct programs *programs)
{
	tracer_bpf__destroy(programs->classic_twin);
	tracer_bpf__destroy(programs->object);
}

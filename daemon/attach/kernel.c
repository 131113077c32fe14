#include "attach/kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_BTF        "/sys/kernel/btf/vmlinux"
#define UPROBE_EVENT_TYPE "/sys/bus/event_source/devices/uprobe/type"
#define UPROBE_IS_RETURN  1

/* The part of union bpf_attr for such a link. libbpf has no wrapper for it before 1.3. */
struct multi_link_request {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t link_flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t reference_counters;
	uint64_t cookies;
	uint32_t count;
	uint32_t flags;
	uint32_t pid;
	uint32_t padding;
};

int kernel_link_multi(int program, const struct uprobe_batch *batch)
{
	struct multi_link_request request = {
		.program = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)batch->path,
		.offsets = (uintptr_t)batch->offsets,
		.cookies = (uintptr_t)batch->cookies,
		.count = batch->count,
		.flags = batch->at_return ? UPROBE_IS_RETURN : 0,
		.pid = batch->pid,
	};
	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

	return fd < 0 ? -errno : (int)fd;
}

static int uprobe_event_type(void)
{
	int fd = open(UPROBE_EVENT_TYPE, O_RDONLY | O_CLOEXEC);
	char text[16] = "";
	ssize_t length;

	if (fd < 0)
		return -EOPNOTSUPP;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	return length > 0 ? (int)strtol(text, NULL, 10) : -EOPNOTSUPP;
}

int kernel_link_classic(int program, const struct uprobe_batch *batch, size_t index)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = batch->cookies[index]);
	int type = uprobe_event_type();
	/* Never `inherit`: it makes the target's fork fail. */
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = type,
		.config = batch->at_return ? UPROBE_IS_RETURN : 0,
		.uprobe_path = (uintptr_t)batch->path,
		.probe_offset = batch->offsets[index],
	};
	int event, link;

	if (type < 0)
		return type;
	event = (int)syscall(SYS_perf_event_open, &attributes, batch->pid ? batch->pid : -1,
			     batch->pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0)
		return -errno;
	link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
	close(event);
	return link;
}

int kernel_load_empty_program(int attach_type)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual BSD/GPL", code, ARRAY_SIZE(code),
			     &options);
}

bool kernel_has_btf(void)
{
	return access(KERNEL_BTF, R_OK) == 0;
}

int kernel_loads_programs(void)
{
	int program = kernel_load_empty_program(0);

	if (program < 0)
		return program;
	close(program);
	return 0;
}

bool kernel_has_multi_links(void)
{
	const char *choice = getenv("GPUHANDLE_UPROBES");
	const uint64_t offset = 0;
	struct uprobe_batch batch = { .path = "/", .offsets = &offset, .count = 1 };
	bool works;
	int program;

	if (choice && strcmp(choice, "classic") == 0)
		return false;
	program = kernel_load_empty_program(ATTACH_UPROBE_MULTI);
	if (program < 0)
		return false;
	/* Only a kernel that knows the link gets as far as refusing a folder. */
	works = kernel_link_multi(program, &batch) == -EBADF;
	/* The change that mended the PID filter also began to refuse a negative PID first. */
	batch.pid = -1;
	works = works && kernel_link_multi(program, &batch) == -EINVAL;
	close(program);
	return works;
}

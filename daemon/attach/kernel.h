/* What the running kernel offers, found by trying it. */
#pragma once

#include "base/base.h"

/* BPF_TRACE_UPROBE_MULTI, which older headers lack. */
#define ATTACH_UPROBE_MULTI 48

struct uprobe_batch {
	const char *path;
	const uint64_t *offsets;
	const uint64_t *cookies;
	uint32_t count;
	int32_t pid; /* 0 for every process */
	bool at_return;
};

bool kernel_has_btf(void);
/* A uprobe program that does nothing: its descriptor, or a negative errno. */
int kernel_load_empty_program(int attach_type);
/* 0, or a negative errno: -EPERM without the privilege. */
int kernel_loads_programs(void);
/* uprobe_multi links whose PID filter lets all threads through. GPUHANDLE_UPROBES=classic says no.
 */
bool kernel_has_multi_links(void);

/* Each returns a link's descriptor, or a negative errno. A classic link takes one probe. */
int kernel_link_multi(int program, const struct uprobe_batch *batch);
int kernel_link_classic(int program, const struct uprobe_batch *batch, size_t index);

/*
 * The cookies of classic uprobes that are attached as a group (daemon/attach/classic/groups.h).
 * The kernel keeps one cookie for a whole group, so each probe's own is in a map.
 */
#pragma once

/* In the upper half of a group's cookie. No probe's own cookie may have it. */
#define GROUP_COOKIE_MARK 0xffffffff00000000ULL
#define GROUP_MAX_PROBES  65536 /* in all groups */

struct group_probe {
	unsigned long long group;
	unsigned long long offset;
};

#ifdef __bpf__
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct trace_uprobe___group {
	unsigned long offset;
} __attribute__((preserve_access_index));

struct uprobe_dispatch_data___group {
	struct trace_uprobe___group *tu;
} __attribute__((preserve_access_index));

struct uprobe_task___group {
	unsigned long vaddr;
} __attribute__((preserve_access_index));

struct task_struct___group {
	struct uprobe_task___group *utask;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, GROUP_MAX_PROBES);
	__type(key, struct group_probe);
	__type(value, unsigned long long);
} group_cookies SEC(".maps");

/* The cookie of the probe that fired, however it was attached; all ones if it is not known. */
static __always_inline unsigned long long probe_cookie(void *context)
{
	struct group_probe probe = { .group = bpf_get_attach_cookie(context) };

	if ((probe.group & GROUP_COOKIE_MARK) != GROUP_COOKIE_MARK)
		return probe.group;
	if (!bpf_core_type_exists(struct uprobe_dispatch_data___group))
		return ~0ULL;
	/* While a handler runs, the kernel keeps the probe's description behind `vaddr`. */
	struct task_struct___group *task = (void *)bpf_get_current_task();
	struct uprobe_dispatch_data___group *hit = (void *)BPF_CORE_READ(task, utask, vaddr);

	probe.offset = BPF_CORE_READ(hit, tu, offset);
	unsigned long long *cookie = bpf_map_lookup_elem(&group_cookies, &probe);

	return cookie ? *cookie : ~0ULL;
}
#endif

#include "serve/privilege.h"

#include "base/base.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool opened(int fd)
{
	return fd >= 0 && close(fd) == 0;
}

/* Debian's 6.1 keeps perf events for CAP_SYS_ADMIN, and it takes that to mount tracefs. */
static bool can_place_probes(void)
{
	struct perf_event_attr event = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(event),
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = 1 };

	return opened(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)) &&
	       opened(open("/sys/kernel/tracing/uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC));
}

static bool has(const struct __user_cap_data_struct *sets, int capability)
{
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

void privilege_drop_admin(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_SYS_ADMIN)];

	/* It also stands in for these three, which a container may not have been given. */
	if (syscall(SYS_capget, &header, sets) < 0 || !has(sets, CAP_SYS_ADMIN) ||
	    !has(sets, CAP_BPF) || !has(sets, CAP_PERFMON) || !has(sets, CAP_CHECKPOINT_RESTORE))
		return;
	set->effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
	syscall(SYS_capset, &header, sets);
	if (can_place_probes())
		set->permitted &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
	else
		set->effective |= CAP_TO_MASK(CAP_SYS_ADMIN);
	syscall(SYS_capset, &header, sets);
}

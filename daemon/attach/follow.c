/* Following processes that are named by PID. */
#include "attach/internal.h"

#include "attach/checkpoint/tasks.h"
#include "attach/library_name.h"
#include "attach/procfs.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define NAME_LIMIT 64

struct family {
	struct tracer *tracer;
	unsigned flags;
	bool grew;
	int32_t *members;
	size_t count;
	size_t capacity;
};

bool follow_maps_library(struct tracer *tracer, int32_t task)
{
	struct code_map map;
	bool found = false;

	procfs_code_map(task, &map);
	for (size_t i = 0; i < map.count && !found; i++) {
		struct image *image = images_get(tracer->images, task, &map.mappings[i]);

		found = image && image->kind == IMAGE_LIBRARY;
		image_put(image);
	}
	code_map_free(&map);
	return found;
}

static void read_name(struct process *process)
{
	size_t size = 0;
	char *name = procfs_read(process->pid, "comm", NAME_LIMIT, &size);

	if (size)
		snprintf(process->identity.comm, sizeof(process->identity.comm), "%.*s",
			 (int)size - 1, name);
	free(name);
}

struct process *follow_adopt(struct tracer *tracer, int32_t pid, bool from_start)
{
	struct process_state state;
	struct process *process;
	bool complete;

	if (!process_state_get(tracer, pid, &state))
		return NULL;
	process = process_new(tracer, pid, state.started);
	process->anchor = state.anchor;
	process->space = space_new(tracer->modules, state.anchor);
	read_name(process);
	identity_read(&process->identity, state.anchor);
	/* A process that has loaded no watched library has no history to miss. */
	complete = from_start || !follow_maps_library(tracer, state.anchor);
	process->attached_late = !complete;
	process_announce(tracer, process, EVENT_PROCESS, complete, 0);
	process->unconfirmed = process_sync(tracer, process) && complete;
	/* One that ended while we looked may have had a library after all. */
	process->unconfirmed |= complete && !from_start && !procfs_live_thread(pid, 0);
	if (!process->has_gate)
		process_expect_loader(tracer, process);
	return process;
}

unsigned follow_process_flags(unsigned flags)
{
	return PROCESS_FOLLOWED | (flags & FOLLOW_HOLD_SUSPECTS ? PROCESS_HOLD_SUSPECTS : 0);
}

static void explain_restored(struct tracer *tracer, const struct process *process)
{
	struct event event = { .type = EVENT_RESTORE, .pid = process->pid };

	tracer_emit(tracer, &event);
	say("process %d was restored by CRIU, and its calls since then are unknown. So are its "
	    "handles and CUDA state from before the dump, unless --restored-from names "
	    "its " STATE_FILE_NAME,
	    process->pid);
}

int follow_one(struct tracer *tracer, int32_t pid, unsigned flags)
{
	struct process *process = process_find(tracer, pid);
	struct process_state state;
	int error;

	if (pid == getpid())
		return -EDEADLK;
	if (process_state_get(tracer, pid, &state)) {
		/* If we do not know it yet, the record of its birth is on its way. */
		if (!(follow_process_flags(flags) & ~state.flags))
			return 0;
		state.flags |= follow_process_flags(flags);
		return process_state_set(tracer, pid, &state);
	}
	if (procfs_status_number(pid, "Tgid") != pid)
		return -ESRCH;
	state = (struct process_state){ follow_process_flags(flags), procfs_live_thread(pid, 0),
					tracer_now(tracer) };
	if (!state.anchor)
		return -ESRCH;
	/* A kernel may emulate a probed call without pushing to the shadow stack, which is fatal.
	 */
	if (procfs_wants_shadow_stack(state.anchor))
		return -EOPNOTSUPP;
	if (process)
		lifecycle_end(tracer, process, 0);
	error = process_state_set(tracer, pid, &state);
	if (error)
		return error;
	/* Had it exited just before, nothing would ever take its PID out of the map. */
	if (!procfs_live_thread(pid, 0)) {
		process_state_set(tracer, pid, NULL);
		return -ESRCH;
	}
	process = follow_adopt(tracer, pid, flags & FOLLOW_FROM_START);
	if (process && flags & FOLLOW_FROM_START)
		process->unconfirmed = false;
	if (process && process->has_library && !(flags & FOLLOW_RESTORED) && task_was_restored(pid))
		explain_restored(tracer, process);
	return process ? 0 : -ESRCH;
}

static bool is_member(const struct family *family, int64_t pid)
{
	for (size_t i = 0; i < family->count; i++)
		if (family->members[i] == pid)
			return true;
	return false;
}

static void add_member(struct family *family, int32_t pid)
{
	family->members =
		array_grow(family->members, family->count, &family->capacity, sizeof(pid));
	family->members[family->count++] = pid;
	family->grew = true;
}

static void follow_if_child(void *context, int32_t pid)
{
	struct family *family = context;

	if (!is_member(family, pid) && is_member(family, procfs_status_number(pid, "PPid")) &&
	    follow_one(family->tracer, pid, family->flags) == 0)
		add_member(family, pid);
}

int tracer_follow(struct tracer *tracer, int32_t pid, unsigned flags)
{
	struct family family = { .tracer = tracer, .flags = flags & ~FOLLOW_FROM_START };
	int error;

	tracer_drain(tracer);
	error = follow_one(tracer, pid, flags);
	if (!error && flags & FOLLOW_DESCENDANTS)
		add_member(&family, pid);
	while (family.grew) {
		family.grew = false;
		procfs_each_id("/proc", follow_if_child, &family);
	}
	free(family.members);
	tracer_drain(tracer);
	return error;
}

void tracer_let_go(struct tracer *tracer, int32_t pid)
{
	struct process *process;

	tracer_drain(tracer);
	process = process_find(tracer, pid);
	if (!process)
		return;
	process_state_set(tracer, pid, NULL);
	tracer_emit_gap(tracer, pid, "it is no longer traced");
	process_free(tracer, process);
}

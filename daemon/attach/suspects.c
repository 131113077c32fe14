/* What the checker and the user may ask about a thread or a handle, outside the flow of events. */
#include "attach/internal.h"

#include "attach/procfs.h"

#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_MARKED_GRANULES 16384

static void mark_range(struct shared *shared, int32_t pid, uint64_t start, uint64_t size,
		       bool released)
{
	uint64_t within = (1ULL << GRANULE_BITS) - 1;
	/* A granule that is partly live must not be a suspect. */
	uint64_t first = (released ? start + within : start) >> GRANULE_BITS;
	uint64_t end = (released ? start + size : start + size + within) >> GRANULE_BITS;

	for (uint64_t granule = first; granule < end && granule - first < MAX_MARKED_GRANULES;
	     granule++) {
		__u16 *slot = &shared->granules[granule_slot(pid, granule)];
		__u16 mark = released ? granule_mark(pid, granule) : 0;

		if (*slot != mark)
			*slot = mark;
	}
}

void tracer_suspect(void *context, int32_t pid, uint64_t handle, uint64_t size, bool released)
{
	struct tracer *tracer = context;
	struct shared *shared = tracer->programs.shared;
	uint64_t hash = mark_hash(pid, handle);

	shared->marks[mark_slot(hash)] = mark_live(hash) | (released ? MARK_RELEASED : 0);
	if (size)
		mark_range(shared, pid, handle, size, released);
}

int tracer_stop_process(struct tracer *tracer, int32_t pid, int32_t tid)
{
	const struct call_record *held = tracer->held_call;

	if (!process_find(tracer, pid))
		return -ESRCH;
	/* Sent to the thread itself, so that it cannot run on while another takes the signal. */
	if (tgkill(pid, tid, SIGSTOP) && kill(pid, SIGSTOP))
		return -errno;
	return held && held->header.tid == tid &&
	       __atomic_load_n(&tracer->programs.shared->holds[held->ticket % HOLD_SLOTS],
			       __ATOMIC_ACQUIRE) == held->ticket;
}

bool tracer_in_last_call(struct tracer *tracer, int32_t pid, int32_t tid)
{
	uint64_t sp = procfs_stack_pointer(tid), word = 0;
	struct iovec ours = { &word, sizeof(word) }, theirs = { NULL, sizeof(word) };
	struct thread *thread;

	HASH_FIND_INT(tracer->threads, &tid, thread);
	if (!thread || thread->process->pid != pid || !sp || sp > thread->unwatched_frame)
		return false;
	theirs.iov_base = (void *)(uintptr_t)thread->unwatched_frame;
	return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == sizeof(word) &&
	       word == thread->unwatched_return_address;
}

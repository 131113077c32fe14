/* Mends what no record told of: lost births and exits, and libraries that came without a gate. */
#include "attach/internal.h"

#include <bpf/bpf.h>

#define UPKEEP_INTERVAL_NS (250 * NS_PER_MS)
#define SCAN_INTERVAL_NS   (60 * NS_PER_SECOND)

static void recover_process(struct tracer *tracer, struct process *process)
{
	struct process_state state;
	int32_t pid = process->pid;

	if (!process_state_get(tracer, pid, &state) || state.started > process->started) {
		/* Its exit or exec was lost, unless the record has only just been written. */
		tracer_drain(tracer);
		process = process_find(tracer, pid);
		if (process &&
		    (!process_state_get(tracer, pid, &state) || state.started > process->started))
			lifecycle_end(tracer, process, 0);
		return;
	}
	process->unconfirmed |= process_sync(tracer, process);
}

static int32_t *list_pids(struct tracer *tracer, size_t *count)
{
	size_t capacity = HASH_COUNT(tracer->processes);
	int32_t *pids = must_calloc(capacity, sizeof(*pids));
	struct process *process, *next;
	int32_t pid;

	*count = 0;
	HASH_ITER(hh, tracer->processes, process, next)
		pids[(*count)++] = process->pid;
	for (size_t listed = 0;
	     listed < MAX_PROCESSES &&
	     !bpf_map_get_next_key(tracer->programs.processes, listed ? &pid : NULL, &pid);
	     listed++) {
		if (process_find(tracer, pid))
			continue;
		pids = array_grow(pids, *count, &capacity, sizeof(*pids));
		pids[(*count)++] = pid;
	}
	return pids;
}

static void recover(struct tracer *tracer)
{
	size_t count;
	int32_t *pids = list_pids(tracer, &count);

	tracer->needs_recovery = false;
	tracer_drain(tracer);
	for (size_t i = 0; i < count; i++) {
		struct process *process = process_find(tracer, pids[i]);

		if (process)
			recover_process(tracer, process);
		if (!process_find(tracer, pids[i]))
			follow_adopt(tracer, pids[i], false);
	}
	free(pids);
}

void upkeep_run(struct tracer *tracer, uint64_t now)
{
	struct process *process, *next;

	if (now < tracer->next_upkeep)
		return;
	tracer->next_upkeep = now + UPKEEP_INTERVAL_NS;
	if (tracer->needs_recovery)
		recover(tracer);
	HASH_ITER(hh, tracer->processes, process, next) {
		/* A static program, or one whose loader is not glibc's. */
		if (!process->has_gate && !process->exited)
			process->unconfirmed |= process_sync(tracer, process);
		if (process->exited)
			lifecycle_end(tracer, process, 0);
	}
	links_trim(tracer->links);
	scope_scan_cgroups(tracer);
	if (now >= tracer->next_scan) {
		tracer->next_scan = now + SCAN_INTERVAL_NS;
		scope_scan_all(tracer);
	}
}

/* Follows each criu through its stages, and answers its action script. */
#include "attach/checkpoint/parts.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <utlist.h>

#define CRIU_TASK_DEAD 2

struct criu_run *run_of(struct checkpoint *checkpoint, int32_t criu)
{
	struct criu_run *run;

	LL_SEARCH_SCALAR(checkpoint->runs, run, criu, criu);
	if (run)
		return run;
	run = must_calloc(1, sizeof(*run));
	run->criu = criu;
	LL_PREPEND(checkpoint->runs, run);
	return run;
}

static void run_free(struct checkpoint *checkpoint, struct criu_run *run)
{
	LL_DELETE(checkpoint->runs, run);
	free(run->held);
	free(run);
}

static void run_end(struct checkpoint *checkpoint, struct criu_run *run)
{
	if (run->frozen) {
		dump_thaw(checkpoint, run, false);
		dump_missed_thaw(checkpoint, run);
	}
	dump_finished(checkpoint, run, true);
	run_free(checkpoint, run);
}

static void reach_stage(struct checkpoint *checkpoint, struct criu_run *run, uint32_t stage,
			int64_t value)
{
	switch (stage) {
	case STAGE_DUMP:
	case STAGE_PRE_DUMP:
		run->pre_dump = stage == STAGE_PRE_DUMP;
		break;
	case STAGE_FROZEN:
		dump_frozen(checkpoint, run);
		break;
	case STAGE_THAW:
		dump_thaw(checkpoint, run, value == CRIU_TASK_DEAD);
		break;
	case STAGE_SUCCESS:
		dump_finished(checkpoint, run, false);
		break;
	default:
		restore_adopt(checkpoint, run, -1);
		break;
	}
}

static void pass_gate(struct checkpoint *checkpoint, const struct checkpoint_record *record)
{
	struct criu_run *run = run_of(checkpoint, record->header.pid);
	bool was_frozen = run->frozen, was_restored = run->restored;

	reach_stage(checkpoint, run, record->stage, record->value);
	if (!record->ticket || tracer_release(checkpoint->tracer, &record->header, record->ticket))
		return;
	if (was_frozen && !run->frozen && record->value != CRIU_TASK_DEAD)
		dump_missed_thaw(checkpoint, run);
	else if (run->restored && !was_restored)
		restore_missed(checkpoint, run);
}

void checkpoints_record(struct checkpoint *checkpoint, const struct checkpoint_record *record)
{
	switch (record->stage) {
	case STAGE_CRIU_STARTS:
		if (!checkpoint->unguarded)
			guard_process(checkpoint, record->header.pid);
		break;
	case STAGE_COMMAND:
		actions_command(checkpoint, (const struct command_record *)record);
		break;
	case STAGE_CALLER:
		actions_caller(checkpoint, record);
		break;
	case STAGE_EXIT:
		actions_exit(checkpoint, record);
		run_end(checkpoint, run_of(checkpoint, record->header.pid));
		break;
	default:
		pass_gate(checkpoint, record);
		break;
	}
}

static bool traces_family(struct tracer *tracer, int32_t root)
{
	for (const struct process *process = tracer->processes; process; process = process->hh.next)
		if (task_descends_from(process->pid, root))
			return true;
	return false;
}

static int serve(void *context, const struct control_request *request)
{
	struct checkpoint *checkpoint = context;

	tracer_drain(checkpoint->tracer);
	switch (request->operation) {
	case CONTROL_TRACES:
		return traces_family(checkpoint->tracer, request->pid);
	case CONTROL_GUARD:
		return guard_process(checkpoint, request->pid);
	case CONTROL_SAVE:
		return dump_save(checkpoint, run_of(checkpoint, request->pid), request->fd,
				 request->images);
	default:
		return restore_adopt(checkpoint, run_of(checkpoint, request->pid), request->fd);
	}
}

/* The probes stop a criu that we have kept waiting for too long. */
static void wake_stopped(struct checkpoint *checkpoint)
{
	struct tracer *tracer = checkpoint->tracer;
	uint32_t stops = __atomic_load_n(&tracer->programs.shared->criu_stops, __ATOMIC_ACQUIRE);
	int map = tracer->programs.stopped_crius;
	uint32_t stage;
	int32_t criu;

	if (stops == checkpoint->stops_seen)
		return;
	checkpoint->stops_seen = stops;
	while (!bpf_map_get_next_key(map, NULL, &criu) &&
	       !bpf_map_lookup_elem(map, &criu, &stage) && !bpf_map_delete_elem(map, &criu)) {
		tracer_drain(tracer);
		reach_stage(checkpoint, run_of(checkpoint, criu), stage, 0);
		say("criu (process %d) was stopped while this tracer was stalled, and now goes on",
		    criu);
		kill(criu, SIGCONT);
	}
}

void checkpoints_poll(struct checkpoint *checkpoint, bool has_request)
{
	uint64_t links = links_opened(checkpoint->tracer->links);
	struct criu_run *run;

	wake_stopped(checkpoint);
	if (has_request)
		control_poll(checkpoint->control);
	if (links == checkpoint->links_seen)
		return;
	checkpoint->links_seen = links;
	LL_FOREACH(checkpoint->runs, run)
		dump_clean_again(checkpoint, run);
}

void tracer_expect_restore(struct tracer *tracer, int32_t criu, unsigned flags)
{
	tracer->checkpoint->expected_criu = criu;
	tracer->checkpoint->expected_flags = flags;
}

struct checkpoint *checkpoints_open(struct tracer *tracer)
{
	struct checkpoint *checkpoint = must_calloc(1, sizeof(*checkpoint));
	struct epoll_event interest = { .events = EPOLLIN, .data.ptr = checkpoint };

	checkpoint->tracer = tracer;
	checkpoint->control = control_open(serve, checkpoint);
	if (!checkpoint->control ||
	    epoll_ctl(tracer->epoll, EPOLL_CTL_ADD, control_fd(checkpoint->control), &interest))
		say("criu's action script cannot reach this tracer (%s), so a dump will not save "
		    "the history",
		    strerror(errno));
	guard_installed(checkpoint);
	return checkpoint;
}

void checkpoints_close(struct checkpoint *checkpoint)
{
	struct criu_run *run, *next;

	if (!checkpoint)
		return;
	control_close(checkpoint->control);
	if (checkpoint->programs)
		links_wait(checkpoint->tracer->links);
	guard_close(checkpoint);
	actions_close(checkpoint);
	LL_FOREACH_SAFE(checkpoint->runs, run, next)
		run_free(checkpoint, run);
	free(checkpoint);
}

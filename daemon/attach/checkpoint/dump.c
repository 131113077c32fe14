/* A dump, from when criu has frozen the processes until it kills them or lets them go. */
#include "attach/checkpoint/parts.h"

#include "attach/procfs.h"
#include "check/checker.h"

#include <stdio.h>
#include <utlist.h>

#define MAPS_LIMIT (64 << 20)

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static void send_mapping(struct tracer *tracer, int32_t pid, char *line)
{
	struct event event = { .type = EVENT_MAPPING, .pid = pid };
	struct mapping_event *mapping = &event.mapping;

	mapping->start = strtoull(line, &line, 16);
	if (*line != '-')
		return;
	mapping->end = strtoull(line + 1, &line, 16);
	snprintf(mapping->permissions, sizeof(mapping->permissions), "%.4s", line + (*line == ' '));
	for (int field = 0; field < 4; field++) {
		line += strspn(line, " ");
		line += strcspn(line, " ");
	}
	line += strspn(line, " ");
	mapping->name = *line ? line : NULL;
	tracer_emit(tracer, &event);
}

static void send_dump(struct tracer *tracer, const struct process *process)
{
	struct event event = { .type = EVENT_DUMP, .pid = process->pid };
	char *maps = procfs_read(process->anchor, "maps", MAPS_LIMIT, NULL);

	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		send_mapping(tracer, process->pid, line);
	free(maps);
	tracer_emit(tracer, &event);
}

void dump_clean_again(struct checkpoint *checkpoint, const struct criu_run *run)
{
	for (size_t i = 0; run->frozen && i < run->held_count; i++) {
		int error = breakpoints_remove(checkpoint->tracer, run->held[i].pid);

		if (error)
			say("cannot take the probes out of process %d (%s): these images of it "
			    "will not "
			    "run, so detach before dumping it",
			    run->held[i].pid, strerror(-error));
	}
}

static void seal_links(struct checkpoint *checkpoint)
{
	struct criu_run *frozen;

	LL_SEARCH_SCALAR(checkpoint->runs, frozen, frozen, true);
	links_seal(checkpoint->tracer->links, frozen);
}

void dump_frozen(struct checkpoint *checkpoint, struct criu_run *run)
{
	struct tracer *tracer = checkpoint->tracer;

	if (run->frozen)
		return;
	free(run->held);
	run->held_count = tasks_held_by(run->criu, &run->held);
	run->frozen = true;
	run->unjudged = !run->pre_dump;
	links_settle(tracer->links);
	seal_links(checkpoint);
	dump_clean_again(checkpoint, run);
	checkpoint->links_seen = links_opened(tracer->links);
	for (size_t i = 0; run->unjudged && i < run->held_count; i++) {
		const struct process *process = process_find(tracer, run->held[i].pid);

		tracer_heartbeat(tracer);
		if (process)
			send_dump(tracer, process);
	}
}

void dump_thaw(struct checkpoint *checkpoint, struct criu_run *run, bool killed)
{
	if (!run->frozen)
		return;
	run->frozen = false;
	seal_links(checkpoint);
	if (killed)
		dump_finished(checkpoint, run, false);
	for (size_t i = 0; !killed && i < run->held_count; i++)
		breakpoints_replace(checkpoint->tracer, run->held[i].pid);
}

void dump_missed_thaw(struct checkpoint *checkpoint, const struct criu_run *run)
{
	for (size_t i = 0; i < run->held_count; i++) {
		struct process *process = process_find(checkpoint->tracer, run->held[i].pid);

		if (!process)
			continue;
		process->blind_until = tracer_now(checkpoint->tracer);
		process_sync(checkpoint->tracer, process);
		tracer_emit_gap(checkpoint->tracer, process->pid,
				"it ran on after criu before its probes were back");
	}
}

void dump_finished(struct checkpoint *checkpoint, struct criu_run *run, bool failed)
{
	for (size_t i = 0; run->unjudged && i < run->held_count; i++) {
		struct event event = { .type = EVENT_DUMP,
				       .pid = run->held[i].pid,
				       .dump = { true, failed } };

		if (process_find(checkpoint->tracer, event.pid))
			tracer_emit(checkpoint->tracer, &event);
	}
	run->unjudged = false;
}

struct saving {
	struct tracer *tracer;
	int32_t *pids;
	size_t count;
};

static void send_history(void *context, const struct event_sink *sink)
{
	const struct saving *saving = context;
	const struct tracer_history *history = &saving->tracer->options.history;

	checker_export(history->checker(history->past.context), saving->tracer->host, saving->pids,
		       saving->count, sink);
}

int dump_save(struct checkpoint *checkpoint, const struct criu_run *run, int fd, uint32_t images)
{
	struct tracer *tracer = checkpoint->tracer;
	struct saving saving = { tracer, must_calloc(run->held_count + 1, sizeof(int32_t)), 0 };
	struct state_header header = { tracer->host, images,
				       must_calloc(run->held_count + 1, sizeof(*run->held)), 0 };
	int score = 0;

	for (size_t i = 0; run->frozen && tracer->options.history.checker && i < run->held_count;
	     i++) {
		const struct process *process = process_find(tracer, run->held[i].pid);

		if (!process)
			continue;
		saving.pids[saving.count++] = process->pid;
		header.processes[header.process_count++] = run->held[i];
		score += 1 + process->has_library * (process->attached_late ? 2 : 4);
	}
	tracer_long_heartbeat(tracer);
	if (score)
		score = state_write(fd, &header, send_history, &saving) ?: score;
	free(saving.pids);
	free(header.processes);
	return score;
}

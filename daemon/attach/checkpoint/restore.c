/* Takes up restored processes while criu still has them stopped, with their history if it is whole.
 */
#include "attach/checkpoint/parts.h"

#include <stdio.h>
#include <unistd.h>

struct loading {
	struct tracer *tracer;
	struct state_header header;
	char *host; /* the name that the history goes under */
};

static bool is_wanted(struct checkpoint *checkpoint, int32_t criu, int32_t pid)
{
	struct tracer *tracer = checkpoint->tracer;

	return task_descends_from(criu, checkpoint->expected_criu) || process_find(tracer, pid) ||
	       (tracer->programs.shared->all_flags && follow_maps_library(tracer, pid));
}

/* What was seen of it so far was criu, changing into it. Returns how it was followed. */
static unsigned forget_restorer(struct checkpoint *checkpoint, int32_t pid)
{
	struct tracer *tracer = checkpoint->tracer;
	struct process *process = process_find(tracer, pid);
	struct process_state state = { 0 };

	process_state_get(tracer, pid, &state);
	process_state_set(tracer, pid, NULL);
	if (process)
		process_free(tracer, process);
	return (state.flags | tracer->programs.shared->all_flags) & PROCESS_HOLD_SUSPECTS
		       ? FOLLOW_HOLD_SUSPECTS
		       : checkpoint->expected_flags;
}

static void load_event(void *context, const struct event *event)
{
	const struct loading *loading = context;
	const struct event_sink *past = &loading->tracer->options.history.past;
	struct event renamed = *event;

	if (!event->host || strcmp(event->host, loading->header.host) == 0)
		renamed.host = loading->host;
	tracer_heartbeat(loading->tracer);
	past->event(past->context, &renamed);
}

/* An old PID may be a live process's here, such as the original's, which must not be disturbed. */
static char *name_for_history(struct tracer *tracer, const struct state_header *header)
{
	for (size_t i = 0; strcmp(header->host, tracer->host) == 0 && i < header->process_count;
	     i++)
		if (process_find(tracer, header->processes[i].pid))
			return must_format("%s (before the dump)", header->host);
	return must_strdup(header->host);
}

/* Returns why there is no history, or NULL. The caller frees it. */
static char *load_history(struct loading *loading, int folder)
{
	struct tracer *tracer = loading->tracer;
	enum state_status status;
	int fd;

	if (folder < 0 || !tracer->options.history.past.event)
		return must_strdup("criu restored it without gpuhandle-trace's action script");
	tracer_long_heartbeat(tracer);
	status = state_open(tracer->options.api, folder, &loading->header, &fd);
	if (status != STATE_WHOLE)
		return must_format("the state file " STATE_FILE_NAME " %s",
				   state_status_text(status));
	loading->host = name_for_history(tracer, &loading->header);
	state_read(tracer->options.api, fd, &(struct event_sink){ load_event, loading }, NULL);
	close(fd);
	return NULL;
}

static int32_t old_pid_of(const struct state_header *header, const struct state_process *restored)
{
	for (size_t i = 0; i < header->process_count; i++)
		if (header->processes[i].inner_pid == restored->inner_pid)
			return header->processes[i].pid;
	return 0;
}

static void continue_process(struct checkpoint *checkpoint, const struct loading *loading,
			     const struct state_process *restored, unsigned flags,
			     const char *problem)
{
	struct tracer *tracer = checkpoint->tracer;
	struct event event = { .type = EVENT_RESTORE, .pid = restored->pid };
	struct process *process;

	if (follow_one(tracer, restored->pid, flags | FOLLOW_RESTORED) ||
	    !(process = process_find(tracer, restored->pid)))
		return;
	process->unconfirmed = false;
	event.restore.old_pid = old_pid_of(&loading->header, restored);
	event.restore.old_host = event.restore.old_pid ? loading->host : NULL;
	event.restore.complete = true;
	process->attached_late = !event.restore.old_pid;
	tracer_emit(tracer, &event);
	if (event.restore.old_pid || !process->has_library)
		return;
	char *reason = must_format("partial history: %s",
				   problem ?: "it was not traced when it was dumped");

	say("process %d goes on with %s", restored->pid, reason);
	tracer_emit_gap(tracer, restored->pid, reason);
	free(reason);
}

/* Moves those that we take on to the front, and returns their number. */
static size_t choose(struct checkpoint *checkpoint, struct criu_run *run, unsigned *flags)
{
	size_t count = 0;

	scope_scan_cgroups(checkpoint->tracer);
	for (size_t i = 0; i < run->held_count; i++) {
		struct state_process process = run->held[i];

		if (!is_wanted(checkpoint, run->criu, process.pid))
			continue;
		*flags |= forget_restorer(checkpoint, process.pid);
		run->held[i] = run->held[count];
		run->held[count++] = process;
	}
	return count;
}

int restore_adopt(struct checkpoint *checkpoint, struct criu_run *run, int folder)
{
	struct loading loading = { .tracer = checkpoint->tracer };
	unsigned flags = 0;
	char *problem = NULL;
	size_t count;

	if (run->restored)
		return (int)run->adopted;
	free(run->held);
	run->held_count = tasks_held_by(run->criu, &run->held);
	run->restored = true;
	count = run->adopted = choose(checkpoint, run, &flags);
	if (count)
		problem = load_history(&loading, folder);
	for (size_t i = 0; i < count; i++)
		continue_process(checkpoint, &loading, &run->held[i], flags, problem);
	/* Links that serve every process were there before criu wrote the pages. */
	for (size_t i = 0; i < run->held_count; i++) {
		breakpoints_replace(checkpoint->tracer, run->held[i].pid);
		if (i < count)
			actions_replay(checkpoint, run->criu, run->held[i].pid);
	}
	state_header_free(&loading.header);
	free(loading.host);
	free(problem);
	return (int)count;
}

void restore_missed(struct checkpoint *checkpoint, const struct criu_run *run)
{
	for (size_t i = 0; i < run->held_count; i++)
		if (process_find(checkpoint->tracer, run->held[i].pid))
			tracer_emit_gap(checkpoint->tracer, run->held[i].pid,
					"it ran before its probes were in place");
}

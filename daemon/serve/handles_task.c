#include "serve/handles_task.h"

#include "base/clock.h"
#include "record/json_write.h"
#include "report/finding_json.h"

#define PAUSE_NS (10 * NS_PER_MS)

struct handles_task {
	struct task task;
	struct relay *relay;
	size_t done;
};

struct listing {
	struct handles_task *task;
	struct reply *reply;
	const char *host;
	int32_t pid;
	uint64_t now;
	bool blockers; /* which of the two passes this is */
	uint64_t handles;
	uint64_t listed;
	uint64_t blocker_count;
	uint64_t calls;
};

static void begin_line(const struct listing *listing, const char *type)
{
	json_begin_line(&listing->reply->text, type);
	json_put_string(&listing->reply->text, "host", listing->host);
	json_put_int(&listing->reply->text, "pid", listing->pid);
}

static void put_history(const struct listing *listing, const struct step_list *history)
{
	struct step *steps = peer_view_steps(listing->task->task.peer, history, listing->pid);

	steps_to_json(&listing->reply->text, "history",
		      &(struct step_list){ steps, history->count });
	free(steps);
}

static void put_handle(void *context, const struct live_handle *handle)
{
	struct listing *listing = context;
	struct buffer *out = &listing->reply->text;

	if ((handle->blocker != NULL) != listing->blockers)
		return;
	listing->handles++;
	listing->blocker_count += listing->blockers;
	if (listing->listed == HANDLES_MAX_LISTED || reply_full(listing->reply))
		return;
	listing->listed++;
	begin_line(listing, "handle");
	json_put_string(out, "library", api_library_name(handle->library));
	json_put_string(out, "handle_type", handle->type);
	json_put_hex(out, "handle", handle->handle);
	if (handle->size)
		json_put_count(out, "size", handle->size);
	json_put_string(out, "blocker", handle->blocker);
	put_history(listing, &handle->history);
	json_end_line(out);
}

static void put_call(void *context, const struct step *call, bool return_unwatched)
{
	struct listing *listing = context;
	struct buffer *out = &listing->reply->text;

	if (return_unwatched &&
	    !tracer_in_last_call(listing->task->relay->tracer, listing->pid, call->actor.tid))
		return;
	listing->calls++;
	begin_line(listing, "in_flight");
	json_put_int(out, "tid", call->actor.tid);
	json_put_string(out, "fn", call->fn);
	json_put_count(out, "duration_ns",
		       listing->now > call->time ? listing->now - call->time : 0);
	put_history(listing, &(struct step_list){ call, 1 });
	json_end_line(out);
}

static void put_totals(const struct listing *listing, const struct process_event *process)
{
	struct buffer *out = &listing->reply->text;

	begin_line(listing, "holdings");
	json_put_time(out, "time", listing->now);
	json_put_string(out, "comm", process->comm);
	if (process->has_rank)
		json_put_int(out, "rank", process->rank);
	json_put_string(out, "job", process->job);
	json_put_string(out, "container", process->container);
	json_put_flag(out, "complete", process->complete);
	json_put_count(out, "handles", listing->handles);
	json_put_count(out, "omitted", listing->handles - listing->listed);
	json_put_count(out, "blockers", listing->blocker_count);
	json_put_count(out, "in_flight", listing->calls);
	json_end_line(out);
}

static void list(struct handles_task *self, const struct proc *proc, int32_t asked)
{
	struct checker *checker = self->relay->checker;
	struct listing listing = { .task = self,
				   .reply = self->task.reply,
				   .host = tracer_host(self->relay->tracer),
				   .pid = proc->pid,
				   .blockers = true };
	struct followed *process;
	struct actor actor;

	relay_catch_up(self->relay);
	listing.now = utc_ns();
	process = roster_find(&self->relay->roster, proc->pid);
	if (!process || !proc_alive(proc) || (process->privileged && !self->task.peer->admin) ||
	    checker_actor(checker, listing.host, proc->pid, 0, &actor) < 0) {
		reply_fail(
			listing.reply,
			"gpuhandled does not watch process %d: it uses no watched library, or is "
			"outside what the daemon is set to watch. Start it with "
			"`gpuhandle-trace -- COMMAND`",
			asked);
		return;
	}
	checker_list_calls(checker, listing.host, proc->pid, put_call, &listing);
	checker_list_handles(checker, listing.host, proc->pid, put_handle, &listing);
	listing.blockers = false;
	checker_list_handles(checker, listing.host, proc->pid, put_handle, &listing);
	checker_actor(checker, listing.host, proc->pid, 0, &actor);
	put_totals(&listing, &actor.process);
}

static uint64_t work(struct task *task)
{
	struct handles_task *self = (struct handles_task *)task;
	int32_t pid = task->request->pids[self->done];
	struct proc proc;
	char *refusal;

	if (reply_waiting(task->reply))
		return monotonic_ns() + PAUSE_NS;
	refusal = peer_open_process(task->peer, pid, &proc);
	if (refusal) {
		reply_fail(task->reply, "%s", refusal);
		free(refusal);
		return 0;
	}
	list(self, &proc, pid);
	proc_close(&proc);
	if (++self->done == task->request->pid_count)
		reply_end(task->reply);
	return 0;
}

static void free_task(struct task *task)
{
	free(task);
}

struct task *handles_task_new(const struct task *base, struct relay *relay)
{
	static const struct task_ops ops = { .work = work, .free = free_task };
	struct handles_task *self = must_calloc(1, sizeof(*self));

	self->task = *base;
	self->task.ops = &ops;
	self->relay = relay;
	return &self->task;
}

#include "serve/trace_task.h"

#include "base/clock.h"
#include "record/json_write.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCAN_INTERVAL_NS (250 * NS_PER_MS)
#define ANCESTOR_LIMIT   64

struct trace_task {
	struct task task;
	struct relay *relay;
	const struct config *config;
	struct subscriber subscriber;
	size_t named; /* how many of the request's PIDs are done */
	DIR *scan;
	bool ready;
	bool told_limit;
};

static bool names_processes(const struct request *request)
{
	return request->type == REQUEST_TRACE_PIDS || request->type == REQUEST_TRACE_LAUNCH;
}

/* Only the process that holds it can know that a process has made no call yet. */
static unsigned follow_flags(const struct task *task, const struct proc *proc)
{
	struct proc_status status;
	bool held = task->request->type == REQUEST_TRACE_LAUNCH &&
		    proc_read_status(proc, &status) && status.parent == task->peer->pid;

	return held ? FOLLOW_FROM_START : 0;
}

static void join_named(struct trace_task *self, int32_t pid)
{
	struct proc proc;
	char *refusal = peer_open_process(self->task.peer, pid, &proc);
	int error;

	if (refusal) {
		reply_fail(self->task.reply, "%s", refusal);
		free(refusal);
		return;
	}
	error = proc.pid == getpid() ? -EPERM
				     : relay_join(self->relay, &self->subscriber, &proc,
						  follow_flags(&self->task, &proc));
	if (error)
		reply_fail(self->task.reply, "gpuhandled cannot trace process %d: %s", pid,
			   strerror(-error));
	proc_close(&proc);
}

static bool descends_from_named(const struct trace_task *self, int32_t pid)
{
	struct proc_status status;

	for (int i = 0; i < ANCESTOR_LIMIT && pid_read_status(pid, &status); i++) {
		pid = status.parent;
		if (relay_has(self->relay, &self->subscriber, pid))
			return true;
	}
	return false;
}

static bool in_scope(const struct trace_task *self, const struct proc *proc)
{
	switch (self->task.request->type) {
	case REQUEST_TRACE_PIDS:
		return descends_from_named(self, proc->pid);
	case REQUEST_TRACE_CGROUP:
		return proc_in_cgroup(proc, self->task.request->cgroup);
	default:
		return self->config->watch != WATCH_ALL ||
		       roster_find(&self->relay->roster, proc->pid);
	}
}

/* A quick way past most of a busy node. A rootless container may have users of its own. */
static bool may_be_ours(const struct trace_task *self, const char *name)
{
	struct stat owner;

	return self->task.peer->admin || self->task.request->type != REQUEST_TRACE_ALL ||
	       (fstatat(dirfd(self->scan), name, &owner, 0) == 0 &&
		owner.st_uid == self->task.peer->uid);
}

static void consider(struct trace_task *self, const char *name)
{
	int32_t pid = strtol(name, NULL, 10);
	struct proc proc;

	if (pid <= 0 || pid == getpid() || pid == self->task.peer->pid ||
	    relay_has(self->relay, &self->subscriber, pid) || !may_be_ours(self, name) ||
	    !proc_open(&proc, pid))
		return;
	if (peer_access(self->task.peer, &proc) == ACCESS_GRANTED && in_scope(self, &proc)) {
		if (self->subscriber.process_count < TRACE_MAX_PROCESSES) {
			relay_join(self->relay, &self->subscriber, &proc, 0);
		} else if (!self->told_limit) {
			self->told_limit = true;
			reply_notice(self->task.reply,
				     "gpuhandled finds at most %d processes for one client; "
				     "the rest are not traced",
				     TRACE_MAX_PROCESSES);
		}
	}
	proc_close(&proc);
}

/* Returns true when a pass over all processes is complete. */
static bool scan(struct trace_task *self, uint64_t deadline)
{
	struct dirent *entry;

	if (!self->scan)
		self->scan = opendir("/proc");
	while (self->scan && (entry = readdir(self->scan))) {
		consider(self, entry->d_name);
		if (monotonic_ns() > deadline)
			return false;
	}
	if (self->scan)
		closedir(self->scan);
	self->scan = NULL;
	return true;
}

static void finish(struct task *task)
{
	struct trace_task *self = (struct trace_task *)task;

	relay_catch_up(self->relay);
	feed_flush(&self->subscriber.feed);
	reply_end(task->reply);
}

static void announce(struct trace_task *self)
{
	const struct probe_config *probes = &self->config->probes;
	struct buffer *out = &self->task.reply->text;

	self->ready = true;
	feed_flush(&self->subscriber.feed);
	if (self->task.reply->ended)
		return;
	json_begin_line(out, "ready");
	json_put_int(out, "processes", self->subscriber.process_count);
	json_put_flag(out, "full_probes", probes->full_probes);
	json_put_flag(out, "full_stacks", probes->full_stacks);
	json_put_flag(out, "all_results", probes->all_results);
	json_put_flag(out, "other_pids", self->task.peer->pid_depth);
	json_end_line(out);
	self->subscriber.ends_when_empty = names_processes(self->task.request);
	if (self->subscriber.ends_when_empty && !self->subscriber.process_count)
		finish(&self->task);
}

static uint64_t work(struct task *task)
{
	struct trace_task *self = (struct trace_task *)task;
	const struct request *request = task->request;
	bool scans =
		!names_processes(request) || (request->type == REQUEST_TRACE_PIDS && !self->ready);

	if (self->named < request->pid_count) {
		join_named(self, request->pids[self->named++]);
		if (self->named < request->pid_count || task->reply->ended)
			return 0;
	}
	if (scans && !scan(self, monotonic_ns() + TASK_TURN_NS))
		return 0;
	if (self->ready)
		relay_recheck(self->relay, &self->subscriber);
	else
		announce(self);
	return monotonic_ns() + SCAN_INTERVAL_NS;
}

static void free_task(struct task *task)
{
	struct trace_task *self = (struct trace_task *)task;

	feed_flush(&self->subscriber.feed);
	relay_unsubscribe(self->relay, &self->subscriber);
	feed_close(&self->subscriber.feed);
	if (self->scan)
		closedir(self->scan);
	free(self);
}

struct task *trace_task_new(const struct task *base, struct relay *relay,
			    const struct config *config)
{
	static const struct task_ops ops = { .work = work, .finish = finish, .free = free_task };
	struct trace_task *self = must_calloc(1, sizeof(*self));

	self->task = *base;
	self->task.ops = &ops;
	self->relay = relay;
	self->config = config;
	self->subscriber.request = base->request;
	self->subscriber.peer = base->peer;
	feed_open(&self->subscriber.feed, base->reply, tracer_host(relay->tracer));
	relay_subscribe(relay, &self->subscriber);
	return &self->task;
}

#include "serve/node.h"

#include "session/session.h"

#include <errno.h>
#include <utlist.h>

struct watched_cgroup {
	char *path;
	uint64_t id; /* 0 while it is not followed */
	bool complained;
	struct watched_cgroup *next;
};

struct node {
	struct node_options options;
	struct session *session;
	struct relay relay;
	bool watches_all;
	struct watched_cgroup *cgroups;
};

static void take_event(void *context, const struct event *event)
{
	struct node *node = context;
	const struct followed *process;
	struct event anonymous;

	relay_event(&node->relay, event);
	if (event->type == EVENT_PROCESS || event->type == EVENT_EXEC ||
	    event->type == EVENT_IDENTITY) {
		/* Findings go to the user that they name, here and at a collector. */
		process = roster_find(&node->relay.roster, event->pid);
		anonymous = *event;
		anonymous.process.has_uid &= process && !process->privileged;
		event = &anonymous;
	}
	node->options.events.event(node->options.events.context, event);
	session_event(node->session, event);
}

static void take_past_event(void *context, const struct event *event)
{
	struct node *node = context;

	session_past_event(node->session, event);
}

static struct checker *checker_of(void *context)
{
	struct node *node = context;

	return node->relay.checker;
}

static void take_finding(void *context, const struct finding *finding)
{
	struct node *node = context;
	struct finding shown = *finding;
	struct proc_status status;

	if (pid_read_status(finding->actor.pid, &status) && !status.dumpable)
		shown.actor.process.has_uid = false;
	node->options.findings.finding(node->options.findings.context, &shown);
}

static void suspect(void *context, int32_t pid, uint64_t handle, uint64_t size, bool released)
{
	struct node *node = context;

	if (node->relay.tracer)
		tracer_suspect(node->relay.tracer, pid, handle, size, released);
}

static int open_engine(struct node *node)
{
	const struct probe_config *probes = &node->options.config->probes;
	struct session_options session = {
		.api = node->options.api,
		.default_fd = -1,
		.leaks = probes->leaks,
		.suspect = suspect,
		.tracer = node,
		.finding_observer = { take_finding, node },
	};
	struct tracer_options tracer = {
		.api = node->options.api,
		.sink = { take_event, node },
		.history = { { take_past_event, node }, checker_of },
		.full_probes = probes->full_probes,
		.full_stacks = probes->full_stacks,
		.all_results = probes->all_results,
		.skip = probes->skip,
		.buffer_bytes = (size_t)probes->buffer_mib << 20,
	};
	int error = session_open(&session, &node->session);

	if (error)
		return error;
	node->relay.checker = session_checker(node->session);
	return tracer_open(&tracer, &node->relay.tracer);
}

int node_open(const struct node_options *options, struct node **opened)
{
	struct node *node = must_calloc(1, sizeof(*node));
	int error;

	node->options = *options;
	error = open_engine(node);
	if (error)
		node_close(node);
	else
		*opened = node;
	return error;
}

static void remove_cgroup(struct node *node, struct watched_cgroup *cgroup)
{
	LL_DELETE(node->cgroups, cgroup);
	free(cgroup->path);
	free(cgroup);
}

void node_close(struct node *node)
{
	struct session_totals totals;

	if (!node)
		return;
	if (node->relay.tracer)
		tracer_close(node->relay.tracer);
	node->relay.tracer = NULL;
	if (node->session)
		session_close(node->session, &totals);
	relay_free(&node->relay);
	while (node->cgroups)
		remove_cgroup(node, node->cgroups);
	free(node);
}

struct relay *node_relay(struct node *node)
{
	return &node->relay;
}

static bool is_configured(const struct node *node, int32_t pid)
{
	const struct watched_cgroup *cgroup;
	bool inside = node->watches_all;
	struct proc proc;

	/* One that has ended leaves with its last event. */
	if (!proc_open(&proc, pid))
		return true;
	LL_FOREACH(node->cgroups, cgroup)
		inside = inside || proc_in_cgroup(&proc, cgroup->id);
	proc_close(&proc);
	return inside;
}

static void release_orphan(struct node *node, struct followed *process)
{
	struct relay *relay = &node->relay;
	int32_t pid = process->pid;

	process->on_request = false;
	if (is_configured(node, pid))
		return;
	roster_remove(&relay->roster, process);
	tracer_let_go(relay->tracer, pid);
	relay_catch_up(relay);
	if (!roster_find(&relay->roster, pid))
		checker_forget(relay->checker, tracer_host(relay->tracer), pid);
}

bool node_poll(struct node *node)
{
	bool more = tracer_poll(node->relay.tracer);
	struct followed *orphan = relay_find_orphan(&node->relay);

	if (orphan)
		release_orphan(node, orphan);
	return more || orphan;
}

/* Its processes stay for the clients that want them, and are orphans otherwise. */
static void leave_cgroup(struct node *node, struct watched_cgroup *cgroup)
{
	if (!cgroup->id)
		return;
	tracer_unfollow_cgroup(node->relay.tracer, cgroup->path);
	cgroup->id = 0;
	for (struct followed *process = node->relay.roster.processes; process;
	     process = process->hh.next)
		process->on_request = true;
	node->relay.has_orphans = true;
}

static void enter_cgroup(struct node *node, struct watched_cgroup *cgroup)
{
	uint64_t id = cgroup_id(cgroup->path);
	int error = id ? 0 : -errno;

	if (id != cgroup->id) {
		leave_cgroup(node, cgroup);
		if (id)
			error = tracer_follow_cgroup(node->relay.tracer, cgroup->path, 0);
		if (!error) {
			cgroup->id = id;
			say("watching the cgroup %s", cgroup->path);
		}
	}
	if (error && !cgroup->complained)
		say("cannot watch the cgroup %s yet: %s", cgroup->path,
		    error == -EMEDIUMTYPE ? "it is not a directory of cgroup version 2"
					  : strerror(-error));
	cgroup->complained = error;
}

static bool lists(const struct config *config, const char *path)
{
	for (size_t i = 0; i < config->cgroup_count; i++)
		if (strcmp(config->cgroups[i], path) == 0)
			return true;
	return false;
}

static struct watched_cgroup *cgroup_named(struct node *node, const char *path)
{
	struct watched_cgroup *cgroup;

	LL_FOREACH(node->cgroups, cgroup)
		if (strcmp(cgroup->path, path) == 0)
			return cgroup;
	cgroup = must_calloc(1, sizeof(*cgroup));
	cgroup->path = must_strdup(path);
	LL_PREPEND(node->cgroups, cgroup);
	return cgroup;
}

int node_watch(struct node *node)
{
	const struct config *config = node->options.config;
	struct watched_cgroup *cgroup, *next;
	int error = 0;

	if (config->watch == WATCH_ALL && !node->watches_all) {
		error = tracer_follow_all(node->relay.tracer, 0);
		node->watches_all = !error;
	}
	for (size_t i = 0; i < config->cgroup_count; i++)
		enter_cgroup(node, cgroup_named(node, config->cgroups[i]));
	LL_FOREACH_SAFE(node->cgroups, cgroup, next) {
		if (lists(config, cgroup->path))
			continue;
		leave_cgroup(node, cgroup);
		remove_cgroup(node, cgroup);
	}
	return error;
}

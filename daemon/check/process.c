#include "check/state.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static struct host *real_host(struct checker *checker, struct host *host)
{
	size_t length = host->name ? strlen(host->name) : 0;
	size_t suffix = strlen(PEER_SUFFIX);
	char *name;

	if (length < suffix || strcmp(host->name + length - suffix, PEER_SUFFIX) != 0)
		return host;
	name = must_strdup(host->name);
	name[length - suffix] = '\0';
	if (!strstr(name, PEER_SUFFIX))
		host = host_named(checker, *name ? name : NULL);
	free(name);
	return host;
}

struct host *host_named(struct checker *checker, const char *name)
{
	struct host *host;
	uint32_t hash;

	if (checker->last_process && same_string(checker->last_process->host->name, name))
		return checker->last_process->host;
	hash = index_hash(name ? hash_bytes(0, name, strlen(name)) : 0);
	INDEX_FOREACH(slot, &checker->host_index, hash)
	{
		host = slot->item;
		if (same_string(host->name, name))
			return host;
	}
	host = must_calloc(1, sizeof(*host));
	host->name = name ? must_strdup(name) : NULL;
	LL_PREPEND(checker->hosts, host);
	index_add(&checker->host_index, hash, 0, host);
	host->real = real_host(checker, host);
	return host;
}

struct process *process_running(struct checker *checker, struct host *host, int32_t pid)
{
	struct process *last = checker->last_process;
	uint32_t hash = index_hash(pid);

	if (last && last->pid == pid && last->host == host)
		return last;
	INDEX_FOREACH(slot, &host->processes, hash)
	if (slot->tag == (uint32_t)pid)
		return checker->last_process = slot->item;
	return NULL;
}

struct process *process_ended(struct checker *checker, const struct host *host, int32_t pid)
{
	struct process *process, *found = NULL;

	DL_FOREACH(checker->ended, process)
		if (process->pid == pid && process->host == host)
			found = process;
	return found;
}

struct process *process_start(struct checker *checker, struct host *host, int32_t pid)
{
	struct process *process = process_running(checker, host, pid);

	if (process)
		process_end(process, END_UNSEEN, 0);
	process = must_calloc(1, sizeof(*process));
	process->references = 1;
	process->checker = checker;
	process->host = host;
	process->pid = pid;
	process->started_at = next_serial(checker);
	process->lowest_unsized = UINT64_MAX;
	index_add(&host->processes, index_hash(pid), pid, process);
	DL_APPEND(checker->running, process);
	return checker->last_process = process;
}

static void replace_text(const char **field, const char *text)
{
	char *copy;

	if (!text)
		return;
	copy = must_strdup(text);
	free((char *)*field);
	*field = copy;
}

void process_rename(struct process *process, const struct process_event *identity)
{
	struct process_event *own = &process->identity;

	replace_text(&own->comm, identity->comm);
	replace_text(&own->job, identity->job);
	replace_text(&own->container, identity->container);
	if (identity->has_rank) {
		own->has_rank = true;
		own->rank = identity->rank;
	}
	if (identity->has_uid) {
		own->has_uid = true;
		own->uid = identity->uid;
	}
	own->privileged = identity->privileged;
}

void process_drop(struct process *process)
{
	while (process && --process->references == 0) {
		struct process *parent = process->parent;

		free((char *)process->identity.comm);
		free((char *)process->identity.job);
		free((char *)process->identity.container);
		free(process);
		process = parent;
	}
}

static void stop_running(struct process *process)
{
	struct checker *checker = process->checker;

	while (process->threads)
		thread_end(process->threads);
	index_remove(&process->host->processes, index_hash(process->pid), process);
	DL_DELETE(checker->running, process);
	if (checker->last_process == process)
		checker->last_process = NULL;
}

static void forget_contexts(struct process *process)
{
	for (size_t device = 0; device < MAX_DEVICES; device++) {
		handle_drop(process->primaries[device]);
		process->primaries[device] = NULL;
	}
	handle_drop(process->first_context);
	process->first_context = NULL;
}

void process_dispose(struct process *process)
{
	if (process->end == END_NONE)
		stop_running(process);
	else
		DL_DELETE(process->checker->ended, process);
	process->disposed = true;
	checkpoint_clear(&process->checkpoint);
	forget_contexts(process);
	store_clear(process);
	index_clear(&process->thread_index);
	libraries_clear(process);
	mark_clear(&process->last_reset);
	for (size_t i = 0; i < RECENT_FAILURES; i++)
		mark_clear(&process->failures[i].mark);
	for (size_t i = 0; i < RECENT_FINDINGS; i++) {
		mark_clear(&process->findings[i].mark);
		free(process->findings[i].fn);
		free(process->findings[i].message);
	}
	process_drop(process->parent);
	process->parent = NULL;
	process_drop(process);
}

/* One that was dumped, or that gave up its PID just now, is the likeliest to be restored. */
static struct process *least_wanted(struct checker *checker, bool for_handles)
{
	struct process *process;

	DL_FOREACH(checker->ended, process) {
		bool displaced = process->end == END_UNSEEN && !process->next;

		if (!process->checkpoint.dump_seen && !displaced &&
		    (process->store.count || !for_handles))
			return process;
	}
	return for_handles ? NULL : checker->ended;
}

static void limit_ended(struct checker *checker)
{
	for (;;) {
		size_t processes = 0, handles = 0;
		struct process *process;

		DL_FOREACH(checker->ended, process) {
			processes++;
			handles += process->store.count;
		}
		if (processes > CHECKER_ENDED_PROCESSES)
			process = least_wanted(checker, false);
		else if (handles > CHECKER_ENDED_HANDLES)
			process = least_wanted(checker, true);
		if (!process)
			return;
		process_dispose(process);
	}
}

void process_end(struct process *process, enum process_end end, uint64_t time)
{
	struct checker *checker = process->checker;
	struct handle_list list = { 0 };

	stop_running(process);
	checkpoint_tick(process, UINT64_MAX);
	process->end = end;
	process->end_time = time;
	process->ended_at = next_serial(checker);
	if (process->has_exported && checker->options.suspect)
		list = store_list(process);
	for (size_t i = 0; i < list.count; i++)
		share_withdraw(list.handles[i]);
	handle_list_free(&list);
	DL_APPEND(checker->ended, process);
	limit_ended(checker);
}

void process_lose_track(struct process *process)
{
	struct thread *thread;

	DL_FOREACH(process->threads, thread) {
		for (unsigned i = 0; i < thread->depth; i++)
			call_drop_verdict(thread, &thread->calls[i]);
		call_abandon_all(thread);
		verdict_clear(&thread->unproven);
		thread->context_depth = 0;
	}
	forget_contexts(process);
	process->lost_at = next_serial(process->checker);
	process->identity.complete = false;
	process->checkpoint.state = CUDA_STATE_UNKNOWN;
}

void process_missed_creation(struct process *process, uint64_t types, uint64_t until)
{
	process->unsure_types |= types;
	for (; types; types &= types - 1)
		if (process->unseen_at[first_type(types)] < until)
			process->unseen_at[first_type(types)] = until;
}

void process_actor(const struct process *process, struct actor *actor)
{
	*actor = (struct actor){
		.host = process->host->real->name,
		.pid = process->pid,
		.process = process->identity,
	};
}

void process_suspect(const struct handle *handle, bool released)
{
	const struct process *process = handle->process;
	const struct checker_options *options = &process->checker->options;
	uint64_t size = handle_is(handle, ANY_RANGE) ? handle->size : 0;

	/* A reservation surrounds live mappings, and unregistered memory is still memory. */
	if (handle_is(handle, ONLY(CUDA_RESERVATION) | ONLY(CUDA_REGISTERED_MEMORY)))
		size = 0;
	if (!options->suspect || process->end != END_NONE || handle->type == CUDA_BINDING)
		return;
	options->suspect(options->suspect_context, process->pid,
			 handle->type == GDR_MAPPING ? handle->address : handle->value, size,
			 released);
}

struct process *process_known(struct checker *checker, const char *host_name, int32_t pid)
{
	struct host *host = host_named(checker, host_name);
	struct process *process = process_running(checker, host, pid);

	return process ? process : process_ended(checker, host, pid);
}

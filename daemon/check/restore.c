/* A dump, and the passing of a dumped process's handles to the one that continues it. */
#include "check/state.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MAPPINGS 65536

void restore_mapping(struct process *process, const struct mapping_event *mapping)
{
	struct checkpoint_state *state = &process->checkpoint;
	struct mapping_event *copy;

	/* They come in order of address, so a step back starts the next dump's. */
	if (state->mapping_count &&
	    mapping->start <= state->mappings[state->mapping_count - 1].start)
		checkpoint_clear_mappings(state);
	if (state->mapping_count == MAX_MAPPINGS)
		return;
	state->mappings = array_grow(state->mappings, state->mapping_count,
				     &state->mapping_capacity, sizeof(*copy));
	copy = &state->mappings[state->mapping_count++];
	*copy = *mapping;
	copy->name = mapping->name ? must_strdup(mapping->name) : NULL;
}

void restore_dump(struct process *process, const struct event *event)
{
	struct checkpoint_state *state = &process->checkpoint;

	if (state->log_count && state->log[state->log_count - 1].kind == MILESTONE_DUMP)
		blockers_forget_announced(process);
	state->dump_seen = true;
	state->suspended_again = state->hangs = false;
	state->dumped_running = (state->state == CUDA_RUNNING || state->state == CUDA_LOCKED) &&
				process->store.totals.live_handles[LIBRARY_CUDA];
	blockers_announce(process,
			  checkpoint_log(process, MILESTONE_DUMP, "criu dump", event->time));
}

/* The same machine may go by two names, since past events come under a host name of their own. */
static bool moved_host(const struct process *old, const struct process *process)
{
	const char *from = old->host->name, *to = process->host->name;
	size_t length = to ? strlen(to) : 0;

	return from && to &&
	       (strncmp(from, to, length) != 0 || (from[length] && from[length] != ' '));
}

static unsigned staleness(const struct handle *handle, const struct process *process)
{
	const struct process *old = handle->process;
	enum survival survival = handle_survival(handle);

	if (process->checkpoint.replayed)
		return HANDLE_STALE;
	if (handle->state != HANDLE_LIVE)
		return 0;
	/* An exporter's own use of its memory may still work, so the driver decides. */
	if (survival == DOES_NOT_SURVIVE && handle_info(handle)->obstacle)
		return HANDLE_STALE;
	if (survival != SURVIVES ||
	    (old->checkpoint.dumped_running && handle_info(handle)->library == LIBRARY_CUDA))
		return HANDLE_MAYBE_STALE;
	return handle->type == FABRIC_ENDPOINT && moved_host(old, process) ? HANDLE_STALE : 0;
}

static void pass_handle(struct handle *handle, struct process *process)
{
	const struct handle *own = store_find(process, handle->value, ONLY(handle->type));
	bool replayed = process->checkpoint.replayed;

	if (!process_trusts(handle->process, handle) ||
	    (replayed && handle->flags & HANDLE_INNER) ||
	    (own && own->made.who->process == process))
		return;
	handle->flags = (handle->flags & ~HANDLE_ANNOUNCED) | staleness(handle, process);
	/* The new process never had it, so it is remembered as one that has ended. */
	if (replayed && handle->state == HANDLE_LIVE) {
		handle->state = HANDLE_ENDED;
		handle_set_note(handle, NOTE_END, &handle->made);
		handle->flags |= HANDLE_LEFT_BEHIND;
	}
	store_move(handle, process);
	if (handle->state != HANDLE_LIVE || handle->flags & HANDLE_STALE)
		process_suspect(handle, true);
}

static void pass_knowledge(struct process *old, struct process *process, bool complete)
{
	process->identity.complete = complete && old->identity.complete;
	process->unsure_types |= old->unsure_types;
	process->unsure_releases |= old->unsure_releases;
	memcpy(process->unseen_at, old->unseen_at, sizeof(process->unseen_at));
	process->unsized_at = old->unsized_at;
	process->lowest_unsized = old->lowest_unsized;
	process->incomplete_libraries |= old->incomplete_libraries;
	process->caches_regions = old->caches_regions;
	process->has_aliases = old->has_aliases;
	process->aliases_unseen_at = old->aliases_unseen_at;
	process->has_exported = old->has_exported;
	process->has_green_contexts = old->has_green_contexts;
	process->has_survivors = old->has_survivors;
	process->store.evicted = old->store.evicted;
	process->contexts_seen += old->contexts_seen;
	if (!process->first_context)
		process->first_context = handle_hold(old->first_context);
	for (size_t device = 0; device < MAX_DEVICES; device++)
		if (!process->primaries[device])
			process->primaries[device] = handle_hold(old->primaries[device]);
	if (!process->last_reset.serial)
		process->last_reset = mark_copy(&old->last_reset);
	if (!process->finding_count) {
		memcpy(process->findings, old->findings, sizeof(process->findings));
		memset(old->findings, 0, sizeof(old->findings));
		process->finding_count = old->finding_count;
	}
}

/* Names that the tracer could not read from the restored process are the old one's. */
static void pass_identity(const struct process *old, struct process *process)
{
	struct process_event missing = old->identity;
	const struct process_event *own = &process->identity;

	missing.comm = own->comm ? NULL : missing.comm;
	missing.job = own->job ? NULL : missing.job;
	missing.container = NULL;
	missing.has_rank &= !own->has_rank;
	missing.has_uid = false;
	missing.privileged = own->privileged;
	process_rename(process, &missing);
}

static void pass_checkpoint_state(struct process *old, struct process *process, bool replayed)
{
	struct checkpoint_state *state = &process->checkpoint, *from = &old->checkpoint;
	unsigned driver = from->driver ? from->driver : state->driver;

	checkpoint_clear(state);
	*state = (struct checkpoint_state){
		.state = replayed ? CUDA_STATE_UNKNOWN : from->state,
		.driver = driver,
		.version = mark_copy(&from->version),
		.cuda_version = from->cuda_version,
		.used_cuda = from->used_cuda && !replayed,
		.log = from->log,
		.log_count = from->log_count,
		.mappings = from->mappings,
		.mapping_count = from->mapping_count,
		.mapping_capacity = from->mapping_capacity,
		.origin = process_hold(old),
		.replayed = replayed,
	};
	from->driver = driver;
	from->log = NULL;
	from->mappings = NULL;
	from->log_count = from->mapping_count = from->mapping_capacity = 0;
	from->acting = from->hangs = false;
	if (!replayed)
		blockers_collect(old, true, &state->held);
}

static void take_over(struct process *old, struct process *process,
		      const struct restore_event *restore)
{
	struct handle_list list;
	bool left_running = old->end == END_NONE && old->host == process->host;

	while (old->threads)
		thread_end(old->threads);
	pass_checkpoint_state(old, process, restore->replayed);
	if (!restore->replayed) {
		pass_identity(old, process);
		pass_knowledge(old, process, restore->complete);
	}
	list = store_list(old);
	for (size_t i = 0; i < list.count; i++)
		pass_handle(list.handles[i], process);
	handle_list_free(&list);
	if (left_running && !restore->replayed)
		process_lose_track(old);
	else
		process_dispose(old);
}

/* The old process may have had the same PID, with or without an event in between. */
static struct process *find_old(struct checker *checker, const struct event *event)
{
	struct host *host = host_named(checker, event->restore.old_host ?: event->host);
	struct process *running, *ended;

	if (!event->restore.old_pid)
		return NULL;
	running = process_running(checker, host, event->restore.old_pid);
	ended = process_ended(checker, host, event->restore.old_pid);
	if (!running || host != host_named(checker, event->host) || running->pid != event->pid)
		return running && (!ended || running->checkpoint.dump_seen ||
				   !ended->checkpoint.dump_seen)
			       ? running
			       : ended;
	if (!running->checkpoint.dump_seen && (ended || !running->store.count))
		return ended;
	process_hold(running);
	running->checkpoint.dump_seen = true;
	process_start(checker, host, event->pid);
	process_drop(running);
	return process_ended(checker, host, event->pid);
}

void restore_event(struct checker *checker, const struct event *event)
{
	const struct restore_event *restore = &event->restore;
	struct process *old = process_hold(find_old(checker, event));
	struct host *host = host_named(checker, event->host);
	struct process *process = process_running(checker, host, event->pid);

	if (!process)
		process = process_start(checker, host, event->pid);
	if (old && !old->disposed)
		take_over(old, process, restore);
	else if (!restore->replayed)
		process->identity.complete = false;
	process_drop(old);
	process->checkpoint.replayed = restore->replayed;
	if (!restore->replayed && !restore->complete) {
		enum cuda_state state = process->checkpoint.state;

		process_lose_track(process);
		process->checkpoint.state = state == CUDA_RUNNING ? state : CUDA_STATE_UNKNOWN;
	}
	process->restored_at =
		checkpoint_log(process, MILESTONE_RESTORE,
			       restore->replayed ? "replay" : "criu restore", event->time)
			->mark.serial;
}

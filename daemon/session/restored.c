#include "session/restored.h"

#include "record/hash.h"
#include "record/hash_counts.h"
#include "record/held_call.h"
#include "record/reader.h"

#include <stdlib.h>

struct old_process {
	char *host;
	int32_t pid;
	char *comm;
	bool has_rank;
	int32_t rank;
	bool made_calls;
	bool dumped;
	bool continued;
};

enum new_state {
	NEW_PARTIAL,
	NEW_COMPLETE,
	NEW_SETTLED,
};

struct restored {
	struct event_sink past;
	struct old_process *old;
	size_t count;
	size_t capacity;
	struct hash_counts old_numbers; /* an index into `old`, plus one */
	struct hash_counts new_states;
};

static struct old_process *old_process_of(struct restored *restored, const struct event *event)
{
	uint64_t *number =
		hash_counts_at(&restored->old_numbers, hash_process(event->host, event->pid));

	if (*number == 0) {
		restored->old = array_grow(restored->old, restored->count, &restored->capacity,
					   sizeof(*restored->old));
		restored->old[restored->count++] = (struct old_process){
			.host = event->host ? must_strdup(event->host) : NULL,
			.pid = event->pid,
		};
		*number = restored->count;
	}
	return &restored->old[*number - 1];
}

static void note_names(struct old_process *old, const struct process_event *process)
{
	if (process->comm) {
		free(old->comm);
		old->comm = must_strdup(process->comm);
	}
	if (process->has_rank) {
		old->has_rank = true;
		old->rank = process->rank;
	}
}

static void take_old_event(void *context, const struct event *event)
{
	struct restored *restored = context;

	switch (event->type) {
	case EVENT_EXIT:
	case EVENT_CRASH:
		return; /* what it held at its end is what the new process goes on with */
	case EVENT_PROCESS:
	case EVENT_IDENTITY:
	case EVENT_EXEC:
		note_names(old_process_of(restored, event), &event->process);
		break;
	case EVENT_CALL:
	case EVENT_ENTER:
		old_process_of(restored, event)->made_calls = true;
		break;
	case EVENT_DUMP:
		old_process_of(restored, event)->dumped = !event->dump.failed;
		break;
	default:
		break;
	}
	restored->past.event(restored->past.context, event);
}

struct restored *restored_load(const struct api *api, const char *path,
			       const struct event_sink *past, int *error)
{
	struct restored *restored = must_calloc(1, sizeof(*restored));
	struct record_read_options options = { .api = api, .sink = { take_old_event, restored } };
	struct record_read_totals totals;

	restored->past = *past;
	*error = record_read_files(&options, &path, 1, &totals);
	if (*error || totals.cut_off || totals.bad_lines || restored->count == 0)
		say("the history in %s is partial, so a handle from before the restore may be "
		    "missed",
		    path);
	return restored;
}

void restored_free(struct restored *restored)
{
	if (!restored)
		return;
	for (size_t i = 0; i < restored->count; i++) {
		free(restored->old[i].host);
		free(restored->old[i].comm);
	}
	free(restored->old);
	hash_counts_clear(&restored->old_numbers);
	hash_counts_clear(&restored->new_states);
	free(restored);
}

/* How well the old process fits the new one; 0 if it cannot be the same. */
static int likeness(const struct old_process *old, const struct actor *new)
{
	const struct process_event *process = &new->process;
	bool ranked = old->has_rank && process->has_rank;

	if (ranked && old->rank != process->rank)
		return 0;
	return 1 + 16 * old->made_calls + 8 * ranked +
	       4 * (old->comm && process->comm && strcmp(old->comm, process->comm) == 0) +
	       2 * (old->pid == new->pid) + same_string(old->host, new->host);
}

static struct old_process *best_match(struct restored *restored, struct checker *checker,
				      const struct event *event)
{
	struct actor new = { .host = event->host, .pid = event->pid };
	struct old_process *best = NULL;
	int best_likeness = 0;

	checker_actor(checker, event->host, event->pid, event->tid, &new);
	for (size_t i = 0; i < restored->count; i++) {
		int fit = restored->old[i].continued ? 0 : likeness(&restored->old[i], &new);

		if (fit > best_likeness) {
			best = &restored->old[i];
			best_likeness = fit;
		}
	}
	return best;
}

static bool settle(struct restored *restored, struct checker *checker, const struct event *event,
		   bool complete, struct event *restore)
{
	struct old_process *old = best_match(restored, checker, event);

	if (!old)
		return false;
	old->continued = true;
	*restore = (struct event){
		.type = EVENT_RESTORE,
		.host = event->host,
		.pid = event->pid,
		.time = event->time,
		/* A process that CRIU restored is never seen to start; one that replays is. */
		.restore = { .replayed = complete || !old->dumped, .complete = complete },
	};
	if (event->type == EVENT_RESTORE)
		restore->restore = event->restore;
	restore->restore.old_host = old->host;
	restore->restore.old_pid = old->pid;
	return true;
}

static uint64_t *state_of(struct restored *restored, const struct event *event)
{
	return hash_counts_at(&restored->new_states, hash_process(event->host, event->pid));
}

/* A process is matched when it first matters, so that a launcher or shell before it is not. */
bool restored_match(struct restored *restored, struct checker *checker, const struct event *event,
		    struct event *restore)
{
	uint64_t state;

	switch (event->type) {
	case EVENT_PROCESS:
	case EVENT_EXEC:
		*state_of(restored, event) = event->process.complete ? NEW_COMPLETE : NEW_PARTIAL;
		return false;
	case EVENT_FORK:
		*state_of(restored, event) = event->fork.complete ? NEW_COMPLETE : NEW_PARTIAL;
		return false;
	case EVENT_CALL:
	case EVENT_ENTER:
	case EVENT_CRASH:
	case EVENT_CHECKPOINT:
	case EVENT_RESTORE:
		state = *state_of(restored, event);
		*state_of(restored, event) = NEW_SETTLED;
		if (state == NEW_SETTLED ||
		    (event->type == EVENT_RESTORE && event->restore.old_pid))
			return false;
		return settle(restored, checker, event, state == NEW_COMPLETE, restore);
	default:
		return false;
	}
}

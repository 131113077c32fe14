#include "report/repeats.h"

#include "record/hash.h"
#include "record/hash_counts.h"
#include "report/ranks.h"

#include <stdlib.h>
#include <uthash.h>

struct process {
	uint64_t key;
	struct hash_counts seen; /* findings shown at each site, and for each handle there */
	UT_hash_handle hh;
};

struct repeats {
	struct process *processes;
};

struct repeats *repeats_new(void)
{
	return must_calloc(1, sizeof(struct repeats));
}

void repeats_free(struct repeats *repeats)
{
	struct process *process, *next;

	if (!repeats)
		return;
	process = repeats->processes;
	HASH_CLEAR(hh, repeats->processes);
	for (; process; process = next) {
		next = process->hh.next;
		hash_counts_clear(&process->seen);
		free(process);
	}
	free(repeats);
}

static struct process *find_process(const struct repeats *repeats, uint64_t key)
{
	struct process *process;

	HASH_FIND(hh, repeats->processes, &key, sizeof(key), process);
	return process;
}

static uint64_t call_site(const struct finding *finding)
{
	struct stack *stack = finding_site_stack(finding);
	const struct frame *frames;

	return stack && stack_frames(stack, &frames) ? stack->call_site : 0;
}

bool repeats_admit(struct repeats *repeats, const struct finding *finding)
{
	uint64_t key = hash_process(finding->actor.host, finding->actor.pid);
	struct process *process = find_process(repeats, key);
	uint64_t site = call_site(finding);
	uint64_t limit = site ? REPEAT_SITE_LIMIT : REPEAT_UNKNOWN_SITE_LIMIT;
	uint64_t *shown, subject;

	if (!process) {
		process = must_calloc(1, sizeof(*process));
		process->key = key;
		HASH_ADD(hh, repeats->processes, key, sizeof(key), process);
	}
	/* With the severity, so that no error hides behind an earlier warning. */
	site = hash_number(hash_text(hash_pair(site, finding->kind), finding->fn),
			   finding->warning);
	shown = hash_counts_at(&process->seen, site);
	if (*shown == limit)
		return false;
	subject = finding->has_handle ? hash_number(site, finding->handle)
				      : hash_text(site, finding->message);
	if ((*hash_counts_at(&process->seen, subject))++)
		return false;
	++*shown;
	return true;
}

void repeats_forget(struct repeats *repeats, const char *host, int32_t pid)
{
	struct process *process = find_process(repeats, hash_process(host, pid));

	if (!process)
		return;
	HASH_DEL(repeats->processes, process);
	hash_counts_clear(&process->seen);
	free(process);
}

void repeats_event(struct repeats *repeats, const struct event *event)
{
	if (event->type == EVENT_PROCESS || event->type == EVENT_FORK ||
	    event->type == EVENT_EXEC || event->type == EVENT_EXIT || event->type == EVENT_RESTORE)
		repeats_forget(repeats, event->host, event->pid);
}

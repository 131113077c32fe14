#include "report/ranks.h"

#include "record/hash.h"
#include "report/text.h"

#include <stdlib.h>
#include <uthash.h>

struct entry {
	struct rank_group group; /* first, so that rank_groups_next() finds the rest */
	uint64_t key;
	size_t capacity;
	UT_hash_handle hh;
};

struct rank_groups {
	struct entry *entries;
};

/* Addresses differ between processes, so they count only where nothing else is known. */
static uint64_t hash_frame(uint64_t hash, const struct frame *frame)
{
	hash = hash_text(hash_text(hash, frame->module), frame->function);
	if (frame->line)
		return hash_number(hash_text(hash, frame->file), frame->line);
	return hash_number(hash, frame->module || frame->function ? frame->offset : frame->address);
}

static uint64_t hash_frames(uint64_t hash, struct stack *stack, size_t limit)
{
	const struct frame *frames;
	size_t count = stack_frames(stack, &frames);

	for (size_t i = 0; i < count && i < limit; i++)
		hash = hash_frame(hash, &frames[i]);
	return hash;
}

struct stack *finding_site_stack(const struct finding *finding)
{
	if (!finding->stack && finding->kind == KIND_LEAK && finding->history.count)
		return finding->history.steps[0].stack;
	return finding->stack;
}

uint64_t finding_fault(const struct finding *finding)
{
	uint64_t hash = hash_text(0, finding_kind_name(finding->kind));
	const struct step_list *history = &finding->history;

	hash = hash_text(hash_text(hash, finding->fn), finding->reason);
	hash = hash_frames(hash_number(hash, finding->warning), finding->stack, STACK_MAX_FRAMES);
	if (finding->crash && finding->crash->event)
		hash = hash_number(hash, finding->crash->event->signal);
	/* The last step is the other half of the fault. Only its caller is always captured. */
	if (history->count) {
		const struct step *last = &history->steps[history->count - 1];

		hash = hash_frames(hash_text(hash, last->fn), last->stack, 1);
	}
	return hash;
}

struct rank_groups *rank_groups_new(void)
{
	return must_calloc(1, sizeof(struct rank_groups));
}

void rank_groups_free(struct rank_groups *groups)
{
	struct entry *entry, *next;

	if (!groups)
		return;
	entry = groups->entries;
	HASH_CLEAR(hh, groups->entries);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry->group.fn);
		free(entry->group.job);
		free(entry->group.place);
		free(entry->group.ranks);
		free(entry);
	}
	free(groups);
}

static void start_group(struct rank_group *group, const struct finding *finding)
{
	const struct process_event *process = &finding->actor.process;
	const struct frame *frames;
	struct buffer place = { 0 };

	group->kind = finding->kind;
	group->fn = finding->fn ? must_strdup(finding->fn) : NULL;
	group->job = process->job ? must_strdup(process->job) : NULL;
	group->first_rank = process->rank;
	if (stack_frames(finding->stack, &frames)) {
		text_place(&place, &frames[0]);
		group->place = buffer_text(&place);
	}
}

static void add_rank(struct entry *entry, int32_t rank)
{
	struct rank_group *group = &entry->group;
	size_t at = group->rank_count;

	while (at > 0 && group->ranks[at - 1] > rank)
		at--;
	if (at > 0 && group->ranks[at - 1] == rank)
		return;
	group->ranks = array_grow(group->ranks, group->rank_count, &entry->capacity, sizeof(rank));
	memmove(&group->ranks[at + 1], &group->ranks[at], (group->rank_count - at) * sizeof(rank));
	group->ranks[at] = rank;
	group->rank_count++;
}

const struct rank_group *rank_groups_add(struct rank_groups *groups, const struct finding *finding)
{
	const struct process_event *process = &finding->actor.process;
	struct entry *entry;
	uint64_t fault, key;

	if (!process->has_rank)
		return NULL;
	fault = finding_fault(finding);
	key = hash_text(fault, process->job);
	HASH_FIND(hh, groups->entries, &key, sizeof(key), entry);
	if (!entry) {
		entry = must_calloc(1, sizeof(*entry));
		entry->key = key;
		entry->group.fault = fault;
		start_group(&entry->group, finding);
		HASH_ADD(hh, groups->entries, key, sizeof(key), entry);
	}
	add_rank(entry, process->rank);
	return &entry->group;
}

const struct rank_group *rank_groups_next(const struct rank_groups *groups,
					  const struct rank_group *group)
{
	const struct entry *entry =
		group ? ((const struct entry *)group)->hh.next : groups->entries;

	return entry ? &entry->group : NULL;
}

void rank_group_describe(struct buffer *out, const struct rank_group *group)
{
	for (size_t first = 0, last; first < group->rank_count; first = last + 1) {
		for (last = first; last + 1 < group->rank_count; last++)
			if (group->ranks[last + 1] != group->ranks[last] + 1)
				break;
		buffer_printf(out, "%s%d", first ? "," : "", group->ranks[first]);
		if (last > first)
			buffer_printf(out, "-%d", group->ranks[last]);
	}
}

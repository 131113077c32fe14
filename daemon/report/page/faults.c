#include "report/page/faults.h"

#include "record/hash.h"
#include "report/page/example.h"

/* One process with many handles leaves room for the other ranks. */
#define EXAMPLES_OF_KNOWN_PROCESSES 20
/* Past this, a fault keeps only its first example. */
#define EXAMPLE_BYTES (32 << 20)

/* Stand for a fault's id or a PID in `struct seen`. */
#define ANY_FAULT  0
#define WHOLE_HOST UINT64_MAX

struct seen {
	uint64_t key;
	UT_hash_handle hh;
};

struct faults {
	struct fault *by_id;
	struct seen *seen;
	struct rank_groups *ranks;
	struct fault_totals totals;
	size_t kept[KIND_COUNT][2]; /* by `warning` */
	size_t example_bytes;
	bool overflowed;
};

static uint64_t hash_with(uint64_t hash, uint64_t number, const char *text)
{
	return hash_text(hash_number(hash, number), text);
}

static bool has_seen(const struct faults *faults, uint64_t key)
{
	struct seen *seen;

	HASH_FIND(hh, faults->seen, &key, sizeof(key), seen);
	return seen != NULL;
}

static bool first_sight(struct faults *faults, uint64_t key)
{
	struct seen *seen;

	if (has_seen(faults, key))
		return false;
	seen = must_calloc(1, sizeof(*seen));
	seen->key = key;
	HASH_ADD(hh, faults->seen, key, sizeof(key), seen);
	return true;
}

struct faults *faults_new(void)
{
	struct faults *faults = must_calloc(1, sizeof(*faults));

	faults->ranks = rank_groups_new();
	return faults;
}

void faults_free(struct faults *faults)
{
	struct fault *fault = faults->by_id;
	struct seen *seen = faults->seen;

	HASH_CLEAR(hh, faults->by_id);
	HASH_CLEAR(hh, faults->seen);
	for (struct fault *next; fault; fault = next) {
		next = fault->hh.next;
		for (size_t i = 0; i < FAULT_HOSTS; i++)
			free(fault->hosts[i]);
		for (size_t i = 0; i < fault->example_count; i++)
			free(fault->examples[i]);
		free(fault);
	}
	for (struct seen *next; seen; seen = next) {
		next = seen->hh.next;
		free(seen);
	}
	rank_groups_free(faults->ranks);
	free(faults);
}

static struct fault *fault_of(struct faults *faults, const struct finding *finding)
{
	uint64_t id =
		hash_with(finding_fault(finding), finding->warning, finding->actor.process.job);
	size_t *kept = &faults->kept[finding->kind][finding->warning];
	struct fault *fault;

	HASH_FIND(hh, faults->by_id, &id, sizeof(id), fault);
	if (fault || *kept == FAULT_LIMIT)
		return fault;
	fault = must_calloc(1, sizeof(*fault));
	fault->id = id;
	fault->warning = finding->warning;
	fault->arrival = HASH_COUNT(faults->by_id);
	fault->place_in_kind = (*kept)++;
	HASH_ADD(hh, faults->by_id, id, sizeof(id), fault);
	return fault;
}

static void add_example(struct faults *faults, struct fault *fault, const struct finding *finding)
{
	char *example = example_json(finding);

	fault->examples[fault->example_count++] = example;
	faults->example_bytes += strlen(example);
	first_sight(faults, hash_with(ANY_FAULT, finding->actor.pid, finding->actor.host));
	for (size_t i = 0; i < finding->history.count; i++) {
		const struct actor *actor = &finding->history.steps[i].actor;

		first_sight(faults, hash_with(ANY_FAULT, actor->pid, actor->host));
	}
}

void faults_add(struct faults *faults, const struct finding *finding)
{
	const struct actor *actor = &finding->actor;
	struct fault *fault = fault_of(faults, finding);
	const struct rank_group *ranks;
	size_t room;

	*(finding->warning ? &faults->totals.warnings : &faults->totals.errors) += 1;
	if (!fault) {
		faults->overflowed = true;
		return;
	}
	fault->count++;
	ranks = rank_groups_add(faults->ranks, finding);
	if (ranks)
		fault->ranks = ranks;
	if (actor->host && first_sight(faults, hash_with(fault->id, WHOLE_HOST, actor->host))) {
		if (fault->host_count < FAULT_HOSTS)
			fault->hosts[fault->host_count] = must_strdup(actor->host);
		fault->host_count++;
	}

	room = EXAMPLES_OF_KNOWN_PROCESSES;
	if (first_sight(faults, hash_with(fault->id, actor->pid, actor->host))) {
		fault->processes++;
		room = FAULT_EXAMPLES;
	}
	if (fault->example_count < (faults->example_bytes < EXAMPLE_BYTES ? room : 1))
		add_example(faults, fault, finding);
}

struct fault_totals faults_totals(const struct faults *faults)
{
	return faults->totals;
}

bool faults_overflowed(const struct faults *faults)
{
	return faults->overflowed;
}

bool faults_involve(const struct faults *faults, const char *host, int32_t pid)
{
	return has_seen(faults, hash_with(ANY_FAULT, pid, host));
}

int fault_reading_order(const struct fault *a, const struct fault *b)
{
	if (a->warning != b->warning)
		return a->warning - b->warning;
	return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static int compare_priority(const void *one, const void *other)
{
	const struct fault *a = *(const struct fault *const *)one;
	const struct fault *b = *(const struct fault *const *)other;

	if (a->warning == b->warning && a->place_in_kind != b->place_in_kind)
		return a->place_in_kind < b->place_in_kind ? -1 : 1;
	return fault_reading_order(a, b);
}

const struct fault **faults_by_priority(const struct faults *faults, size_t *count)
{
	const struct fault **sorted = must_calloc(HASH_COUNT(faults->by_id), sizeof(*sorted));

	*count = 0;
	for (const struct fault *fault = faults->by_id; fault; fault = fault->hh.next)
		sorted[(*count)++] = fault;
	qsort(sorted, *count, sizeof(*sorted), compare_priority);
	return sorted;
}

#include "serve/cluster/publisher.h"

#include "base/clock.h"
#include "check/cluster/reducer.h"
#include "serve/cluster/message.h"
#include "serve/nats/outlet.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <uthash.h>

#define BATCH_NS (100 * NS_PER_MS)
/* While the server is away, fewer and longer messages make the spool last. */
#define BACKLOG_BATCH_NS NS_PER_SECOND
#define BACKLOG          (2 * PARTITION_COUNT)
#define HEARTBEAT_NS     (5 * NS_PER_SECOND)
#define ANSWER_NS        (15 * NS_PER_MS)
/* Extra messages when a job begins. Each times the clock, and the quickest counts. */
#define TIMINGS 6
/* Looking up a stack's frames is the dearest step, and delays the tracer. */
#define STACK_COST_NS  (NS_PER_SECOND / 200)
#define STACK_BURST_NS (2 * NS_PER_SECOND)
#define KEPT_CALLERS   512
/* A bit for each partition whose collector must hear of it if this run is cut short. */
#define ACTIVE_FILE "active-partitions"

struct series {
	struct message_writer writer;
	struct message_title title;
	size_t processes;
	unsigned owed; /* messages to send, even if empty */
	uint64_t last_sent;
};

struct sharer {
	int32_t pid;
	uint64_t born;
	unsigned partition;
	UT_hash_handle hh;
};

struct kept_caller {
	uint64_t site;
	struct stack *stack;
};

struct publisher {
	struct outlet *outlet;
	struct reducer *reducer;
	char *host;
	int active_fd;
	uint64_t active;
	uint64_t used; /* a bit for each partition that may have something to send */
	uint64_t heard;
	uint64_t skipped;
	uint64_t stacks_paid_until;
	struct sharer *sharers;
	struct buffer message;
	struct series series[PARTITION_COUNT];
	struct kept_caller callers[KEPT_CALLERS];
};

unsigned partition_of_job(const char *job)
{
	return digest_text(0, job) % PARTITION_COUNT;
}

static void set_active(struct publisher *publisher, unsigned partition, bool active)
{
	uint64_t bit = 1ULL << partition;
	uint64_t bits = active ? publisher->active | bit : publisher->active & ~bit;

	/* If it cannot be written, the collector notices a restart later, by the silence. */
	if (bits != publisher->active && pwrite(publisher->active_fd, &bits, sizeof(bits), 0) > 0)
		publisher->active = bits;
}

static void send_message(struct publisher *publisher, unsigned partition, bool has_finding)
{
	struct series *series = &publisher->series[partition];
	struct message_title *title = &series->title;
	enum spool_worth worth = has_finding ? SPOOL_FINDINGS : SPOOL_FACTS;

	if (!series->writer.body.length && !title->missed && !title->skipped)
		worth = SPOOL_FLEETING;
	title->number++;
	title->heard = publisher->heard;
	title->idle = !series->processes;
	message_finish(&series->writer, title, &publisher->message);
	outlet_send(publisher->outlet, partition, worth, publisher->message.data,
		    publisher->message.length);
	set_active(publisher, partition, !title->idle);
	title->missed = false;
	title->lost = title->skipped = 0;
	series->owed -= series->owed > 0;
	series->last_sent = monotonic_ns();
}

static struct sharer *sharer_find(const struct publisher *publisher, int32_t pid)
{
	struct sharer *sharer;

	HASH_FIND(hh, publisher->sharers, &pid, sizeof(pid), sharer);
	return sharer;
}

static void sharer_remove(struct publisher *publisher, struct sharer *sharer)
{
	publisher->series[sharer->partition].processes--;
	HASH_DEL(publisher->sharers, sharer);
	free(sharer);
}

static struct sharer *sharer_get(struct publisher *publisher, const struct fact *fact)
{
	struct sharer *sharer = sharer_find(publisher, fact->actor.pid);

	if (sharer && sharer->born == fact->born)
		return sharer;
	if (sharer)
		sharer_remove(publisher, sharer);
	sharer = must_calloc(1, sizeof(*sharer));
	sharer->pid = fact->actor.pid;
	sharer->born = fact->born;
	sharer->partition = partition_of_job(fact->actor.process.job);
	HASH_ADD(hh, publisher->sharers, pid, sizeof(sharer->pid), sharer);
	if (!publisher->series[sharer->partition].processes++)
		publisher->series[sharer->partition].owed = TIMINGS;
	set_active(publisher, sharer->partition, true);
	publisher->used |= 1ULL << sharer->partition;
	return sharer;
}

/* The whole stack, or past the budget only its caller, as it was looked up earlier. */
static struct stack *affordable_stack(struct publisher *publisher, const struct fact *fact)
{
	uint64_t site = digest_word(fact->born, fact->stack->call_site), now = monotonic_ns();
	struct kept_caller *kept = &publisher->callers[site % KEPT_CALLERS];
	bool known = kept->stack && kept->site == site;
	const struct frame *frames;

	if (publisher->stacks_paid_until < now)
		publisher->stacks_paid_until = now;
	if (publisher->stacks_paid_until <= now + STACK_BURST_NS)
		publisher->stacks_paid_until += STACK_COST_NS;
	else if (known)
		return kept->stack;
	if (!known && stack_frames(fact->stack, &frames)) {
		stack_drop(kept->stack);
		*kept = (struct kept_caller){ site, stack_from_frames(frames, 1, true) };
		kept->stack->call_site = fact->stack->call_site;
	}
	return fact->stack;
}

static void add_fact(void *context, const struct fact *fact)
{
	struct publisher *publisher = context;
	struct sharer *sharer = sharer_get(publisher, fact);
	unsigned partition = sharer->partition;
	struct message_writer *writer = &publisher->series[partition].writer;
	struct fact sent = *fact;

	if (fact->type == FACT_NAMED || fact->type == FACT_UNNAMED)
		sent.stack = NULL;
	if (sent.stack)
		sent.stack = affordable_stack(publisher, fact);
	message_add_fact(writer, &sent);
	if (fact->type == FACT_EXITED)
		sharer_remove(publisher, sharer);
	if (message_is_full(writer))
		send_message(publisher, partition, false);
}

static void note_loss(struct publisher *publisher, const struct event *event)
{
	const struct sharer *sharer = sharer_find(publisher, event->pid);

	for (unsigned partition = 0; partition < PARTITION_COUNT; partition++) {
		struct series *series = &publisher->series[partition];

		if (event->pid ? sharer && sharer->partition == partition : series->processes > 0) {
			series->title.missed = true;
			series->title.lost += event->loss.count;
		}
	}
}

void publisher_event(struct publisher *publisher, const struct event *event)
{
	uint64_t skipped;

	if (event->type == EVENT_LOSS)
		note_loss(publisher, event);
	reducer_event(publisher->reducer, event);
	publisher->heard = event->time ?: publisher->heard;
	skipped = reducer_skipped(publisher->reducer);
	if (skipped != publisher->skipped) {
		const struct sharer *sharer = sharer_find(publisher, event->pid);

		if (sharer)
			publisher->series[sharer->partition].title.skipped +=
				skipped - publisher->skipped;
		publisher->skipped = skipped;
	}
}

void publisher_finding(struct publisher *publisher, const struct finding *finding)
{
	unsigned partition = partition_of_job(finding->actor.process.job);

	/* Apart, since facts are the first to be dropped. */
	if (publisher->series[partition].writer.body.length)
		send_message(publisher, partition, false);
	message_add_finding(&publisher->series[partition].writer, finding);
	send_message(publisher, partition, true);
}

static bool is_due(const struct series *series, uint64_t now, size_t backlog)
{
	uint64_t quiet = now - series->last_sent;
	bool has_news = series->writer.body.length || series->title.missed || series->title.skipped;

	if (backlog >= BACKLOG || (backlog && !has_news))
		return has_news && quiet >= BACKLOG_BATCH_NS;
	if (series->owed)
		return quiet >= ANSWER_NS;
	return has_news ? quiet >= BATCH_NS : series->processes && quiet >= HEARTBEAT_NS;
}

void publisher_poll(struct publisher *publisher)
{
	uint64_t wakes = outlet_take_wakes(publisher->outlet), now = monotonic_ns();
	size_t backlog = outlet_backlog(publisher->outlet);

	publisher->used |= wakes;
	for (uint64_t left = publisher->used; left; left &= left - 1) {
		unsigned partition = __builtin_ctzll(left);
		struct series *series = &publisher->series[partition];

		if (wakes >> partition & 1 && !series->owed)
			series->owed = 1;
		if (is_due(series, now, backlog))
			send_message(publisher, partition, false);
	}
}

int publisher_fd(const struct publisher *publisher)
{
	return outlet_fd(publisher->outlet);
}

int publisher_open(const struct member_options *options, int directory, struct publisher **opened)
{
	const struct cluster_settings *settings = options->settings;
	uint64_t run = digest_word(utc_ns(), getpid());
	struct publisher *publisher;
	struct outlet *outlet;
	int error =
		outlet_open(&settings->link, options->host, directory,
			    (uint64_t)(settings->spool_mib ?: DEFAULT_SPOOL_MIB) << 20, &outlet);

	if (error)
		return error;
	publisher = must_calloc(1, sizeof(*publisher));
	publisher->outlet = outlet;
	publisher->host = must_strdup(options->host);
	publisher->reducer = reducer_new(&(struct reducer_options){
		.api = options->api, .facts = { add_fact, publisher }, .remote = true });
	publisher->active_fd =
		openat(directory, ACTIVE_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (read(publisher->active_fd, &publisher->active, sizeof(publisher->active)) !=
	    sizeof(publisher->active))
		publisher->active = 0;
	publisher->used = publisher->active;
	for (unsigned partition = 0; partition < PARTITION_COUNT; partition++) {
		struct series *series = &publisher->series[partition];

		series->title = (struct message_title){ .host = publisher->host, .run = run };
		series->owed = publisher->active >> partition & 1;
	}
	*opened = publisher;
	return 0;
}

void publisher_close(struct publisher *publisher)
{
	reducer_flush(publisher->reducer);
	for (unsigned partition = 0; partition < PARTITION_COUNT; partition++) {
		struct series *series = &publisher->series[partition];

		if (series->writer.body.length || series->title.missed)
			send_message(publisher, partition, false);
		buffer_free(&series->writer.body);
	}
	outlet_close(publisher->outlet);
	reducer_free(publisher->reducer);
	while (publisher->sharers)
		sharer_remove(publisher, publisher->sharers);
	for (size_t i = 0; i < KEPT_CALLERS; i++)
		stack_drop(publisher->callers[i].stack);
	if (publisher->active_fd >= 0)
		close(publisher->active_fd);
	buffer_free(&publisher->message);
	free(publisher->host);
	free(publisher);
}

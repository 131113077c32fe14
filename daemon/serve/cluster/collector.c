#include "serve/cluster/collector.h"

#include "check/cluster/correlator.h"
#include "serve/cluster/message.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

/* With more messages waiting than this, what a node would answer may be among them. */
#define FAR_BEHIND  10000
#define REMINDER_NS (200 * NS_PER_MS)
#define SURVEY_NS   NS_PER_SECOND
#define TALLY_NS    (60 * NS_PER_SECOND)

/* One node's series of messages in one partition. */
struct sender {
	char *host;
	uint64_t run;
	uint64_t number;
	uint64_t heard;
	uint64_t sent;
	uint64_t stored;
	uint64_t arrived;
	bool idle;
	bool said_silent;
	UT_hash_handle hh;
};

struct partition {
	struct collector *collector;
	unsigned index;
	struct correlator *correlator;
	struct sender *senders;
	size_t remembered;
	struct correlator_totals told;
};

struct collector {
	struct collector_options options;
	struct message_reader *reader;
	struct partition partitions[PARTITION_COUNT];
	size_t remembered;
	uint64_t server_time;
	bool far_behind;
	bool said_aged;
	uint64_t next_reminder;
	uint64_t next_survey;
	uint64_t next_tally;
	uint64_t current_since;
};

/* One message, while it is read. */
struct reading {
	struct partition *partition;
	const struct delivery *delivery;
	struct sender *sender; /* NULL unless the message is new */
	uint64_t findings;
};

static void pass_finding(void *context, const struct finding *finding, uint64_t id)
{
	const struct collector_options *options =
		&((struct partition *)context)->collector->options;

	options->found(options->context, finding, id);
}

static void wake_host(void *context, const char *host)
{
	const struct partition *partition = context;
	const struct collector *collector = partition->collector;

	if (!collector->far_behind)
		collector->options.wake(collector->options.context, host, partition->index);
}

struct collector *collector_new(const struct collector_options *options)
{
	struct collector *collector = must_calloc(1, sizeof(*collector));

	collector->options = *options;
	collector->reader = message_reader_new(options->api);
	for (unsigned i = 0; i < PARTITION_COUNT; i++) {
		struct partition *partition = &collector->partitions[i];

		partition->collector = collector;
		partition->index = i;
		partition->correlator =
			correlator_new(&(struct correlator_options){ .found = pass_finding,
								     .wanted = wake_host,
								     .context = partition,
								     .skew_ns = options->skew_ns,
								     .limit = COLLECTOR_LIMIT });
	}
	return collector;
}

void collector_free(struct collector *collector)
{
	for (unsigned i = 0; i < PARTITION_COUNT; i++) {
		struct partition *partition = &collector->partitions[i];
		struct sender *sender = partition->senders;

		HASH_CLEAR(hh, partition->senders);
		while (sender) {
			struct sender *next = sender->hh.next;

			free(sender->host);
			free(sender);
			sender = next;
		}
		correlator_free(partition->correlator);
	}
	message_reader_free(collector->reader);
	free(collector);
}

static uint64_t id_within(const struct partition *partition, const struct sender *sender,
			  uint64_t detail)
{
	uint64_t id = digest_text(partition->index, sender->host);

	return digest_word(digest_word(digest_word(id, sender->run), sender->number), detail);
}

/* About the sender's latest message, or without one about the whole collector. */
static PRINTF_LIKE(4) void tell(const struct partition *partition, const struct sender *sender,
				uint64_t count, const char *format, ...)
{
	const struct collector *collector = partition->collector;
	char reason[512];
	struct event loss = { .type = EVENT_LOSS,
			      .time = collector->server_time,
			      .host = sender ? sender->host : NULL,
			      .loss = { count, reason } };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	collector->options.missed(collector->options.context, &loss,
				  sender ? id_within(partition, sender, digest_text(0, format))
					 : 0);
}

static struct sender *sender_get(struct partition *partition, const char *host)
{
	struct sender *sender;

	HASH_FIND_STR(partition->senders, host, sender);
	if (sender || HASH_COUNT(partition->senders) >= CORRELATOR_MAX_HOSTS)
		return sender;
	sender = must_calloc(1, sizeof(*sender));
	sender->host = must_strdup(host);
	sender->idle = true;
	HASH_ADD_STR(partition->senders, host, sender);
	return sender;
}

static void check_continuity(const struct reading *reading, const struct sender *before,
			     const struct message_title *title)
{
	const struct partition *partition = reading->partition;
	const struct sender *sender = reading->sender;
	bool restarted = before->number && before->run != title->run;
	uint64_t missing = title->number - 1 - (restarted ? 0 : before->number);

	if (restarted || missing)
		correlator_gap(partition->correlator, sender->host);
	if (restarted && !before->idle)
		tell(partition, sender, 0,
		     "its daemon restarted: calls were not seen for %.1f s, and what its running "
		     "processes had registered or inserted before is no longer followed",
		     title->heard > before->heard && before->heard
			     ? (double)(title->heard - before->heard) / NS_PER_SECOND
			     : 0.0);
	if (missing && (before->number || !reading->delivery->aged))
		tell(partition, sender, 0,
		     "%" PRIu64 " of its messages never came: its spool or the stream was full",
		     missing);
	if (title->missed)
		tell(partition, sender, title->lost,
		     "its tracer missed calls, so what its processes had registered or inserted "
		     "before is no longer followed");
	if (title->skipped)
		tell(partition, sender, title->skipped,
		     "transfers were too many and too varied to be sent for checking");
}

static bool read_title(void *context, const struct message_title *title)
{
	struct reading *reading = context;
	const struct delivery *delivery = reading->delivery;
	struct sender *sender = sender_get(reading->partition, title->host), before;

	if (!sender || (sender->run == title->run && title->number <= sender->number))
		return false;
	before = *sender;
	if (delivery->last_sent && delivery->last_sent == sender->sent)
		correlator_measure(reading->partition->correlator, sender->host, sender->sent,
				   sender->stored, delivery->last_acknowledged);
	sender->run = title->run;
	sender->number = title->number;
	sender->heard = title->heard ?: sender->heard;
	sender->idle = title->idle;
	sender->sent = delivery->sent;
	sender->stored = delivery->stored;
	sender->said_silent = false;
	reading->sender = sender;
	check_continuity(reading, &before, title);
	return true;
}

static void read_fact(void *context, const struct fact *fact)
{
	const struct reading *reading = context;

	correlator_fact(reading->partition->correlator, fact);
}

static void read_finding(void *context, const struct finding *finding)
{
	struct reading *reading = context;

	pass_finding(reading->partition, finding,
		     id_within(reading->partition, reading->sender, ++reading->findings));
}

/* A partition may use the room that the others leave, and always its own share. */
static void share_out_room(struct collector *collector, struct partition *partition)
{
	struct correlator_totals totals;
	size_t others = collector->remembered - partition->remembered;
	size_t share = COLLECTOR_LIMIT / PARTITION_COUNT;

	correlator_totals(partition->correlator, &totals);
	partition->remembered = totals.remembered + totals.waiting;
	collector->remembered = others + partition->remembered;
	correlator_set_limit(partition->correlator,
			     others + share < COLLECTOR_LIMIT ? COLLECTOR_LIMIT - others : share);
}

void collector_deliver(struct collector *collector, struct delivery *delivery, uint64_t now)
{
	struct partition *partition = &collector->partitions[delivery->partition];
	struct reading reading = { .partition = partition, .delivery = delivery };
	struct message_visitor visitor = { read_title, read_fact, read_finding, &reading };
	const char *error;

	collector->server_time = delivery->stored;
	collector->far_behind = delivery->behind > FAR_BEHIND;
	if (delivery->aged && !collector->said_aged)
		tell(partition, NULL, 0,
		     "the stream no longer has its oldest messages, so what jobs did before its "
		     "first is not known");
	collector->said_aged = true;
	share_out_room(collector, partition);
	correlator_tick(partition->correlator, delivery->stored);
	error = message_read(collector->reader, delivery->bytes, delivery->size, &visitor);
	if (error) {
		struct sender unknown = { .host = "an unknown node", .run = delivery->stored };

		tell(partition, reading.sender ?: &unknown, 0, "a message cannot be read: %s",
		     error);
	}
	if (!reading.sender)
		return;
	if (error)
		correlator_gap(partition->correlator, reading.sender->host);
	reading.sender->arrived = now;
	correlator_heard(partition->correlator, reading.sender->host, reading.sender->heard);
}

static void tell_silent(struct collector *collector, struct partition *partition, uint64_t now)
{
	if (now - collector->current_since < COLLECTOR_SILENCE_NS)
		return;
	for (struct sender *sender = partition->senders; sender; sender = sender->hh.next) {
		if (sender->idle || sender->said_silent ||
		    now - sender->arrived < COLLECTOR_SILENCE_NS)
			continue;
		sender->said_silent = true;
		tell(partition, sender, 0,
		     "its daemon has been silent for %llu s while a job runs there",
		     COLLECTOR_SILENCE_NS / NS_PER_SECOND);
	}
}

static void tell_tally(struct collector *collector)
{
	uint64_t unchecked = 0, forgotten = 0;

	for (unsigned i = 0; i < PARTITION_COUNT; i++) {
		struct partition *partition = &collector->partitions[i];
		struct correlator_totals before = partition->told;

		correlator_totals(partition->correlator, &partition->told);
		unchecked += partition->told.unchecked - before.unchecked;
		forgotten += partition->told.forgotten - before.forgotten;
	}
	if (unchecked)
		tell(collector->partitions, NULL, unchecked,
		     "transfers or imports were not checked, as their peers were not heard from");
	if (forgotten)
		tell(collector->partitions, NULL, 0,
		     "%" PRIu64
		     " running processes were forgotten for lack of room; add collectors",
		     forgotten);
}

void collector_tick(struct collector *collector, uint64_t now, bool connected)
{
	bool survey = now >= collector->next_survey;

	if (!connected || collector->far_behind || !collector->current_since)
		collector->current_since = now;
	if (!connected || now < collector->next_reminder)
		return;
	collector->next_reminder = now + REMINDER_NS;
	if (survey)
		collector->next_survey = now + SURVEY_NS;
	for (unsigned i = 0; i < PARTITION_COUNT; i++) {
		struct partition *partition = &collector->partitions[i];

		correlator_remind(partition->correlator);
		if (!survey)
			continue;
		correlator_tick(partition->correlator, collector->server_time);
		tell_silent(collector, partition, now);
	}
	if (now >= collector->next_tally) {
		collector->next_tally = now + TALLY_NS;
		tell_tally(collector);
	}
}

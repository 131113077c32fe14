#include "serve/nats/intake.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zlib.h>

/* Not the usual one, which nodes may subscribe to. */
#define INBOX        "_COLLECTOR"
#define QUEUE_BYTES  (8 << 20)
#define BATCH        1024
#define PULL_REQUEST "{\"batch\":1024,\"max_bytes\":4194304,\"expires\":1000000000}"
#define PULL_WAIT_NS (5 * NS_PER_SECOND)
/* A busy server may let a request expire without saying so, hence they overlap. */
#define RENEW_NS  (900 * NS_PER_MS)
#define STEP_MS   10
#define MAX_WAKES 4096

struct wake {
	char subject[SUBJECT_SIZE];
	unsigned partition;
};

struct intake {
	struct uplink *link;
	struct intake_options options;
	int ready_fd;
	atomic_bool connected;
	/* The thread's own. */
	int64_t stream_created;
	uint64_t last_sequence;
	uint64_t delivered;
	bool aged;
	bool announced;

	pthread_mutex_t lock;
	struct delivery *first;
	struct delivery **end;
	atomic_size_t queued_bytes;
	struct wake wakes[MAX_WAKES];
	size_t wake_count;
};

static natsStatus find_stream(struct intake *intake, jsCtx *js)
{
	char all[SUBJECT_SIZE];
	jsStreamInfo *info = NULL;
	jsStreamConfig config;
	natsStatus status = js_GetStreamInfo(&info, js, LINK_STREAM, NULL, NULL);

	subject_of_share(all, 0, 0);
	jsStreamConfig_Init(&config);
	config.Name = LINK_STREAM;
	config.Subjects = (const char *[]){ all };
	config.SubjectsLen = 1;
	config.Storage = js_FileStorage;
	config.MaxBytes = (int64_t)intake->options.stream_bytes;
	config.MaxAge = NS_PER_SECOND * 3600 * 24 * 7;
	/* Only to save work: a collector knows a message that it has had by its number. */
	config.Duplicates = 10 * NS_PER_SECOND;
	config.Replicas = intake->options.replicas;
	if (status == NATS_NOT_FOUND)
		status = js_AddStream(&info, js, &config, NULL, NULL);
	if (status != NATS_OK)
		return status;
	/* A server that has lost messages uses their sequence numbers again. */
	if (info->Created / NS_PER_SECOND != intake->stream_created / NS_PER_SECOND ||
	    info->State.LastSeq < intake->last_sequence)
		intake->last_sequence = 0;
	if (!intake->stream_created)
		intake->aged = info->State.FirstSeq > 1;
	intake->stream_created = info->Created;
	jsStreamInfo_Destroy(info);
	return NATS_OK;
}

/* Nothing is acknowledged: a collector that starts again must read everything again. */
static natsStatus add_consumer(struct intake *intake, jsCtx *js, char **pull_subject, char **inbox)
{
	char filter[SUBJECT_SIZE];
	jsConsumerInfo *info = NULL;
	jsConsumerConfig config;
	natsStatus status;

	subject_of_share(filter, intake->options.share, intake->options.share_bits);
	jsConsumerConfig_Init(&config);
	config.DeliverPolicy = js_DeliverByStartSequence;
	config.OptStartSeq = intake->last_sequence + 1;
	config.AckPolicy = js_AckNone;
	config.FilterSubject = intake->options.share_bits ? filter : NULL;
	config.InactiveThreshold = 30 * NS_PER_SECOND;
	config.MemoryStorage = true;
	config.Replicas = 1;
	status = js_AddConsumer(&info, js, LINK_STREAM, &config, NULL, NULL);
	if (status != NATS_OK)
		return status;
	*pull_subject = must_format("$JS.API.CONSUMER.MSG.NEXT." LINK_STREAM ".%s", info->Name);
	*inbox = must_format(INBOX ".%s", info->Name);
	intake->delivered = 0;
	jsConsumerInfo_Destroy(info);
	return NATS_OK;
}

/* One that cannot be inflated comes out empty, which the collector reports. */
static struct delivery *unpack(natsMsg *message)
{
	const char *bytes = natsMsg_GetData(message), *inflated = NULL;
	size_t stored = natsMsg_GetDataLength(message);
	struct delivery *delivery;
	uLongf size = stored;

	if (natsMsgHeader_Get(message, INFLATED_HEADER, &inflated) == NATS_OK)
		size = strtoul(inflated, NULL, 10);
	if (size > MAX_INFLATED)
		size = 0;
	delivery = must_calloc(1, sizeof(*delivery) + size + 1);
	if (!inflated)
		memcpy(delivery->bytes, bytes, size);
	else if (uncompress((Bytef *)delivery->bytes, &size, (const Bytef *)bytes, stored) != Z_OK)
		size = 0;
	delivery->size = size;
	return delivery;
}

static void enqueue(struct intake *intake, natsMsg *message, const jsMsgMetaData *about)
{
	int partition = partition_of_subject(natsMsg_GetSubject(message));
	struct delivery *delivery;
	const char *clock = NULL;
	char *rest;

	if (partition < 0 || !natsMsg_GetDataLength(message))
		return;
	delivery = unpack(message);
	delivery->partition = partition;
	delivery->stored = about->Timestamp;
	delivery->behind = about->NumPending;
	delivery->aged = intake->aged;
	if (natsMsgHeader_Get(message, CLOCK_HEADER, &clock) == NATS_OK) {
		delivery->sent = strtoull(clock, &rest, 10);
		delivery->last_sent = strtoull(rest, &rest, 10);
		delivery->last_acknowledged = strtoull(rest, NULL, 10);
	}
	pthread_mutex_lock(&intake->lock);
	if (!intake->first)
		eventfd_write(intake->ready_fd, 1);
	*intake->end = delivery;
	intake->end = &delivery->next;
	intake->queued_bytes += sizeof(*delivery) + delivery->size;
	pthread_mutex_unlock(&intake->lock);
}

/* `left` is how many more messages the request may bring. */
static natsStatus receive(struct intake *intake, natsMsg *message, int *left)
{
	jsMsgMetaData *about = NULL;
	const char *code = NULL;
	natsStatus status;

	if (!natsMsg_GetReply(message)) {
		natsMsgHeader_Get(message, "Status", &code);
		/* 408: a request has expired, and was renewed already. 409: it ran out of bytes. */
		if (code && strcmp(code, "409") == 0)
			*left = 0;
		return code && code[0] == '4' ? NATS_OK : NATS_MISMATCH;
	}
	status = natsMsg_GetMetaData(&about, message);
	if (status != NATS_OK)
		return status;
	if (about->Sequence.Consumer == ++intake->delivered) {
		intake->last_sequence = about->Sequence.Stream;
		enqueue(intake, message, about);
	} else {
		status = NATS_MISMATCH;
	}
	--*left;
	jsMsgMetaData_Destroy(about);
	return status;
}

static void send_wakes(struct intake *intake, natsConnection *connection)
{
	for (;;) {
		struct wake wake = { 0 };
		char partition[12];

		pthread_mutex_lock(&intake->lock);
		if (intake->wake_count)
			wake = intake->wakes[--intake->wake_count];
		pthread_mutex_unlock(&intake->lock);
		if (!*wake.subject)
			return;
		snprintf(partition, sizeof(partition), "%u", wake.partition);
		natsConnection_PublishString(connection, wake.subject, partition);
	}
}

/* The library's own fetch waits for a batch to fill, which would delay every finding. */
static natsStatus pull(struct intake *intake, struct uplink *link, natsConnection *connection,
		       natsSubscription *inbox, const char *subject)
{
	natsStatus status = NATS_OK;
	uint64_t last_answer = monotonic_ns(), last_request = 0;
	int left = 0;

	while (status == NATS_OK && !uplink_closing(link)) {
		uint64_t now = monotonic_ns();
		natsMsg *message = NULL;

		send_wakes(intake, connection);
		if (intake->queued_bytes > QUEUE_BYTES) {
			uplink_sleep(link, STEP_MS);
			last_answer = now;
			continue;
		}
		if (left <= 0 || now - last_request > RENEW_NS) {
			status = natsConnection_PublishRequestString(
				connection, subject, natsSubscription_GetSubject(inbox),
				PULL_REQUEST);
			left = BATCH;
			last_request = now;
		}
		status = status ?: natsSubscription_NextMsg(&message, inbox, STEP_MS);
		if (status == NATS_OK) {
			last_answer = now;
			status = receive(intake, message, &left);
		} else if (status == NATS_TIMEOUT && now - last_answer < PULL_WAIT_NS) {
			status = NATS_OK;
		}
		natsMsg_Destroy(message);
	}
	return status;
}

static natsStatus run(void *context, struct uplink *link, natsConnection *connection, jsCtx *js)
{
	struct intake *intake = context;
	natsSubscription *inbox = NULL;
	char *subject = NULL, *name = NULL;
	natsStatus status = find_stream(intake, js);

	status = status ?: add_consumer(intake, js, &subject, &name);
	status = status ?: natsConnection_SubscribeSync(&inbox, connection, name);
	if (status == NATS_OK) {
		if (!intake->announced)
			say("collecting from the stream " LINK_STREAM ", share %u of %u",
			    intake->options.share + 1, 1U << intake->options.share_bits);
		intake->announced = true;
		uplink_working(link);
		intake->connected = true;
		status = pull(intake, link, connection, inbox, subject);
		intake->connected = false;
	}
	natsSubscription_Destroy(inbox);
	free(name);
	free(subject);
	return status;
}

static void release(void *context)
{
	struct intake *intake = context;
	struct delivery *delivery;

	while ((delivery = intake_take(intake)))
		free(delivery);
	pthread_mutex_destroy(&intake->lock);
	close(intake->ready_fd);
	free(intake);
}

int intake_open(const struct link_settings *settings, const struct intake_options *options,
		struct intake **opened)
{
	struct intake *intake = must_calloc(1, sizeof(*intake));
	struct link_job job = { run, release, intake, INBOX, "nothing is collected meanwhile" };
	int error;

	intake->options = *options;
	intake->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	intake->end = &intake->first;
	pthread_mutex_init(&intake->lock, NULL);
	error = uplink_open(settings, &job, &intake->link);
	if (error)
		release(intake);
	else
		*opened = intake;
	return error;
}

void intake_close(struct intake *intake)
{
	uplink_close(intake->link);
}

int intake_fd(const struct intake *intake)
{
	return intake->ready_fd;
}

struct delivery *intake_take(struct intake *intake)
{
	struct delivery *delivery;
	eventfd_t count;

	pthread_mutex_lock(&intake->lock);
	delivery = intake->first;
	if (delivery) {
		intake->first = delivery->next;
		intake->queued_bytes -= sizeof(*delivery) + delivery->size;
	}
	if (delivery && !intake->first) {
		intake->end = &intake->first;
		eventfd_read(intake->ready_fd, &count);
	}
	pthread_mutex_unlock(&intake->lock);
	return delivery;
}

bool intake_connected(struct intake *intake)
{
	return intake->connected;
}

void intake_wake(struct intake *intake, const char *host, unsigned partition)
{
	struct wake wake = { .partition = partition };

	subject_of_wake(wake.subject, host);
	pthread_mutex_lock(&intake->lock);
	if (intake->wake_count < MAX_WAKES)
		intake->wakes[intake->wake_count++] = wake;
	pthread_mutex_unlock(&intake->lock);
}

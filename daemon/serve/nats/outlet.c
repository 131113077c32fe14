#include "serve/nats/outlet.h"

#include "base/clock.h"
#include "check/cluster/fact.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zlib.h>

#define WORTH_DEFLATING 1024
#define IDLE_MS         250
#define LINGER_NS       (500 * NS_PER_MS)

struct round_trip {
	uint64_t sent;
	uint64_t acknowledged;
};

struct outlet {
	struct uplink *link;
	struct spool *spool;
	char wake_subject[SUBJECT_SIZE];
	int wake_fd;
	atomic_uint_fast64_t wakes;
	atomic_bool connected;
	sem_t unsubscribed;
	struct round_trip last[PARTITION_COUNT];
};

static void on_wake(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
		    void *context)
{
	struct outlet *outlet = context;
	const char *text = natsMsg_GetData(message);

	(void)connection;
	(void)subscription;
	outlet->wakes |= 1ULL << strtoul(text ?: "", NULL, 10) % PARTITION_COUNT;
	eventfd_write(outlet->wake_fd, 1);
	natsMsg_Destroy(message);
}

static void on_unsubscribed(void *context)
{
	struct outlet *outlet = context;

	sem_post(&outlet->unsubscribed);
}

/* Most of a message is stacks, which are much alike. */
static natsStatus pack(natsMsg **message, const char *subject, const struct buffer *bytes)
{
	uLongf size = bytes->length;
	Bytef *packed = must_realloc(NULL, size, 1);
	natsStatus status;
	char inflated[24];

	if (bytes->length < WORTH_DEFLATING || compress2(packed, &size, (const Bytef *)bytes->data,
							 bytes->length, Z_BEST_SPEED) != Z_OK) {
		status = natsMsg_Create(message, subject, NULL, bytes->data, (int)bytes->length);
	} else {
		snprintf(inflated, sizeof(inflated), "%zu", bytes->length);
		status = natsMsg_Create(message, subject, NULL, (const char *)packed, (int)size);
		status = status ?: natsMsgHeader_Set(*message, INFLATED_HEADER, inflated);
	}
	free(packed);
	return status;
}

static natsStatus publish(struct outlet *outlet, jsCtx *js, unsigned partition,
			  const struct buffer *bytes)
{
	struct round_trip *last = &outlet->last[partition];
	const char *title_end = memchr(bytes->data, '\n', bytes->length);
	char subject[SUBJECT_SIZE], id[24], clock[72];
	natsMsg *message = NULL;
	jsPubOptions options;
	natsStatus status;
	uint64_t sent;

	/* The first line has the host, the run and the number, so it is unique. */
	snprintf(id, sizeof(id), "%016" PRIx64,
		 digest_bytes(partition, (const uint8_t *)bytes->data,
			      title_end ? (size_t)(title_end - bytes->data) : bytes->length));
	jsPubOptions_Init(&options);
	options.MsgId = id;
	subject_of_share(subject, partition, PARTITION_BITS);
	status = pack(&message, subject, bytes);
	sent = utc_ns();
	snprintf(clock, sizeof(clock), "%" PRIu64 " %" PRIu64 " %" PRIu64, sent, last->sent,
		 last->acknowledged);
	status = status ?: natsMsgHeader_Set(message, CLOCK_HEADER, clock);
	status = status ?: js_PublishMsg(NULL, js, message, &options, NULL);
	if (status == NATS_OK)
		*last = (struct round_trip){ sent, utc_ns() };
	natsMsg_Destroy(message);
	return status;
}

static natsStatus drain(struct outlet *outlet, struct uplink *link, natsConnection *connection,
			jsCtx *js)
{
	natsStatus status = NATS_OK;
	struct buffer message = { 0 };

	while (status == NATS_OK && !uplink_closing(link)) {
		unsigned partition;
		uint64_t number = spool_peek(outlet->spool, &partition, &message);

		if (!number) {
			uplink_sleep(link, IDLE_MS);
			if (natsConnection_IsClosed(connection))
				status = NATS_CONNECTION_CLOSED;
			continue;
		}
		if (message.length)
			status = publish(outlet, js, partition, &message);
		if (status == NATS_MAX_PAYLOAD) {
			say("a message of %zu bytes was dropped; raise the NATS server's "
			    "max_payload to 1 MB",
			    message.length);
			status = NATS_OK;
		}
		if (status == NATS_OK) {
			spool_remove(outlet->spool, number);
			uplink_working(link);
		}
	}
	buffer_free(&message);
	return status;
}

static natsStatus run(void *context, struct uplink *link, natsConnection *connection, jsCtx *js)
{
	struct outlet *outlet = context;
	natsSubscription *wakes = NULL;
	natsStatus status =
		natsConnection_Subscribe(&wakes, connection, outlet->wake_subject, on_wake, outlet);

	status = status ?: natsSubscription_SetOnCompleteCB(wakes, on_unsubscribed, outlet);
	if (status != NATS_OK) {
		natsSubscription_Destroy(wakes);
		return status;
	}
	if (!spool_count(outlet->spool))
		uplink_working(link);
	outlet->connected = true;
	status = drain(outlet, link, connection, js);
	outlet->connected = false;
	natsConnection_Close(connection);
	sem_wait(&outlet->unsubscribed);
	natsSubscription_Destroy(wakes);
	return status;
}

static void release(void *context)
{
	struct outlet *outlet = context;

	spool_close(outlet->spool);
	sem_destroy(&outlet->unsubscribed);
	close(outlet->wake_fd);
	free(outlet);
}

int outlet_open(const struct link_settings *settings, const char *host, int directory,
		uint64_t spool_bytes, struct outlet **opened)
{
	struct outlet *outlet = must_calloc(1, sizeof(*outlet));
	struct link_job job = { run, release, outlet, NULL, "messages wait in the spool" };
	int error;

	outlet->spool = spool_open(directory, spool_bytes);
	outlet->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sem_init(&outlet->unsubscribed, 0, 0);
	subject_of_wake(outlet->wake_subject, host);
	error = uplink_open(settings, &job, &outlet->link);
	if (error)
		release(outlet);
	else
		*opened = outlet;
	return error;
}

void outlet_close(struct outlet *outlet)
{
	uint64_t until = monotonic_ns() + LINGER_NS;

	while (outlet->connected && spool_count(outlet->spool) && monotonic_ns() < until)
		usleep(2000);
	uplink_close(outlet->link);
}

void outlet_send(struct outlet *outlet, unsigned partition, enum spool_worth worth,
		 const char *bytes, size_t size)
{
	spool_add(outlet->spool, partition, worth, bytes, size);
	uplink_wake(outlet->link);
}

size_t outlet_backlog(struct outlet *outlet)
{
	return spool_count(outlet->spool);
}

int outlet_fd(const struct outlet *outlet)
{
	return outlet->wake_fd;
}

uint64_t outlet_take_wakes(struct outlet *outlet)
{
	eventfd_t count;

	eventfd_read(outlet->wake_fd, &count);
	return atomic_exchange(&outlet->wakes, 0);
}

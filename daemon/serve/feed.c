#include "serve/feed.h"

#include "base/clock.h"

#define OVERDRAFT_LIMIT (1 << 20)
/* Most verdicts that wait for time to pass do so just after an event. */
#define BUSY_FOR_NS  NS_PER_SECOND
#define BUSY_TICK_NS (4 * NS_PER_MS)
#define IDLE_TICK_NS (250 * NS_PER_MS)

void feed_open(struct feed *feed, struct reply *reply, const char *host)
{
	*feed = (struct feed){
		.reply = reply,
		.writer = record_writer_to_buffer(&reply->text),
		.host = host,
	};
}

void feed_close(struct feed *feed)
{
	size_t length = feed->reply->text.length;

	record_writer_close(feed->writer);
	feed->reply->text.length = length;
}

static void confess(struct feed *feed, uint64_t time)
{
	struct event loss = {
		.type = EVENT_LOSS,
		.time = time,
		.host = feed->host,
		.loss = { feed->dropped, "gpuhandle-trace did not keep up with gpuhandled" },
	};

	if (feed->dropped)
		record_write(feed->writer, &loss);
	feed->dropped = 0;
}

static bool tick_is_due(struct feed *feed, uint64_t time)
{
	if (feed->fresh)
		feed->last_event = time;
	else if (time - feed->last_tick <
		 (time - feed->last_event < BUSY_FOR_NS ? BUSY_TICK_NS : IDLE_TICK_NS))
		return false;
	feed->fresh = false;
	feed->last_tick = time;
	return true;
}

static bool admit(struct feed *feed, const struct event *event)
{
	struct reply *reply = feed->reply;

	feed->dropping = reply_waiting(reply) >= (feed->dropping ? reply->limit / 2 : reply->limit);
	if (!feed->dropping)
		feed->overdraft = 0;
	if (reply->ended)
		return false;
	switch (event->type) {
	case EVENT_TICK:
		return !feed->dropping && tick_is_due(feed, event->time);
	case EVENT_CALL:
	case EVENT_ENTER:
	case EVENT_RETURN:
		feed->dropped += feed->dropping;
		feed->fresh = true;
		return !feed->dropping;
	default:
		feed->fresh = true;
		return true;
	}
}

static void put(struct feed *feed, const struct event *event, uint64_t loaded)
{
	size_t before = feed->reply->text.length;

	if (!admit(feed, event))
		return;
	confess(feed, event->time);
	if (loaded)
		record_write_past(feed->writer, event, loaded);
	else
		record_write(feed->writer, event);
	if (event->type == EVENT_TICK)
		record_writer_flush(feed->writer);
	if (feed->dropping)
		feed->overdraft += feed->reply->text.length - before;
	if (feed->overdraft > OVERDRAFT_LIMIT)
		reply_fail(feed->reply, "gpuhandled gave up on this client, which stopped reading");
}

void feed_event(struct feed *feed, const struct event *event)
{
	put(feed, event, 0);
}

void feed_past_event(struct feed *feed, const struct event *event, uint64_t now)
{
	put(feed, event, now);
}

void feed_flush(struct feed *feed)
{
	if (feed->reply->ended)
		return;
	confess(feed, utc_ns());
	record_writer_flush(feed->writer);
}

/*
 * What is waiting to be sent to one client, and the task that writes it. The server owns both, and
 * gives each task short turns, so that none can hold up the tracer or another client.
 */
#pragma once

#include "record/buffer.h"
#include "serve/access.h"
#include "serve/protocol.h"

#define REPLY_QUEUE_LIMIT (16 << 20)
/* Once all the clients of one user have this much waiting, each gets the smaller limit. */
#define REPLY_USER_LIMIT  (64 << 20)
#define REPLY_SMALL_LIMIT (256 << 10)
#define TASK_TURN_NS      (5 * NS_PER_MS)

struct reply {
	struct buffer text;
	size_t sent;
	size_t limit;
	bool ended; /* it has its last line */
};

static inline size_t reply_waiting(const struct reply *reply)
{
	return reply->text.length - reply->sent;
}

static inline bool reply_full(const struct reply *reply)
{
	return reply_waiting(reply) >= reply->limit;
}

/* A sentence for the user, after which the reply goes on. */
void reply_notice(struct reply *reply, const char *format, ...) PRINTF_LIKE(2);
/* Each of these writes the last line. */
void reply_fail(struct reply *reply, const char *format, ...) PRINTF_LIKE(2);
void reply_end(struct reply *reply);

struct task;

struct task_ops {
	/* Works for about TASK_TURN_NS at most. Returns when it is next due, by monotonic_ns(). */
	uint64_t (*work)(struct task *task);
	/* Optional: the client wants no more, or the daemon is stopping. Ends the reply. */
	void (*finish)(struct task *task);
	void (*free)(struct task *task);
};

/* Each kind of task embeds this. What it points to outlives the task. */
struct task {
	const struct task_ops *ops;
	const struct request *request;
	const struct peer *peer;
	struct reply *reply;
};

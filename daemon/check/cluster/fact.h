/*
 * What one node tells the others about the handles that it shares. Endpoint names and exported
 * handles appear only as digests. Like an event, a fact is lent for the length of one call.
 */
#pragma once

#include "event/finding.h"

enum fact_type {
	FACT_NAMED,     /* the endpoint `id`, of `domain`, is this process's since `since` */
	FACT_UNNAMED,   /* and was closed */
	FACT_LEARNED,   /* the process was given the name `id` */
	FACT_OPENED,    /* a region of `size` bytes has `key` in `domain` */
	FACT_CLOSED,    /* and, having been opened at `since`, was closed */
	FACT_TRANSFER,  /* RMA or an atomic with `key` to the endpoint `id`, learned at `since` */
	FACT_EXPORTED,  /* `handle`, of `size` bytes, can be imported as `id` */
	FACT_WITHDRAWN, /* and was released */
	FACT_IMPORTED,  /* `id`, with the result `ret` */
	FACT_EXITED,    /* or called exec */
	FACT_BLIND,     /* calls since `since` may have been missed */
	FACT_DUMPED,
	FACT_RESTORED, /* from `old_pid` on `old_host` */
	FACT_TYPE_COUNT,
};

enum fact_flag {
	/* Nobody can have known this name before its owner asked for it. */
	FACT_UNGUESSABLE = 1 << 0,
	/* A legacy IPC handle, which is good on one host only. */
	FACT_LEGACY = 1 << 1,
	/* A reference that was never seen may have kept the thing alive. */
	FACT_DOUBTFUL = 1 << 2,
	FACT_HAS_RET = 1 << 3,
};

struct fact {
	enum fact_type type;
	unsigned flags;
	uint64_t time;  /* by its host's clock; 0 if unknown */
	uint64_t order; /* among all events of one reducer; 0 once it has left the node */
	uint64_t born;  /* tells the incarnations of one PID apart */
	struct actor actor;
	const struct api_function *function;
	struct stack *stack;
	uint64_t id;
	uint64_t key;
	uint64_t domain; /* 0 for any of the process's */
	uint64_t handle;
	uint64_t size;
	uint64_t since;
	int64_t ret;
	const char *old_host;
	int32_t old_pid;
};

struct fact_sink {
	void (*fact)(void *context, const struct fact *fact);
	void *context;
};

/* Gives `identity` its own copies of the strings. A zeroed `new` frees them. */
void identity_replace(struct process_event *identity, const struct process_event *new);

/* Digests travel between nodes and are kept on disk, so this must never change. */
static inline uint64_t digest_word(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15ULL + 1;
	digest = (digest ^ digest >> 32) * 0xd6e8feb86659fd93ULL;
	return digest ^ digest >> 32;
}

static inline uint64_t digest_bytes(uint64_t digest, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		digest = digest_word(digest, bytes[i]);
	return digest;
}

static inline uint64_t digest_text(uint64_t digest, const char *text)
{
	while (text && *text)
		digest = digest_word(digest, (uint8_t)*text++);
	return digest_word(digest, 0);
}

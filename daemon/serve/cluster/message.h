/*
 * A message from a node to its collector (docs/cluster.md): JSON Lines, of which the first says
 * whose it is, and the rest are facts and findings, with the processes and stacks that they need.
 */
#pragma once

#include "check/cluster/fact.h"
#include "record/buffer.h"
#include "record/json_read.h"

/* A message is sent once it is this long. With one more finding it still fits the server's 1 MB. */
#define MESSAGE_FULL_BYTES    (128 << 10)
#define MESSAGE_FINDING_BYTES (512 << 10)
#define MESSAGE_MAX_STACKS    128
#define MESSAGE_MAX_HOST      255

struct message_title {
	const char *host;
	uint64_t run;     /* differs each time that the daemon starts */
	uint64_t number;  /* from 1, within the run and the partition */
	uint64_t heard;   /* all facts up to this time have been sent */
	bool idle;        /* no process is left that shares anything */
	bool missed;      /* the tracer missed calls since the last message, */
	uint64_t lost;    /* this many, if they were counted */
	uint64_t skipped; /* transfers that were left out for lack of room */
};

/* Zero it before the first use. */
struct message_writer {
	struct buffer body;
	uint64_t process; /* a digest of the last process line */
	uint64_t stacks[MESSAGE_MAX_STACKS];
	size_t stack_count;
};

void message_add_fact(struct message_writer *writer, const struct fact *fact);
/* One that is too long loses its account of a crash, and then its history. */
void message_add_finding(struct message_writer *writer, const struct finding *finding);
bool message_is_full(const struct message_writer *writer);
/* Puts the whole message in `out`, and empties the writer. */
void message_finish(struct message_writer *writer, const struct message_title *title,
		    struct buffer *out);

struct message_visitor {
	/* Returns whether to read on. The title lasts as long as the bytes. */
	bool (*title)(void *context, const struct message_title *title);
	void (*fact)(void *context, const struct fact *fact);
	void (*finding)(void *context, const struct finding *finding);
	void *context;
};

/* It keeps recent stacks, so that equal ones in different messages share their memory. */
struct message_reader;

struct message_reader *message_reader_new(const struct api *api);
void message_reader_free(struct message_reader *reader);
/*
 * Overwrites `bytes`, which has a terminator at `size`. Stops at the first bad line, and returns
 * what is wrong with it, which lasts until the next call; otherwise NULL.
 */
const char *message_read(struct message_reader *reader, char *bytes, size_t size,
			 const struct message_visitor *visitor);

extern const char *const fact_type_names[FACT_TYPE_COUNT];

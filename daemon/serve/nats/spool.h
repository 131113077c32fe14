/*
 * Messages that the server has not acknowledged, one file each, in order and within a limit. They
 * outlast the daemon, though not a power cut. One thread adds, and another takes.
 */
#pragma once

#include "record/buffer.h"

enum spool_worth {
	SPOOL_FLEETING, /* kept in memory only */
	SPOOL_FACTS,
	SPOOL_FINDINGS, /* the last to be dropped */
};

struct spool;

/* Takes over what an earlier run left. The directory stays the caller's. */
struct spool *spool_open(int directory, uint64_t limit_bytes);
void spool_close(struct spool *spool);
/* Drops the oldest messages if there is no room. */
void spool_add(struct spool *spool, unsigned partition, enum spool_worth worth, const char *bytes,
	       size_t size);
size_t spool_count(struct spool *spool);
/* Reads the oldest message. Returns its number for spool_remove(), or 0 if there is none. */
uint64_t spool_peek(struct spool *spool, unsigned *partition, struct buffer *message);
void spool_remove(struct spool *spool, uint64_t number);

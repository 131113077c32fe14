/* The bytes of a file as UTF-8: gzip and UTF-16 are recognised by how they start, and undone. */
#pragma once

#include "record/buffer.h"

enum unpack_status {
	UNPACK_MORE,
	UNPACK_END,
	UNPACK_CUT_OFF,
	UNPACK_FAILED,
};

struct unpacker;

/* The descriptor stays the caller's. */
struct unpacker *unpacker_new(int fd);
void unpacker_free(struct unpacker *unpacker);
/* Appends a bounded amount, perhaps nothing, with at most one read(). */
enum unpack_status unpacker_read(struct unpacker *unpacker, struct buffer *out);
/* Why it failed. */
const char *unpacker_problem(const struct unpacker *unpacker);
uint64_t unpacker_position(const struct unpacker *unpacker);

#include "record/unpack.h"

#include <errno.h>
#include <iconv.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_SIZE       32768
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

enum packing {
	PACKING_UNKNOWN,
	PACKING_NONE,
	PACKING_GZIP,
	PACKING_UTF16,
};

struct unpacker {
	int fd;
	uint64_t position;
	enum packing packing;
	struct buffer packed; /* read, and not yet unpacked */
	z_stream gzip;
	bool inside_member;
	bool output_pending; /* zlib may have more without new input */
	iconv_t utf16;
	const char *problem;
};

struct unpacker *unpacker_new(int fd)
{
	struct unpacker *unpacker = must_calloc(1, sizeof(*unpacker));

	unpacker->fd = fd;
	return unpacker;
}

void unpacker_free(struct unpacker *unpacker)
{
	if (unpacker->packing == PACKING_GZIP)
		inflateEnd(&unpacker->gzip);
	if (unpacker->packing == PACKING_UTF16)
		iconv_close(unpacker->utf16);
	buffer_free(&unpacker->packed);
	free(unpacker);
}

static enum unpack_status fail(struct unpacker *unpacker, const char *problem)
{
	unpacker->problem = problem;
	return UNPACK_FAILED;
}

static enum unpack_status read_chunk(struct unpacker *unpacker, struct buffer *into)
{
	ssize_t count = read(unpacker->fd, buffer_reserve(into, CHUNK_SIZE), CHUNK_SIZE);

	if (count < 0 && errno == EAGAIN)
		poll(&(struct pollfd){ .fd = unpacker->fd, .events = POLLIN }, 1, -1);
	else if (count < 0 && errno != EINTR)
		return fail(unpacker, strerror(errno));
	if (count > 0) {
		into->length += count;
		unpacker->position += count;
	}
	return count ? UNPACK_MORE : UNPACK_END;
}

static bool starts_with(const struct buffer *buffer, const char *magic)
{
	return buffer->length >= strlen(magic) && memcmp(buffer->data, magic, strlen(magic)) == 0;
}

static enum unpack_status recognise(struct unpacker *unpacker, struct buffer *out)
{
	struct buffer *packed = &unpacker->packed;
	enum unpack_status status = read_chunk(unpacker, packed);

	if (status == UNPACK_FAILED || (status == UNPACK_MORE && packed->length < 4))
		return status;
	if (starts_with(packed, "\x1f\x8b")) {
		if (inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) != Z_OK)
			return fail(unpacker, strerror(ENOMEM));
		unpacker->packing = PACKING_GZIP;
		unpacker->output_pending = true;
	} else if (starts_with(packed, "\xff\xfe") || starts_with(packed, "\xfe\xff")) {
		unpacker->utf16 = iconv_open("UTF-8", "UTF-16");
		if ((intptr_t)unpacker->utf16 == -1)
			return fail(unpacker, "it is UTF-16; save it as UTF-8");
		unpacker->packing = PACKING_UTF16;
	} else if (starts_with(packed, "\x28\xb5\x2f\xfd") ||
		   starts_with(packed, "\375"
				       "7zX") ||
		   starts_with(packed, "BZh") || starts_with(packed, "PK\3\4")) {
		return fail(unpacker, "it is compressed, but not with gzip; unpack it first");
	} else {
		buffer_append(out, packed->data, packed->length);
		buffer_free(packed);
		unpacker->packing = PACKING_NONE;
		return status;
	}
	return UNPACK_MORE;
}

static enum unpack_status read_gzip(struct unpacker *unpacker, struct buffer *out)
{
	struct buffer *packed = &unpacker->packed;
	z_stream *gzip = &unpacker->gzip;
	enum unpack_status status = UNPACK_MORE;
	int result;

	if (!packed->length && !unpacker->output_pending)
		status = read_chunk(unpacker, packed);
	if (status != UNPACK_MORE)
		return status == UNPACK_END && unpacker->inside_member ? UNPACK_CUT_OFF : status;
	gzip->next_in = (Bytef *)packed->data;
	gzip->avail_in = packed->length;
	gzip->next_out = (Bytef *)buffer_reserve(out, CHUNK_SIZE);
	gzip->avail_out = CHUNK_SIZE;
	result = inflate(gzip, Z_SYNC_FLUSH);
	buffer_consume(packed, packed->length - gzip->avail_in);
	out->length += CHUNK_SIZE - gzip->avail_out;
	unpacker->output_pending = gzip->avail_out == 0;
	if (result == Z_STREAM_END)
		inflateReset(gzip); /* files joined with cat have several members */
	else if (result != Z_OK && result != Z_BUF_ERROR)
		return fail(unpacker, "its gzip data is damaged; copy the file again");
	unpacker->inside_member = gzip->total_in > 0;
	return UNPACK_MORE;
}

static enum unpack_status read_utf16(struct unpacker *unpacker, struct buffer *out)
{
	struct buffer *packed = &unpacker->packed;
	size_t in_left = packed->length, room = 2 * packed->length;
	char *in = packed->data, *at = buffer_reserve(out, room);
	size_t result = iconv(unpacker->utf16, &in, &in_left, &at, &room);

	out->length = at - out->data;
	if (result == (size_t)-1 && errno == EILSEQ)
		return fail(unpacker, "it starts as UTF-16, but is not; save it as UTF-8");
	if (in_left == packed->length)
		return read_chunk(unpacker, packed);
	buffer_consume(packed, packed->length - in_left);
	return UNPACK_MORE;
}

enum unpack_status unpacker_read(struct unpacker *unpacker, struct buffer *out)
{
	switch (unpacker->packing) {
	case PACKING_UNKNOWN:
		return recognise(unpacker, out);
	case PACKING_GZIP:
		return read_gzip(unpacker, out);
	case PACKING_UTF16:
		return read_utf16(unpacker, out);
	default:
		return read_chunk(unpacker, out);
	}
}

const char *unpacker_problem(const struct unpacker *unpacker)
{
	return unpacker->problem;
}

uint64_t unpacker_position(const struct unpacker *unpacker)
{
	return unpacker->position;
}

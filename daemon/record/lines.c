#include "record/lines.h"

#include "record/unpack.h"

#include <stdio.h>
#include <stdlib.h>

#define GIVE_UP_FACTOR  64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct line_reader {
	struct unpacker *unpacker;
	enum unpack_status source;
	struct buffer text;
	size_t start;    /* of the next line in `text` */
	size_t searched; /* bytes after `start` that have no line end */
	size_t limit;
	uint64_t number;
	char line_end;  /* 0 until the first one shows which the file uses */
	size_t skipped; /* bytes of a line that is too long; 0 between lines */
	char problem[120];
};

struct line_reader *line_reader_new(int fd, size_t limit)
{
	struct line_reader *reader = must_calloc(1, sizeof(*reader));

	reader->unpacker = unpacker_new(fd);
	reader->limit = limit;
	buffer_grow(&reader->text, 0);
	return reader;
}

void line_reader_free(struct line_reader *reader)
{
	if (!reader)
		return;
	unpacker_free(reader->unpacker);
	buffer_free(&reader->text);
	free(reader);
}

uint64_t line_reader_position(const struct line_reader *reader)
{
	return unpacker_position(reader->unpacker);
}

static char *find_line_end(struct line_reader *reader)
{
	char *from = reader->text.data + reader->start + reader->searched;
	size_t count = reader->text.length - reader->start - reader->searched;
	char *end = memchr(from, reader->line_end ? reader->line_end : '\n', count);

	if (end && !reader->line_end)
		reader->line_end = '\n';
	/* A carriage return ends lines only in a file that starts without any newline. */
	if (!reader->line_end && count > 1) {
		end = memchr(from, '\r', count - 1);
		reader->line_end = end ? '\r' : 0;
	}
	if (!end)
		reader->searched += count;
	return end;
}

static enum line_status take_line(struct line_reader *reader, char *end, struct line *line)
{
	char *text = reader->text.data + reader->start;
	size_t next = end - reader->text.data + 1;

	reader->start = next < reader->text.length ? next : reader->text.length;
	reader->searched = 0;
	if (end > text && end[-1] == '\r')
		end--;
	*end = '\0';
	/* On any line, since files are joined with cat. */
	if (text[0] == BYTE_ORDER_MARK[0] &&
	    strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	*line = (struct line){ text, end - text, ++reader->number };
	return line->length > reader->limit ? LINE_TOO_LONG : LINE_OK;
}

static enum line_status fail(struct line_reader *reader, const char *problem, struct line *line)
{
	snprintf(reader->problem, sizeof(reader->problem), "%s", problem);
	*line = (struct line){ reader->problem, strlen(reader->problem), reader->number };
	return LINE_FAILED;
}

static void drop_pending(struct line_reader *reader)
{
	reader->skipped += reader->text.length - reader->start;
	reader->text.length = reader->start = reader->searched = 0;
}

static bool is_binary(const struct line_reader *reader)
{
	static const size_t sample = 16;

	return reader->number == 0 && reader->text.length >= sample &&
	       memchr(reader->text.data, '\0', sample);
}

static enum line_status finish(struct line_reader *reader, struct line *line)
{
	if (reader->source == UNPACK_FAILED)
		return fail(reader, unpacker_problem(reader->unpacker), line);
	if (reader->start < reader->text.length)
		return take_line(reader, reader->text.data + reader->text.length, line);
	*line = (struct line){ .number = reader->number };
	return reader->source == UNPACK_CUT_OFF ? LINE_CUT_OFF : LINE_END;
}

enum line_status line_reader_next(struct line_reader *reader, struct line *line)
{
	for (;;) {
		char *end = find_line_end(reader);

		if (is_binary(reader))
			return fail(reader, "it is not a text file", line);
		if (end && !reader->skipped)
			return take_line(reader, end, line);
		if (end) {
			reader->start = end + 1 - reader->text.data;
			reader->searched = reader->skipped = 0;
			continue;
		}
		if (reader->skipped) {
			drop_pending(reader);
		} else if (reader->searched > reader->limit + strlen(BYTE_ORDER_MARK "\r")) {
			drop_pending(reader);
			*line = (struct line){ .number = ++reader->number };
			return LINE_TOO_LONG;
		}
		if (reader->skipped > GIVE_UP_FACTOR * reader->limit)
			return fail(reader, "its last line does not seem to end", line);
		if (reader->source != UNPACK_MORE)
			return finish(reader, line);
		buffer_consume(&reader->text, reader->start);
		reader->start = 0;
		reader->source = unpacker_read(reader->unpacker, &reader->text);
	}
}

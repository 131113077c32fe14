#include "record/source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

void source_open(struct source *source, struct reading *reading, int fd, const char *name)
{
	*source = (struct source){
		.reading = reading,
		.name = name,
		.lines = line_reader_new(fd, RECORD_MAX_LINE),
		.decoder = record_decoder_new(reading->options->api),
	};
}

void source_close(struct source *source)
{
	line_reader_free(source->lines);
	record_decoder_free(source->decoder);
}

static void complain(struct source *source, uint64_t line, const char *problem)
{
	if (source->reading->options->damaged)
		*source->reading->options->damaged = true;
	source->reading->totals.bad_lines++;
	if (++source->bad_lines > SOURCE_MAX_COMPLAINTS)
		return;
	progress_clear(source->reading->progress);
	say("%s:%" PRIu64 ": %s; line skipped", source->name, line, problem);
}

static void skip(struct source *source, struct skipped *skipped, size_t count, const char *name,
		 uint64_t line)
{
	if (!skipped->first)
		skipped->first = must_format("\"%.60s\" at %s:%" PRIu64, name, source->name, line);
	skipped->count += count;
	source->reading->totals.skipped += count;
}

static void close_open_line(struct source *source)
{
	if (source->open_line)
		complain(source, source->open_line, "not JSON: it ends in the middle of a record");
	source->open_line = 0;
}

static bool takes_other_line(const struct record_read_options *options, const struct record *record)
{
	const char *type = record->problem;

	if (options->other && options->other(options->other_context, type, record->json))
		return true;
	/* A state file is a recording between these two lines. */
	return strcmp(type, "state") == 0 || strcmp(type, "state_end") == 0;
}

static void judge(struct source *source, const struct record *record, uint64_t line)
{
	struct reading *reading = source->reading;

	source->good_lines += record->status < RECORD_CUT_OFF;
	switch (record->status) {
	case RECORD_OK:
		if (record->unknown_fields)
			skip(source, &reading->fields, record->unknown_fields,
			     record->unknown_field, line);
		break;
	case RECORD_UNKNOWN_TYPE:
		if (!takes_other_line(reading->options, record))
			skip(source, &reading->types, 1, record->problem, line);
		break;
	case RECORD_UNKNOWN_FUNCTION:
		skip(source, &reading->functions, 1, record->problem, line);
		break;
	case RECORD_CUT_OFF:
		source->open_line = line;
		break;
	case RECORD_NEWER:
	case RECORD_BAD:
		reading->totals.newer |= record->status == RECORD_NEWER;
		complain(source, line, record->problem);
		break;
	}
}

static void finish(struct source *source, enum line_status status, const struct line *line)
{
	struct reading *reading = source->reading;

	progress_clear(reading->progress);
	if (source->open_line)
		say("%s:%" PRIu64 ": warning: the last line is cut off; all before it was read",
		    source->name, source->open_line);
	else if (status == LINE_CUT_OFF)
		say("%s: warning: the gzip data is cut off after line %" PRIu64
		    "; all before that was read",
		    source->name, line->number);
	reading->totals.cut_off |= source->open_line || status == LINE_CUT_OFF;
	if (source->bad_lines > SOURCE_MAX_COMPLAINTS)
		say("%s: %" PRIu64 " more bad lines were skipped", source->name,
		    source->bad_lines - SOURCE_MAX_COMPLAINTS);
	if (status == LINE_FAILED) {
		say("cannot read %s: %s", source->name, line->text);
		reading->error = -EIO;
	} else if (source->bad_lines && !source->good_lines) {
		say("%s has no record that can be read; a recording has one JSON object on each "
		    "line, as --record or jq -c writes it",
		    source->name);
		reading->error = -EINVAL;
	}
}

/* Reads up to the next line that has events. */
static bool read_record(struct source *source)
{
	for (;;) {
		struct line line;
		enum line_status status = line_reader_next(source->lines, &line);

		if (status > LINE_TOO_LONG) {
			finish(source, status, &line);
			return false;
		}
		source->reading->totals.lines++;
		if (status == LINE_OK && line.text[0] != '{' &&
		    strspn(line.text, " \t\r") == line.length)
			continue;
		close_open_line(source);
		if (status == LINE_TOO_LONG) {
			complain(source, line.number, "too long: the limit is 4 MiB for a line");
			continue;
		}
		source->record = record_decode(source->decoder, line.text, line.length);
		judge(source, source->record, line.number);
		if (source->record->event_count)
			return true;
	}
}

bool source_advance(struct source *source)
{
	const struct record *record;
	uint64_t time;

	if (!source->record || ++source->event >= source->record->event_count) {
		source->event = 0;
		if (!read_record(source))
			return false;
	}
	record = source->record;
	time = record->past ? record->loaded : record->events[source->event].time;
	if (time)
		source->time = time;
	return true;
}

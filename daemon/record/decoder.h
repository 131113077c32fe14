/*
 * Turns the lines of one recording into events, for those who get the lines from elsewhere than a
 * file. A decoder prints nothing, and holds the stacks that the lines have defined.
 */
#pragma once

#include "event/event.h"
#include "record/json_read.h"

#define RECORD_MAX_LINE   (4 << 20)
#define RECORD_MAX_STACKS 1000000

enum record_status {
	RECORD_OK,
	RECORD_UNKNOWN_TYPE,
	RECORD_UNKNOWN_FUNCTION,
	RECORD_CUT_OFF,
	RECORD_NEWER, /* a later version of the format */
	RECORD_BAD,
};

/* What one line held. It is lent until the next line, and points into the line's text. */
struct record {
	enum record_status status;
	const char *problem; /* what is wrong, or the unknown name */
	struct json *json;   /* the line itself, with RECORD_UNKNOWN_TYPE */
	size_t unknown_fields;
	const char *unknown_field; /* the first of them */
	bool past;                 /* history of an earlier run: see session_past_event() */
	uint64_t loaded;
	size_t event_count; /* 0 for a blank line or a stack; 2 for an entry with its return */
	struct event events[2];
};

struct record_decoder;

struct record_decoder *record_decoder_new(const struct api *api);
void record_decoder_free(struct record_decoder *decoder);
/* Overwrites `line`, which has a terminator at `length`. */
const struct record *record_decode(struct record_decoder *decoder, char *line, size_t length);
/*
 * Sends the events of any number of whole lines, which are left as they are. Returns how many
 * lines were bad.
 */
size_t record_decode_text(struct record_decoder *decoder, const char *text, size_t length,
			  const struct event_sink *sink);

/* A finding as a line of JSON (docs/formats.md), and back. */
#pragma once

#include "event/finding.h"
#include "record/json_read.h"
#include "record/json_write.h"

/* What --on-fault stop did about a finding. */
enum finding_stop {
	FINDING_NOT_STOPPED,
	FINDING_STOPPED_BEFORE_CALL,
	FINDING_STOPPED_AFTER_CALL,
};

/* Appends one line, with its newline. */
void finding_to_json(struct buffer *out, const struct finding *finding);
/* The same but for the end: the caller may add fields, and then calls json_end_line(). */
void finding_begin_json(struct buffer *out, const struct finding *finding);
/* Appends an array of steps in the form of a finding's `history`. */
void steps_to_json(struct buffer *out, const char *key, const struct step_list *steps);
/* Appends the field `fault`: see finding_fault(). */
void fault_to_json(struct buffer *out, uint64_t fault);

/*
 * Each returns a finding with its own strings and stacks, to be given to finding_free(); or NULL
 * if the input is not a well-formed finding of a known kind.
 */
struct finding *finding_parse(const char *text, size_t length);
struct finding *finding_from_json(struct json *line);
/* For a line of another type that has some of the same fields: `kind` is not read. */
struct finding *finding_parts_from_json(struct json *line);
struct finding *finding_copy(const struct finding *finding);
void finding_free(struct finding *finding);

/* The fields that belong to each type of record: the inverse of encode.h. */
#pragma once

#include "record/fields.h"

/*
 * Fills the payload of an event of `event->type`, but not its stack. For a call, the caller has
 * set the function.
 */
void payload_from_json(struct json_parser *parser, struct json *line, struct event *event);

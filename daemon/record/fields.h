/*
 * Groups of JSON fields that recordings and findings share, each with its writer and its reader.
 * A reader's strings point into the parsed line, and its errors go to the parser.
 */
#pragma once

#include "event/event.h"
#include "record/json_read.h"
#include "record/json_write.h"

/* A longer name in a frame is cut, so that no stack outgrows a line. */
#define FRAME_NAME_LIMIT 1024

/* `comm`, `rank`, `job`, `container`, `uid` and `privileged` */
void identity_to_json(struct buffer *out, const struct process_event *process);
void identity_from_json(struct json_parser *parser, struct json *object,
			struct process_event *process);

void frames_to_json(struct buffer *out, const char *key, struct stack *stack);
/* A new stack, which the caller drops; NULL if there are no frames. */
struct stack *frames_from_json(struct json_parser *parser, struct json *array, bool truncated);

/* `stack` as an array, and `stack_truncated` */
void stack_to_json(struct buffer *out, struct stack *stack);
struct stack *stack_from_json(struct json_parser *parser, struct json *object);

void mapping_to_json(struct buffer *out, const struct mapping_event *mapping);
void mapping_from_json(struct json_parser *parser, struct json *object,
		       struct mapping_event *mapping);

/* All but the stack. */
void crash_to_json(struct buffer *out, const struct crash_event *crash);
void crash_from_json(struct json_parser *parser, struct json *object, struct crash_event *crash);

/* The index in `names` of a string, or `absent` for NULL. */
int choice_from_json(struct json_parser *parser, const struct json *value, const char *const *names,
		     size_t count, int absent);

/* "SIGSEGV", or NULL for a signal that does not end a process with a core dump or at once. */
const char *fatal_signal_name(int signal);

#define EVENT_TYPE_COUNT        (EVENT_MAPPING + 1)
#define CHECKPOINT_ACTION_COUNT (CHECKPOINT_UNLOCK + 1)
extern const char *const record_type_names[EVENT_TYPE_COUNT];
extern const char *const checkpoint_action_names[CHECKPOINT_ACTION_COUNT];

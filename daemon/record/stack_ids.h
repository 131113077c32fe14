/* Numbers the stacks of a recording, so that each is written once. Its memory is bounded. */
#pragma once

#include "event/stack.h"
#include "record/buffer.h"

/* After this many, the numbers start again. */
#define STACK_IDS_LIMIT 65536

struct stack_ids;

struct stack_ids *stack_ids_new(void);
void stack_ids_free(struct stack_ids *ids);
/* The stack's id, after a `stack` line in `out` if it is new. 0 for no stack. */
uint32_t stack_ids_define(struct stack_ids *ids, struct stack *stack, struct buffer *out);

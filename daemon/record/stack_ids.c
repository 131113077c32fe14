#include "record/stack_ids.h"

#include "record/fields.h"
#include "record/hash.h"

#include <stdlib.h>

#define RECENT_SLOTS  1024
#define CONTENT_SLOTS (2 * STACK_IDS_LIMIT)

struct slot {
	uint64_t key;
	uint32_t id; /* 0 if the slot is free */
};

struct stack_ids {
	uint32_t count;
	struct slot by_serial[RECENT_SLOTS]; /* spares hashing the frames of a stack just seen */
	struct slot by_content[CONTENT_SLOTS];
};

struct stack_ids *stack_ids_new(void)
{
	return must_calloc(1, sizeof(struct stack_ids));
}

void stack_ids_free(struct stack_ids *ids)
{
	free(ids);
}

static uint64_t hash_stack(const struct stack *stack)
{
	uint64_t hash = hash_pair(stack->call_site, stack->truncated);

	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		hash = hash_number(hash_number(hash, frame->address), frame->offset);
		hash = hash_number(hash_number(hash, frame->line), frame->python);
		hash = hash_text(hash_text(hash, frame->module), frame->function);
		hash = hash_text(hash, frame->file);
	}
	return hash;
}

static void write_definition(struct buffer *out, uint32_t id, struct stack *stack)
{
	json_begin_line(out, "stack");
	json_put_int(out, "id", id);
	if (stack->call_site != stack_call_site(stack->frames, stack->frame_count))
		json_put_hex(out, "site", stack->call_site);
	json_put_flag(out, "truncated", stack->truncated);
	frames_to_json(out, "frames", stack);
	json_end_line(out);
}

uint32_t stack_ids_define(struct stack_ids *ids, struct stack *stack, struct buffer *out)
{
	const struct frame *frames;
	struct slot *recent, *slot;
	uint64_t hash;

	if (!stack)
		return 0;
	recent = &ids->by_serial[stack->serial % RECENT_SLOTS];
	if (recent->id && recent->key == stack->serial)
		return recent->id;
	if (stack_frames(stack, &frames) == 0)
		return 0;
	if (ids->count == STACK_IDS_LIMIT)
		memset(ids, 0, sizeof(*ids));
	hash = hash_stack(stack);
	slot = &ids->by_content[hash % CONTENT_SLOTS];
	while (slot->id && slot->key != hash)
		slot = &ids->by_content[(slot - ids->by_content + 1) % CONTENT_SLOTS];
	if (!slot->id) {
		*slot = (struct slot){ hash, ++ids->count };
		write_definition(out, slot->id, stack);
	}
	*recent = (struct slot){ stack->serial, slot->id };
	return slot->id;
}

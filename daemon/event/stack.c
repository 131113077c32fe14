#include "event/stack.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void stack_init(struct stack *stack, const struct stack_ops *ops)
{
	static atomic_uint_fast64_t last_serial;

	*stack = (struct stack){ .ops = ops, .references = 1, .serial = ++last_serial };
}

size_t stack_frames(struct stack *stack, const struct frame **frames)
{
	*frames = NULL;
	if (!stack)
		return 0;
	if (!stack->resolved && stack->ops->resolve)
		stack->ops->resolve(stack);
	stack->resolved = true;
	*frames = stack->frames;
	return stack->frame_count;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return (hash ^ value) * 0x100000001b3ULL;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
	while (text && *text)
		hash = mix(hash, (unsigned char)*text++);
	return hash;
}

static uint64_t mix_frame(uint64_t hash, const struct frame *frame)
{
	if (frame->address)
		return mix(hash, frame->address);
	return mix(mix_text(mix_text(hash, frame->file), frame->function), frame->line);
}

uint64_t stack_call_site(const struct frame *frames, size_t count)
{
	uint64_t site = count ? mix_frame(1, &frames[0]) : 0;

	for (size_t i = 1; i < count; i++)
		if (frames[i].python)
			return mix_frame(site, &frames[i]);
	return site;
}

static size_t text_size(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static const char *append_text(char **end, const char *text)
{
	char *copy = *end;

	if (!text)
		return NULL;
	*end = stpcpy(copy, text) + 1;
	return copy;
}

static void destroy_copy(struct stack *stack)
{
	free(stack);
}

struct stack *stack_from_frames(const struct frame *frames, size_t count, bool truncated)
{
	static const struct stack_ops ops = { .destroy = destroy_copy };
	size_t size = sizeof(struct stack) + count * sizeof(*frames);
	struct stack *stack;
	char *strings;

	for (size_t i = 0; i < count; i++)
		size += text_size(frames[i].module) + text_size(frames[i].function) +
			text_size(frames[i].file);
	stack = must_calloc(1, size);
	stack_init(stack, &ops);
	stack->truncated = truncated;
	stack->call_site = stack_call_site(frames, count);
	stack->frames = (struct frame *)(stack + 1);
	stack->frame_count = count;
	strings = (char *)(stack->frames + count);
	for (size_t i = 0; i < count; i++) {
		stack->frames[i] = frames[i];
		stack->frames[i].module = append_text(&strings, frames[i].module);
		stack->frames[i].function = append_text(&strings, frames[i].function);
		stack->frames[i].file = append_text(&strings, frames[i].file);
	}
	return stack;
}

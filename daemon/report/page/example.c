#include "report/page/example.h"

#include "record/json_write.h"
#include "report/finding_json.h"

#include <stdlib.h>

struct clip {
	size_t steps;
	size_t frames;
};

void append_script_safe(struct buffer *out, const char *json, size_t length)
{
	const char *end = json + length;

	for (const char *bracket; (bracket = memchr(json, '<', end - json)); json = bracket + 1) {
		buffer_append(out, json, bracket - json);
		buffer_puts(out, "\\u003c");
	}
	buffer_append(out, json, end - json);
}

static char *to_json(const struct finding *finding, bool clipped)
{
	struct buffer line = { 0 }, safe = { 0 };
	char *json;

	finding_begin_json(&line, finding);
	json_put_flag(&line, "clipped", clipped);
	json_close(&line, '}');
	append_script_safe(&safe, line.data, line.length);
	json = must_strdup(buffer_text(&safe));
	buffer_free(&line);
	buffer_free(&safe);
	return json;
}

static struct stack *clip_stack(struct stack *stack, struct clip clip)
{
	const struct frame *frames;

	if (stack_frames(stack, &frames) <= clip.frames)
		return stack_hold(stack);
	return stack_from_frames(frames, clip.frames, true);
}

/* Keeps both ends: how a handle was made, and what happened to it last. */
static struct step_list clip_steps(struct step_list list, struct clip clip)
{
	size_t count = list.count < clip.steps ? list.count : clip.steps;
	struct step *steps = must_calloc(count, sizeof(*steps));

	for (size_t i = 0; i < count; i++) {
		steps[i] = list.steps[i < count / 2 ? i : list.count - count + i];
		steps[i].stack = clip_stack(steps[i].stack, clip);
	}
	return (struct step_list){ steps, count };
}

static void free_steps(struct step_list list)
{
	for (size_t i = 0; i < list.count; i++)
		stack_drop(list.steps[i].stack);
	free((void *)list.steps);
}

static char *clipped_json(const struct finding *whole, struct clip clip)
{
	struct finding finding = *whole;
	struct crash_detail crash = whole->crash ? *whole->crash : (struct crash_detail){ 0 };
	struct step_list *lists[] = { &finding.history, &crash.in_flight, &crash.recent,
				      &crash.failed, &crash.earlier };
	char *json;

	if (whole->crash)
		finding.crash = &crash;
	finding.stack = clip_stack(whole->stack, clip);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		*lists[i] = clip_steps(*lists[i], clip);
	json = to_json(&finding, true);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		free_steps(*lists[i]);
	stack_drop(finding.stack);
	return json;
}

char *example_json(const struct finding *finding)
{
	static const struct clip clips[] = { { 128, 32 }, { 32, 16 }, { 8, 8 }, { 2, 2 } };
	char *json = to_json(finding, false);

	for (size_t i = 0; i < ARRAY_SIZE(clips) && strlen(json) > EXAMPLE_LIMIT; i++) {
		free(json);
		json = clipped_json(finding, clips[i]);
	}
	return json;
}

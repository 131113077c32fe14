#include "tests/unit/check_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void keep_finding(void *context, const struct finding *finding)
{
	struct rig *rig = context;
	size_t length = 0;

	rig->findings++;
	rig->last = *finding;
	snprintf(rig->message, sizeof(rig->message), "%s", finding->message);
	rig->history[0] = '\0';
	for (size_t i = 0; i < finding->history.count && length < sizeof(rig->history); i++)
		length += snprintf(rig->history + length, sizeof(rig->history) - length, "%s%s",
				   i ? "," : "", finding->history.steps[i].fn);
}

int rig_setup(void **state)
{
	struct rig *rig = must_calloc(1, sizeof(*rig));

	rig->api = api_load();
	rig->options =
		(struct checker_options){ .api = rig->api, .findings = { keep_finding, rig } };
	rig_reset(rig);
	*state = rig;
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	checker_free(rig->checker);
	api_free(rig->api);
	free(rig);
	return 0;
}

void rig_reset(struct rig *rig)
{
	checker_free(rig->checker);
	rig->checker = checker_new(&rig->options);
	rig->findings = 0;
	rig->message[0] = '\0';
}

static void pass_on(void *checker, const struct event *event)
{
	checker_event(checker, event);
}

void rig_carry_over(struct rig *rig, const int32_t *pids, size_t count)
{
	struct checker *next = checker_new(&rig->options);

	checker_export(rig->checker, RIG_HOST, pids, count, &(struct event_sink){ pass_on, next });
	checker_free(rig->checker);
	rig->checker = next;
}

void rig_event(struct rig *rig, struct event event)
{
	event.host = RIG_HOST;
	event.time = rig->time += NS_PER_US;
	checker_event(rig->checker, &event);
}

void rig_start(struct rig *rig, int32_t pid, bool complete)
{
	rig_event(rig, (struct event){ EVENT_PROCESS, pid, .process = { .complete = complete } });
}

void rig_send(struct rig *rig, enum event_type type, int32_t pid, int32_t tid, const char *fn,
	      const struct rig_arg *args, const int64_t *ret)
{
	const struct api_function *function = api_find(rig->api, fn);
	struct event event = { type, pid, tid,
			       .call = { function, .has_ret = ret, .ret = ret ? *ret : 0 } };
	uint8_t block[64] = { 0 };

	assert_non_null(function);
	for (; args->name; args++) {
		int index = api_arg_index(function, args->name);

		if (index < 0 || (!ret && function->args[index].flags & ARG_OUTPUT))
			continue;
		event.call.known |= 1U << index;
		if (function->args[index].flags & ARG_BLOCK) {
			memcpy(block, &args->value, sizeof(args->value));
			event.call.blocks[0] = (struct block){ block, sizeof(block) };
		} else {
			event.call.args[index] = args->value;
		}
	}
	rig_event(rig, event);
}

void rig_call(struct rig *rig, int32_t pid, const char *fn, const struct rig_arg *args, int64_t ret)
{
	rig_send(rig, EVENT_CALL, pid, pid, fn, args, &ret);
}

unsigned rig_pick(uint64_t *state, unsigned count)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 33) % count;
}

unsigned rig_seeds(unsigned usual)
{
	const char *wanted = getenv("SEEDS");

	return wanted ? strtoul(wanted, NULL, 10) : usual;
}

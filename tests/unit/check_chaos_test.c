/* Events in no sensible order, as a damaged recording has them, break nothing and leak nothing. */
#include "tests/unit/check_rig.h"

#include "api/effects.h"

#include <stdlib.h>
#include <string.h>

#define PIDS   3
#define EVENTS 3000

struct chaos {
	struct rig *rig;
	struct stack *stack;
	uint64_t random;
	const struct api_function *functions[24]; /* a few for each run, so that they meet */
};

static unsigned pick(struct chaos *chaos, unsigned count)
{
	return rig_pick(&chaos->random, count);
}

static uint64_t some_value(struct chaos *chaos)
{
	static const uint64_t values[] = { 0,      1,      2,      3,       8,
					   0x1000, 0x1000, 0x1800, 1 << 21, UINT64_MAX };

	return values[pick(chaos, ARRAY_SIZE(values))];
}

static void make_call(struct chaos *chaos, struct event *event)
{
	static const uint8_t bytes[] = { 1, 2 };
	struct call_event *call = &event->call;

	event->type = pick(chaos, 2) ? EVENT_CALL : EVENT_ENTER + pick(chaos, 2);
	*call = (struct call_event){
		.function = chaos->functions[pick(chaos, ARRAY_SIZE(chaos->functions))],
		.has_ret = event->type != EVENT_ENTER && pick(chaos, 8),
		.inner = pick(chaos, 16) == 0,
		.ret = pick(chaos, 4) ? 0 : (int64_t)some_value(chaos),
		.stack = event->type == EVENT_RETURN ? NULL : chaos->stack,
		.blocks = { { bytes, 1 + pick(chaos, 2) } },
	};
	for (int i = 0; i < call->function->arg_count; i++) {
		call->known |= (pick(chaos, 16) != 0) << i;
		call->args[i] = call->function->args[i].flags & ARG_BLOCK ? 0 : some_value(chaos);
	}
}

static void make_other(struct chaos *chaos, struct event *event)
{
	bool first = pick(chaos, 2), second = pick(chaos, 2);

	event->type = pick(chaos, EVENT_MAPPING + 1);
	if (event->type >= EVENT_CALL && event->type <= EVENT_RETURN)
		make_call(chaos, event);
	else if (event->type == EVENT_FORK)
		event->fork = (struct fork_event){ 1 + pick(chaos, PIDS), first };
	else if (event->type == EVENT_PROCESS || event->type == EVENT_EXEC)
		event->process = (struct process_event){ .complete = first, .comm = "chaos" };
	else if (event->type == EVENT_LIBRARY)
		event->library =
			(struct library_event){ pick(chaos, LIBRARY_COUNT), .version = "550",
						.base = pick(chaos, 3), .unloaded = first };
	else if (event->type == EVENT_CRASH)
		event->crash = (struct crash_event){ 11, .address_state = pick(chaos, 4),
						     .address = some_value(chaos),
						     .in_last_call = first, .stack = chaos->stack };
	else if (event->type == EVENT_CHECKPOINT)
		event->checkpoint = (struct checkpoint_event){ pick(chaos, 5), "toggle",    9,
							       first,          second,      true,
							       pick(chaos, 2), chaos->stack };
	else if (event->type == EVENT_RESTORE)
		event->restore =
			(struct restore_event){ RIG_HOST, pick(chaos, PIDS + 1), first, second };
	else if (event->type == EVENT_MAPPING)
		event->mapping =
			(struct mapping_event){ some_value(chaos), UINT64_MAX, .name = "x" };
}

static void check_handle(void *context, const struct live_handle *handle)
{
	(void)context;
	assert_true(handle->history.count > 0 && strlen(handle->history.steps[0].fn) > 0);
}

/* Mostly neighbours in the table that do something, since those share their types. */
static void choose_functions(struct chaos *chaos)
{
	const struct api *api = chaos->rig->api;
	size_t count = api_function_count(api), id = 0;

	for (size_t i = 0; i < ARRAY_SIZE(chaos->functions); i++) {
		id = i % 8 ? id : pick(chaos, count);
		do
			chaos->functions[i] = api_function_at(api, id++ % count);
		while (chaos->functions[i]->effects->verb == VERB_NONE && pick(chaos, 8));
	}
}

static void run(struct chaos *chaos)
{
	struct rig *rig = chaos->rig;
	struct checker_totals totals;

	choose_functions(chaos);
	for (int i = 0; i < EVENTS; i++) {
		struct event event = { .pid = 1 + pick(chaos, PIDS), .tid = pick(chaos, 3) };

		(pick(chaos, 12) ? make_call : make_other)(chaos, &event);
		rig_event(rig, event);
		if (pick(chaos, 500) == 0)
			rig_carry_over(rig, (int32_t[]){ 1, 2 }, 2);
		if (pick(chaos, 200) == 0)
			checker_list_handles(rig->checker, RIG_HOST, event.pid, check_handle, NULL);
	}
	checker_finish(rig->checker);
	checker_totals(rig->checker, &totals);
	assert_in_range(totals.live_handles[LIBRARY_CUDA], 0, EVENTS);
	assert_false(checker_wants_tick(rig->checker));
	rig_reset(rig);
	assert_int_equal(chaos->stack->references, 1);
}

static void any_events_leave_the_checker_whole(void **state)
{
	struct chaos chaos = { *state, .stack = stack_from_frames(
					       &(struct frame){ 1, .module = "x" }, 1, false) };

	chaos.rig->options.leaks = true;
	for (unsigned seed = 1; seed <= rig_seeds(200); seed++) {
		chaos.random = seed;
		run(&chaos);
	}
	stack_drop(chaos.stack);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(any_events_leave_the_checker_whole) };

	return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}

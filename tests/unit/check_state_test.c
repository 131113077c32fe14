/* What the checker lists, exports and tells the probes, and what it does at its limits. */
#include "tests/unit/check_rig.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define PID    100
#define PEER   200
#define MEMORY 0x7f0000000000

struct listing {
	size_t count;
	char text[512];
};

static void note(struct listing *listing, const char *first, const char *second)
{
	size_t length = strlen(listing->text);

	listing->count++;
	snprintf(listing->text + length, sizeof(listing->text) - length, "%s/%s;", first, second);
}

static void note_handle(void *listing, const struct live_handle *handle)
{
	note(listing, handle->type, handle->history.steps[handle->history.count - 1].fn);
}

static void note_call(void *listing, const struct step *call, bool return_unwatched)
{
	assert_int_not_equal(call->time, 0);
	note(listing, call->fn, return_unwatched ? "unwatched" : "waiting");
}

static void allocate(struct rig *rig, int32_t pid, uint64_t address)
{
	rig_call(rig, pid, "cuMemAlloc", RIG_ARGS({ "dptr", address }, { "bytesize", 4096 }), 0);
}

static void release(struct rig *rig, int32_t pid, uint64_t address, int64_t ret)
{
	rig_call(rig, pid, "cuMemFree", RIG_ARGS({ "dptr", address }), ret);
}

static void share(struct rig *rig)
{
	rig_start(rig, PID, true);
	rig_start(rig, PEER, true);
	allocate(rig, PEER, MEMORY);
	rig_call(rig, PEER, "cuIpcGetMemHandle", RIG_ARGS({ "pHandle", 7 }, { "dptr", MEMORY }), 0);
	rig_call(rig, PID, "cuIpcOpenMemHandle", RIG_ARGS({ "pdptr", 0x9000 }, { "handle", 7 }), 0);
}

static void a_failed_unmap_leaves_the_mapping_listed(void **state)
{
	struct rig *rig = *state;
	const struct rig_arg *range = RIG_ARGS({ "ptr", MEMORY }, { "size", 1 << 21 });
	struct listing listing = { 0 };

	rig_call(rig, PID, "cuMemMap", range, 0);
	rig_call(rig, PID, "cuMemUnmap", range, 1);
	rig_call(rig, PID, "cuMemMap", range, 1);
	assert_int_equal(checker_list_handles(rig->checker, RIG_HOST, PID, note_handle, &listing),
			 0);
	assert_string_equal(listing.text, "virtual memory mapping/cuMemUnmap;");
	assert_int_equal(rig->findings, 0);
	assert_int_equal(checker_list_handles(rig->checker, RIG_HOST, PEER, note_handle, &listing),
			 -ESRCH);
}

static void each_thread_has_its_call_in_flight(void **state)
{
	struct rig *rig = *state;
	const struct rig_arg *stream = RIG_ARGS({ "hStream", 0 });
	struct listing listing = { 0 };

	rig_send(rig, EVENT_ENTER, PID, 1, "cuStreamSynchronize", stream, NULL);
	rig_send(rig, EVENT_CALL, PID, 2, "cuLaunchKernel", stream, NULL);
	allocate(rig, PID, MEMORY);
	checker_list_calls(rig->checker, RIG_HOST, PID, note_call, &listing);
	assert_string_equal(listing.text, "cuStreamSynchronize/waiting;cuLaunchKernel/unwatched;");
}

static void totals_follow_the_handles(void **state)
{
	struct rig *rig = *state;
	struct checker_totals totals;

	allocate(rig, PID, MEMORY);
	allocate(rig, PID, MEMORY + 4096);
	release(rig, PID, MEMORY, 0);
	rig_call(rig, PEER, "cxil_map", RIG_ARGS({ "lni", 1 }, { "len", 512 }, { "md", 2 }), 0);
	checker_totals(rig->checker, &totals);
	assert_int_equal(totals.processes, 2);
	assert_int_equal(totals.live_handles[LIBRARY_CUDA], 1);
	assert_int_equal(totals.live_bytes[LIBRARY_CUDA], 4096);
	assert_int_equal(totals.live_handles[LIBRARY_CXI], 1);
	assert_int_equal(totals.pinned_bytes[LIBRARY_CXI], 512);
	rig_event(rig, (struct event){ .type = EVENT_EXIT, .pid = PID });
	checker_totals(rig->checker, &totals);
	assert_int_equal(totals.live_bytes[LIBRARY_CUDA], 0);
}

static void an_export_carries_the_peer_and_the_dead(void **state)
{
	struct rig *rig = *state;

	share(rig);
	allocate(rig, PID, MEMORY);
	release(rig, PID, MEMORY, 0);
	rig_carry_over(rig, (int32_t[]){ PID }, 1);
	assert_int_equal(rig->findings, 0);
	release(rig, PID, MEMORY, 1);
	assert_string_equal(rig->history, "cuMemAlloc,cuMemFree");
	rig_call(rig, PEER, "cuCheckpointProcessLock", RIG_ARGS({ "pid", PID }), 0);
	assert_int_equal(rig->last.kind, KIND_CHECKPOINT_BLOCKER);
	assert_non_null(strstr(rig->message, "shared with process 200"));
}

static void an_export_carries_the_cuda_state(void **state)
{
	struct rig *rig = *state;
	const struct rig_arg *target = RIG_ARGS({ "pid", PID });

	allocate(rig, PID, MEMORY);
	rig_call(rig, PEER, "cuCheckpointProcessLock", target, 0);
	rig_call(rig, PEER, "cuCheckpointProcessCheckpoint", target, 0);
	rig_event(rig, (struct event){ .type = EVENT_DUMP, .pid = PID });
	rig_carry_over(rig, (int32_t[]){ PID }, 1);
	rig_start(rig, PID, false);
	rig_event(rig, (struct event){ EVENT_RESTORE, PID,
				       .restore = { RIG_HOST, PID, .complete = true } });
	assert_int_equal(rig->findings, 0);
	rig_call(rig, PEER, "cuCheckpointProcessUnlock", target, 401);
	assert_non_null(strstr(rig->message, "was checkpointed"));
}

static void a_forgotten_exporter_is_not_dead(void **state)
{
	struct rig *rig = *state;

	share(rig);
	checker_forget(rig->checker, RIG_HOST, PEER);
	rig_call(rig, PID, "cuMemsetD8", RIG_ARGS({ "dstDevice", 0x9000 }), 0);
	assert_int_equal(rig->findings, 0);
}

static void note_suspect(void *listing, int32_t pid, uint64_t handle, uint64_t size, bool released)
{
	if (pid == PID && handle == 0x9000 && size == 4096)
		note(listing, "import", released ? "released" : "live");
}

static void the_probes_hear_of_an_exporters_death(void **state)
{
	struct rig *rig = *state;
	struct listing listing = { 0 };

	rig->options.suspect = note_suspect;
	rig->options.suspect_context = &listing;
	rig_reset(rig);
	share(rig);
	rig_event(rig, (struct event){ .type = EVENT_EXIT, .pid = PEER });
	assert_string_equal(listing.text, "import/live;import/released;");
}

static void check_overflow(const struct actor *process, size_t limit)
{
	check_expected(process->pid);
	assert_int_equal(limit, 100);
}

static void past_the_limit_the_largest_is_forgotten(void **state)
{
	struct rig *rig = *state;

	rig->options.handle_limit = 100;
	rig->options.overflow = check_overflow;
	rig_reset(rig);
	rig_start(rig, PID, true);
	allocate(rig, PEER, MEMORY);
	release(rig, PEER, MEMORY, 0);
	expect_value(check_overflow, process->pid, PID);
	for (uint64_t i = 0; i < 150; i++)
		allocate(rig, PID, MEMORY + i * 4096);
	release(rig, PID, MEMORY, 1);
	assert_int_equal(rig->findings, 0);
	release(rig, PEER, MEMORY, 1);
	assert_int_equal(rig->last.kind, KIND_DOUBLE_RELEASE);
}

static void the_oldest_dead_handle_goes_first(void **state)
{
	struct rig *rig = *state;

	rig_start(rig, PID, true);
	for (uint64_t i = 0; i <= CHECKER_DEAD_PER_PROCESS; i++) {
		allocate(rig, PID, MEMORY + i * 4096);
		release(rig, PID, MEMORY + i * 4096, 0);
	}
	release(rig, PID, MEMORY + 4096, 1);
	assert_int_equal(rig->last.kind, KIND_DOUBLE_RELEASE);
	release(rig, PID, MEMORY, 1);
	assert_non_null(strstr(rig->message, "too long ago"));
}

/* The last byte of a freed range is a fault and the next is not, at every size and alignment. */
static void ranges_are_found_to_the_byte(void **state)
{
	struct rig *rig = *state;

	for (uint64_t size = 1; size < 1ULL << 44; size = size * 3 / 2 + 1) {
		uint64_t base = MEMORY - size / 3;

		rig_reset(rig);
		rig_call(rig, PID, "cuMemAlloc", RIG_ARGS({ "dptr", base }, { "bytesize", size }),
			 0);
		release(rig, PID, base, 0);
		rig_call(rig, PID, "cuMemcpy",
			 RIG_ARGS({ "dst", base - 1 }, { "src", base + size }), 0);
		assert_int_equal(rig->findings, 0);
		rig_call(rig, PID, "cuMemcpy", RIG_ARGS({ "dst", base + size - 1 }), 0);
		assert_int_equal(rig->findings, 1);
	}
}

static void note_in_flight(void *listing, const struct finding *finding)
{
	for (size_t i = 0; finding->crash && i < finding->crash->in_flight.count; i++)
		note(listing, finding->crash->in_flight.steps[i].fn, finding->fn);
}

static void call_from(struct rig *rig, const char *fn, bool has_ret, const struct frame *caller)
{
	struct stack *stack = stack_from_frames(caller, 1, true);

	rig_event(rig, (struct event){ EVENT_CALL, PID, PID,
				       .call = { api_find(rig->api, fn), .has_ret = has_ret,
						 .stack = stack } });
	stack_drop(stack);
}

static void the_crash_stack_shows_which_calls_had_not_returned(void **state)
{
	static const struct frame frames[] = {
		{ 0x10, .module = "libc.so.6" },
		{ 0x20, .module = "libgdrapi.so.2" },
		{ 0x30, .module = "libfabric.so.1" },
		{ 0x40, .module = "solver" },
	};
	struct rig *rig = *state;
	struct listing listing = { 0 };

	rig->options.findings = (struct finding_sink){ note_in_flight, &listing };
	for (size_t first = 0; first <= 2; first += 2) {
		struct stack *stack = stack_from_frames(frames + first, 4 - first, false);

		rig_reset(rig);
		call_from(rig, "fi_write", false, &frames[3]);
		for (int i = 0; i < 10; i++)
			call_from(rig, "gdr_unpin_buffer", true, &frames[2]);
		rig_event(rig, (struct event){ EVENT_CRASH, PID, PID,
					       .crash = { SIGABRT, .stack = stack } });
		stack_drop(stack);
	}
	assert_string_equal(listing.text, "fi_write/gdr_unpin_buffer;"
					  "gdr_unpin_buffer/gdr_unpin_buffer;fi_write/fi_write;");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_failed_unmap_leaves_the_mapping_listed),
		TEST(each_thread_has_its_call_in_flight),
		TEST(totals_follow_the_handles),
		TEST(an_export_carries_the_peer_and_the_dead),
		TEST(an_export_carries_the_cuda_state),
		TEST(a_forgotten_exporter_is_not_dead),
		TEST(the_probes_hear_of_an_exporters_death),
		TEST(past_the_limit_the_largest_is_forgotten),
		TEST(the_oldest_dead_handle_goes_first),
		TEST(ranges_are_found_to_the_byte),
		TEST(the_crash_stack_shows_which_calls_had_not_returned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

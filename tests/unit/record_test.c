/* What the writer is given, the decoder gives back. */
#include "record/decoder.h"
#include "record/held_call.h"
#include "record/stack_ids.h"
#include "record/writer.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define NOW 1767607200000000300ULL

struct fixture {
	struct api *api;
	struct buffer text;
	struct record_writer *writer;
	struct record_decoder *decoder;
	size_t offset;
	const struct record *record;
	size_t next_event;
	struct stack *stack;
};

static int set_up(void **state)
{
	static const struct frame frames[] = {
		{ 0x55d0c0de1234, 0x1234, "solver", "teardown", "src/solver.c", 88, false },
		{ 0, 0, NULL, "step", "train.py", 7, true },
	};
	struct fixture *f = *state = must_calloc(1, sizeof(*f));

	f->api = api_load();
	f->writer = record_writer_to_buffer(&f->text);
	f->decoder = record_decoder_new(f->api);
	f->stack = stack_from_frames(frames, ARRAY_SIZE(frames), true);
	f->stack->call_site = 77;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	record_writer_close(f->writer);
	record_decoder_free(f->decoder);
	stack_drop(f->stack);
	buffer_free(&f->text);
	api_free(f->api);
	free(f);
	return 0;
}

static const struct event *read_next(struct fixture *f)
{
	while (!f->record || f->next_event == f->record->event_count) {
		char *line = f->text.data + f->offset;
		char *end = memchr(line, '\n', f->text.length - f->offset);

		assert_non_null(end);
		*end = '\0';
		f->offset += end + 1 - line;
		f->record = record_decode(f->decoder, line, end - line);
		f->next_event = 0;
		assert_int_equal(f->record->status, RECORD_OK);
		assert_int_equal(f->record->unknown_fields, 0);
	}
	return &f->record->events[f->next_event++];
}

static const struct event *round_trip(struct fixture *f, enum event_type type, struct event event)
{
	const struct event *back;

	event.type = type;
	event.host = "n1";
	event.pid = 100;
	event.tid = 143;
	event.time = NOW;
	record_write(f->writer, &event);
	record_writer_flush(f->writer);
	back = read_next(f);
	assert_int_equal(back->type, type);
	assert_string_equal(back->host, "n1");
	assert_true(back->pid == 100 && back->tid == 143 && back->time == NOW);
	return back;
}

#define BACK(type, member, ...)                                                                    \
	round_trip(*state, type, (struct event){ .member = { __VA_ARGS__ } })->member

static size_t count_of(struct fixture *f, const char *needle)
{
	size_t count = 0;

	for (const char *at = buffer_text(&f->text); (at = strstr(at, needle)) != NULL; at++)
		count++;
	return count;
}

static void assert_fixture_stack(struct stack *stack)
{
	const struct frame *frames;

	assert_int_equal(stack_frames(stack, &frames), 2);
	assert_true(stack->truncated && stack->call_site == 77);
	assert_true(frames[0].address == 0x55d0c0de1234 && frames[0].offset == 0x1234);
	assert_true(frames[0].line == 88 && !frames[0].python && frames[1].python);
	assert_string_equal(frames[0].module, "solver");
	assert_string_equal(frames[0].function, "teardown");
	assert_string_equal(frames[1].file, "train.py");
}

static void process_life(void **state)
{
	struct process_event process = BACK(EVENT_PROCESS, process, true, "a\"b", "42", "pod", true,
					    0, true, 4000000000U, true);
	struct fork_event child;

	assert_true(process.complete && process.has_rank && process.rank == 0);
	assert_true(process.has_uid && process.uid == 4000000000U && process.privileged);
	assert_string_equal(process.comm, "a\"b");
	assert_string_equal(process.job, "42");
	assert_string_equal(process.container, "pod");
	process = BACK(EVENT_EXEC, process, false);
	assert_false(process.complete || process.has_rank || process.has_uid || process.comm);
	assert_string_equal(BACK(EVENT_IDENTITY, process, .comm = "new").comm, "new");
	child = BACK(EVENT_FORK, fork, 99, true);
	assert_true(child.parent == 99 && child.complete);
	assert_int_equal(BACK(EVENT_EXIT, exit, .status = 3).status, 3);
	assert_int_equal(BACK(EVENT_EXIT, exit, .signal = 9).signal, 9);
	assert_string_equal(BACK(EVENT_THREAD, thread, "proxy").name, "proxy");
	round_trip(*state, EVENT_THREAD_EXIT, (struct event){ 0 });
	round_trip(*state, EVENT_TICK, (struct event){ 0 });
}

static void library_and_loss(void **state)
{
	struct library_event library = BACK(EVENT_LIBRARY, library, LIBRARY_CXI, "/l.so", "ab",
					    "1.2", 4096, true, true, true);
	struct loss_event loss;

	assert_true(library.library == LIBRARY_CXI && library.base == 4096);
	assert_true(library.provider && library.unloaded && library.incomplete);
	assert_string_equal(library.path, "/l.so");
	assert_string_equal(library.build_id, "ab");
	assert_string_equal(library.version, "1.2");
	loss = BACK(EVENT_LOSS, loss, UINT64_MAX, "full");
	assert_int_equal(loss.count, UINT64_MAX);
	assert_string_equal(loss.reason, "full");
}

static void crash(void **state)
{
	struct fixture *f = *state;
	struct crash_event back = BACK(EVENT_CRASH, crash, SIGSEGV, -6, ADDRESS_MAPPED, 0x1010,
				       { 0x1000, 0x2000, "r--p", "[heap]" }, true, true, f->stack);

	assert_true(back.signal == SIGSEGV && back.code == -6 && back.address == 0x1010);
	assert_true(back.address_state == ADDRESS_MAPPED && back.handled && back.in_last_call);
	assert_true(back.mapping.start == 0x1000 && back.mapping.end == 0x2000);
	assert_string_equal(back.mapping.permissions, "r--p");
	assert_string_equal(back.mapping.name, "[heap]");
	assert_fixture_stack(back.stack);
	for (enum address_state wanted = ADDRESS_NONE; wanted < ADDRESS_MAPPED; wanted++)
		assert_int_equal(BACK(EVENT_CRASH, crash, SIGBUS, 0, wanted).address_state, wanted);
}

static void checkpoint_cycle(void **state)
{
	struct fixture *f = *state;
	struct checkpoint_event checkpoint = BACK(EVENT_CHECKPOINT, checkpoint, CHECKPOINT_UNLOCK,
						  "fn", 7, true, true, true, 304, f->stack);
	struct restore_event restore;
	struct dump_event dump;

	assert_true(checkpoint.action == CHECKPOINT_UNLOCK && checkpoint.caller == 7);
	assert_true(checkpoint.by_criu && checkpoint.finished && checkpoint.has_ret);
	assert_int_equal(checkpoint.ret, 304);
	assert_string_equal(checkpoint.fn, "fn");
	assert_fixture_stack(checkpoint.stack);
	dump = BACK(EVENT_DUMP, dump, true, true);
	assert_true(dump.finished && dump.failed);
	restore = BACK(EVENT_RESTORE, restore, "n0", 5, true, true);
	assert_true(restore.old_pid == 5 && restore.replayed && restore.complete);
	assert_string_equal(restore.old_host, "n0");
	assert_int_equal(BACK(EVENT_MAPPING, mapping, 1, 2, "rw-s", NULL).end, 2);
}

static struct event call_of(const struct api_function *function, enum event_type type)
{
	static const uint8_t bytes[] = { 0, 1, 0xfe, 0xff, 0x10 };
	struct event event = { .type = type, .pid = 100, .tid = 143, .time = NOW };
	struct call_event *call = &event.call;
	size_t blocks = 0;

	call->function = function;
	call->known =
		type == EVENT_ENTER ? call_input_mask(function) : (1U << function->arg_count) - 1;
	call->has_ret = type != EVENT_ENTER;
	call->ret = call->has_ret ? -22 : 0;
	for (size_t i = 0; i < function->arg_count; i++) {
		call->args[i] = UINT64_MAX - i;
		if (function->args[i].flags & ARG_BLOCK) {
			call->blocks[blocks] = (struct block){ bytes, sizeof(bytes) - blocks };
			call->args[i] = blocks++;
		}
	}
	return event;
}

static void assert_same_call(const struct event *back, const struct event *sent)
{
	const struct api_function *function = sent->call.function;

	assert_true(back->type == sent->type && back->time == sent->time);
	assert_string_equal(back->call.function->name, function->name);
	assert_true(back->call.has_ret == sent->call.has_ret && back->call.ret == sent->call.ret);
	assert_int_equal(__builtin_popcount(back->call.known),
			 __builtin_popcount(sent->call.known));
	for (size_t i = 0; i < function->arg_count; i++) {
		int index = api_arg_index(back->call.function, function->args[i].name);
		const struct block *block;

		if (!(sent->call.known & 1U << i))
			continue;
		if (!(function->args[i].flags & ARG_BLOCK)) {
			assert_int_equal(back->call.args[index], sent->call.args[i]);
			continue;
		}
		block = &sent->call.blocks[sent->call.args[i]];
		assert_int_equal(back->call.blocks[back->call.args[index]].size, block->size);
		assert_memory_equal(back->call.blocks[back->call.args[index]].bytes, block->bytes,
				    block->size);
	}
}

static void every_function_is_one_line(void **state)
{
	struct fixture *f = *state;

	for (size_t id = 0; id < api_function_count(f->api); id++) {
		struct event entry = call_of(api_function_at(f->api, id), EVENT_ENTER);
		struct event end = call_of(entry.call.function, EVENT_RETURN);
		const struct event *back;

		entry.call.stack = f->stack;
		end.time += 350;
		record_write(f->writer, &entry);
		record_write(f->writer, &end);
		back = read_next(f);
		assert_int_equal(f->record->event_count, 2);
		assert_same_call(back, &entry);
		assert_fixture_stack(back->call.stack);
		assert_same_call(read_next(f), &end);
	}
}

static void entry_and_return_that_differ_stay_apart(void **state)
{
	struct fixture *f = *state;
	struct event entry = call_of(api_find(f->api, "gdr_unmap"), EVENT_ENTER);
	struct event ends[4];

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		ends[i] = call_of(entry.call.function, EVENT_RETURN);
	ends[0].tid++;
	ends[1].call.args[1]++;
	ends[2].call.known &= ~1U;
	ends[3].time--;
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		record_write(f->writer, &entry);
		record_write(f->writer, &ends[i]);
		assert_same_call(read_next(f), &entry);
		assert_int_equal(f->record->event_count, 1);
		assert_same_call(read_next(f), &ends[i]);
	}
}

static void entry_waits_for_one_tick(void **state)
{
	struct fixture *f = *state;
	struct event entry = call_of(api_find(f->api, "gdr_unmap"), EVENT_ENTER);

	record_write(f->writer, &entry);
	record_writer_tick(f->writer);
	assert_int_equal(f->text.length, 0);
	record_writer_tick(f->writer);
	assert_same_call(read_next(f), &entry);
}

static void write_call_from(struct fixture *f, uint64_t address)
{
	struct event call = call_of(api_find(f->api, "gdr_close"), EVENT_CALL);

	call.call.stack = stack_from_frames(&(struct frame){ .address = address }, 1, false);
	record_write(f->writer, &call);
	stack_drop(call.call.stack);
}

static void equal_stacks_are_written_once(void **state)
{
	for (int i = 0; i < 10; i++)
		write_call_from(*state, 1 + i % 2);
	assert_int_equal(count_of(*state, "\"type\":\"stack\""), 2);
}

static void stack_ids_are_used_again(void **state)
{
	struct fixture *f = *state;

	for (uint64_t i = 1; i <= STACK_IDS_LIMIT + 10; i++) {
		uint64_t addresses[] = { i, 1 };

		for (size_t j = 0; j < (i % 4096 > 8 ? 1 : ARRAY_SIZE(addresses)); j++) {
			write_call_from(f, addresses[j]);
			assert_int_equal(read_next(f)->call.stack->frames[0].address, addresses[j]);
		}
		f->text.length = f->offset = 0;
	}
}

static void inline_stacks_need_no_other_line(void **state)
{
	struct fixture *f = *state;

	record_writer_inline_stacks(f->writer);
	write_call_from(f, 5);
	assert_int_equal(count_of(f, "\n"), 1);
	assert_int_equal(read_next(f)->call.stack->frames[0].address, 5);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(process_life),
		TEST(library_and_loss),
		TEST(crash),
		TEST(checkpoint_cycle),
		TEST(every_function_is_one_line),
		TEST(entry_and_return_that_differ_stay_apart),
		TEST(entry_waits_for_one_tick),
		TEST(equal_stacks_are_written_once),
		TEST(stack_ids_are_used_again),
		TEST(inline_stacks_need_no_other_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

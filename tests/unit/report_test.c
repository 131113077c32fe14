/* A finding as text and as JSON, and which findings are repeats or the same fault. */
#include "report/ranks.h"
#include "report/repeats.h"
#include "report/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define AT(fraction) "\"time\":\"2026-01-05T10:00:00." fraction "Z\","
#define SOLVER       "\"host\":\"n1\",\"pid\":100,"

static const char double_unmap[] =
	"{\"v\":1,\"type\":\"finding\",\"kind\":\"double-unmap\"," AT("0521") SOLVER
	"\"tid\":100,\"comm\":\"solver\",\"rank\":3,\"job\":\"42\",\"fn\":\"gdr_unmap\","
	"\"handle\":\"0x7e1ad90\",\"message\":\"gdr_unmap on 0x7e1ad90\",\"hint\":\"release "
	"once.\","
	"\"stack\":[{\"address\":\"0x1010\",\"function\":\"teardown\",\"file\":\"/src/solver.c\","
	"\"line\":88},{\"address\":\"0x7f0020\",\"module\":\"libfabric.so.1\",\"offset\":\"0x20\"}]"
	","
	"\"history\":[{\"fn\":\"cuIpcGetMemHandle\",\"action\":\"exported\",\"detail\":\"64 KiB\","
	"\"host\":\"n2\",\"pid\":7,\"tid\":8,\"rank\":2},"
	"{\"fn\":\"gdr_unmap\",\"action\":\"unmapped\"," AT("05") SOLVER
	"\"tid\":143,\"thread\":\"proxy\",\"stack_truncated\":true,"
	"\"stack\":[{\"function\":\"proxy_loop\",\"file\":\"proxy.c\",\"line\":41}]}]}";

static const char crash[] =
	"{\"v\":1,\"type\":\"finding\",\"kind\":\"crash\",\"confidence\":\"likely\"," AT("5") SOLVER
	"\"comm\":\"a\\u001b[2J\\n\",\"message\":\"SIGSEGV\",\"crash\":{\"signal\":11,\"address\":"
	"\"0x8\","
	"\"in_flight\":[{\"fn\":\"cuMemPoolDestroy\",\"handle\":\"0x10\"," AT(
		"499") "\"tid\":1}],"
		       "\"recent\":[{\"fn\":\"a\",\"tid\":1,\"ret\":0},{\"fn\":\"b\",\"tid\":1},{"
		       "\"fn\":\"c\",\"tid\":2}],"
		       "\"failed\":[{\"fn\":\"gdr_unmap\",\"tid\":2,\"ret\":-22}],"
		       "\"earlier\":[{\"action\":\"double-unmap\",\"detail\":\"twice\"}]}}";

static struct finding *parse(const char *text)
{
	struct finding *finding = finding_parse(text, strlen(text));

	assert_non_null(finding);
	return finding;
}

/* Of a copy, so that a field that JSON loses shows here too. */
static void assert_text(const char *json, enum finding_stop stop, const char *expected)
{
	struct finding *original = parse(json), *copy = finding_copy(original);
	struct buffer text = { 0 };

	finding_free(original);
	text_finding_head(&text, copy, false);
	text_finding_body(&text, copy, stop, false);
	assert_string_equal(buffer_text(&text), expected);
	buffer_free(&text);
	finding_free(copy);
}

static void text_of_a_misuse(void **state)
{
	(void)state;
	assert_text(
		double_unmap, FINDING_STOPPED_BEFORE_CALL,
		"error: double-unmap: gdr_unmap on 0x7e1ad90\n"
		"  rank 3, solver[100] on n1, thread 100, job 42, at 2026-01-05 10:00:00.052 UTC\n"
		"    #0 teardown       solver.c:88\n"
		"    #1 0x7f0020       libfabric.so.1+0x20\n"
		"  unmapped by thread 143 (proxy) in gdr_unmap, 2.1 ms earlier\n"
		"    #0 proxy_loop     proxy.c:41\n"
		"    ...\n"
		"  exported by thread 8 of rank 2, process 7 on n2 in cuIpcGetMemHandle: 64 KiB\n"
		"  hint: release once.\n"
		"  stopped: process 100 is stopped before the faulty call runs. Debug it with: "
		"gdb -p 100 (or go on with: kill -CONT 100)\n");
}

static void text_of_a_crash(void **state)
{
	(void)state;
	assert_text(crash, FINDING_NOT_STOPPED,
		    "error: crash: SIGSEGV (likely)\n"
		    "  a\\x1b[2J\\x0a[100] on n1, at 2026-01-05 10:00:00.500 UTC\n"
		    "  calls in flight\n"
		    "    thread 1\n"
		    "      cuMemPoolDestroy on 0x10, 1.0 ms earlier\n"
		    "  last calls\n"
		    "    thread 1\n"
		    "      a returned 0\n"
		    "      b\n"
		    "    thread 2\n"
		    "      c\n"
		    "  failed calls\n"
		    "    thread 2\n"
		    "      gdr_unmap returned -22\n"
		    "  earlier findings\n"
		    "    double-unmap: twice\n");
}

static void other_lines_are_no_findings(void **state)
{
	static const char *const lines[] = {
		"{\"v\":1,\"type\":\"summary\",\"kind\":\"leak\"}",
		"{\"v\":2,\"type\":\"finding\",\"kind\":\"leak\"}",
		"{\"v\":1,\"type\":\"finding\",\"kind\":\"novel\"}",
		"{\"v\":1,\"type\":\"finding\",\"kind\":\"leak\",\"history\":[1]}",
		"{\"v\":1,\"type\":\"finding\",\"kind\":\"leak\"",
		"",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_null(finding_parse(lines[i], strlen(lines[i])));
}

static void repeats_are_of_one_process_kind_handle_and_site(void **state)
{
	struct finding *first = parse(double_unmap), *others[5];
	struct repeats *repeats = repeats_new();

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		others[i] = finding_copy(first);
	others[0]->actor.pid++;
	others[1]->actor.host = "n2";
	others[2]->kind = KIND_USE_AFTER_UNPIN;
	others[3]->handle++;
	others[4]->stack->call_site++;
	assert_true(repeats_admit(repeats, first));
	first->actor.tid++;
	assert_false(repeats_admit(repeats, first));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_true(repeats_admit(repeats, others[i]));
	repeats_event(repeats, &(struct event){ .type = EVENT_PROCESS, .host = "n1", .pid = 100 });
	assert_true(repeats_admit(repeats, first));
	assert_false(repeats_admit(repeats, others[0]));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		finding_free(others[i]);
	repeats_free(repeats);
	finding_free(first);
}

static void ranks_gather_in_any_order(void **state)
{
	static const int32_t ranks[] = { 7, 2, 0, 3, 1, 2, 9, 10 };
	struct finding *finding = parse(double_unmap);
	struct rank_groups *groups = rank_groups_new();
	const struct rank_group *group = NULL;
	struct buffer text = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		finding->actor.process.rank = ranks[i];
		finding->handle += 16;
		finding->stack->frames[1].address += 4096;
		group = rank_groups_add(groups, finding);
	}
	rank_group_describe(&text, group);
	assert_string_equal(buffer_text(&text), "0-3,7,9-10");
	finding->actor.process.job = "43";
	assert_int_equal(rank_groups_add(groups, finding)->rank_count, 1);
	finding->actor.process.job = "42";
	finding->stack->frames[1].offset++;
	assert_int_equal(rank_groups_add(groups, finding)->rank_count, 1);
	buffer_free(&text);
	rank_groups_free(groups);
	finding_free(finding);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_of_a_misuse),
		cmocka_unit_test(text_of_a_crash),
		cmocka_unit_test(other_lines_are_no_findings),
		cmocka_unit_test(repeats_are_of_one_process_kind_handle_and_site),
		cmocka_unit_test(ranks_gather_in_any_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

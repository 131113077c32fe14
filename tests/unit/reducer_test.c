/* How much leaves a node, and which addresses are the same. */
#include "check/cluster/names.h"
#include "check/cluster/reducer.h"
#include "record/buffer.h"
#include "record/decoder.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define START 1767607200000000000ULL

struct node {
	struct api *api;
	struct record_decoder *decoder;
	struct reducer *reducer;
	uint64_t now;
	size_t counts[FACT_TYPE_COUNT];
	uint64_t last_transfer;
};

static void count(void *context, const struct fact *fact)
{
	struct node *node = context;

	node->counts[fact->type]++;
	if (fact->type == FACT_TRANSFER)
		node->last_transfer = fact->time;
}

static void reduce(void *context, const struct event *event)
{
	reducer_event(((struct node *)context)->reducer, event);
}

static void record(struct node *node, const char *type, const char *fn, const char *args)
{
	char *line = must_format("{\"v\":1,\"type\":\"%s\",\"pid\":1,\"tid\":1,\"time\":%" PRIu64
				 ",\"fn\":\"%s\",\"args\":{%s}}\n",
				 type, node->now, fn, args);

	assert_int_equal(record_decode_text(node->decoder, line, strlen(line),
					    &(struct event_sink){ reduce, node }),
			 0);
	free(line);
}

static void idle(struct node *node, int seconds)
{
	for (int step = 0; step < seconds * 20; step++) {
		node->now += 50 * NS_PER_MS;
		reducer_event(node->reducer,
			      &(struct event){ .type = EVENT_TICK, .time = node->now });
	}
}

static int set_up(void **state)
{
	struct node *node = must_calloc(1, sizeof(*node));

	node->api = api_load();
	node->now = START;
	node->decoder = record_decoder_new(node->api);
	node->reducer = reducer_new(&(struct reducer_options){
		.api = node->api, .facts = { count, node }, .remote = true });
	record(node, "call", "fi_av_open", "\"av\":2,\"type\":2");
	record(node, "call", "fi_endpoint", "\"domain\":1,\"ep\":3");
	record(node, "call", "fi_ep_bind", "\"ep\":3,\"bfid\":2");
	record(node, "call", "fi_getname", "\"fid\":3,\"addr\":\"0102030405060708\"");
	record(node, "call", "fi_av_insert", "\"av\":2,\"count\":1,\"addr\":\"1112131415161718\"");
	*state = node;
	return 0;
}

static int tear_down(void **state)
{
	struct node *node = *state;

	reducer_free(node->reducer);
	record_decoder_free(node->decoder);
	api_free(node->api);
	free(node);
	return 0;
}

static void write_with(struct node *node, int key)
{
	char *args = must_format("\"ep\":3,\"dest_addr\":0,\"key\":%d", key);

	record(node, "call", "fi_write", args);
	free(args);
}

static void a_hot_loop_sends_a_few_transfers_and_its_last(void **state)
{
	struct node *node = *state;
	uint64_t last;

	for (int i = 0; i < 10000; i++) {
		node->now += 100 * NS_PER_US;
		write_with(node, 1);
	}
	last = node->now;
	idle(node, 1);
	assert_in_range(node->counts[FACT_TRANSFER], 5, 7);
	assert_int_equal(node->last_transfer, last);
}

static void many_keys_wait_their_turn_and_none_is_lost(void **state)
{
	struct node *node = *state;

	for (int key = 0; key < 3000; key++)
		write_with(node, key);
	assert_in_range(node->counts[FACT_TRANSFER], 1000, 1001);
	idle(node, 11);
	assert_int_equal(node->counts[FACT_TRANSFER], 3000);
	assert_int_equal(reducer_skipped(node->reducer), 0);
}

static void transfers_past_the_limit_are_counted(void **state)
{
	struct node *node = *state;

	for (int key = 0; key < 2 * REDUCER_MAX_ROUTES; key++)
		write_with(node, key);
	reducer_flush(node->reducer);
	assert_true(reducer_skipped(node->reducer) > 0);
	assert_int_equal(node->counts[FACT_TRANSFER] + reducer_skipped(node->reducer),
			 2 * REDUCER_MAX_ROUTES);
}

static void what_is_not_shared_stays_on_the_node(void **state)
{
	struct node *node = *state;

	record(node, "call", "fi_mr_reg", "\"domain\":1,\"mr\":9,\"key\":1,\"access\":2048");
	record(node, "call", "fi_close", "\"fid\":9");
	record(node, "call", "cuMemCreate", "\"handle\":7,\"size\":4096");
	record(node, "call", "cuMemRelease", "\"handle\":7");
	for (int type = 0; type < FACT_TYPE_COUNT; type++)
		assert_int_equal(node->counts[type], type == FACT_NAMED);
}

static void a_name_is_repeated_every_five_minutes(void **state)
{
	struct node *node = *state;

	idle(node, 601);
	assert_int_equal(node->counts[FACT_NAMED], 3);
}

static uint64_t id_of(const char *bytes, uint32_t size, size_t usual_size, const char *host)
{
	return endpoint_name_read((struct block){ (const uint8_t *)bytes, size }, usual_size, host)
		.id;
}

static void an_address_is_the_same_whatever_follows_it(void **state)
{
	static const char padded[] = "\2\0\x9c\x40\x0a\0\0\1garbage!more";
	static const char clean[16] = "\2\0\x9c\x40\x0a\0\0\1";
	static const char shared_memory[] = "fi_shm://12:0:0\0rest";

	(void)state;
	assert_int_equal(id_of(padded, 20, 0, "n1"), id_of(clean, 16, 16, "n2"));
	assert_int_equal(id_of(shared_memory, 20, 17, "n1"), id_of(shared_memory, 16, 16, "n1"));
	assert_int_not_equal(id_of(shared_memory, 16, 16, "n1"),
			     id_of(shared_memory, 16, 16, "n2"));
	assert_int_equal(id_of("\1\2\3\4rest", 8, 4, "n1"), id_of("\1\2\3\4", 4, 4, "n2"));
	assert_int_equal(id_of("\1\2", 2, 4, "n1"), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_hot_loop_sends_a_few_transfers_and_its_last),
		TEST(many_keys_wait_their_turn_and_none_is_lost),
		TEST(transfers_past_the_limit_are_counted),
		TEST(what_is_not_shared_stays_on_the_node),
		TEST(a_name_is_repeated_every_five_minutes),
		cmocka_unit_test(an_address_is_the_same_whatever_follows_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

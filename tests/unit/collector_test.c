/* Messages from simulated nodes, whose clocks differ, through the collector. */
#include "check/cluster/cluster.h"
#include "check/cluster/correlator.h"
#include "serve/cluster/collector.h"
#include "serve/cluster/message.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define START        1767607200000000000ULL
#define ONE_WAY_NS   (200 * NS_PER_US)
#define TARGET_NAME  0xabc
#define FIVE_SECONDS ((int64_t)(5 * NS_PER_SECOND))

struct node {
	int64_t skew;
	struct message_writer writer;
	struct message_title title;
	uint64_t last_sent;
	uint64_t last_acknowledged;
};

struct world {
	struct api *api;
	struct collector *collector;
	uint64_t now;
	struct node writer;
	struct node target;
	size_t findings;
	bool likely;
	bool warning;
	uint64_t id;
	size_t wakes;
	struct buffer said;
	struct buffer message;
};

static void found(void *context, const struct finding *finding, uint64_t id)
{
	struct world *world = context;

	world->findings++;
	world->likely = finding->likely;
	world->warning = finding->warning;
	world->id = id;
}

static void missed(void *context, const struct event *loss, uint64_t id)
{
	(void)id;
	buffer_printf(&((struct world *)context)->said, "%s\n", loss->loss.reason);
}

static void wake(void *context, const char *host, unsigned partition)
{
	(void)host;
	(void)partition;
	((struct world *)context)->wakes++;
}

static int set_up(void **state)
{
	struct world *world = must_calloc(1, sizeof(*world));

	world->api = api_load();
	world->now = START;
	world->writer.title = (struct message_title){ .host = "n1", .run = 1 };
	world->target.title = (struct message_title){ .host = "n2", .run = 1 };
	world->collector = collector_new(&(struct collector_options){
		world->api, CLUSTER_DEFAULT_SKEW_NS, found, missed, wake, world });
	*state = world;
	return 0;
}

static int tear_down(void **state)
{
	struct world *world = *state;

	collector_free(world->collector);
	api_free(world->api);
	buffer_free(&world->writer.writer.body);
	buffer_free(&world->target.writer.body);
	buffer_free(&world->said);
	buffer_free(&world->message);
	free(world);
	return 0;
}

static void happen(struct world *world, struct node *node, enum fact_type type)
{
	struct fact fact = { .type = type,
			     .time = world->now + node->skew,
			     .born = 1,
			     .actor = { .pid = 100, .process.complete = true },
			     .function = api_find(world->api, "fi_write"),
			     .id = TARGET_NAME,
			     .key = 1,
			     .since = type == FACT_NAMED ? world->now + node->skew : 0 };

	message_add_fact(&node->writer, &fact);
}

static void deliver(struct world *world, struct node *node)
{
	struct delivery *delivery = must_calloc(1, sizeof(*delivery) + world->message.length + 1);

	*delivery = (struct delivery){ .stored = world->now + ONE_WAY_NS,
				       .sent = world->now + node->skew,
				       .last_sent = node->last_sent,
				       .last_acknowledged = node->last_acknowledged,
				       .size = world->message.length };
	memcpy(delivery->bytes, world->message.data, world->message.length);
	world->now += 2 * ONE_WAY_NS;
	node->last_sent = delivery->sent;
	node->last_acknowledged = world->now + node->skew;
	collector_deliver(world->collector, delivery, world->now);
	free(delivery);
}

static void compose(struct world *world, struct node *node)
{
	node->title.number++;
	node->title.heard = world->now + node->skew;
	message_finish(&node->writer, &node->title, &world->message);
}

static void send_message(struct world *world, struct node *node)
{
	compose(world, node);
	deliver(world, node);
}

static void keep_talking(struct world *world)
{
	for (int round = 0; round < 4; round++) {
		world->now += 100 * NS_PER_MS;
		send_message(world, &world->writer);
		send_message(world, &world->target);
	}
}

static void share(struct world *world)
{
	happen(world, &world->target, FACT_NAMED);
	happen(world, &world->target, FACT_OPENED);
	world->now += NS_PER_MS;
}

/* A negative gap puts the write first. */
static void close_and_write(struct world *world, int64_t gap)
{
	happen(world, gap < 0 ? &world->writer : &world->target,
	       gap < 0 ? FACT_TRANSFER : FACT_CLOSED);
	world->now += llabs(gap);
	happen(world, gap < 0 ? &world->target : &world->writer,
	       gap < 0 ? FACT_CLOSED : FACT_TRANSFER);
}

static void expect(int64_t skew, int64_t gap, size_t findings, bool likely, bool warning)
{
	struct world *world;

	set_up((void **)&world);
	world->writer.skew = skew;
	share(world);
	close_and_write(world, gap);
	keep_talking(world);
	assert_int_equal(world->findings, findings);
	assert_int_equal(world->likely, likely);
	assert_int_equal(world->warning, warning);
	assert_int_equal(world->said.length, 0);
	tear_down((void **)&world);
}

static void measured_clocks_decide_whatever_the_skew(void **state)
{
	static const int64_t skews[] = { 0, 2000000, FIVE_SECONDS, -FIVE_SECONDS,
					 720 * FIVE_SECONDS };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(skews); i++) {
		expect(skews[i], 2 * NS_PER_MS, 1, false, false);
		expect(skews[i], -1000, 0, false, false);
	}
}

static void a_gap_within_the_measurement_is_a_likely_warning(void **state)
{
	(void)state;
	expect(0, 100 * NS_PER_US, 1, true, true);
	expect(0, 10 * NS_PER_US, 0, false, false);
	expect(FIVE_SECONDS, 100 * NS_PER_US, 0, false, false);
}

static void a_reopening_that_arrives_late_is_waited_for(void **state)
{
	struct world *world = *state;

	share(world);
	happen(world, &world->target, FACT_CLOSED);
	keep_talking(world);
	happen(world, &world->target, FACT_OPENED);
	world->now += 10 * NS_PER_MS;
	happen(world, &world->writer, FACT_TRANSFER);
	for (int round = 0; round < 10; round++) {
		world->now += NS_PER_SECOND;
		send_message(world, &world->writer);
	}
	assert_true(world->wakes > 0);
	keep_talking(world);
	assert_int_equal(world->findings, 0);
}

static void a_target_that_is_heard_late_still_gives_the_finding(void **state)
{
	struct world *world = *state;

	share(world);
	close_and_write(world, NS_PER_SECOND);
	send_message(world, &world->writer);
	world->now += 60 * NS_PER_SECOND;
	keep_talking(world);
	assert_int_equal(world->findings, 1);
}

static void a_clock_that_jumps_gives_no_finding(void **state)
{
	struct world *world = *state;

	share(world);
	keep_talking(world);
	world->writer.skew = FIVE_SECONDS;
	close_and_write(world, -1000);
	keep_talking(world);
	assert_int_equal(world->findings, 0);
	world->now += 20 * NS_PER_SECOND;
	happen(world, &world->writer, FACT_TRANSFER);
	keep_talking(world);
	assert_int_equal(world->findings, 1);
}

static void a_missing_message_is_said_and_gives_no_finding(void **state)
{
	struct world *world = *state;

	share(world);
	happen(world, &world->target, FACT_CLOSED);
	keep_talking(world);
	happen(world, &world->target, FACT_OPENED);
	compose(world, &world->target);
	world->now += NS_PER_SECOND;
	happen(world, &world->writer, FACT_TRANSFER);
	keep_talking(world);
	assert_int_equal(world->findings, 0);
	assert_non_null(strstr(buffer_text(&world->said), "1 of its messages never came"));
	happen(world, &world->target, FACT_OPENED);
	close_and_write(world, NS_PER_SECOND);
	keep_talking(world);
	assert_int_equal(world->findings, 1);
}

static void a_finding_that_is_sent_twice_comes_once(void **state)
{
	struct world *world = *state;

	message_add_finding(&world->writer.writer,
			    &(struct finding){ .kind = KIND_LEAK, .message = "m", .actor.pid = 1 });
	send_message(world, &world->writer);
	deliver(world, &world->writer);
	assert_int_equal(world->findings, 1);
}

static void the_same_messages_give_the_same_id(void **state)
{
	struct world *worlds[2] = { *state };

	set_up((void **)&worlds[1]);
	for (int i = 0; i < 2; i++) {
		share(worlds[i]);
		close_and_write(worlds[i], NS_PER_SECOND);
		keep_talking(worlds[i]);
	}
	assert_true(worlds[0]->id && worlds[0]->id == worlds[1]->id);
	tear_down((void **)&worlds[1]);
}

static void a_silent_node_is_said_once_unless_the_server_was_away(void **state)
{
	struct world *world = *state;
	uint64_t later = world->now + 2 * COLLECTOR_SILENCE_NS;

	send_message(world, &world->target);
	collector_tick(world->collector, later, false);
	collector_tick(world->collector, later + NS_PER_SECOND, true);
	assert_int_equal(world->said.length, 0);
	collector_tick(world->collector, later + COLLECTOR_SILENCE_NS, true);
	collector_tick(world->collector, later + 2 * COLLECTOR_SILENCE_NS, true);
	assert_string_equal(buffer_text(&world->said),
			    "its daemon has been silent for 30 s while a job runs there\n");
}

static void a_message_that_cannot_be_read_is_said(void **state)
{
	static const char *const cases[][2] = {
		{ "{\"v\":2,\"type\":\"message\"}\n", "newer release" },
		{ "{\"v\":1,\"type\":\"mess", "cut off" },
		{ "{\"v\":1,\"type\":\"opened\"}\n", "host and number" },
	};
	struct world *world = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		world->message.length = world->said.length = 0;
		buffer_puts(&world->message, cases[i][0]);
		deliver(world, &world->writer);
		assert_non_null(strstr(buffer_text(&world->said), cases[i][1]));
	}
}

static void memory_stays_within_the_limit(void **state)
{
	struct world *world = *state;
	struct correlator *correlator = correlator_new(
		&(struct correlator_options){ .found = found, .context = world, .limit = 100 });
	struct correlator_totals totals;

	for (uint64_t i = 1; i <= 10000; i++) {
		struct fact fact = { .type = i % FACT_TYPE_COUNT,
				     .time = START + i,
				     .actor = { .host = "n1", .pid = i % 1009 },
				     .function = api_find(world->api, "fi_write"),
				     .id = i,
				     .key = i };

		correlator_fact(correlator, &fact);
		correlator_totals(correlator, &totals);
		assert_true(totals.remembered <= 101 && totals.waiting <= 100);
	}
	assert_true(totals.unchecked > 0 && totals.forgotten > 0);
	assert_int_equal(world->findings, 0);
	correlator_free(correlator);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(measured_clocks_decide_whatever_the_skew),
		cmocka_unit_test(a_gap_within_the_measurement_is_a_likely_warning),
		TEST(a_reopening_that_arrives_late_is_waited_for),
		TEST(a_target_that_is_heard_late_still_gives_the_finding),
		TEST(a_clock_that_jumps_gives_no_finding),
		TEST(a_missing_message_is_said_and_gives_no_finding),
		TEST(a_finding_that_is_sent_twice_comes_once),
		TEST(the_same_messages_give_the_same_id),
		TEST(a_silent_node_is_said_once_unless_the_server_was_away),
		TEST(a_message_that_cannot_be_read_is_said),
		TEST(memory_stays_within_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

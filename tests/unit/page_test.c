/* The bounded stores behind the page: the series, and the daemon's board of findings. */
#include "serve/http/board.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define FINDING                                                                                    \
	"{\"v\":1,\"type\":\"finding\",\"kind\":\"leak\",\"severity\":\"warning\",\"pid\":1,"      \
	"\"message\":\"%*s\"}\n"

static void add_sample(struct series *series, uint64_t time, uint64_t handles)
{
	series_add(series, time, series->samples + 1,
		   &(struct checker_totals){ .live_handles[LIBRARY_CXI] = handles });
}

static void series_keeps_a_spike_and_both_ends(void **state)
{
	struct series *series = must_calloc(1, sizeof(*series));
	const struct series_point *last;
	size_t spikes = 0;

	(void)state;
	for (uint64_t i = 1; i <= 100000; i++)
		add_sample(series, i * NS_PER_MS, i == 777 ? 5000 : 3);
	assert_in_range(series->count, SERIES_POINTS / 3, SERIES_POINTS);
	for (size_t i = 0; i < series->count; i++)
		spikes += series->points[i].peak[GAUGE_HANDLES][LIBRARY_CXI] == 5000;
	last = &series->points[series->count - 1];
	assert_int_equal(spikes, 1);
	assert_int_equal(series->points[0].first, NS_PER_MS);
	assert_int_equal(last->last, 100000 * NS_PER_MS);
	assert_int_equal(last->calls, 100000);
	free(series);
}

static void sliding_series_forgets_the_oldest(void **state)
{
	struct series *series = must_calloc(1, sizeof(*series));

	(void)state;
	series->sliding = true;
	for (uint64_t i = 1; i <= 1000; i++)
		add_sample(series, i, i);
	assert_int_equal(series->count, SERIES_POINTS);
	assert_int_equal(series->points[0].first, 1000 - SERIES_POINTS + 1);
	free(series);
}

static void series_never_goes_back(void **state)
{
	struct series *series = must_calloc(1, sizeof(*series));

	(void)state;
	add_sample(series, 500, 1);
	add_sample(series, 100, 2);
	add_sample(series, 0, 3);
	assert_int_equal(series->points[series->count - 1].last, 500);
	assert_int_equal(series->points[series->count - 1].final[GAUGE_HANDLES][LIBRARY_CXI], 3);
	free(series);
}

static void post(struct board *board, int times, int padding, bool past)
{
	char *line = must_format(FINDING, padding, "m");

	while (times--)
		board_post(board, line, strlen(line), past);
	free(line);
}

static void board_is_bounded_and_a_view_outlives_it(void **state)
{
	struct board *board = board_new();
	struct board_view *many, *large;

	(void)state;
	post(board, BOARD_FINDINGS + 5, 0, false);
	many = board_view(board);
	post(board, 20, BOARD_BYTES / 8, false);
	large = board_view(board);
	board_free(board);

	assert_int_equal(many->count, BOARD_FINDINGS);
	assert_int_equal(many->totals.warnings, BOARD_FINDINGS + 5);
	assert_int_equal(many->postings[0]->number, many->last_number - BOARD_FINDINGS + 1);
	assert_int_equal(many->postings[0]->json[many->postings[0]->length - 1], '}');
	assert_int_equal(large->count, 7);
	board_view_free(many);
	board_view_free(large);
}

static void past_findings_are_served_but_not_counted(void **state)
{
	static const char summary[] = "{\"v\":1,\"type\":\"summary\"}";
	struct board *board = board_new();
	struct board_view *view;

	(void)state;
	post(board, 2, 0, true);
	post(board, 1, 0, false);
	board_post(board, summary, strlen(summary), false);
	view = board_view(board);
	assert_int_equal(view->count, 3);
	assert_int_equal(view->metrics.findings[KIND_LEAK][true], 1);
	board_view_free(view);
	board_free(board);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(series_keeps_a_spike_and_both_ends),
		cmocka_unit_test(sliding_series_forgets_the_oldest),
		cmocka_unit_test(series_never_goes_back),
		cmocka_unit_test(board_is_bounded_and_a_view_outlives_it),
		cmocka_unit_test(past_findings_are_served_but_not_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

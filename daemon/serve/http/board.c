#include "serve/http/board.h"

#include "base/clock.h"
#include "report/finding_json.h"

#include <pthread.h>

#define STALL_NS (15 * NS_PER_SECOND)
/* With SERIES_POINTS, about an hour. */
#define POINT_NS (5 * NS_PER_SECOND)

struct board {
	pthread_mutex_t lock;
	struct board_view now;
	size_t bytes;
	uint64_t updated;
};

static void posting_drop(struct posting *posting)
{
	if (atomic_fetch_sub(&posting->references, 1) > 1)
		return;
	free(posting->job);
	free(posting->json);
	free(posting);
}

static void drop_postings(struct board_view *view)
{
	for (size_t i = 0; i < view->count; i++)
		posting_drop(view->postings[i]);
}

struct board *board_new(void)
{
	struct board *board = must_calloc(1, sizeof(*board));

	pthread_mutex_init(&board->lock, NULL);
	board->updated = monotonic_ns();
	board->now.metrics.started = utc_ns();
	board->now.last_number = utc_ns() / NS_PER_US;
	board->now.series.sliding = true;
	board->now.series.width = POINT_NS;
	return board;
}

void board_free(struct board *board)
{
	drop_postings(&board->now);
	pthread_mutex_destroy(&board->lock);
	free(board);
}

static struct posting *posting_new(const char *line, size_t length)
{
	struct finding *finding = finding_parse(line, length);
	struct posting *posting;

	if (!finding)
		return NULL;
	posting = must_calloc(1, sizeof(*posting));
	atomic_init(&posting->references, 1);
	posting->kind = finding->kind;
	posting->warning = finding->warning;
	if (finding->actor.process.job)
		posting->job = must_strdup(finding->actor.process.job);
	posting->length = length - (line[length - 1] == '\n');
	posting->json = memcpy(must_calloc(posting->length + 1, 1), line, posting->length);
	finding_free(finding);
	return posting;
}

static void make_room(struct board *board, size_t bytes)
{
	struct board_view *now = &board->now;
	size_t gone = 0;

	while (gone < now->count &&
	       (now->count - gone == BOARD_FINDINGS || board->bytes + bytes > BOARD_BYTES)) {
		board->bytes -= now->postings[gone]->length;
		posting_drop(now->postings[gone++]);
	}
	now->count -= gone;
	if (gone)
		memmove(now->postings, now->postings + gone, now->count * sizeof(*now->postings));
}

void board_post(struct board *board, const char *line, size_t length, bool past)
{
	struct posting *posting = posting_new(line, length);
	struct board_view *now = &board->now;

	if (!posting)
		return;
	pthread_mutex_lock(&board->lock);
	make_room(board, posting->length);
	board->bytes += posting->length;
	posting->number = ++now->last_number;
	now->postings[now->count++] = posting;
	*(posting->warning ? &now->totals.warnings : &now->totals.errors) += 1;
	now->metrics.findings[posting->kind][posting->warning] += !past;
	pthread_mutex_unlock(&board->lock);
}

void board_update(struct board *board, const uint64_t *calls, const struct checker_totals *held,
		  const struct tracer_stats *tracer)
{
	struct metrics *metrics = &board->now.metrics;
	uint64_t all_calls = 0;

	for (int library = 0; library < LIBRARY_COUNT; library++)
		all_calls += calls[library];
	pthread_mutex_lock(&board->lock);
	board->updated = monotonic_ns();
	memcpy(metrics->calls, calls, sizeof(metrics->calls));
	if (tracer)
		metrics->tracer = *tracer;
	if (held) {
		metrics->held = *held;
		series_add(&board->now.series, utc_ns(), all_calls, held);
	}
	pthread_mutex_unlock(&board->lock);
}

void board_metrics(struct board *board, struct metrics *metrics)
{
	pthread_mutex_lock(&board->lock);
	*metrics = board->now.metrics;
	metrics->healthy = monotonic_ns() - board->updated < STALL_NS;
	pthread_mutex_unlock(&board->lock);
}

struct board_view *board_view(struct board *board)
{
	struct board_view *view = must_calloc(1, sizeof(*view));

	pthread_mutex_lock(&board->lock);
	*view = board->now;
	for (size_t i = 0; i < view->count; i++)
		atomic_fetch_add(&view->postings[i]->references, 1);
	pthread_mutex_unlock(&board->lock);
	return view;
}

void board_view_free(struct board_view *view)
{
	drop_postings(view);
	free(view);
}

#include "report/page/series.h"

#include "record/json_write.h"

static void absorb(struct series_point *point, const struct series_point *later)
{
	point->last = later->last;
	point->calls = later->calls;
	memcpy(point->final, later->final, sizeof(point->final));
	for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
		for (int library = 0; library < LIBRARY_COUNT; library++)
			if (later->peak[gauge][library] > point->peak[gauge][library])
				point->peak[gauge][library] = later->peak[gauge][library];
}

static void append(struct series *series, const struct series_point *point)
{
	if (series->count && point->first - series->points[series->count - 1].first < series->width)
		absorb(&series->points[series->count - 1], point);
	else
		series->points[series->count++] = *point;
}

static void make_room(struct series *series)
{
	size_t count = series->count;

	if (series->sliding) {
		series->count--;
		memmove(series->points, series->points + 1,
			series->count * sizeof(*series->points));
		return;
	}
	series->width = series->width > UINT64_MAX / 2 ? UINT64_MAX : series->width * 2 + 1;
	series->count = 1;
	for (size_t i = 1; i < count; i++)
		append(series, &series->points[i]);
}

/* Never before the last sample's, whatever the hosts' clocks say. */
static uint64_t next_position(struct series *series, uint64_t time)
{
	uint64_t last = series->count ? series->points[series->count - 1].last : 0;

	series->samples++;
	if (time && !series->timed) {
		/* What came before the first time has no place on its axis. */
		series->timed = true;
		series->count = 0;
		return time;
	}
	if (!series->timed)
		return series->samples;
	return time > last ? time : last;
}

void series_add(struct series *series, uint64_t time, uint64_t calls,
		const struct checker_totals *held)
{
	uint64_t position = next_position(series, time);
	struct series_point point = { .first = position, .last = position, .calls = calls };

	memcpy(point.final[GAUGE_HANDLES], held->live_handles, sizeof(held->live_handles));
	memcpy(point.final[GAUGE_ALLOCATED], held->live_bytes, sizeof(held->live_bytes));
	memcpy(point.final[GAUGE_PINNED], held->pinned_bytes, sizeof(held->pinned_bytes));
	memcpy(point.peak, point.final, sizeof(point.peak));
	while (series->count == SERIES_POINTS)
		make_room(series);
	append(series, &point);
}

/* Each point gives a column two entries: for its start and for its end. */
static void put_pair(struct buffer *out, uint64_t start, uint64_t end)
{
	json_put_int(out, NULL, start > INT64_MAX ? INT64_MAX : start);
	json_put_int(out, NULL, end > INT64_MAX ? INT64_MAX : end);
}

static void put_gauge(struct buffer *out, const char *key, const struct series *series,
		      enum gauge gauge)
{
	json_open(out, key, '{');
	for (int library = 0; library < LIBRARY_COUNT; library++) {
		json_open(out, api_library_name(library), '[');
		for (size_t i = 0; i < series->count; i++)
			put_pair(out, series->points[i].peak[gauge][library],
				 series->points[i].final[gauge][library]);
		json_close(out, ']');
	}
	json_close(out, '}');
}

void series_to_json(struct buffer *out, const char *key, const struct series *series)
{
	const struct series_point *points = series->points;

	json_open(out, key, '{');
	json_put_time(out, "start", series->timed ? points[0].first : 0);
	json_open(out, "at", '[');
	for (size_t i = 0; i < series->count; i++)
		put_pair(out, points[i].first - points[0].first, points[i].last - points[0].first);
	json_close(out, ']');
	json_open(out, "calls", '[');
	for (size_t i = 0; i < series->count; i++)
		put_pair(out, points[i].calls, points[i].calls);
	json_close(out, ']');
	put_gauge(out, "handles", series, GAUGE_HANDLES);
	put_gauge(out, "allocated", series, GAUGE_ALLOCATED);
	put_gauge(out, "pinned", series, GAUGE_PINNED);
	json_close(out, '}');
}

#include "report/page/page.h"

#include "record/json_write.h"
#include "report/page/example.h"

#include <inttypes.h>
#include <stdio.h>

/* With the page itself, the series and the backdrop at their largest, this is under 5 MB. */
#define GROUP_BYTES 3500000
#define GROUP_LIMIT 1000

#define NO_DATA     "null"
#define DATA_MARKER "<script id=\"report\" type=\"application/json\">"

static const unsigned char template[] = {
#include "page.html.inc"
	0
};

/* A fault as it will be written: `head` and then the first `shown` of its examples. */
struct group {
	const struct fault *fault;
	struct buffer head;
	size_t shown;
};

static void put_rank_runs(struct buffer *out, const struct rank_group *group)
{
	json_open(out, "ranks", '[');
	for (size_t last = 0; group && last < group->rank_count; last++) {
		json_open(out, NULL, '[');
		json_put_int(out, NULL, group->ranks[last]);
		while (last + 1 < group->rank_count &&
		       group->ranks[last + 1] - 1 == group->ranks[last])
			last++;
		json_put_int(out, NULL, group->ranks[last]);
		json_close(out, ']');
	}
	json_close(out, ']');
}

static void write_head(struct group *group)
{
	const struct fault *fault = group->fault;
	struct buffer json = { 0 };
	char id[17];

	snprintf(id, sizeof(id), "%016" PRIx64, fault->id);
	json_open(&json, NULL, '{');
	json_put_string(&json, "id", id);
	json_put_count(&json, "count", fault->count);
	json_put_count(&json, "processes", fault->processes);
	put_rank_runs(&json, fault->ranks);
	json_put_count(&json, "host_count", fault->host_count);
	json_open(&json, "hosts", '[');
	for (size_t i = 0; i < FAULT_HOSTS; i++)
		json_put_string(&json, NULL, fault->hosts[i]);
	json_close(&json, ']');
	json_open(&json, "findings", '[');
	append_script_safe(&group->head, json.data, json.length);
	buffer_free(&json);
}

/* Every fault gets its first example before any gets a second, errors first. */
static void share_out_room(struct group *groups, size_t count)
{
	size_t room = GROUP_BYTES;

	for (size_t round = 0; round < FAULT_EXAMPLES; round++) {
		for (struct group *group = groups; group < groups + count; group++) {
			size_t size;

			if (group->shown < round || round >= group->fault->example_count)
				continue;
			size = strlen(group->fault->examples[round]) + strlen(",]}");
			size += round ? 0 : group->head.length;
			if (size > room)
				continue;
			room -= size;
			group->shown++;
		}
	}
}

static int compare_groups(const void *a, const void *b)
{
	return fault_reading_order(((const struct group *)a)->fault,
				   ((const struct group *)b)->fault);
}

/* Returns how many findings the groups stand for. */
static uint64_t put_groups(struct buffer *out, const struct faults *faults)
{
	size_t count;
	const struct fault **sorted = faults_by_priority(faults, &count);
	struct group *groups = must_calloc(GROUP_LIMIT, sizeof(*groups));
	uint64_t findings = 0;

	count = count < GROUP_LIMIT ? count : GROUP_LIMIT;
	for (size_t i = 0; i < count; i++) {
		groups[i].fault = sorted[i];
		write_head(&groups[i]);
	}
	share_out_room(groups, count);
	qsort(groups, count, sizeof(*groups), compare_groups);
	json_open(out, "groups", '[');
	for (struct group *group = groups; group < groups + count; group++) {
		if (group->shown) {
			buffer_printf(out, "%s%s", findings ? "," : "", buffer_text(&group->head));
			for (size_t i = 0; i < group->shown; i++)
				buffer_printf(out, "%s%s", i ? "," : "", group->fault->examples[i]);
			buffer_puts(out, "]}");
			findings += group->fault->count;
		}
		buffer_free(&group->head);
	}
	json_close(out, ']');
	free(groups);
	free(sorted);
	return findings;
}

void page_to_json(struct buffer *out, const struct page *page)
{
	json_open(out, NULL, '{');
	json_put_string(out, "title", page->title);
	json_put_string(out, "revision", page->revision);
	json_open(out, "notes", '[');
	for (size_t i = 0; i < ARRAY_SIZE(page->notes); i++)
		json_put_string(out, NULL, page->notes[i]);
	json_close(out, ']');
	json_open(out, "totals", '{');
	json_put_count(out, "calls", page->calls);
	json_put_count(out, "lost", page->lost);
	json_put_count(out, "errors", page->findings.errors);
	json_put_count(out, "warnings", page->findings.warnings);
	json_put_count(out, "suppressed", page->suppressed);
	json_put_count(out, "repeats", page->repeats);
	json_close(out, '}');
	series_to_json(out, "activity", page->series);
	if (page->faults) {
		uint64_t shown = put_groups(out, page->faults);

		json_put_count(out, "omitted",
			       page->findings.errors + page->findings.warnings - shown);
		backdrop_to_json(out, page->backdrop, page->faults);
	}
	json_close(out, '}');
}

void page_to_html(struct buffer *out, const struct page *page)
{
	const char *html = (const char *)template;
	const char *data = strstr(html, DATA_MARKER NO_DATA) + strlen(DATA_MARKER);
	struct buffer json = { 0 };

	if (!page) {
		buffer_puts(out, html);
		return;
	}
	page_to_json(&json, page);
	buffer_append(out, html, data - html);
	append_script_safe(out, json.data, json.length);
	buffer_puts(out, data + strlen(NO_DATA));
	buffer_free(&json);
}

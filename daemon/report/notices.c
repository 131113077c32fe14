#include "report/notices.h"

#include "record/encode.h"
#include "report/text.h"

#include <inttypes.h>

static void put_library(struct buffer *out, const struct library_event *library)
{
	text_printf(out, "library: %s%s", api_library_name(library->library),
		    library->provider ? " provider" : "");
	if (library->path)
		text_printf(out, " is %s", library->path);
	if (library->build_id && *library->build_id)
		text_printf(out, ", build id %s", library->build_id);
	else
		buffer_puts(out, ", with no build id");
}

static void put_loss(struct buffer *out, const struct event *event)
{
	if (event->loss.count)
		buffer_printf(out, "lost: %" PRIu64 " event%s", event->loss.count,
			      event->loss.count == 1 ? "" : "s");
	else
		buffer_puts(out, "note: calls");
	if (event->pid)
		buffer_printf(out, " of process %d", event->pid);
	if (event->host)
		text_printf(out, " on %s", event->host);
	if (!event->loss.count)
		buffer_puts(out, " may have gone unseen");
	if (event->loss.reason)
		text_printf(out, " (%s)", event->loss.reason);
	buffer_puts(out, "; a fault among them is missed");
}

void notice_event(struct buffer *out, const struct event *event, bool json)
{
	if (json) {
		event_begin_json(out, event);
		json_end_line(out);
		return;
	}
	if (event->type == EVENT_LIBRARY)
		put_library(out, &event->library);
	else
		put_loss(out, event);
	buffer_puts(out, "\n");
}

static void put_group_json(struct buffer *out, const struct rank_group *group)
{
	json_begin_line(out, "group");
	fault_to_json(out, group->fault);
	json_put_string(out, "kind", finding_kind_name(group->kind));
	json_put_string(out, "fn", group->fn);
	json_put_string(out, "job", group->job);
	json_open(out, "ranks", '[');
	for (size_t i = 0; i < group->rank_count; i++)
		json_put_int(out, NULL, group->ranks[i]);
	json_close(out, ']');
	json_end_line(out);
}

void notice_group(struct buffer *out, const struct rank_group *group, bool json)
{
	if (json) {
		put_group_json(out, group);
		return;
	}
	buffer_printf(out, "ranks: the %s", finding_kind_name(group->kind));
	if (group->fn)
		text_printf(out, " in %s", group->fn);
	if (group->place)
		buffer_printf(out, " from %s", group->place);
	buffer_printf(out, ", shown for rank %d, was on %zu ranks", group->first_rank,
		      group->rank_count);
	if (group->job)
		text_printf(out, " of job %s", group->job);
	buffer_puts(out, ": ");
	rank_group_describe(out, group);
	buffer_puts(out, "\n");
}

static void put_summary_json(struct buffer *out, const struct summary *summary)
{
	json_begin_line(out, "summary");
	json_put_count(out, "calls", summary->calls);
	json_put_count(out, "lost", summary->lost);
	json_put_count(out, "findings", summary->findings);
	json_put_count(out, "suppressed", summary->suppressed);
	json_put_count(out, "errors", summary->errors);
	json_put_count(out, "repeats", summary->repeats);
	json_put_count(out, "skipped", summary->skipped);
	json_put_count(out, "bad_lines", summary->bad_lines);
	json_end_line(out);
}

/* ", 2 bad lines skipped", or nothing for none. */
static void put_count(struct buffer *out, uint64_t count, const char *noun, const char *rest)
{
	if (count)
		buffer_printf(out, ", %" PRIu64 " %s%s%s", count, noun, count == 1 ? "" : "s",
			      rest);
}

void notice_summary(struct buffer *out, const struct summary *summary, bool json)
{
	if (json) {
		put_summary_json(out, summary);
		return;
	}
	buffer_printf(out, "summary: %" PRIu64 " call%s", summary->calls,
		      summary->calls == 1 ? "" : "s");
	if (!summary->findings)
		buffer_puts(out, ", no findings");
	put_count(out, summary->errors, "error", "");
	put_count(out, summary->findings - summary->errors, "warning", "");
	put_count(out, summary->repeats, "repeat", " not shown");
	put_count(out, summary->suppressed, "finding", " suppressed");
	put_count(out, summary->lost, "event", " lost");
	put_count(out, summary->skipped, "unknown name", " skipped");
	put_count(out, summary->bad_lines, "bad line", " skipped");
	buffer_puts(out, "\n");
}

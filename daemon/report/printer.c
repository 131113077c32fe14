#include "report/printer.h"

#include "record/hash.h"
#include "record/hash_counts.h"
#include "record/output.h"
#include "report/calls.h"
#include "report/notices.h"
#include "report/text.h"

#include <stdlib.h>

/* Where a group's ranks go in the gathered text, once they are all known. */
struct gap {
	size_t offset;
	const struct rank_group *group;
};

struct printer {
	struct output output;
	bool json;
	bool colour;
	bool gather;
	struct progress *progress;
	struct call_log *calls; /* NULL without --calls */
	struct rank_groups *groups;
	struct hash_counts libraries; /* announced in text */
	/* From the first gap on, the text waits in `output` until the end. */
	struct gap *gaps;
	size_t gap_count;
	size_t gap_capacity;
};

int printer_open(const struct printer_options *options, struct printer **result)
{
	struct printer *printer;
	struct output output;

	if (options->path) {
		int error = output_open(&output, options->path, "the report");

		if (error)
			return error;
	} else {
		output_use_fd(&output, options->fd, NULL, "the report");
	}
	*result = printer = must_calloc(1, sizeof(*printer));
	printer->output = output;
	printer->json = options->json;
	printer->colour = !options->json && text_wants_colour(output.fd);
	printer->gather = options->gather && !options->json && !options->calls;
	printer->progress = options->progress;
	printer->groups = rank_groups_new();
	if (options->calls)
		printer->calls = call_log_new(&printer->output.text, options->json);
	return 0;
}

static void flush(struct printer *printer)
{
	if (printer->gap_count || !printer->output.text.length)
		return;
	progress_clear(printer->progress);
	output_flush(&printer->output);
}

/* Text names each file once, however many processes have it. */
static bool announces(struct printer *printer, const struct library_event *library)
{
	uint64_t file = hash_text(hash_text(0, library->path), library->build_id);

	return !library->unloaded &&
	       (printer->json || (*hash_counts_at(&printer->libraries, file))++ == 0);
}

void printer_event(struct printer *printer, const struct event *event)
{
	if (printer->output.error)
		return;
	if (printer->calls)
		call_log_event(printer->calls, event);
	if (event->type == EVENT_LOSS ||
	    (event->type == EVENT_LIBRARY && announces(printer, &event->library)))
		notice_event(&printer->output.text, event, printer->json);
	flush(printer);
}

static void write_json(struct buffer *out, const struct finding *finding, enum finding_stop stop)
{
	finding_begin_json(out, finding);
	if (stop != FINDING_NOT_STOPPED)
		json_put_string(out, "stopped",
				stop == FINDING_STOPPED_BEFORE_CALL ? "before-call" : "after-call");
	json_end_line(out);
}

static void write_text(struct printer *printer, const struct finding *finding,
		       enum finding_stop stop, const struct rank_group *group)
{
	struct buffer *out = &printer->output.text;

	if (printer->calls)
		call_log_announce(printer->calls, finding->actor.pid);
	text_finding_head(out, finding, printer->colour);
	if (group && printer->gather) {
		printer->gaps = array_grow(printer->gaps, printer->gap_count,
					   &printer->gap_capacity, sizeof(*printer->gaps));
		printer->gaps[printer->gap_count++] = (struct gap){ out->length, group };
	}
	text_finding_body(out, finding, stop, printer->colour);
	buffer_puts(out, "\n");
}

void printer_finding(struct printer *printer, const struct finding *finding, enum finding_stop stop)
{
	const struct rank_group *group = rank_groups_add(printer->groups, finding);

	if (printer->json)
		write_json(&printer->output.text, finding, stop);
	else if (!group || group->first_rank == finding->actor.process.rank ||
		 stop != FINDING_NOT_STOPPED)
		write_text(printer, finding, stop, group);
	flush(printer);
}

bool printer_failed(const struct printer *printer)
{
	return printer->output.error != 0;
}

static void fill_gaps(struct printer *printer)
{
	struct buffer gathered = printer->output.text, *out = &printer->output.text;
	size_t done = 0;

	*out = (struct buffer){ 0 };
	for (size_t i = 0; i < printer->gap_count; i++) {
		const struct gap *gap = &printer->gaps[i];

		if (gap->group->rank_count == 1)
			continue;
		buffer_append(out, gathered.data + done, gap->offset - done);
		done = gap->offset;
		buffer_printf(out, "  the same on %zu ranks: ", gap->group->rank_count);
		rank_group_describe(out, gap->group);
		buffer_puts(out, "\n");
	}
	buffer_append(out, gathered.data + done, gathered.length - done);
	buffer_free(&gathered);
}

int printer_close(struct printer *printer, const struct summary *summary)
{
	struct buffer *out = &printer->output.text;
	const struct rank_group *group = NULL;
	int error;

	call_log_close(printer->calls);
	if (printer->gap_count)
		fill_gaps(printer);
	while (!printer->gather && (group = rank_groups_next(printer->groups, group)) != NULL)
		if (group->rank_count > 1)
			notice_group(out, group, printer->json);
	if (summary)
		notice_summary(out, summary, printer->json);
	error = output_close(&printer->output);
	rank_groups_free(printer->groups);
	hash_counts_clear(&printer->libraries);
	free(printer->gaps);
	free(printer);
	return error;
}

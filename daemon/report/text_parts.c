/* The parts that findings and lists of handles share: processes, times, stacks and history. */
#include "report/text.h"

#include "record/held_call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NARROWEST_NAME_COLUMN 14
#define WIDEST_NAME_COLUMN    36

bool text_wants_colour(int fd)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(fd) && !(no_colour && *no_colour) &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

void text_style(struct buffer *out, const char *style, bool colour)
{
	if (colour)
		buffer_puts(out, style);
}

void text_printf(struct buffer *out, const char *format, ...)
{
	va_list arguments;
	char *text, *safe;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		return;
	safe = printable(text);
	buffer_puts(out, safe);
	free(safe);
	free(text);
}

void text_process(struct buffer *out, const struct actor *actor)
{
	if (actor->process.has_rank)
		buffer_printf(out, "rank %d, ", actor->process.rank);
	if (actor->process.comm)
		text_printf(out, "%s[%d]", actor->process.comm, actor->pid);
	else
		buffer_printf(out, "process %d", actor->pid);
	if (actor->host && *actor->host)
		text_printf(out, " on %s", actor->host);
}

void text_thread(struct buffer *out, const struct actor *actor)
{
	const char *comm = actor->process.comm;

	buffer_printf(out, "thread %d", actor->tid);
	if (actor->thread && *actor->thread && !(comm && strcmp(comm, actor->thread) == 0))
		text_printf(out, " (%s)", actor->thread);
}

void text_duration(struct buffer *out, uint64_t ns)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "h", 3600 * NS_PER_SECOND }, { "min", 60 * NS_PER_SECOND },
		{ "s", NS_PER_SECOND },        { "ms", NS_PER_MS },
		{ "us", NS_PER_US },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double amount = (double)ns / (double)units[i].ns;

		if (amount >= 1) {
			buffer_printf(out, "%.1f %s", amount, units[i].name);
			return;
		}
	}
	buffer_printf(out, "%" PRIu64 " ns", ns);
}

void text_time_from(struct buffer *out, uint64_t time, uint64_t now)
{
	if (!time || !now || time == now)
		return;
	buffer_puts(out, ", ");
	text_duration(out, time < now ? now - time : time - now);
	buffer_puts(out, time < now ? " earlier" : " later");
}

static void put_frame_name(struct buffer *out, const struct frame *frame)
{
	if (frame->function)
		text_printf(out, "%s", frame->function);
	else if (frame->address)
		buffer_printf(out, "0x%" PRIx64, frame->address);
	else
		buffer_puts(out, "?");
}

static void put_frame_location(struct buffer *out, const struct frame *frame)
{
	if (frame->file && frame->line)
		text_printf(out, "%s:%u", basename(frame->file), frame->line);
	else if (frame->module && frame->offset)
		text_printf(out, "%s+0x%" PRIx64, frame->module, frame->offset);
	else
		text_printf(out, "%s", frame->module ? frame->module : basename(frame->file));
}

void text_place(struct buffer *out, const struct frame *frame)
{
	bool located = frame->file || frame->module;

	if (frame->function || !located)
		put_frame_name(out, frame);
	if (frame->function && located)
		buffer_puts(out, " at ");
	if (located)
		put_frame_location(out, frame);
}

static size_t name_column(const struct frame *frames, size_t count)
{
	size_t column = NARROWEST_NAME_COLUMN;

	for (size_t i = 0; i < count; i++) {
		size_t width = frames[i].function ? strlen(frames[i].function) : 0;

		if (width > column && width <= WIDEST_NAME_COLUMN)
			column = width;
	}
	return column;
}

static bool is_start_up_code(const struct frame *frame)
{
	static const char *const prefixes[] = { "__libc_start_", "__clone", "__GI___clone" };
	static const char *const names[] = { "_start", "start_thread", "clone", "clone3" };

	/* A stripped libc has no names for these, and only they lie at a stack's outer end. */
	if (!frame->function)
		return frame->module && strncmp(frame->module, "libc.so", strlen("libc.so")) == 0;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(frame->function, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(frame->function, names[i]) == 0)
			return true;
	return false;
}

/* Up to main, or the thread's own function. */
static size_t frames_of_interest(struct stack *stack, const struct frame **frames)
{
	size_t count = stack_frames(stack, frames), kept = count;

	while (kept && !stack->truncated && is_start_up_code(&(*frames)[kept - 1]))
		kept--;
	return kept ? kept : count;
}

void text_stack(struct buffer *out, struct stack *stack)
{
	const struct frame *frames;
	size_t count = frames_of_interest(stack, &frames);
	size_t column = name_column(frames, count);

	for (size_t i = 0; i < count; i++) {
		size_t start;

		buffer_printf(out, "    #%-*zu ", count > 10 ? 2 : 1, i);
		start = out->length;
		put_frame_name(out, &frames[i]);
		if (frames[i].file || frames[i].module) {
			size_t width = out->length - start;

			buffer_printf(out, "%*s ", width < column ? (int)(column - width) : 0, "");
			put_frame_location(out, &frames[i]);
		}
		buffer_puts(out, "\n");
	}
	if (count && stack->truncated)
		buffer_puts(out, "    ...\n");
}

static void put_step_actor(struct buffer *out, const struct actor *actor,
			   const struct actor *viewer)
{
	bool elsewhere = actor->pid && (!viewer || actor->pid != viewer->pid ||
					!same_string(actor->host, viewer->host));

	if (actor->tid || elsewhere)
		buffer_puts(out, " by ");
	if (actor->tid)
		text_thread(out, actor);
	if (actor->tid && elsewhere)
		buffer_puts(out, " of ");
	if (elsewhere)
		text_process(out, actor);
}

void text_history(struct buffer *out, const struct step_list *history, const struct actor *viewer,
		  uint64_t now, bool colour)
{
	for (size_t i = history->count; i-- > 0;) {
		const struct step *step = &history->steps[i];

		buffer_puts(out, "  ");
		text_style(out, STYLE_STEP, colour);
		text_printf(out, "%s", step->action ? step->action : "called");
		put_step_actor(out, &step->actor, viewer);
		text_style(out, STYLE_PLAIN, colour);
		if (step->fn)
			text_printf(out, " in %s", step->fn);
		text_time_from(out, step->time, now);
		if (step->detail)
			text_printf(out, ": %s", step->detail);
		buffer_puts(out, "\n");
		text_stack(out, step->stack);
	}
}

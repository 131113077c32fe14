#include "check/account.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_start(struct text *text)
{
	text->length = 0;
	text->data[0] = '\0';
}

void text_add(struct text *text, const char *format, ...)
{
	size_t room = sizeof(text->data) - text->length;
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(text->data + text->length, room, format, arguments);
	va_end(arguments);
	if (length > 0)
		text->length += (size_t)length < room ? (size_t)length : room - 1;
}

void text_add_size(struct text *text, uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	unsigned unit = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
	uint64_t scale = 1ULL << (10 * unit);

	if (bytes % scale == 0)
		text_add(text, "%" PRIu64 " %s", bytes / scale, bytes == 1 ? "byte" : units[unit]);
	else if (unit == 1)
		text_add(text, "%" PRIu64 " bytes", bytes);
	else
		text_add(text, "%.1f %s", (double)bytes / (double)scale, units[unit]);
}

void text_add_earlier(struct text *text, uint64_t then, uint64_t now)
{
	double ns = (double)(now - then);

	if (then && now > then) {
		if (ns < NS_PER_MS)
			text_add(text, " %.1f us", ns / NS_PER_US);
		else if (ns < NS_PER_SECOND)
			text_add(text, " %.1f ms", ns / NS_PER_MS);
		else
			text_add(text, " %.1f s", ns / NS_PER_SECOND);
	}
	text_add(text, " earlier");
}

void text_add_process(struct text *text, const struct process *process,
		      const struct process *viewer)
{
	const struct process_event *identity = &process->identity;
	const struct host *host = process->host->real;

	if (identity->has_rank)
		text_add(text, "rank %d (", identity->rank);
	if (identity->comm)
		text_add(text, "%.64s[%d]", identity->comm, process->pid);
	else
		text_add(text, "process %d", process->pid);
	if (identity->has_rank)
		text_add(text, ")");
	if (host->name && host != viewer->host->real)
		text_add(text, " on %.96s", host->name);
}

void text_add_who(struct text *text, const struct who *who, const struct process *viewer)
{
	if (who->process != viewer && who->process != viewer->checkpoint.origin)
		text_add_process(text, who->process, viewer);
	else if (who->tid)
		text_add(text, "thread %d", who->tid);
	else
		text_add(text, "this process");
}

void text_add_handle(struct text *text, const struct handle *handle)
{
	const char *name = handle_info(handle)->name;

	if (handle_is(handle, ANY_RANGE) && handle->size) {
		text_add_size(text, handle->size);
		text_add(text, " of ");
	}
	text_add(text, "%s %s0x%" PRIx64, name, handle_is(handle, ANY_RANGE) ? "at " : "",
		 handle->value);
}

void text_add_error(struct text *text, const struct api_function *function, int64_t ret)
{
	const char *name = api_error_name(function, ret);

	if (name)
		text_add(text, "%s (%" PRId64 ")", name, ret);
	else
		text_add(text, "error %" PRId64, ret);
}

void text_add_type(struct text *text, enum handle_type type)
{
	const char *name = handle_types[type].name;
	size_t length = strlen(name);

	if (length < strlen("memory") || strcmp(name + length - strlen("memory"), "memory") != 0)
		text_add(text, strchr("aeiouI", name[0]) ? "an " : "a ");
	text_add(text, "%s", name);
}

const char *mark_module(const struct mark *mark)
{
	const struct frame *frames;
	const char *slash;

	if (!stack_frames(mark->stack, &frames) || !frames[0].module)
		return NULL;
	slash = strrchr(frames[0].module, '/');
	return slash ? slash + 1 : frames[0].module;
}

/* The copies of the watched libraries that a process has loaded. */
#include "check/account.h"
#include "check/state.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define MAX_LIBRARY_COPIES 256

static const char *const file_names[LIBRARY_COUNT] = { "libcuda", "libgdrapi", "libfabric",
						       "libcxi" };

static char *copy_text(const char *text)
{
	return text ? must_strdup(text) : NULL;
}

static void add_copy(struct process *process, const struct library_event *event, uint64_t time)
{
	struct library_copy *copy = must_calloc(1, sizeof(*copy));

	copy->event = *event;
	copy->event.path = copy_text(event->path);
	copy->event.build_id = copy_text(event->build_id);
	copy->event.version = copy_text(event->version);
	copy->time = time;
	LL_APPEND(process->libraries, copy);
}

static void remove_copy(struct process *process, struct library_copy *copy)
{
	LL_DELETE(process->libraries, copy);
	free((char *)copy->event.path);
	free((char *)copy->event.build_id);
	free((char *)copy->event.version);
	free(copy);
}

static bool is_same_copy(const struct library_event *a, const struct library_event *b)
{
	if (a->library != b->library)
		return false;
	if (a->base && b->base)
		return a->base == b->base;
	return !a->path || !b->path || strcmp(a->path, b->path) == 0;
}

static struct library_copy *find_main_copy(const struct process *process, enum api_library library,
					   const struct library_copy *except)
{
	struct library_copy *copy;

	LL_FOREACH(process->libraries, copy)
		if (copy->event.library == library && !copy->event.provider && copy != except)
			return copy;
	return NULL;
}

static void add_path(struct text *text, const struct library_event *library)
{
	text_add(text, "%.400s", library->path ? library->path : "an unknown file");
	if (library->build_id)
		text_add(text, " (build id %.12s)", library->build_id);
}

static void report_mismatch(struct process *process, const struct event *event,
			    const struct library_copy *first)
{
	struct mark mark = { next_serial(process->checker), event->time,
			     .who = who_new(process, event->tid) };
	struct text message;
	struct finding finding = {
		.kind = KIND_LIBRARY_MISMATCH,
		.warning = true,
		.time = event->time,
		.library = api_library_name(event->library.library),
		.fn = "dlopen",
		.message = message.data,
		.hint = "a handle from one copy means nothing to the other, and a rebuilt copy may "
			"not be the one in use. Run with LD_DEBUG=libs to see who asks for each, "
			"and "
			"set LD_LIBRARY_PATH or LD_PRELOAD so that both get the same file.",
	};

	text_start(&message);
	text_add(&message, "two copies of %s are loaded: ", file_names[event->library.library]);
	add_path(&message, &first->event);
	text_add(&message, " and ");
	add_path(&message, &event->library);
	mark_actor(&mark, &finding.actor);
	finding_send(process, &finding, &mark);
	mark_clear(&mark);
}

/* Its handles went with it, and a copy that is loaded later may give out the same values. */
static void forget_handles(struct process *process, enum api_library library)
{
	struct handle_list list = store_list(process);

	for (size_t i = 0; i < list.count; i++)
		if (handle_info(list.handles[i])->library == library &&
		    list.handles[i]->state == HANDLE_LIVE)
			store_remove(list.handles[i]);
	handle_list_free(&list);
}

static void unload(struct process *process, struct library_copy *copy)
{
	if (!copy->event.provider && !find_main_copy(process, copy->event.library, copy))
		forget_handles(process, copy->event.library);
	remove_copy(process, copy);
}

static void learn_driver(struct process *process, const struct library_event *library)
{
	const unsigned oldest_driver = 100; /* libcuda.so.1 is no version of a driver */
	unsigned long driver = library->version ? strtoul(library->version, NULL, 10) : 0;

	if (library->library == LIBRARY_CUDA && driver >= oldest_driver && driver <= UINT16_MAX)
		process->checkpoint.driver = driver;
}

void libraries_event(struct process *process, const struct event *event)
{
	const struct library_event *library = &event->library;
	struct library_copy *copy, *same = NULL;
	size_t count = 0;

	process->has_libraries = true;
	LL_FOREACH(process->libraries, copy) {
		same = is_same_copy(&copy->event, library) ? copy : same;
		count++;
	}
	if (library->unloaded) {
		if (same)
			unload(process, same);
		return;
	}
	copy = find_main_copy(process, library->library, NULL);
	if (copy && !same && !library->provider)
		report_mismatch(process, event, copy);
	if (same)
		remove_copy(process, same);
	if (library->incomplete)
		process->incomplete_libraries |= 1U << library->library;
	learn_driver(process, library);
	if (count < MAX_LIBRARY_COPIES || same)
		add_copy(process, library, event->time);
}

void libraries_inherit(struct process *child, const struct process *parent)
{
	const struct library_copy *copy;

	LL_FOREACH(parent->libraries, copy)
		add_copy(child, &copy->event, copy->time);
	child->has_libraries = parent->has_libraries;
	child->incomplete_libraries = parent->incomplete_libraries;
	child->checkpoint.driver = parent->checkpoint.driver;
}

void libraries_clear(struct process *process)
{
	while (process->libraries)
		remove_copy(process, process->libraries);
}

#include "serve/roster.h"

struct followed *roster_find(const struct roster *roster, int32_t pid)
{
	struct followed *process;

	HASH_FIND(hh, roster->processes, &pid, sizeof(pid), process);
	return process;
}

struct followed *roster_add(struct roster *roster, int32_t pid)
{
	struct followed *process = must_calloc(1, sizeof(*process));

	process->pid = pid;
	HASH_ADD(hh, roster->processes, pid, sizeof(pid), process);
	return process;
}

static char *copy(const char *text)
{
	return text ? must_strdup(text) : NULL;
}

static void add_library(struct followed *process, const struct library_event *library)
{
	struct library_event *kept;

	process->libraries =
		must_realloc(process->libraries, process->library_count + 1, sizeof(*library));
	kept = &process->libraries[process->library_count++];
	*kept = *library;
	kept->path = copy(library->path);
	kept->build_id = copy(library->build_id);
	kept->version = copy(library->version);
}

static void remove_library(struct followed *process, size_t index)
{
	struct library_event *library = &process->libraries[index];

	free((char *)library->path);
	free((char *)library->build_id);
	free((char *)library->version);
	memmove(library, library + 1, (--process->library_count - index) * sizeof(*library));
}

static void remove_libraries(struct followed *process)
{
	while (process->library_count)
		remove_library(process, process->library_count - 1);
}

void roster_remove(struct roster *roster, struct followed *process)
{
	HASH_DEL(roster->processes, process);
	remove_libraries(process);
	free(process->libraries);
	free(process);
}

void followed_inherit(struct followed *child, const struct followed *parent)
{
	child->has_uid = parent->has_uid;
	child->uid = parent->uid;
	child->privileged = parent->privileged;
	child->on_request = parent->on_request;
	for (size_t i = 0; i < parent->library_count; i++)
		add_library(child, &parent->libraries[i]);
}

void followed_update(struct followed *process, const struct event *event)
{
	switch (event->type) {
	case EVENT_PROCESS:
	case EVENT_EXEC:
		remove_libraries(process);
		process->privileged = event->process.privileged;
		process->has_uid = event->process.has_uid;
		process->uid = event->process.uid;
		break;
	case EVENT_IDENTITY:
		/* One that changed its user without an exec still has the other's secrets. */
		process->privileged |= event->process.privileged ||
				       (process->has_uid && event->process.uid != process->uid);
		break;
	case EVENT_LIBRARY:
		for (size_t i = process->library_count; i-- > 0;)
			if (process->libraries[i].base == event->library.base &&
			    process->libraries[i].library == event->library.library)
				remove_library(process, i);
		if (!event->library.unloaded)
			add_library(process, &event->library);
		break;
	default:
		break;
	}
}

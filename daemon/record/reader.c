#include "record/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define EVENTS_PER_PROGRESS_CHECK 4096

struct merge {
	struct reading reading;
	struct source *sources;
	size_t count;
	struct source **heap; /* those that have an event, the earliest first */
	size_t heap_size;
};

static bool precedes(const struct source *one, const struct source *other)
{
	return one->time != other->time ? one->time < other->time : one < other;
}

static void sift_down(struct merge *merge, size_t index)
{
	struct source **heap = merge->heap, *moving = heap[index];

	for (size_t child; (child = 2 * index + 1) < merge->heap_size; index = child) {
		if (child + 1 < merge->heap_size && precedes(heap[child + 1], heap[child]))
			child++;
		if (precedes(moving, heap[child]))
			break;
		heap[index] = heap[child];
	}
	heap[index] = moving;
}

static void show_progress(struct merge *merge)
{
	uint64_t bytes = 0;

	if (!merge->reading.progress || !progress_due(merge->reading.progress))
		return;
	for (size_t i = 0; i < merge->count; i++)
		bytes += line_reader_position(merge->sources[i].lines);
	progress_show(merge->reading.progress, bytes, merge->reading.totals.lines);
}

static void send_events(struct merge *merge)
{
	const struct record_read_options *options = merge->reading.options;

	for (size_t i = 0; i < merge->count; i++)
		if (source_advance(&merge->sources[i]))
			merge->heap[merge->heap_size++] = &merge->sources[i];
	for (size_t i = merge->heap_size / 2; i-- > 0;)
		sift_down(merge, i);
	while (merge->heap_size && !(options->stop && *options->stop)) {
		struct source *source = merge->heap[0];
		const struct event_sink *sink = source->record->past && options->past.event
							? &options->past
							: &options->sink;

		sink->event(sink->context, &source->record->events[source->event]);
		if (++merge->reading.totals.events % EVENTS_PER_PROGRESS_CHECK == 0)
			show_progress(merge);
		if (!source_advance(source))
			merge->heap[0] = merge->heap[--merge->heap_size];
		sift_down(merge, 0);
	}
	progress_clear(merge->reading.progress);
}

static void tell_skipped(struct skipped *skipped, const char *what)
{
	if (skipped->count == 1)
		say("skipped 1 unknown %s: %s", what, skipped->first);
	else if (skipped->count)
		say("skipped %" PRIu64 " unknown %ss; the first is %s", skipped->count, what,
		    skipped->first);
	free(skipped->first);
}

static uint64_t total_size(const int *fds, size_t count)
{
	uint64_t total = 0;
	struct stat file;

	for (size_t i = 0; i < count; i++) {
		if (fstat(fds[i], &file) < 0 || !S_ISREG(file.st_mode))
			return 0;
		total += file.st_size;
	}
	return total;
}

static int read_all(const struct record_read_options *options, const int *fds,
		    const char *const *names, size_t count, struct record_read_totals *totals)
{
	struct progress own_progress;
	struct merge merge = {
		.reading = { .options = options, .progress = options->shared_progress },
		.sources = must_calloc(count, sizeof(*merge.sources)),
		.heap = must_calloc(count, sizeof(*merge.heap)),
		.count = count,
	};

	if (options->progress && !merge.reading.progress)
		merge.reading.progress = &own_progress;
	if (merge.reading.progress)
		progress_start(merge.reading.progress, total_size(fds, count));
	for (size_t i = 0; i < count; i++)
		source_open(&merge.sources[i], &merge.reading, fds[i],
			    strcmp(names[i], "-") == 0 ? "stdin" : names[i]);
	send_events(&merge);
	tell_skipped(&merge.reading.types, "record type");
	tell_skipped(&merge.reading.functions, "function");
	tell_skipped(&merge.reading.fields, "field");
	for (size_t i = 0; i < count; i++)
		source_close(&merge.sources[i]);
	free(merge.sources);
	free(merge.heap);
	if (totals)
		*totals = merge.reading.totals;
	return merge.reading.error;
}

int record_read_fd(const struct record_read_options *options, int fd, const char *name,
		   struct record_read_totals *totals)
{
	return read_all(options, &fd, &name, 1, totals);
}

/* A large job has more recordings than the usual soft limit of 1,024 open files. */
static bool allow_more_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur == limit.rlim_max)
		return false;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static int open_recording(const char *path)
{
	int fd, error;

	do {
		fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					    : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
		error = fd < 0 ? errno : 0;
	} while (error == EMFILE && allow_more_files());
	if (error)
		say("cannot open %s: %s%s", path, strerror(error),
		    error == EMFILE ? "; raise the limit with ulimit -n" : "");
	return error ? -error : fd;
}

/* Each event would come twice, and every release would look like a second one. */
static bool is_given_twice(const int *fds, struct stat *files, size_t index)
{
	if (fstat(fds[index], &files[index]) < 0)
		return false;
	for (size_t i = 0; i < index; i++)
		if (files[i].st_ino == files[index].st_ino &&
		    files[i].st_dev == files[index].st_dev)
			return true;
	return false;
}

int record_read_files(const struct record_read_options *options, const char *const *paths,
		      size_t count, struct record_read_totals *totals)
{
	int *fds = must_calloc(count, sizeof(*fds));
	const char **names = must_calloc(count, sizeof(*names));
	struct stat *files = must_calloc(count, sizeof(*files));
	size_t opened = 0;
	int error = 0;

	if (totals)
		*totals = (struct record_read_totals){ 0 };
	for (size_t i = 0; i < count && !error; i++) {
		fds[opened] = open_recording(paths[i]);
		if (fds[opened] < 0) {
			error = fds[opened];
		} else if (is_given_twice(fds, files, opened)) {
			say("%s is given twice, and is read once", paths[i]);
			close(fds[opened]);
		} else {
			names[opened++] = paths[i];
		}
	}
	if (!error)
		error = read_all(options, fds, names, opened, totals);
	while (opened)
		close(fds[--opened]);
	free(files);
	free(names);
	free(fds);
	return error;
}

#include "serve/log.h"

#include "record/decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct log {
	char *path;
	uint64_t size_limit;
	uint32_t keep;
	int fd;
	bool failing;
};

struct log_reader {
	struct line_reader *lines; /* of the last file in `fds` */
	size_t count;
	int fds[]; /* newest first */
};

void make_parent_directory(const char *path, unsigned mode)
{
	char *parent = must_strdup(path), *slash = strrchr(parent, '/');

	if (slash) {
		*slash = '\0';
		if (mkdir(parent, mode) == 0)
			chmod(parent, mode);
	}
	free(parent);
}

static char *generation_path(const struct log *log, uint32_t age)
{
	return age ? must_format("%s.%u", log->path, age) : must_strdup(log->path);
}

static int open_newest(struct log *log)
{
	int fd = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct stat status;
	char last;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
		close(fd);
		return -EINVAL;
	}
	if (log->fd >= 0)
		close(log->fd);
	log->fd = fd;
	/* A line that was cut off by a power failure must not take the next one with it. */
	if (status.st_size && pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n' &&
	    write(fd, "\n", 1) < 0)
		return -errno;
	return 0;
}

int log_open(const struct log_config *config, struct log **opened)
{
	struct log *log = must_calloc(1, sizeof(*log));
	int error;

	*log = (struct log){ .path = must_strdup(config->file),
			     .size_limit = config->size_kib * 1024ULL,
			     .keep = config->keep,
			     .fd = -1 };
	make_parent_directory(log->path, 0700);
	error = open_newest(log);
	if (error) {
		say("cannot write findings to %s: %s; set \"file\" under [log] to a regular file",
		    log->path, strerror(-error));
		log_close(log);
		return error;
	}
	*opened = log;
	return 0;
}

void log_close(struct log *log)
{
	if (!log)
		return;
	if (log->fd >= 0)
		close(log->fd);
	free(log->path);
	free(log);
}

static int rotate(struct log *log)
{
	int error = 0;

	/* If it is gone, an earlier rotation got this far, and the old files must not age again. */
	if (access(log->path, F_OK) < 0)
		return open_newest(log);
	for (uint32_t age = log->keep; age > 0 && !error; age--) {
		char *from = generation_path(log, age - 1), *to = generation_path(log, age);

		if (rename(from, to) < 0 && errno != ENOENT)
			error = -errno;
		free(from);
		free(to);
	}
	return error ? error : open_newest(log);
}

static int append(struct log *log, const char *line, size_t length)
{
	struct stat status;
	ssize_t written;
	int error;

	if (fstat(log->fd, &status) < 0)
		return -errno;
	if (!status.st_nlink || (status.st_size && status.st_size + length > log->size_limit)) {
		error = rotate(log);
		if (error || fstat(log->fd, &status) < 0)
			return error ? error : -errno;
	}
	written = write(log->fd, line, length);
	if (written < 0)
		return -errno;
	if ((size_t)written == length)
		return 0;
	return ftruncate(log->fd, status.st_size) < 0 ? -errno : -ENOSPC;
}

void log_write(struct log *log, const char *line, size_t length)
{
	int error = append(log, line, length);

	if (error && !log->failing)
		say("cannot write to %s: %s; findings are not kept until that is mended", log->path,
		    strerror(-error));
	if (!error && log->failing)
		say("findings are kept in %s again", log->path);
	log->failing = error;
}

struct log_reader *log_reader_new(const struct log *log)
{
	struct log_reader *reader = must_calloc(1, sizeof(*reader) + (log->keep + 1) * sizeof(int));

	for (uint32_t age = 0; age <= log->keep; age++) {
		char *path = generation_path(log, age);
		int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

		if (fd >= 0)
			reader->fds[reader->count++] = fd;
		free(path);
	}
	return reader;
}

static void leave_file(struct log_reader *reader)
{
	if (reader->lines)
		line_reader_free(reader->lines);
	reader->lines = NULL;
	close(reader->fds[--reader->count]);
}

void log_reader_free(struct log_reader *reader)
{
	while (reader && reader->count)
		leave_file(reader);
	free(reader);
}

bool log_reader_next(struct log_reader *reader, struct line *line)
{
	while (reader->count) {
		enum line_status status;

		if (!reader->lines)
			reader->lines =
				line_reader_new(reader->fds[reader->count - 1], RECORD_MAX_LINE);
		status = line_reader_next(reader->lines, line);
		if (status == LINE_OK)
			return true;
		if (status != LINE_TOO_LONG)
			leave_file(reader);
	}
	return false;
}

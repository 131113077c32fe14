#include "stack/perf_map.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_SIZE 65536
#define NAME_LIMIT 1024

/* A later line wins, since a runtime may reuse the memory of code that it has dropped. */
static void match_line(const char *line, struct perf_map_query *queries, size_t count)
{
	char *after_start, *name;
	uint64_t start = strtoull(line, &after_start, 16);
	uint64_t size = strtoull(after_start, &name, 16);
	size_t length;

	if (after_start == line || name == after_start || (*name != ' ' && *name != '\t'))
		return;
	name += strspn(name, " \t");
	length = strcspn(name, "\r");
	for (size_t i = 0; length && i < count; i++) {
		if (queries[i].address < start || queries[i].address - start >= size)
			continue;
		free(queries[i].name);
		queries[i].name = strndup(name, length < NAME_LIMIT ? length : NAME_LIMIT);
	}
}

void perf_map_lookup(int fd, struct perf_map_query *queries, size_t count)
{
	struct stat status;
	bool inside_line;
	off_t offset;
	char *chunk;

	if (fstat(fd, &status) < 0)
		return;
	inside_line = status.st_size > PERF_MAP_LIMIT;
	offset = inside_line ? status.st_size - PERF_MAP_LIMIT : 0;
	chunk = must_calloc(1, CHUNK_SIZE);
	while (offset < status.st_size) {
		ssize_t length = pread(fd, chunk, CHUNK_SIZE, offset);
		char *line = chunk, *end;

		if (length <= 0)
			break;
		while ((end = memchr(line, '\n', chunk + length - line))) {
			*end = '\0';
			if (!inside_line)
				match_line(line, queries, count);
			inside_line = false;
			line = end + 1;
		}
		inside_line = line == chunk;
		offset += inside_line ? length : line - chunk;
	}
	free(chunk);
}

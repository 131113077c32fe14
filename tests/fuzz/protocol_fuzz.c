/* Any bytes as a client's request. One that is accepted must be accepted again once written. */
#include "serve/protocol.h"

#include <stdlib.h>

static bool parse(struct buffer *line, struct request *request)
{
	char *problem = request_parse(buffer_text(line), line->length, request);
	bool accepted = !problem;

	free(problem);
	buffer_free(line);
	return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct request first, second;
	struct buffer line = { 0 }, again = { 0 };

	buffer_append(&line, data, size);
	if (!parse(&line, &first))
		return 0;
	/* A byte that is not UTF-8 is written as four. */
	first.job[REQUEST_MAX_JOB / 4] = '\0';
	request_write(&again, &first);
	if (!parse(&again, &second) || first.type != second.type || first.cgroup != second.cgroup ||
	    memcmp(first.pids, second.pids, sizeof(first.pids)) != 0)
		abort();
	return 0;
}

#include "serve/protocol.h"

#include "record/json_read.h"
#include "record/json_write.h"

#include <stdlib.h>
#include <sys/socket.h>

static const char *const type_names[REQUEST_TYPE_COUNT] = {
	[REQUEST_TRACE_PIDS] = "trace-pids",     [REQUEST_TRACE_LAUNCH] = "trace-launch",
	[REQUEST_TRACE_CGROUP] = "trace-cgroup", [REQUEST_TRACE_ALL] = "trace-all",
	[REQUEST_HANDLES] = "handles",           [REQUEST_FINDINGS] = "findings",
};

const char *protocol_socket_path(void)
{
	const char *path = getenv("GPUHANDLE_SOCKET");

	return path && *path ? path : "/run/gpuhandle/socket";
}

bool protocol_socket_address(const char *path, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path))
		return false;
	memcpy(address->sun_path, path, strlen(path));
	return true;
}

void request_write(struct buffer *out, const struct request *request)
{
	json_begin_line(out, type_names[request->type]);
	if (request->pid_count) {
		json_open(out, "pids", '[');
		for (size_t i = 0; i < request->pid_count; i++)
			json_put_int(out, NULL, request->pids[i]);
		json_close(out, ']');
	}
	if (request->cgroup)
		json_put_hex(out, "cgroup", request->cgroup);
	json_put_string(out, "job", request->job[0] ? request->job : NULL);
	json_end_line(out);
}

static void read_pids(struct json_parser *parser, struct json *line, struct request *request)
{
	struct json *pids = json_expect(parser, json_take(line, "pids"), JSON_ARRAY);
	size_t limit = request->type == REQUEST_TRACE_LAUNCH ? 1 : REQUEST_MAX_PIDS;

	if (!pids || !pids->length || pids->length > limit) {
		json_fail(parser, "\"pids\" must hold from 1 to %zu PIDs", limit);
		return;
	}
	JSON_FOREACH(pid, pids) {
		request->pids[request->pid_count] = json_int32(parser, pid);
		if (request->pids[request->pid_count++] <= 0)
			json_fail(parser, "a PID must be above 0");
	}
}

static void read_job(struct json_parser *parser, struct json *line, struct request *request)
{
	const char *job = json_string(parser, json_take(line, "job"));

	if (job && strlen(job) > REQUEST_MAX_JOB)
		json_fail(parser, "\"job\" is longer than %d bytes", REQUEST_MAX_JOB);
	else if (job)
		memcpy(request->job, job, strlen(job));
}

static void read_request(struct json_parser *parser, struct json *line, struct request *request)
{
	const char *type;

	if (json_number(parser, json_take(line, "v")) != FORMAT_VERSION)
		json_fail(parser, "it speaks version %d; use the gpuhandle-trace that came with it",
			  FORMAT_VERSION);
	type = json_string(parser, json_take(line, "type"));
	while (request->type < REQUEST_TYPE_COUNT &&
	       (!type || strcmp(type, type_names[request->type]) != 0))
		request->type++;
	switch (request->type) {
	case REQUEST_TRACE_PIDS:
	case REQUEST_TRACE_LAUNCH:
	case REQUEST_HANDLES:
		read_pids(parser, line, request);
		break;
	case REQUEST_TRACE_CGROUP:
		request->cgroup = json_number(parser, json_take(line, "cgroup"));
		if (!request->cgroup)
			json_fail(parser, "\"cgroup\" is missing");
		break;
	case REQUEST_FINDINGS:
		read_job(parser, line, request);
		break;
	case REQUEST_TRACE_ALL:
		break;
	case REQUEST_TYPE_COUNT:
		json_fail(parser, "\"type\" is not one that it knows");
		break;
	}
}

char *request_parse(char *line, size_t length, struct request *request)
{
	struct json_parser parser = { 0 };
	struct json *object = json_parse(&parser, line, length);
	char *problem = NULL;

	*request = (struct request){ 0 };
	if (object)
		read_request(&parser, object, request);
	if (!object || parser.error[0])
		problem =
			must_format("gpuhandled does not understand the request: %s", parser.error);
	json_parser_free(&parser);
	return problem;
}

/*
 * Many nodes in one process, each with the daemon's own publisher, spool and connection, and with
 * made-up calls in place of a tracer. Each rank registers a region, writes to its neighbour's and
 * closes an old one. A few writes use a closed key, and a last one marks the end of the stream.
 *
 *     cluster_nodes URL DIRECTORY NODES SECONDS
 */
#include "base/clock.h"
#include "record/decoder.h"
#include "serve/cluster/member.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define RANKS         4
#define NODES_OF_JOB  100
#define STEP_NS       NS_PER_SECOND
#define FAULTS_A_STEP 10
#define FRAMES        12

struct fleet {
	struct record_decoder *decoder;
	struct member **members;
	int count;
	int node; /* the one whose records are being made */
	uint64_t facts;
	uint64_t faults;
};

static void publish(void *context, const struct event *event)
{
	struct fleet *fleet = context;

	member_event(fleet->members[fleet->node], event);
}

static PRINTF_LIKE(3) void record(struct fleet *fleet, int rank, const char *format, ...)
{
	char line[4096];
	int length = sprintf(line, "{\"v\":1,\"pid\":%d,\"tid\":%d,\"time\":%" PRIu64 ",",
			     100 + rank, 100 + rank, utc_ns());
	va_list arguments;

	va_start(arguments, format);
	length += vsnprintf(line + length, sizeof(line) - length, format, arguments);
	va_end(arguments);
	length += sprintf(line + length, "}\n");
	if (record_decode_text(fleet->decoder, line, length,
			       &(struct event_sink){ publish, fleet }))
		abort();
}

#define CALL(fn, stack, ret, args)                                                                 \
	"\"type\":\"call\",\"fn\":\"" fn "\",\"stack\":" #stack ",\"ret\":" #ret                   \
	",\"args\":{" args "}"
#define ADDRESS "\"0200%04x0a00%04x0000000000000000\""

static void define_stacks(struct fleet *fleet)
{
	for (int id = 1; id <= 3; id++) {
		char frames[3000], *end = frames;

		for (int depth = 0; depth < FRAMES; depth++)
			end += sprintf(
				end,
				"%s{\"address\":%d,\"module\":\"libtransport.so\","
				"\"function\":\"progress_layer_%d\",\"file\":\"src/progress.c\","
				"\"line\":%d}",
				depth ? "," : "", 4096 * id + depth, depth, 10 * id);
		record(fleet, 0, "\"type\":\"stack\",\"id\":%d,\"frames\":[%s]", id, frames);
	}
}

static void start_rank(struct fleet *fleet, int rank)
{
	int job = fleet->node / NODES_OF_JOB, next = fleet->node + 1;

	if (next % NODES_OF_JOB == 0 || next == fleet->count)
		next = job * NODES_OF_JOB;
	record(fleet, rank, "\"type\":\"process\",\"history\":\"complete\",\"job\":%d,\"rank\":%d",
	       job, fleet->node % NODES_OF_JOB * RANKS + rank);
	record(fleet, rank, CALL("fi_av_open", 1, 0, "\"av\":2,\"type\":2"));
	record(fleet, rank, CALL("fi_endpoint", 1, 0, "\"domain\":1,\"ep\":3"));
	record(fleet, rank, CALL("fi_ep_bind", 1, 0, "\"ep\":3,\"bfid\":2"));
	record(fleet, rank, CALL("fi_getname", 1, 0, "\"fid\":3,\"addr\":" ADDRESS), 40000 + rank,
	       fleet->node);
	record(fleet, rank, CALL("fi_av_insert", 1, 1, "\"av\":2,\"count\":1,\"addr\":" ADDRESS),
	       40000 + rank, next);
	fleet->facts++;
}

static void write_with(struct fleet *fleet, int rank, int key)
{
	record(fleet, rank, CALL("fi_write", 2, 0, "\"ep\":3,\"dest_addr\":0,\"key\":%d"), key);
	fleet->facts++;
}

static void take_step(struct fleet *fleet, int step)
{
	for (int rank = 0; rank < RANKS; rank++) {
		record(fleet, rank,
		       CALL("fi_mr_reg", 1, 0, "\"domain\":1,\"mr\":%d,\"key\":%d,\"len\":4096"),
		       100 + step, step);
		fleet->facts++;
		if (step < 2)
			continue;
		write_with(fleet, rank, step - 1);
		record(fleet, rank, CALL("fi_close", 3, 0, "\"fid\":%d"), 100 + step - 2);
		fleet->facts++;
	}
	if (step >= 4 && (fleet->node + step) % (fleet->count / FAULTS_A_STEP + 1) == 0) {
		write_with(fleet, 0, step - 4);
		fleet->faults++;
	}
}

static void poll_all(struct fleet *fleet)
{
	for (int node = 0; node < fleet->count; node++) {
		member_event(fleet->members[node],
			     &(struct event){ .type = EVENT_TICK, .time = utc_ns() });
		member_poll(fleet->members[node]);
	}
	usleep(10000);
}

static void idle(struct fleet *fleet, uint64_t seconds)
{
	for (uint64_t end = monotonic_ns() + seconds * NS_PER_SECOND; monotonic_ns() < end;)
		poll_all(fleet);
}

static void open_node(struct fleet *fleet, const struct api *api, char **argv)
{
	char *host = must_format("n%d", fleet->node);
	char *directory = must_format("%s/%s", argv[2], host);
	struct cluster_settings settings = { .servers = argv[1], .directory = directory };
	struct member_options options = { .api = api, .settings = &settings, .host = host };

	if (member_open(&options, &fleet->members[fleet->node]) != 0)
		exit(1);
	free(host);
	free(directory);
}

/* Each node's steps come at its own point in the period. */
static void run(struct fleet *fleet, int steps)
{
	uint64_t start = monotonic_ns();

	for (int64_t turn = 0; turn < (int64_t)steps * fleet->count; turn++) {
		while (monotonic_ns() < start + turn * STEP_NS / fleet->count)
			poll_all(fleet);
		fleet->node = turn % fleet->count;
		take_step(fleet, turn / fleet->count);
	}
}

int main(int argc, char **argv)
{
	struct api *api = api_load();
	static struct fleet fleet;
	struct rlimit files;

	if (argc != 5 || getrlimit(RLIMIT_NOFILE, &files) != 0)
		return 2;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	setvbuf(stdout, NULL, _IOLBF, 0);
	fleet.decoder = record_decoder_new(api);
	fleet.count = (int)strtol(argv[3], NULL, 10);
	fleet.members = must_calloc(fleet.count, sizeof(*fleet.members));
	for (fleet.node = 0; fleet.node < fleet.count; fleet.node++)
		open_node(&fleet, api, argv);
	define_stacks(&fleet);
	for (fleet.node = 0; fleet.node < fleet.count; fleet.node++)
		for (int rank = 0; rank < RANKS; rank++)
			start_rank(&fleet, rank);
	idle(&fleet, 3);
	puts("started");
	run(&fleet, (int)(strtol(argv[4], NULL, 10) * NS_PER_SECOND / STEP_NS));
	printf("%" PRIu64 " facts, %" PRIu64 " faults\n", fleet.facts, fleet.faults);
	idle(&fleet, 3);
	member_finding(
		fleet.members[0],
		&(struct finding){ .kind = KIND_LEAK, .message = "the end", .actor.pid = 1 });
	for (;;)
		poll_all(&fleet);
}

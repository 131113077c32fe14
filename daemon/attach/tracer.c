/* Reads the ring buffer, and hands each record to the part that deals with it. */
#include "attach/internal.h"

#include "attach/checkpoint/checkpoint.h"
#include "attach/procfs.h"
#include "base/clock.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define DEFAULT_RING_BYTES (16 << 20)
#define MIN_RING_BYTES     (64 << 10)
#define RECORDS_PER_POLL   32768
#define LONG_STEP_NS       (8 * NS_PER_SECOND)
#define CLOCK_STEP_NS      100000
/* Held threads spin, and must not take the processor from the tracer that they wait for. */
#define TRACER_NICENESS (-15)

uint64_t tracer_now(const struct tracer *tracer)
{
	return monotonic_ns() - tracer->time_namespace_offset;
}

void tracer_heartbeat(struct tracer *tracer)
{
	__atomic_store_n(&tracer->programs.shared->heartbeat, tracer_now(tracer), __ATOMIC_RELAXED);
}

void tracer_long_heartbeat(struct tracer *tracer)
{
	__atomic_store_n(&tracer->programs.shared->heartbeat, tracer_now(tracer) + LONG_STEP_NS,
			 __ATOMIC_RELAXED);
}

/* Two threads can read the clock in one order and write their records in the other. */
void tracer_emit(struct tracer *tracer, struct event *event)
{
	if (event->time > tracer->last_time)
		tracer->last_time = event->time;
	event->time = tracer->last_time + tracer->utc_offset;
	event->host = tracer->host;
	tracer->options.sink.event(tracer->options.sink.context, event);
}

void tracer_emit_gap(struct tracer *tracer, int32_t pid, const char *reason)
{
	struct event event = { .type = EVENT_LOSS, .pid = pid, .loss.reason = reason };

	tracer_emit(tracer, &event);
}

bool tracer_release(struct tracer *tracer, const struct record_header *header, uint32_t ticket)
{
	tracer->stats.holds++;
	tracer->stats.hold_ns += tracer_now(tracer) - header->time;
	return parking_release(tracer->parking, ticket);
}

static void note_losses(struct tracer *tracer, uint32_t lost)
{
	struct event event = { .type = EVENT_LOSS,
			       .loss = { lost - tracer->lost_seen,
					 "the buffer was full; --buffer makes it larger" } };
	struct thread *thread, *next;

	tracer->lost_seen = lost;
	tracer->stats.lost += event.loss.count;
	tracer->needs_recovery = true;
	HASH_ITER(hh, tracer->threads, thread, next) {
		snapshot_clear(&thread->snapshot);
		thread->block_function = NULL;
	}
	tracer_emit(tracer, &event);
}

static void add_to_snapshot(struct tracer *tracer, const void *record)
{
	const struct record_header *header = record;
	struct thread *thread = thread_of(tracer, header);

	if (thread && header->type == RECORD_MEMORY)
		snapshot_add_memory(&thread->snapshot, record);
	else if (thread && header->type == RECORD_PYTHON)
		snapshot_add_python(&thread->snapshot, thread->process->space, record);
	else if (thread)
		snapshot_add_registers(&thread->snapshot, record);
}

static void dispatch(void *context, const void *record, size_t size)
{
	const struct record_header *header = record;
	struct tracer *tracer = context;

	(void)size;
	tracer->stats.records++;
	if ((int32_t)(header->lost - tracer->lost_seen) > 0)
		note_losses(tracer, header->lost);
	switch (header->type) {
	case RECORD_CALL:
	case RECORD_ENTER:
	case RECORD_RETURN:
		calls_record(tracer, record);
		break;
	case RECORD_MEMORY:
	case RECORD_REGISTERS:
	case RECORD_PYTHON:
		add_to_snapshot(tracer, record);
		break;
	case RECORD_THREAD:
		lifecycle_thread(tracer, record);
		break;
	case RECORD_THREAD_EXIT:
		lifecycle_thread_exit(tracer, record);
		break;
	case RECORD_FORK:
		lifecycle_fork(tracer, record);
		break;
	case RECORD_EXEC:
		lifecycle_exec(tracer, record);
		break;
	case RECORD_STRANGER:
		scope_stranger(tracer, header->pid);
		break;
	case RECORD_EXIT:
		lifecycle_exit(tracer, record);
		break;
	case RECORD_HOLD:
		lifecycle_hold(tracer, record);
		break;
	case RECORD_CHECKPOINT:
		checkpoints_record(tracer->checkpoint, record);
		break;
	case RECORD_SIGNAL:
		signals_record(tracer, record);
		break;
	default:
		break;
	}
}

static bool read_records(struct tracer *tracer, size_t limit)
{
	/* Read first: a loss that no later record tells of came after all that is in the ring now.
	 */
	uint32_t lost = __atomic_load_n(&tracer->programs.shared->lost, __ATOMIC_ACQUIRE);

	tracer_heartbeat(tracer);
	if (ring_read(&tracer->ring, limit, dispatch, tracer))
		return true;
	if ((int32_t)(lost - tracer->lost_seen) > 0)
		note_losses(tracer, lost);
	return false;
}

void tracer_drain(struct tracer *tracer)
{
	uint64_t end = __atomic_load_n(tracer->ring.produced, __ATOMIC_ACQUIRE);

	while (read_records(tracer, RECORDS_PER_POLL) && *tracer->ring.consumed < end)
		continue;
}

static void follow_utc(struct tracer *tracer)
{
	uint64_t before = tracer_now(tracer);
	int64_t offset = (int64_t)(utc_ns() - before);
	bool undisturbed = tracer_now(tracer) - before < CLOCK_STEP_NS;

	if (!tracer->utc_offset ||
	    (undisturbed && llabs(offset - tracer->utc_offset) > CLOCK_STEP_NS))
		tracer->utc_offset = offset;
}

bool tracer_poll(struct tracer *tracer)
{
	struct event tick = { .type = EVENT_TICK, .time = tracer_now(tracer) };
	uint64_t now = tick.time;
	struct epoll_event ready[2] = { 0 };
	bool more;

	epoll_wait(tracer->epoll, ready, ARRAY_SIZE(ready), 0);
	follow_utc(tracer);
	more = read_records(tracer, RECORDS_PER_POLL);
	if (more)
		tick.time = 0;
	tracer_emit(tracer, &tick);
	checkpoints_poll(tracer->checkpoint, ready[0].data.ptr || ready[1].data.ptr);
	if (!more)
		upkeep_run(tracer, now);
	return more;
}

/* The probes' clock is the host's, which a time namespace shifts for us. */
static int64_t time_namespace_offset(void)
{
	char *offsets = procfs_read(getpid(), "timens_offsets", 256, NULL);
	char *at = offsets ? strstr(offsets, "monotonic") : NULL;
	int64_t offset = 0;

	if (at) {
		offset = strtoll(at + strlen("monotonic"), &at, 10) * (int64_t)NS_PER_SECOND;
		offset += strtoll(at, NULL, 10);
	}
	free(offsets);
	return offset;
}

static void raise_limits(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	if (getpriority(PRIO_PROCESS, 0) > TRACER_NICENESS)
		setpriority(PRIO_PROCESS, 0, TRACER_NICENESS);
}

static size_t ring_bytes(size_t wanted)
{
	size_t bytes = MIN_RING_BYTES;

	while (bytes < (wanted ? wanted : DEFAULT_RING_BYTES))
		bytes *= 2;
	return bytes;
}

static int open_ring(struct tracer *tracer)
{
	/* The ring is readable whenever it has a record. Only its wake-ups are of interest. */
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET };

	tracer->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (tracer->epoll < 0 ||
	    epoll_ctl(tracer->epoll, EPOLL_CTL_ADD, tracer->programs.ring, &interest))
		return -errno;
	return ring_open(&tracer->ring, tracer->programs.ring, tracer->programs.ring_bytes);
}

int tracer_open(const struct tracer_options *options, struct tracer **opened)
{
	struct tracer *tracer = must_calloc(1, sizeof(*tracer));
	int error;

	raise_limits();
	error = programs_load(&tracer->programs, ring_bytes(options->buffer_bytes),
			      options->full_stacks);
	if (error) {
		free(tracer);
		return error;
	}
	tracer->options = *options;
	gethostname(tracer->host, sizeof(tracer->host) - 1);
	tracer->time_namespace_offset = time_namespace_offset();
	tracer->last_time = tracer_now(tracer);
	follow_utc(tracer);
	tracer->parking = parking_new(tracer->programs.shared);
	tracer->links = links_new(&tracer->programs, tracer->parking);
	tracer->images = images_new(&tracer->options, &tracer->programs);
	tracer->modules = module_cache_new();
	module_cache_watch_python(tracer->modules, snapshot_python_sink(&tracer->programs.pythons));
	calls_init(tracer);
	error = open_ring(tracer);
	if (error) {
		say("cannot map the event buffer (%s): try a smaller --buffer", strerror(-error));
		tracer_close(tracer);
		return error;
	}
	tracer->checkpoint = checkpoints_open(tracer);
	tracer_heartbeat(tracer);
	*opened = tracer;
	return 0;
}

void tracer_close(struct tracer *tracer)
{
	struct process *process, *next;

	if (tracer->checkpoint) {
		tracer_drain(tracer);
		checkpoints_poll(tracer->checkpoint, false);
	}
	tracer->programs.shared->closing = true;
	HASH_ITER(hh, tracer->processes, process, next) {
		if (process->exited)
			lifecycle_end(tracer, process, 0);
		else
			process_free(tracer, process);
	}
	scope_free(tracer);
	checkpoints_close(tracer->checkpoint);
	links_free(tracer->links);
	parking_free(tracer->parking);
	images_free(tracer->images);
	module_cache_free(tracer->modules);
	ring_close(&tracer->ring);
	if (tracer->epoll >= 0)
		close(tracer->epoll);
	programs_unload(&tracer->programs);
	free(tracer->functions);
	free(tracer);
}

int tracer_fd(const struct tracer *tracer)
{
	return tracer->epoll;
}

const char *tracer_host(const struct tracer *tracer)
{
	return tracer->host;
}

void tracer_stats(const struct tracer *tracer, struct tracer_stats *stats)
{
	*stats = tracer->stats;
	stats->probes = links_probe_count(tracer->links);
	for (const struct process *process = tracer->processes; process;
	     process = process->hh.next) {
		stats->processes++;
		stats->library_users += process->has_library;
	}
}

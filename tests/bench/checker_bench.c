/*
 * The checker alone: its speed, its memory, and how both grow. Prints one JSON object.
 * With an argument, every count is divided by it, for a quick run.
 */
#include "check/checker.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS     5
#define BLOCK_SIZE 4096
#define HEAP       0x7f0000000000ULL

struct bench {
	struct api *api;
	struct checker *checker;
	struct stack *stack;
	struct event alloc, copy, free, create, destroy;
	uint64_t events, findings, random;
};

static void count_finding(void *context, const struct finding *finding)
{
	(void)finding;
	((struct bench *)context)->findings++;
}

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / NS_PER_SECOND;
}

static size_t heap_bytes(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

static struct event call_of(struct bench *bench, const char *name)
{
	const struct api_function *function = api_find(bench->api, name);

	return (struct event){
		EVENT_CALL,
		.host = "node0001",
		.call = { function, (1U << function->arg_count) - 1, .stack = bench->stack,
			  .args = { 0, BLOCK_SIZE } },
	};
}

/* As the tracer sends it: an entry and a return, or one event for a hot use. */
static void call(struct bench *bench, struct event *event, int32_t pid, uint64_t handle)
{
	bool hot = event->call.function->flags & FUNCTION_ENTRY_ONLY;

	event->pid = event->tid = pid;
	event->time = ++bench->events;
	event->call.args[0] = handle;
	event->type = hot ? EVENT_CALL : EVENT_ENTER;
	event->call.has_ret = false;
	checker_event(bench->checker, event);
	if (hot)
		return;
	bench->events++;
	event->type = EVENT_RETURN;
	event->call.has_ret = true;
	checker_event(bench->checker, event);
}

static void populate(struct bench *bench, unsigned processes, unsigned handles)
{
	checker_free(bench->checker);
	bench->checker = checker_new(&(struct checker_options){
		.api = bench->api, .findings = { count_finding, bench } });
	for (unsigned i = 0; i < handles; i++)
		call(bench, &bench->alloc, 1 + i % processes,
		     HEAP + (uint64_t)(i / processes) * BLOCK_SIZE);
}

/*
 * Each turn copies into a block, frees it and allocates it again. The blocks are drawn at random
 * from `working` of them, which are spread over all. Returns the best round's ns for each call.
 */
static double churn(struct bench *bench, unsigned processes, unsigned handles, unsigned working,
		    unsigned turns, double *events_per_second)
{
	double best = 0;

	populate(bench, processes, handles);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t events = bench->events;
		double seconds = cpu_seconds();

		for (unsigned turn = 0; turn < turns; turn++) {
			unsigned chosen, block;
			int32_t pid;

			bench->random = bench->random * 6364136223846793005ULL + 1;
			chosen = (bench->random >> 33) % working;
			pid = 1 + chosen % processes;
			block = chosen / processes * (handles / working);
			call(bench, &bench->copy, pid, HEAP + (uint64_t)block * BLOCK_SIZE + 64);
			call(bench, &bench->free, pid, HEAP + (uint64_t)block * BLOCK_SIZE);
			call(bench, &bench->alloc, pid, HEAP + (uint64_t)block * BLOCK_SIZE);
		}
		seconds = cpu_seconds() - seconds;
		if (round && seconds >= best)
			continue;
		best = seconds;
		*events_per_second = (double)(bench->events - events) / seconds;
	}
	return best * NS_PER_SECOND / turns / 3;
}

static void measure_growth(struct bench *bench, const char *name, const unsigned processes[2],
			   const unsigned handles[2], unsigned working, unsigned turns)
{
	double ns[2], rate[2];

	for (int i = 0; i < 2; i++)
		ns[i] = churn(bench, processes[i], handles[i], working ? working : handles[i],
			      turns, &rate[i]);
	printf("\"%s\":{\"ns_per_call\":[%.1f,%.1f],\"events_per_second\":[%.0f,%.0f],"
	       "\"ratio\":%.2f},",
	       name, ns[0], ns[1], rate[0], rate[1], ns[1] / ns[0]);
}

/* The most over a whole doubling of the index, whose size goes in steps. */
static double bytes_per_handle(struct bench *bench, unsigned handles)
{
	double most = 0;
	size_t before;

	populate(bench, 1, 0);
	before = heap_bytes();
	for (unsigned i = 1; i <= handles; i++) {
		call(bench, &bench->alloc, 1, HEAP + (uint64_t)i * BLOCK_SIZE);
		if (i >= handles / 2 && i % (handles / 500) == 0 &&
		    (double)(heap_bytes() - before) / i > most)
			most = (double)(heap_bytes() - before) / i;
	}
	return most;
}

/* The worst case: no value and no PID ever comes again. */
static void measure_endurance(struct bench *bench, uint64_t calls)
{
	const uint64_t calls_per_process = calls / 200;
	size_t early = 0, late = 0, before;

	populate(bench, 1, 0);
	before = heap_bytes();
	for (uint64_t done = 0; done < calls; done += 2) {
		int32_t pid = 1 + done / calls_per_process;
		size_t *peak = done < calls / 10 ? &early : &late;

		call(bench, &bench->create, pid, 0x1000 + done * 16);
		call(bench, &bench->destroy, pid, 0x1000 + done * 16);
		if ((done + 2) % calls_per_process)
			continue;
		if (heap_bytes() - before > *peak)
			*peak = heap_bytes() - before;
		checker_event(bench->checker,
			      &(struct event){ EVENT_EXIT, pid, .host = "node0001" });
	}
	printf("\"endurance\":{\"calls\":%.0f,\"peak_bytes_first_tenth\":%zu,"
	       "\"peak_bytes_after\":%zu},",
	       (double)calls, early, late);
}

static double ns_per_repeated_fault(struct bench *bench, unsigned count)
{
	double seconds;

	populate(bench, 1, 1);
	call(bench, &bench->free, 1, HEAP);
	seconds = cpu_seconds();
	for (unsigned i = 0; i < count; i++)
		call(bench, &bench->copy, 1, HEAP);
	bench->findings -= count;
	return (cpu_seconds() - seconds) * NS_PER_SECOND / count;
}

int main(int argc, char **argv)
{
	unsigned scale = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
	struct bench bench = { .api = api_load() };
	unsigned few, many, turns, working;
	double rate;

	if (scale < 1 || scale > 100) {
		say("the scale is a number from 1 to 100");
		return EXIT_TOOL_FAILURE;
	}
	few = 100000 / scale;
	many = 1000000 / scale;
	turns = 400000 / scale;
	working = 10000 / scale;
	bench.stack = stack_from_frames(&(struct frame){ .address = 0x401000 }, 1, true);
	bench.alloc = call_of(&bench, "cuMemAlloc");
	bench.copy = call_of(&bench, "cuMemcpyHtoDAsync");
	bench.free = call_of(&bench, "cuMemFree");
	bench.create = call_of(&bench, "cuEventCreate");
	bench.destroy = call_of(&bench, "cuEventDestroy");
	churn(&bench, 8, working, working, turns, &rate);
	printf("{\"events_per_second\":%.0f,", rate);
	measure_growth(&bench, "handles_10k_in_use", (unsigned[]){ 8, 8 },
		       (unsigned[]){ few, many }, working, turns);
	measure_growth(&bench, "handles_all_in_use", (unsigned[]){ 8, 8 },
		       (unsigned[]){ few, many }, 0, turns);
	measure_growth(&bench, "processes", (unsigned[]){ 8, 80 }, (unsigned[]){ few, few }, 0,
		       turns);
	printf("\"bytes_per_live_handle\":%.1f,", bytes_per_handle(&bench, many));
	measure_endurance(&bench, 100000000 / scale);
	printf("\"ns_per_repeated_fault\":%.0f,", ns_per_repeated_fault(&bench, turns));
	printf("\"unexpected_findings\":%.0f}\n", (double)bench.findings);
	checker_free(bench.checker);
	stack_drop(bench.stack);
	api_free(bench.api);
	return bench.findings != 0;
}

#include "serve/http/metrics.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* By Prometheus's convention, a counter's name ends in _total and no other does. */
static void describe(struct buffer *out, const char *name, const char *help)
{
	buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		      strstr(name, "_total") ? "counter" : "gauge");
}

static void put_count(struct buffer *out, const char *name, uint64_t value, const char *help)
{
	describe(out, name, help);
	buffer_printf(out, "%s %" PRIu64 "\n", name, value);
}

static void put_seconds(struct buffer *out, const char *name, uint64_t ns, const char *help)
{
	describe(out, name, help);
	buffer_printf(out, "%s %llu.%09llu\n", name, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
}

static void put_by_library(struct buffer *out, const char *name, const uint64_t *values,
			   const char *help)
{
	describe(out, name, help);
	for (int library = 0; library < LIBRARY_COUNT; library++)
		buffer_printf(out, "%s{library=\"%s\"} %" PRIu64 "\n", name,
			      api_library_name(library), values[library]);
}

/* Zeros too: increase() cannot see the first finding of a series that starts at one. */
static void put_findings(struct buffer *out, const struct metrics *metrics)
{
	const char *name = "gpuhandle_findings_total";

	describe(out, name, "Findings, without repeats and suppressed ones.");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		for (int warning = 0; warning < 2; warning++)
			buffer_printf(out, "%s{kind=\"%s\",severity=\"%s\"} %" PRIu64 "\n", name,
				      finding_kind_name(kind), warning ? "warning" : "error",
				      metrics->findings[kind][warning]);
}

static uint64_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[256];
	const char *second;

	if (!file)
		return 0;
	second = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
	fclose(file);
	return second ? strtoull(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void put_cost(struct buffer *out, const struct metrics *metrics)
{
	put_count(out, "gpuhandle_probes", metrics->tracer.probes, "Probes in place.");
	put_count(out, "gpuhandle_holds_total", metrics->tracer.holds,
		  "Times that a process waited for its probes.");
	put_seconds(out, "gpuhandle_hold_seconds_total", metrics->tracer.hold_ns,
		    "Time that processes waited for their probes.");
	put_seconds(out, "process_cpu_seconds_total", clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		    "CPU time that the daemon has used.");
	put_count(out, "process_resident_memory_bytes", resident_bytes(),
		  "Memory that the daemon occupies.");
	put_seconds(out, "process_start_time_seconds", metrics->started,
		    "When the daemon started, since 1970.");
}

void metrics_write(struct buffer *out, const struct metrics *metrics)
{
	describe(out, "gpuhandle_build_info", "Always 1. The label has the daemon's version.");
	buffer_puts(out, "gpuhandle_build_info{version=\"" VERSION "\"} 1\n");
	put_count(out, "gpuhandle_healthy", metrics->healthy,
		  "1 while the daemon's main loop runs, and 0 once it has stalled.");
	put_findings(out, metrics);
	put_by_library(out, "gpuhandle_calls_total", metrics->calls, "Watched calls.");
	put_by_library(out, "gpuhandle_live_handles", metrics->held.live_handles,
		       "Handles that were created and not yet released.");
	put_by_library(out, "gpuhandle_allocated_bytes", metrics->held.live_bytes,
		       "Memory that is allocated.");
	put_by_library(out, "gpuhandle_pinned_bytes", metrics->held.pinned_bytes,
		       "Memory that is pinned or registered.");
	put_count(out, "gpuhandle_processes", metrics->tracer.processes,
		  "Processes that are followed.");
	put_count(out, "gpuhandle_events_total", metrics->tracer.records,
		  "Events read from the probes.");
	put_count(out, "gpuhandle_lost_events_total", metrics->tracer.lost,
		  "Events lost because the buffer was full.");
	put_cost(out, metrics);
}

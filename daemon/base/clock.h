/* The two clocks, in nanoseconds. The checker uses neither: its time comes with the events. */
#pragma once

#include "base/base.h"

#include <time.h>

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t utc_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

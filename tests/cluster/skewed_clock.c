/* A time namespace cannot shift the wall clock, so the linker puts this in its place. */
#include <stdlib.h>
#include <time.h>

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = __real_clock_gettime(clock, now);

	if (clock == CLOCK_REALTIME)
		now->tv_sec += strtol(getenv("CLOCK_SKEW_SECONDS") ?: "0", NULL, 10);
	return result;
}

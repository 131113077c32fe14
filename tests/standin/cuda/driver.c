/* The way into and out of each call, and the tests' hold on it. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool driver_is_shut_down;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized;
static bool inherited;
static __thread volatile CUresult last_error;
static __thread struct {
	const char *name;
	CUresult (*hook)(void *argument);
	void *argument;
} next;

void standin_cuda_intercept(const char *name, CUresult (*hook)(void *argument), void *argument)
{
	next.name = name;
	next.hook = hook;
	next.argument = argument;
}

static CUresult fail_with(void *error)
{
	return (CUresult)(uintptr_t)error;
}

void standin_cuda_fail(const char *name, CUresult error)
{
	standin_cuda_intercept(name, fail_with, (void *)(uintptr_t)error);
}

CUresult standin_cuda_touch(void *address)
{
	*(volatile char *)address = 1;
	return CUDA_SUCCESS;
}

void standin_cuda_shut_down(void)
{
	driver_is_shut_down = true;
}

CUresult driver_enter(const char *name)
{
	if (inherited)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (initialized)
		checkpoint_wait();
	if (next.name && !strcmp(next.name, name)) {
		next.name = NULL;
		CUresult result = next.hook(next.argument);

		if (result)
			return result;
	}
	pthread_mutex_lock(&lock);
	return CUDA_SUCCESS;
}

CUresult driver_leave(CUresult result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

void driver_note_error(CUresult error)
{
	last_error = error;
}

static void note_fork(void)
{
	inherited = initialized;
}

DRIVER_CALL(cuInit, (unsigned flags), (flags))
{
	if (!initialized)
		pthread_atfork(NULL, NULL, note_fork);
	initialized = true;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuDriverGetVersion, (int *version), (version))
{
	const char *chosen = getenv("STANDIN_CUDA_VERSION");

	*version = chosen ? (int)strtol(chosen, NULL, 10) : 12080;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuDeviceGet, (CUdevice * device, int ordinal), (device, ordinal))
{
	*device = ordinal;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuGetProcAddress,
	    (const char *symbol, void **pfn, int version, uint64_t flags, int *status),
	    (symbol, pfn, version, flags, status))
{
	char newest[128];

	snprintf(newest, sizeof(newest), "%s_v2", symbol);
	*pfn = dlsym(RTLD_DEFAULT, newest) ?: dlsym(RTLD_DEFAULT, symbol);
	if (status)
		*status = !*pfn;
	return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* What scenarios do with the stand-in libcuda before they get to their point. */
#pragma once

#include "scenario.h"

#include <cuda.h>
#include <semaphore.h>

static const CUdescription any = { { 0 } };
static char host_buffer[SIZE] __attribute__((aligned(4096), unused));

static inline CUcontext new_context(void)
{
	CUcontext context;

	OK(cuInit(0));
	OK(cuCtxCreate(&context, 0, 0));
	return context;
}

static inline CUcontext primary_context(void)
{
	CUcontext context;

	OK(cuInit(0));
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	OK(cuCtxSetCurrent(context));
	return context;
}

static inline CUdeviceptr new_memory(void)
{
	CUdeviceptr memory;

	OK(cuMemAlloc(&memory, SIZE));
	return memory;
}

static inline CUstream new_stream(void)
{
	CUstream stream;

	OK(cuStreamCreate(&stream, 0));
	return stream;
}

static inline CUmemoryPool new_pool(void)
{
	CUmemoryPool pool;

	OK(cuMemPoolCreate(&pool, &any));
	return pool;
}

/* A hook that keeps its thread inside a call, from `inside` until `leave`. */
struct hold {
	sem_t inside, leave;
};

static inline CUresult hold_in_call(void *argument)
{
	struct hold *hold = (struct hold *)argument;

	sem_post(&hold->inside);
	OK(sem_wait(&hold->leave));
	return CUDA_SUCCESS;
}

static inline void hold_init(struct hold *hold)
{
	sem_init(&hold->inside, 0, 0);
	sem_init(&hold->leave, 0, 0);
}

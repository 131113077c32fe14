/* Jobs for the daemon's tests. Each waits at its pauses, so that a test decides what comes first.
 */
#include "device.h"

#include <sys/prctl.h>

FRAME CUdeviceptr make_buffer(void)
{
	return new_memory();
}

FRAME void free_twice(CUdeviceptr memory)
{
	OK(cuMemFree(memory));
	FAILS(cuMemFree(memory));
}

SCENARIO(fault)
{
	CUdeviceptr memory;

	new_context();
	memory = make_buffer();
	pause_at("allocated");
	free_twice(memory);
	pause_at("end");
}

SCENARIO(fault_in_child)
{
	if (in_child())
		become("fault");
	exit(7);
}

SCENARIO(outlives_parent)
{
	if (fork() == 0)
		become("fault");
}

SCENARIO(hides)
{
	new_context();
	OK(prctl(PR_SET_DUMPABLE, 0));
	pause_at("hidden");
	free_twice(make_buffer());
	pause_at("end");
}

SCENARIO(busy)
{
	new_context();
	for (int i = 0; i < 150000; i++) {
		OK(cuMemFree(new_memory()));
		if (i % 500 == 0)
			usleep(2000);
	}
	pause_at("calm");
	free_twice(make_buffer());
	pause_at("end");
}

SCENARIO(failed_unmap)
{
	CUmemGenericAllocationHandle first, second;
	CUdeviceptr range;

	new_context();
	OK(cuMemAddressReserve(&range, SIZE, 0, 0, 0));
	OK(cuMemCreate(&first, SIZE, &any, 0));
	OK(cuMemCreate(&second, SIZE, &any, 0));
	OK(cuMemMap(range, SIZE, 0, first, 0));
	standin_cuda_fail("cuMemUnmap", 1);
	FAILS(cuMemUnmap(range, SIZE));
	FAILS(cuMemMap(range, SIZE, 0, second, 0));
	printf("range %#llx\n", range);
	pause_at("end");
}

struct waiter {
	CUcontext context;
	struct hold hold;
};

FRAME void *wait_for_stream(void *argument)
{
	struct waiter *waiter = argument;

	pthread_setname_np(pthread_self(), "waiter");
	OK(cuCtxSetCurrent(waiter->context));
	standin_cuda_intercept("cuStreamSynchronize", hold_in_call, &waiter->hold);
	OK(cuStreamSynchronize(new_stream()));
	return NULL;
}

SCENARIO(hangs)
{
	struct waiter waiter = { .context = new_context() };

	hold_init(&waiter.hold);
	for (int i = 0; i < 2; i++) {
		start_thread(wait_for_stream, &waiter);
		OK(sem_wait(&waiter.hold.inside));
	}
	OK(cuMemsetD8(new_memory(), 0, SIZE));
	pause_at("stuck");
	_exit(0);
}

#include "device.h"

static CUstream stream;
static struct hold hold;

FRAME CUfunction new_function(CUmodule *module)
{
	CUfunction function;

	OK(cuModuleLoadData(module, "image"));
	OK(cuModuleGetFunction(&function, *module, "kernel"));
	return function;
}

SCENARIO(every_object_lives_and_ends)
{
	CUcontext context = new_context();
	CUmodule module;
	CUfunction function = new_function(&module);
	CUdeviceptr global;
	CUevent event;
	CUgraph graph;
	CUgraphExec executable;
	size_t size;

	stream = new_stream();
	OK(cuModuleGetGlobal(&global, &size, module, "table"));
	OK(cuMemcpyHtoDAsync(global, host_buffer, size, stream));
	OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
	OK(cuEventCreate(&event, 0));
	OK(cuEventRecord(event, stream));
	OK(cuStreamWaitEvent(CU_STREAM_LEGACY, event, 0));
	OK(cuGraphCreate(&graph, 0));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	OK(cuGraphDestroy(graph));
	OK(cuGraphLaunch(executable, CU_STREAM_PER_THREAD));
	OK(cuGraphExecDestroy(executable));
	OK(cuEventDestroy(event));
	OK(cuStreamDestroy(stream));
	OK(cuModuleUnload(module));
	OK(cuCtxDestroy(context));
}

SCENARIO(stream_and_event_after_their_destroy)
{
	CUevent event;

	new_context();
	stream = new_stream();
	OK(cuEventCreate(&event, 0));
	OK(cuStreamDestroy(stream));
	EXPECT("use-after-release cuEventRecord history=cuStreamCreate,cuStreamDestroy");
	FAILS(cuEventRecord(event, stream));
	EXPECT("double-release cuStreamDestroy history=cuStreamCreate,cuStreamDestroy");
	FAILS(cuStreamDestroy(stream));
	OK(cuEventDestroy(event));
	EXPECT("use-after-release cuEventSynchronize history=cuEventCreate,cuEventDestroy");
	FAILS(cuEventSynchronize(event));
}

SCENARIO(launch_on_a_destroyed_stream)
{
	CUmodule module;

	new_context();
	CUfunction function = new_function(&module);

	stream = new_stream();
	OK(cuStreamDestroy(stream));
	EXPECT("use-after-release cuLaunchKernel history=cuStreamCreate,cuStreamDestroy");
	FAILS(cuLaunchKernel_ptsz(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

SCENARIO(launch_after_an_unload)
{
	CUmodule module;
	CUlibrary library;
	CUkernel kernel;

	new_context();
	CUfunction function = new_function(&module);

	OK(cuLibraryLoadData(&library, "code", NULL, NULL, 0, NULL, NULL, 0));
	OK(cuLibraryGetKernel(&kernel, library, "kernel"));
	OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
	OK(cuModuleUnload(module));
	EXPECT("use-after-release cuLaunchKernel history=cuModuleGetFunction,cuModuleUnload");
	FAILS(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
	OK(cuLibraryUnload(library));
	EXPECT("use-after-release cuLaunchKernel history=cuLibraryGetKernel,cuLibraryUnload");
	FAILS(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

SCENARIO(launch_of_a_destroyed_graph)
{
	CUgraph graph;
	CUgraphExec executable;

	new_context();
	OK(cuGraphCreate(&graph, 0));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	OK(cuGraphExecDestroy(executable));
	EXPECT("use-after-release cuGraphLaunch history=cuGraphExecDestroy");
	FAILS(cuGraphLaunch(executable, NULL));
	OK(cuGraphDestroy(graph));
	EXPECT("double-release cuGraphDestroy history=cuGraphCreate,cuGraphDestroy");
	FAILS(cuGraphDestroy(graph));
}

SCENARIO(second_destroy_of_array_texture_and_external_memory)
{
	CUarray array;
	CUtexObject texture;
	CUexternalMemory external;

	new_context();
	OK(cuArrayCreate(&array, &any));
	OK(cuTexObjectCreate(&texture, &(CUdescription){ { 0, (uintptr_t)array } }, &any, NULL));
	OK(cuImportExternalMemory(&external, &any));
	OK(cuTexObjectDestroy(texture));
	OK(cuArrayDestroy(array));
	OK(cuDestroyExternalMemory(external));
	EXPECT("double-release cuTexObjectDestroy history=cuTexObjectCreate,cuTexObjectDestroy");
	FAILS(cuTexObjectDestroy(texture));
	EXPECT("double-release cuArrayDestroy history=cuArrayCreate,cuArrayDestroy");
	FAILS(cuArrayDestroy(array));
	EXPECT("double-release cuDestroyExternalMemory history=cuImportExternalMemory");
	FAILS(cuDestroyExternalMemory(external));
}

SCENARIO(event_given_as_a_stream)
{
	CUevent event;

	new_context();
	OK(cuEventCreate(&event, 0));
	EXPECT("foreign-handle cuStreamDestroy reason=wrong-type history=cuEventCreate");
	FAILS(cuStreamDestroy(event));
	OK(cuEventDestroy(event));
}

SCENARIO(unknown_stream)
{
	new_context();
	EXPECT("foreign-handle cuStreamSynchronize severity=warning confidence=likely");
	FAILS(cuStreamSynchronize((CUstream)0x5000));
}

SCENARIO(context_takes_its_own_with_it)
{
	CUcontext kept = new_context();
	CUdeviceptr others = new_memory(), pooled;
	CUcontext context = new_context();
	CUdeviceptr memory = new_memory();

	stream = new_stream();
	OK(cuMemAllocAsync(&pooled, SIZE, NULL));
	OK(cuCtxDestroy(context));
	OK(cuCtxSetCurrent(kept));
	OK(cuMemFree(others));
	OK(cuMemFree(pooled));
	EXPECT("use-after-release cuStreamQuery history=cuStreamCreate,cuCtxDestroy");
	FAILS(cuStreamQuery(stream));
	EXPECT("use-after-release cuMemFree history=cuMemAlloc,cuCtxDestroy");
	FAILS(cuMemFree(memory));
	EXPECT("double-release cuCtxDestroy history=cuCtxCreate,cuCtxDestroy");
	FAILS(cuCtxDestroy(context));
}

SCENARIO(popped_context_owns_nothing_made_later)
{
	new_context();
	CUcontext popped = new_context();

	OK(cuCtxPopCurrent(NULL));
	stream = new_stream();
	OK(cuCtxDestroy(popped));
	OK(cuStreamDestroy(stream));
}

FRAME void *destroy_context(void *context)
{
	OK(cuCtxDestroy(context));
	return NULL;
}

SCENARIO(current_context_destroyed_by_another_thread)
{
	CUdeviceptr memory;

	on_thread(destroy_context, new_context());
	EXPECT("use-after-release cuMemAlloc history=cuCtxCreate,cuCtxDestroy");
	FAILS(cuMemAlloc(&memory, SIZE));
}

SCENARIO(green_context_takes_its_stream)
{
	CUgreenCtx green;
	CUcontext context;

	new_context();
	OK(cuGreenCtxCreate(&green, host_buffer, 0, 1));
	OK(cuCtxFromGreenCtx(&context, green));
	OK(cuCtxPushCurrent(context));
	stream = new_stream();
	OK(cuCtxPopCurrent(&context));
	OK(cuGreenCtxDestroy(green));
	EXPECT("use-after-release cuStreamQuery history=cuStreamCreate,cuGreenCtxDestroy");
	FAILS(cuStreamQuery(stream));
}

SCENARIO(only_the_last_release_resets_the_primary_context)
{
	primary_context();
	primary_context();
	stream = new_stream();
	OK(cuDevicePrimaryCtxRelease(0));
	OK(cuStreamSynchronize(stream));
	OK(cuDevicePrimaryCtxRelease(0));
	primary_context();
	EXPECT("use-after-release cuStreamSynchronize history=cuDevicePrimaryCtxRelease");
	FAILS(cuStreamSynchronize(stream));
}

FRAME void destroy_stream_late(void)
{
	EXPECT("use-after-release cuStreamDestroy history=cuStreamCreate,cuDevicePrimaryCtxReset");
	FAILS(cuStreamDestroy(stream));
}

SCENARIO(destructor_runs_after_a_reset)
{
	primary_context();
	stream = new_stream();
	atexit(destroy_stream_late);
	OK(cuDevicePrimaryCtxReset(0));
}

SCENARIO(asks_whether_a_context_is_alive)
{
	CUcontext primary = primary_context(), plain = new_context();
	unsigned version;

	OK(cuCtxDestroy(plain));
	FAILS(cuCtxGetApiVersion(plain, &version));
	stream = new_stream();
	OK(cuDevicePrimaryCtxReset(0));
	OK(cuDevicePrimaryCtxRelease(0));
	FAILS(cuCtxGetApiVersion(primary, &version));
}

FRAME void destroy_stream_after_shutdown(void)
{
	standin_cuda_fail("cuStreamDestroy", CUDA_ERROR_DEINITIALIZED);
	FAILS(cuStreamDestroy(stream));
	standin_cuda_shut_down();
	CHECK(cuStreamDestroy(stream) == CUDA_ERROR_DEINITIALIZED);
}

SCENARIO(driver_shuts_down_before_the_destructor)
{
	new_context();
	stream = new_stream();
	atexit(destroy_stream_after_shutdown);
}

FRAME void *wait_for_stream(void *unused)
{
	standin_cuda_intercept("cuStreamSynchronize", hold_in_call, &hold);
	cuStreamSynchronize(stream);
	return unused;
}

static pthread_t start_waiter(void)
{
	new_context();
	stream = new_stream();
	hold_init(&hold);
	pthread_t waiter = start_thread(wait_for_stream, NULL);

	OK(sem_wait(&hold.inside));
	return waiter;
}

SCENARIO(destroy_while_another_thread_waits)
{
	pthread_t waiter = start_waiter();

	EXPECT("release-in-use cuStreamDestroy history=cuStreamCreate,cuStreamSynchronize");
	OK(cuStreamDestroy(stream));
	sem_post(&hold.leave);
	pthread_join(waiter, NULL);
}

SCENARIO(destroy_after_another_thread_has_waited)
{
	pthread_t waiter = start_waiter();

	sem_post(&hold.leave);
	pthread_join(waiter, NULL);
	OK(cuStreamDestroy(stream));
}

SCENARIO(handles_inherited_through_fork)
{
	new_context();
	CUdeviceptr memory = new_memory();

	stream = new_stream();
	if (in_child()) {
		EXPECT("foreign-handle cuStreamSynchronize reason=inherited "
		       "history=cuStreamCreate");
		FAILS(cuStreamSynchronize(stream));
		EXPECT("foreign-handle cuMemFree reason=inherited history=cuMemAlloc");
		FAILS(cuMemFree(memory));
		_exit(0);
	}
	OK(cuMemFree(memory));
	OK(cuStreamDestroy(stream));
}

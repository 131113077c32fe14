/* Jobs that are checkpointed, dumped and restored while they pause (tests/guest/). */
#include "device.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

static struct hold hold;

static void *wait_inside_a_call(void *context)
{
	OK(cuCtxSetCurrent(context));
	standin_cuda_intercept("cuStreamSynchronize", hold_in_call, &hold);
	OK(cuStreamSynchronize(0));
	return NULL;
}

/* Passes every kind of probe: a call, the loader, fork, and the checkpoint calls. */
FRAME void work(CUdeviceptr memory, CUstream stream)
{
	char copy[8];

	OK(cuMemcpyHtoDAsync(memory, "payload", sizeof(copy), stream));
	OK(cuStreamSynchronize(stream));
	OK(cuMemcpyDtoH(copy, memory, sizeof(copy)));
	CHECK(!strcmp(copy, "payload"));
	OK(cuMemFree(new_memory()));
	void *library = dlopen("libm.so.6", RTLD_NOW);

	CHECK(library);
	OK(dlclose(library));
	if (in_child())
		_exit(0);
	FAILS(cuCheckpointProcessUnlock(0, NULL));
}

/* A correct program, which pauses as often as its second argument says. */
SCENARIO(steady)
{
	new_context();
	CUdeviceptr memory = new_memory();
	CUstream stream = new_stream();

	for (long left = strtol(arguments[2], NULL, 10); left > 0; left--) {
		work(memory, stream);
		pause_at("checkpoint");
	}
	work(memory, stream);
	OK(cuStreamDestroy(stream));
	OK(cuMemFree(memory));
	puts("done");
}

SCENARIO(blocked_in_a_call)
{
	CUcontext context = new_context();

	hold_init(&hold);
	pthread_t thread = start_thread(wait_inside_a_call, context);

	OK(sem_wait(&hold.inside));
	pause_at("checkpoint");
	sem_post(&hold.leave);
	OK(pthread_join(thread, NULL));
	work(new_memory(), new_stream());
	puts("done");
}

FRAME CUdeviceptr make_buffer(void)
{
	return new_memory();
}

FRAME void drop_buffer(CUdeviceptr buffer)
{
	OK(cuMemFree(buffer));
}

/* A line that is already waiting at the restore makes the use its very next instructions. */
SCENARIO(released_before_the_dump)
{
	new_context();
	CUdeviceptr kept = new_memory(), buffer = make_buffer();

	drop_buffer(buffer);
	pause_at("checkpoint");
	FAILS(cuMemFree(buffer));
	OK(cuMemFree(kept));
	puts("done");
}

SCENARIO(released_twice_after_the_dump)
{
	new_context();
	CUdeviceptr buffer = make_buffer();

	pause_at("checkpoint");
	drop_buffer(buffer);
	FAILS(cuMemFree(buffer));
	puts("done");
}

static void *driver_thread(void *address)
{
	standin_cuda_touch(address);
	return NULL;
}

/* What the real driver does when it cannot bring a mapping back: it is gone, and still used. */
static void lose_mapping(CUdeviceptr address)
{
	printf("address %#llx\n", address);
	pause_at("checkpoint");
	OK(munmap((void *)address, SIZE));
	on_thread(driver_thread, (void *)(address + 64));
}

/* Two ranks share memory through a handle in the file that the second argument names. */
SCENARIO(exporting_rank)
{
	int file = open(arguments[2], O_WRONLY | O_CREAT, 0600);
	CUipcMemHandle handle;

	new_context();
	OK(cuIpcGetMemHandle(&handle, new_memory()));
	CHECK(write(file, &handle, sizeof(handle)) == sizeof(handle));
	close(file);
	pause_at("checkpoint");
}

SCENARIO(importing_rank)
{
	int file = open(arguments[2], O_RDONLY);
	CUipcMemHandle handle;
	CUdeviceptr shared;

	CHECK(read(file, &handle, sizeof(handle)) == sizeof(handle));
	close(file);
	new_context();
	OK(cuIpcOpenMemHandle(&shared, handle, 1));
	lose_mapping(shared);
}

SCENARIO(rank_that_shares_nothing)
{
	new_context();
	void *mapping = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	lose_mapping((CUdeviceptr)mapping);
}

/* With a second argument, the unbind fails and the result is ignored. */
SCENARIO(multicast)
{
	CUmemGenericAllocationHandle memory, group;

	new_context();
	OK(cuMemCreate(&memory, SIZE, &any, 0));
	OK(cuMulticastCreate(&group, &any));
	OK(cuMulticastAddDevice(group, 0));
	OK(cuMulticastBindMem(group, 0, memory, 0, SIZE, 0));
	if (arguments[2])
		standin_cuda_fail("cuMulticastUnbind", CUDA_ERROR_INVALID_VALUE);
	if (cuMulticastUnbind(group, 0, 0, SIZE) == CUDA_SUCCESS)
		OK(cuMemRelease(group));
	pause_at("checkpoint");
}

/* A virtualisation layer's record of a call, which it replays in a new process. */
struct call_record {
	CUmodule module;
	const char *name;
};

SCENARIO(record_calls)
{
	char *name = mmap((void *)0x6f0000000000, SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	struct call_record record = { .name = memcpy(name, "kernel", sizeof("kernel")) };
	int file = open(arguments[2], O_WRONLY | O_CREAT, 0600);

	new_context();
	OK(cuModuleLoadData(&record.module, "image"));
	CHECK(write(file, &record, sizeof(record)) == sizeof(record));
	close(file);
	printf("address %p\n", record.name);
	pause_at("checkpoint");
}

static struct call_record load_record(void)
{
	struct call_record record;

	CHECK(read(open(arguments[2], O_RDONLY), &record, sizeof(record)) == sizeof(record));
	new_context();
	return record;
}

SCENARIO(replay_prints_a_name)
{
	printf("replaying %s\n", load_record().name);
}

SCENARIO(replay_uses_a_module)
{
	CUfunction function;

	FAILS(cuModuleGetFunction(&function, load_record().module, "kernel"));
}

/* These two run on NVIDIA's libcuda too. */
SCENARIO(idle)
{
	cuInit(0);
	pause_at("checkpoint");
}

SCENARIO(checkpoint_another)
{
	int pid = (int)strtol(arguments[2], NULL, 10);

	printf("result %d\n", cuCheckpointProcessLock(pid, NULL));
	printf("result %d\n", cuCheckpointProcessCheckpoint(pid, NULL));
	printf("result %d\n", cuCheckpointProcessRestore(pid, NULL));
	printf("result %d\n", cuCheckpointProcessUnlock(pid, NULL));
}

/* Children that all want their probes at once. Each one's first calls are a fault. */
SCENARIO(crowd)
{
	int children = 0;

	for (int i = 0; i < 12; i++) {
		if (fork())
			continue;
		new_context();
		CUdeviceptr buffer = make_buffer();

		drop_buffer(buffer);
		FAILS(cuMemFree(buffer));
		_exit(0);
	}
	for (int status; wait(&status) > 0; children++)
		OK(status);
	printf("%d\n", children);
}

#include "device.h"

#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#define WORKERS 4

static sigjmp_buf recovery;
static struct hold hold;

static volatile char *guard_page(void)
{
	return mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
	OK(sigaction(number, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO },
		     NULL));
}

SCENARIO(touches_freed_memory)
{
	new_context();
	CUdeviceptr memory = new_memory();

	printf("memory %#llx\n", memory);
	OK(cuMemFree(memory));
	EXPECT("crash");
	*(volatile char *)(memory + 256) = 1;
}

SCENARIO(touches_live_memory_from_the_host)
{
	new_context();
	CUdeviceptr memory = new_memory();

	printf("memory %#llx\n", memory);
	OK(mprotect((void *)memory, SIZE, PROT_NONE));
	EXPECT("crash");
	*(volatile char *)(memory + 256) = 1;
}

SCENARIO(aborts_after_a_failed_call)
{
	CUdeviceptr memory;

	new_context();
	FAILS(cuMemAlloc(&memory, 1ULL << 50));
	EXPECT("crash");
	abort();
}

static void open_the_page(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	OK(mprotect(info->si_addr, 4096, PROT_READ | PROT_WRITE));
}

static void jump_back(int number, siginfo_t *info, void *context)
{
	(void)info, (void)context;
	siglongjmp(recovery, number);
}

/* As a garbage collector's write barrier does. Its exit status of 1 has nothing to do with that. */
SCENARIO(handler_repairs_the_fault)
{
	new_context();
	handle(SIGSEGV, open_the_page);
	for (int round = 0; round < 100; round++)
		*guard_page() = 1;
	printf("status 1\n");
	exit(1);
}

SCENARIO(handler_jumps_out_and_the_program_goes_on)
{
	new_context();
	handle(SIGSEGV, jump_back);
	if (!sigsetjmp(recovery, 1))
		*guard_page() = 1;
	OK(cuMemFree(new_memory()));
}

SCENARIO(handler_jumps_out_and_the_program_ends)
{
	new_context();
	handle(SIGSEGV, jump_back);
	if (!sigsetjmp(recovery, 1))
		*guard_page() = 1;
}

static void print_and_exit(int number, siginfo_t *info, void *context)
{
	void *frames[16];

	(void)number, (void)info, (void)context;
	backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
	_exit(1);
}

static void raise_again(int number, siginfo_t *info, void *context)
{
	(void)info, (void)context;
	signal(number, SIG_DFL);
	raise(number);
}

SCENARIO(handler_prints_a_backtrace_and_exits)
{
	volatile char *page = guard_page();

	new_context();
	handle(SIGSEGV, print_and_exit);
	EXPECT("crash");
	*page = 1;
}

SCENARIO(handler_raises_the_signal_again)
{
	volatile char *page = guard_page();

	new_context();
	handle(SIGSEGV, raise_again);
	EXPECT("crash");
	*page = 1;
}

SCENARIO(terminated_is_no_crash)
{
	new_context();
	printf("status %d\n", 128 + SIGTERM);
	raise(SIGTERM);
}

/* CUDA.jl with CUDA-aware MPI: the array library takes pool memory, and MPI exports it. */
FRAME CUdeviceptr array_allocate(bool from_pool)
{
	CUdeviceptr memory;

	new_context();
	if (!from_pool)
		return new_memory();
	OK(cuMemAllocAsync(&memory, SIZE, NULL));
	return memory;
}

FRAME void mpi_send(CUdeviceptr buffer)
{
	static CUipcMemHandle handle;
	volatile char *registration = handle.reserved;

	if (cuIpcGetMemHandle(&handle, buffer))
		registration = (char *)16;
	*registration = 1;
}

SCENARIO(pool_memory_is_exported)
{
	CUdeviceptr array = array_allocate(true);

	EXPECT("unexportable-memory cuIpcGetMemHandle in=mpi_send history=cuMemAllocAsync");
	EXPECT("crash");
	mpi_send(array);
}

SCENARIO(plain_memory_is_exported)
{
	CUdeviceptr array = array_allocate(false);

	mpi_send(array);
	mpi_send(array);
}

/* cuda-python: each thread creates, exports and destroys a pool of its own. */
FRAME CUmemoryPool exported_pool(void)
{
	CUmemoryPool pool = new_pool();
	int fd;

	OK(cuMemPoolExportToShareableHandle(&fd, pool, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
					    0));
	close(fd);
	return pool;
}

FRAME void *cycle_pools(void *unused)
{
	for (int round = 0; round < 50; round++)
		OK(cuMemPoolDestroy(exported_pool()));
	return unused;
}

FRAME void *destroy_pool_slowly(void *unused)
{
	CUmemoryPool pool = exported_pool();

	standin_cuda_intercept("cuMemPoolDestroy", hold_in_call, &hold);
	OK(cuMemPoolDestroy(pool));
	return unused;
}

FRAME void *fault_in_destroy(void *unused)
{
	CUmemoryPool pool = exported_pool();

	standin_cuda_intercept("cuMemPoolDestroy", standin_cuda_touch, (void *)24);
	EXPECT("crash");
	cuMemPoolDestroy(pool);
	return unused;
}

SCENARIO(driver_faults_in_pool_destroy)
{
	new_context();
	hold_init(&hold);
	for (int worker = 1; worker < WORKERS; worker++) {
		start_thread(destroy_pool_slowly, NULL);
		OK(sem_wait(&hold.inside));
	}
	on_thread(fault_in_destroy, NULL);
}

SCENARIO(each_thread_has_its_own_pools)
{
	pthread_t workers[WORKERS];

	new_context();
	for (int worker = 0; worker < WORKERS; worker++)
		workers[worker] = start_thread(cycle_pools, NULL);
	for (int worker = 0; worker < WORKERS; worker++)
		pthread_join(workers[worker], NULL);
}

FRAME void *destroy_pool(void *pool)
{
	OK(cuMemPoolDestroy(pool));
	return NULL;
}

SCENARIO(pool_used_after_another_thread_destroyed_it)
{
	new_context();
	CUmemoryPool pool = exported_pool();
	CUdeviceptr memory;

	on_thread(destroy_pool, pool);
	EXPECT("use-after-release cuMemAllocFromPoolAsync "
	       "history=cuMemPoolCreate,cuMemPoolDestroy");
	FAILS(cuMemAllocFromPoolAsync(&memory, SIZE, pool, NULL));
}

FRAME void *export_slowly(void *pool)
{
	int fd;

	standin_cuda_intercept("cuMemPoolExportToShareableHandle", hold_in_call, &hold);
	cuMemPoolExportToShareableHandle(&fd, pool, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
	return NULL;
}

SCENARIO(pool_destroyed_while_another_thread_exports_it)
{
	new_context();
	CUmemoryPool pool = new_pool();

	hold_init(&hold);
	start_thread(export_slowly, pool);
	OK(sem_wait(&hold.inside));
	EXPECT("release-in-use cuMemPoolDestroy history=cuMemPoolExportToShareableHandle");
	OK(cuMemPoolDestroy(pool));
}

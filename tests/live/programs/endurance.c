#include "device.h"

#include <dlfcn.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#define THREADS 8
#define KEPT    64

static CUcontext context;
static atomic_bool stopping;

/* Checks its own results, so that a harmed job shows. */
static void cycle(unsigned char value)
{
	CUdeviceptr memory = new_memory();
	unsigned char result = ~value;

	OK(cuMemsetD8(memory, value, 64));
	OK(cuMemcpyDtoH(&result, memory + 63, 1));
	OK(cuMemFree(memory));
	CHECK(result == value);
}

FRAME void free_twice(void)
{
	CUdeviceptr memory = new_memory();

	OK(cuMemFree(memory));
	EXPECT("double-release cuMemFree history=cuMemAlloc,cuMemFree");
	FAILS(cuMemFree(memory));
}

SCENARIO(one_fault)
{
	new_context();
	free_twice();
}

static void *work_briefly(void *unused)
{
	OK(cuCtxSetCurrent(context));
	for (int round = 0; round < 5; round++)
		cycle(round);
	return unused;
}

static void *work_until_stopped(void *unused)
{
	while (!stopping) {
		work_briefly(NULL);
		usleep(200);
	}
	return unused;
}

SCENARIO(brief)
{
	context = new_context();
	work_briefly(NULL);
}

/* Calls, loads, forks and execs until a line comes on stdin. No system call may be interrupted. */
SCENARIO(busy)
{
	context = new_context();
	pthread_t worker = start_thread(work_until_stopped, NULL);
	int ready;

	printf("at work\n");
	while (!(ready = poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 1))) {
		void *library = dlopen("libgdrapi.so.2", RTLD_NOW);

		CHECK(library);
		OK(dlclose(library));
		if (in_child())
			become("brief");
	}
	CHECK(ready == 1);
	stopping = true;
	pthread_join(worker, NULL);
	printf("finished\n");
}

SCENARIO(overflow)
{
	CUdeviceptr freed_before[KEPT], made_during[KEPT];

	new_context();
	for (int i = 0; i < KEPT; i++)
		freed_before[i] = new_memory();
	for (int i = 0; i < KEPT; i++)
		OK(cuMemFree(freed_before[i]));
	pause_at("calm");
	for (int round = 0; round < 20000; round++)
		OK(cuStreamDestroy(new_stream()));
	for (int i = 0; i < KEPT; i++)
		made_during[i] = new_memory();
	CHECK(made_during[0] == freed_before[KEPT - 1]);
	CUstream unseen = new_stream();

	pause_at("flooded");
	for (int i = 0; i < KEPT; i++) {
		OK(cuMemsetD8(made_during[i], 0, 8));
		OK(cuMemFree(made_during[i]));
	}
	OK(cuStreamDestroy(unseen));
	pause_at("released");
	free_twice();
}

SCENARIO(thread_storm)
{
	pthread_t threads[THREADS];

	context = new_context();
	for (int wave = 0; wave < 100; wave++) {
		for (int i = 0; i < THREADS; i++)
			threads[i] = start_thread(work_briefly, NULL);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	free_twice();
}

/* Some children work, some end at once, and some are killed before they have got anywhere. */
SCENARIO(process_storm)
{
	for (int wave = 0; wave < 10; wave++) {
		for (int i = 0; i < 12; i++) {
			pid_t child = fork();

			if (!child && i % 3 == 0)
				become("brief");
			if (!child)
				_exit(0);
			if (i % 3 == 1)
				kill(child, SIGKILL);
		}
		for (int status; wait(&status) > 0;)
			CHECK(status == 0 || status == SIGKILL);
	}
	one_fault();
}

/* Each child frees an address that its predecessor with that PID had freed, or had left live. */
SCENARIO(pid_reuse)
{
	pid_t pid = 0;

	for (int round = 0; round < 4; round++) {
		struct clone_args wanted = { .exit_signal = SIGCHLD,
					     .set_tid = pid ? (uintptr_t)&pid : 0,
					     .set_tid_size = pid != 0 };
		pid_t child = syscall(SYS_clone3, &wanted, sizeof(wanted));

		CHECK(child >= 0);
		if (!child) {
			/* Nothing holds a raw clone for its probes, until it enters the loader. */
			CHECK(dlopen("libcxi.so.1", RTLD_NOW));
			one_fault();
			if (round % 2)
				new_memory();
			_exit(0);
		}
		wait_for_success(pid = child);
	}
}

SCENARIO(after_exec)
{
	pause_at("replaced");
	one_fault();
}

static void *exec_from_here(void *unused)
{
	become("after_exec");
	return unused;
}

SCENARIO(exec_from_a_thread)
{
	context = new_context();
	new_memory();
	start_thread(work_until_stopped, NULL);
	on_thread(exec_from_here, NULL);
}

static void *outlive_the_leader(void *leader)
{
	pthread_join((pthread_t)leader, NULL);
	OK(cuCtxSetCurrent(context));
	pause_at("leaderless");
	free_twice();
	return NULL;
}

SCENARIO(leader_exits_first)
{
	context = new_context();
	start_thread(outlive_the_leader, (void *)pthread_self());
	pthread_exit(NULL);
}

/* Gives the tracer plenty to write, with a pause after each fault. */
SCENARIO(faults_then_work)
{
	context = new_context();
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 500; i++)
			cycle(i);
		FAILS(cuMemFree(0x7f00dead0000 + round * SIZE));
		pause_at(round ? "second" : "first");
	}
	work_briefly(NULL);
	printf("finished\n");
}

SCENARIO(wrong_free)
{
	new_context();
	FAILS(cuMemFree(new_memory() + 256));
	pause_at("end");
}

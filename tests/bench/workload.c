/* Times loops of CUDA calls. Each line of input is "LOOP COUNT"; the answer is ns for each call. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PACE_NS      50000
#define SOME_ADDRESS 0x7f0000000000ULL

struct driver {
	int (*allocate)(uint64_t *address, size_t size);
	int (*release)(uint64_t address);
	int (*copy)(uint64_t to, const void *from, size_t size, void *stream);
	int (*blocking_copy)(uint64_t to, const void *from, size_t size);
	int (*launch)(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
		      unsigned, void *stream, void **, void **);
	uint64_t address;
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void create(struct driver *driver, long turn)
{
	driver->allocate(&driver->address, 256);
}

static void release(struct driver *driver, long turn)
{
	driver->release(driver->address);
}

static void churn(struct driver *driver, long turn)
{
	(turn % 2 ? release : create)(driver, turn);
}

static void copy(struct driver *driver, long turn)
{
	driver->copy(driver->address, &turn, sizeof(turn), NULL);
}

static void blocking_copy(struct driver *driver, long turn)
{
	driver->blocking_copy(driver->address, &turn, sizeof(turn));
}

static void launch(struct driver *driver, long turn)
{
	driver->launch(driver, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

/* The work is a wait on the clock, so that its length does not drift with the machine's load. */
static void paced(struct driver *driver, long turn)
{
	uint64_t end = now_ns() + PACE_NS;

	while (now_ns() < end)
		continue;
	churn(driver, turn);
}

static const struct {
	const char *name;
	void (*step)(struct driver *driver, long turn);
} loops[] = {
	{ "create", create },
	{ "release", release },
	{ "churn", churn },
	{ "copy", copy },
	{ "blocking_copy", blocking_copy },
	{ "launch", launch },
	{ "paced", paced },
};

static void run(struct driver *driver, const char *name, long count)
{
	for (size_t i = 0; i < sizeof(loops) / sizeof(loops[0]); i++) {
		uint64_t start = now_ns();

		if (strcmp(name, loops[i].name) != 0)
			continue;
		for (long turn = 0; turn < count; turn++)
			loops[i].step(driver, turn);
		printf("%.1f\n", (double)(now_ns() - start) / (double)count);
	}
	fflush(stdout);
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	struct driver driver = { .address = SOME_ADDRESS };
	char line[64];

	if (!library) {
		fprintf(stderr, "usage: workload LIBCUDA\n");
		return 1;
	}
	driver.allocate = dlsym(library, "cuMemAlloc_v2");
	driver.release = dlsym(library, "cuMemFree_v2");
	driver.copy = dlsym(library, "cuMemcpyHtoDAsync_v2");
	driver.blocking_copy = dlsym(library, "cuMemcpyHtoD_v2");
	driver.launch = dlsym(library, "cuLaunchKernel");
	while (fgets(line, sizeof(line), stdin)) {
		char *count = line;
		const char *name = strsep(&count, " ");

		run(&driver, name, count ? strtol(count, NULL, 10) : 1);
	}
	return 0;
}

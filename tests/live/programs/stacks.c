/* Calls and crashes at the end of stacks that are hard to walk. None has frame pointers. */
#include "device.h"

#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#define STRANGE_POINTER 0x1000

static inline __attribute__((always_inline)) void inlined(void)
{
	FAILS(cuMemFree(STRANGE_POINTER)); /* inner line */
}

FRAME void leaf(void)
{
	inlined(); /* outer line */
}

/* Its frame is found through an expression, not an offset. */
FRAME void realigned(size_t size)
{
	volatile char aligned[64] __attribute__((aligned(256)));
	volatile char *room = alloca(size);

	room[0] = aligned[0] = 0;
	leaf();
	room[0] = aligned[0];
}

FRAME void handler(int number)
{
	realigned(number);
}

FRAME void interrupted(void)
{
	raise(SIGUSR1);
}

SCENARIO(in_handler)
{
	new_context();
	OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL));
	interrupted();
}

FRAME void recurse(int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		recurse(depth - 1);
	else
		leaf();
	__asm__ volatile("");
}

SCENARIO(deep)
{
	new_context();
	recurse(300);
}

FRAME void call_through(void (*volatile function)(void))
{
	function(); /* NOLINT(clang-analyzer-core.CallAndMessage) */
}

SCENARIO(wild_call)
{
	new_context();
	call_through((void (*)(void))(uintptr_t)strtoull(arguments[2], NULL, 0));
}

/* Calls its argument, from a frame that only a frame pointer describes. */
#if defined(__x86_64__)
static const uint8_t generated[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
static const uint32_t generated[] = { 0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0 };
#endif

SCENARIO(jit)
{
	char *code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(code != MAP_FAILED);
	memcpy(code, generated, sizeof(generated));
	__builtin___clear_cache(code, code + sizeof(generated));
	new_context();
	printf("code %lx %d\n", (unsigned long)code, getpid());
	pause_at("generated");
	((void (*)(void (*)(void)))code)(leaf);
	pause_at("end");
}

SCENARIO(plugin)
{
	void *library = dlopen(arguments[2], RTLD_NOW);
	void (*enter)(void (*)(void)) = library ? dlsym(library, "enter") : NULL;

	CHECK(enter);
	new_context();
	pause_at("loaded");
	enter(leaf); /* NOLINT(clang-analyzer-core.CallAndMessage) */
	pause_at("end");
}

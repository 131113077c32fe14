/* Links no watched library. The second argument is the path of a libgdrapi to load. */
#include "scenario.h"

#include <dlfcn.h>
#include <gdrapi.h>
#include <spawn.h>

#define RUNS                100
#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	CHECK(library);
	return library;
}

FRAME void unmap_twice(void *library)
{
	gdr_t g = CALL(library, gdr_open)();
	gdr_mh_t pin;
	void *va;

	OK(CALL(library, gdr_pin_buffer)(g, SIZE, SIZE, 0, 0, &pin));
	OK(CALL(library, gdr_map)(g, pin, &va, SIZE));
	OK(CALL(library, gdr_unmap)(g, pin, va, SIZE));
	EXPECT("double-unmap gdr_unmap history=gdr_pin_buffer,gdr_map,gdr_unmap");
	FAILS(CALL(library, gdr_unmap)(g, pin, va, SIZE));
}

static void open_and_close(void *library)
{
	gdr_t g = CALL(library, gdr_open)();

	OK(CALL(library, gdr_close)(g));
}

SCENARIO(fault)
{
	void *library = load(arguments[2]);

	pause_at("loaded");
	unmap_twice(library);
}

SCENARIO(two_copies)
{
	open_and_close(load(arguments[2]));
	unmap_twice(load(arguments[3]));
}

SCENARIO(reload)
{
	for (int round = 0; round < 10; round++) {
		void *library = load(arguments[2 + round % 2]);

		open_and_close(library);
		OK(dlclose(library));
	}
	unmap_twice(load(arguments[2]));
}

SCENARIO(one_call)
{
	CHECK(CALL(load(arguments[2]), gdr_open)());
}

SCENARIO(only_load)
{
	load(arguments[2]);
}

/* Each way of starting a child leads to a gdr_open at once. */
SCENARIO(children_load)
{
	for (int run = 0; run < RUNS; run++) {
		if (in_child())
			return one_call();
	}
}

SCENARIO(children_inherit)
{
	__typeof__(gdr_open) *open_gdr = CALL(load(arguments[2]), gdr_open);

	for (int run = 0; run < RUNS; run++) {
		if (in_child())
			_exit(!open_gdr());
	}
}

SCENARIO(children_exec)
{
	for (int run = 0; run < RUNS; run++) {
		if (in_child())
			become("one_call");
	}
}

SCENARIO(children_spawn)
{
	char *words[] = { arguments[0], "one_call", arguments[2], NULL };
	pid_t child;

	for (int run = 0; run < RUNS; run++) {
		OK(posix_spawn(&child, words[0], NULL, NULL, words, environ));
		wait_for_success(child);
	}
}

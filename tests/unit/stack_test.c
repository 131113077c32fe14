/* The parts of daemon/stack/ that need no probe. This process stands in for the traced one. */
#include "attach/procfs.h"
#include "stack/demangle.h"
#include "stack/elf_reader.h"
#include "stack/perf_map.h"
#include "stack/python_code.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define FAKE_BASE 0x100000000000ULL

__attribute__((noinline)) static uint64_t return_address(void)
{
	return (uint64_t)__builtin_return_address(0);
}

static const char *first_function(struct stack *stack)
{
	const struct frame *frames;

	assert_true(stack_frames(stack, &frames) > 0);
	return frames[0].function;
}

static void stack_outlives_its_space_and_cache(void **state)
{
	struct module_cache *cache = module_cache_new();
	struct space *space = space_new(cache, getpid()), *child;
	uint64_t address = return_address();
	struct stack *stack, *same, *inherited;
	struct code_map map;

	(void)state;
	assert_true(procfs_code_map(getpid(), &map));
	space_update(space, map.mappings, map.count);
	stack = space_caller(space, address);
	space_update(space, map.mappings, map.count);
	same = space_caller(space, address);
	assert_ptr_equal(stack, same);
	child = space_fork(space, getpid());
	space_free(space);
	inherited = space_caller(child, address);
	space_free(child);
	module_cache_free(cache);
	code_map_free(&map);

	assert_true(stack->truncated);
	assert_string_equal(first_function(stack), __func__);
	assert_string_equal(first_function(inherited), __func__);
	assert_int_equal(stack->call_site, stack_call_site(stack->frames, stack->frame_count));
	stack_drop(stack);
	stack_drop(same);
	stack_drop(inherited);
}

static void table_forgets_only_idle_stacks(void **state)
{
	struct module_cache *cache = module_cache_new();
	struct space *space = space_new(cache, getpid());
	struct stack *held = space_caller(space, 1), *stack = space_caller(space, 2);
	uint64_t idle_serial = stack->serial;

	(void)state;
	stack_drop(stack);
	for (uint64_t address = 3; address < 5000; address++)
		stack_drop(space_caller(space, address));
	stack = space_caller(space, 2);
	assert_int_not_equal(stack->serial, idle_serial);
	stack_drop(stack);
	assert_ptr_equal(space_caller(space, 1), held);
	stack_drop(held);
	stack_drop(held);
	space_free(space);
	module_cache_free(cache);
}

/* Pretends that a copy of this program is mapped at FAKE_BASE, and returns `address` there. */
static uint64_t map_copy(struct space *space, int copy, const char *path, uint64_t address)
{
	int self = open("/proc/self/exe", O_RDONLY);
	struct code_mapping mapping = { 0 };
	struct code_map map;
	struct stat status;

	while (sendfile(copy, self, NULL, 1 << 30) > 0)
		continue;
	close(self);
	assert_int_equal(fstat(copy, &status), 0);
	assert_true(procfs_code_map(getpid(), &map));
	for (size_t i = 0; i < map.count; i++)
		if (map.mappings[i].start <= address && address < map.mappings[i].end)
			mapping = map.mappings[i];
	code_map_free(&map);
	address += FAKE_BASE - mapping.start;
	mapping = (struct code_mapping){ FAKE_BASE,      FAKE_BASE + mapping.end - mapping.start,
					 mapping.offset, status.st_dev,
					 status.st_ino,  path };
	space_update(space, &mapping, 1);
	return address;
}

static void rewritten_file_gives_no_names(void **state)
{
	struct module_cache *cache = module_cache_new();
	struct space *space = space_new(cache, getpid());
	char path[] = "/tmp/stack-test-XXXXXX";
	int copy = mkstemp(path);
	uint64_t address = map_copy(space, copy, path, return_address());
	struct stack *before = space_caller(space, address),
		     *after = space_caller(space, address + 1);

	(void)state;
	unlink(path);
	assert_string_equal(first_function(before), __func__);
	assert_int_equal(ftruncate(copy, 4096), 0);
	assert_null(first_function(after));
	assert_string_equal(after->frames[0].module, strrchr(path, '/') + 1);
	assert_int_equal(after->frames[0].offset, before->frames[0].offset + 1);
	stack_drop(before);
	stack_drop(after);
	space_free(space);
	module_cache_free(cache);
	close(copy);
}

static void truncated_mapping_reads_as_zeros(void **state)
{
	int fd = memfd_create("cut", 0);
	const volatile char *bytes;
	struct sigaction saved;
	char byte;

	(void)state;
	assert_int_equal(pwrite(fd, "x", 1, 100000), 1);
	bytes = mmap(NULL, 100001, PROT_READ, MAP_PRIVATE, fd, 0);
	assert_int_equal(bytes[100000], 'x');
	assert_int_equal(ftruncate(fd, 1), 0);
	truncation_guard_begin(&saved);
	byte = bytes[100000];
	truncation_guard_end(&saved);
	assert_int_equal(byte, 0);
	munmap((void *)bytes, 100001);
	close(fd);
}

static void demangling_is_bounded(void **state)
{
	char symbol[512] = "_Z1f1aI1bS0_E", *name = demangle("_ZN4pool5evictEPKc");

	(void)state;
	assert_string_equal(name, "pool::evict(char const*)");
	free(name);
	/* Each parameter is twice as long as the one before. */
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		sprintf(symbol + strlen(symbol), "S_IS%c_S%c_E", *digit, *digit);
	name = demangle(symbol);
	assert_int_equal(strlen(name), FUNCTION_NAME_LIMIT + strlen("..."));
	free(name);
}

static void perf_map_is_read_from_its_end(void **state)
{
	struct perf_map_query queries[] = {
		{ 0x1000, NULL }, { 0x2000, NULL }, { 0x2010, NULL }, { 0x3000, NULL }
	};
	int fd = memfd_create("map", 0);

	(void)state;
	dprintf(fd, "1000 10 too early\n");
	lseek(fd, PERF_MAP_LIMIT, SEEK_END);
	dprintf(fd, "\n0x2000 0x10 name with spaces\r\n3000 10 half writ");
	perf_map_lookup(fd, queries, ARRAY_SIZE(queries));
	assert_null(queries[0].name);
	assert_string_equal(queries[1].name, "name with spaces");
	assert_null(queries[2].name);
	assert_null(queries[3].name);
	free(queries[1].name);
	close(fd);
}

static void line_table_has_every_form(void **state)
{
	uint8_t table[] = {
		0x81, 0x00,                   /* two units on the same line */
		0xe0, 0x01, 0x02,             /* one, two lines on */
		0xf8,                         /* one with no line */
		0xe8, 0x48, 0x03,             /* one, 100 lines on */
		0xf1, 0x07, 0x00, 0x01, 0x01, /* two, three lines back */
	};
	struct python_code code = { .first_line = 10,
				    .line_table = table,
				    .line_table_size = sizeof(table) };
	const uint32_t lines[] = { 10, 10, 10, 12, 0, 112, 109, 109, 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_int_equal(python_code_line(&code, (int32_t)i - 1), lines[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stack_outlives_its_space_and_cache),
		cmocka_unit_test(table_forgets_only_idle_stacks),
		cmocka_unit_test(rewritten_file_gives_no_names),
		cmocka_unit_test(truncated_mapping_reads_as_zeros),
		cmocka_unit_test(demangling_is_bounded),
		cmocka_unit_test(perf_map_is_read_from_its_end),
		cmocka_unit_test(line_table_has_every_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Whether a last call through a pointer hides the outputs depends on what it is passed. */
#include "attach/place/plan.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define START 0x1000

/* clang-format off */
static const uint8_t unlocks_last[] = {
	0x53,                   /* push %rbx */
	0x48, 0x89, 0xfb,       /* mov %rdi, %rbx */
	0xff, 0x53, 0x08,       /* call *8(%rbx) */
	0x90,                   /* nop */
	0x48, 0x8d, 0x7b, 0x10, /* lea 16(%rbx), %rdi */
	0xff, 0x53, 0x18,       /* call *24(%rbx) */
	0x31, 0xc0,             /* xor %eax, %eax */
	0x5b,                   /* pop %rbx */
	0xc3,                   /* ret */
};

static const uint8_t forwards_all[] = {
	0x90,                   /* nop */
	0xff, 0x74, 0x24, 0x08, /* push 8(%rsp) */
	0xff, 0x57, 0x08,       /* call *8(%rdi) */
	0x31, 0xc0,             /* xor %eax, %eax */
	0x59,                   /* pop %rcx */
	0xc3,                   /* ret */
};
/* clang-format on */

struct function {
	const uint8_t *bytes;
	size_t size;
};

static const uint8_t *read_code(const void *context, uint64_t address, size_t *size)
{
	const struct function *function = context;

	if (address - START >= function->size)
		return NULL;
	*size = function->size - (address - START);
	return function->bytes + (address - START);
}

static bool bounds(const void *context, uint64_t address, uint64_t *start, uint64_t *end)
{
	*start = START;
	*end = START + ((const struct function *)context)->size;
	return address >= *start && address < *end;
}

static bool hides_outputs(const uint8_t *bytes, size_t size, unsigned wanted)
{
	const struct function function = { bytes, size };
	const struct code code = {
		.machine = MACHINE_X86_64, .read = read_code, .bounds = bounds, .context = &function
	};
	struct planner *planner = planner_new(&code);
	struct plan plan;

	planner_plan(planner, START, wanted, true, &plan);
	planner_free(planner);
	assert_int_equal(plan.exit_count, 1);
	assert_true(plan.exits[0].early);
	assert_int_equal(plan.exits[0].result.kind, LOCATION_CONSTANT);
	return plan.exits[0].stores_unknown;
}

static void a_lock_in_another_parameter_hides_nothing(void **state)
{
	(void)state;
	assert_false(hides_outputs(unlocks_last, sizeof(unlocks_last), PLAN_OUTPUT(3)));
	assert_false(hides_outputs(unlocks_last, sizeof(unlocks_last), PLAN_OUTPUT_ON_STACK));
}

static void a_pointer_into_an_output_hides_it(void **state)
{
	(void)state;
	assert_true(hides_outputs(unlocks_last, sizeof(unlocks_last), PLAN_OUTPUT(0)));
	assert_true(hides_outputs(unlocks_last, sizeof(unlocks_last), 0));
}

static void forwarded_arguments_hide_the_outputs(void **state)
{
	(void)state;
	assert_true(hides_outputs(forwards_all, sizeof(forwards_all), PLAN_OUTPUT(3)));
	assert_true(hides_outputs(forwards_all, sizeof(forwards_all), PLAN_OUTPUT_ON_STACK));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lock_in_another_parameter_hides_nothing),
		cmocka_unit_test(a_pointer_into_an_output_hides_it),
		cmocka_unit_test(forwarded_arguments_hide_the_outputs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Where each calling convention puts the arguments of real rows. */
#include "attach/site_build.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct site site_at_symbol(const struct api_function *function, enum machine machine,
				  uint32_t stack_words_lost)
{
	struct routine routine = { function, machine, 0x1100, 1, 0x1000, 0x2000 };
	struct exit_probe at_return;
	struct entry_probe entry;
	struct site site;

	plan_at_symbol(machine, routine.address, &entry, &at_return);
	entry.stack_words_lost = stack_words_lost;
	site_build_entry(&routine, &entry, true, &site);
	return site;
}

static struct operand operand_for(void **state, const char *name, const char *arg,
				  enum machine machine, uint32_t stack_words_lost)
{
	const struct api_function *function = api_find(*state, name);
	int index = api_arg_index(function, arg);

	assert_true(index >= 0);
	return site_at_symbol(function, machine, stack_words_lost).entry.fetches[index].parameter;
}

static void the_eighth_argument_is_on_the_stack_only_on_x86(void **state)
{
	assert_int_equal(operand_for(state, "fi_mr_reg", "mr", MACHINE_X86_64, 0).reg,
			 FIRST_FRAME_WORD + 2);
	assert_int_equal(
		site_at_symbol(api_find(*state, "fi_mr_reg"), MACHINE_X86_64, 0).entry.frame_words,
		3);
	assert_int_equal(operand_for(state, "fi_mr_reg", "mr", MACHINE_AARCH64, 0).reg, 7);
}

static void an_overwritten_stack_argument_is_unknown(void **state)
{
	assert_int_equal(operand_for(state, "fi_mr_reg", "mr", MACHINE_X86_64, 1 << 1).kind,
			 OPERAND_UNKNOWN);
	assert_int_equal(operand_for(state, "fi_mr_reg", "mr", MACHINE_X86_64, 1 << 0).kind,
			 OPERAND_REGISTER);
}

static void a_handle_passed_by_value_is_addressed(void **state)
{
	struct operand x86 = operand_for(state, "cuIpcOpenMemHandle", "handle", MACHINE_X86_64, 0);
	struct operand arm = operand_for(state, "cuIpcOpenMemHandle", "handle", MACHINE_AARCH64, 0);

	assert_int_equal(x86.kind, OPERAND_REGISTER);
	assert_int_equal(x86.offset, sizeof(uint64_t));
	assert_int_equal(arm.reg, 1);
	assert_int_equal(arm.offset, 0);
}

static void shared_plans_ask_for_all_that_either_row_needs(void **state)
{
	(void)state;
	assert_int_equal(site_wanted_by_both(PLAN_NO_OUTPUTS | 1, PLAN_NO_OUTPUTS | 4),
			 PLAN_NO_OUTPUTS | 5);
	assert_int_equal(site_wanted_by_both(PLAN_NO_OUTPUTS | 1, PLAN_OUTPUT(2) | 4),
			 PLAN_OUTPUT(2) | 5);
	assert_int_equal(site_wanted_by_both(PLAN_OUTPUT_ON_STACK, PLAN_OUTPUT(2)),
			 PLAN_OUTPUT_ON_STACK | PLAN_OUTPUT(2));
}

static int load_api(void **state)
{
	*state = api_load();
	return 0;
}

static int free_api(void **state)
{
	api_free(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_eighth_argument_is_on_the_stack_only_on_x86),
		cmocka_unit_test(an_overwritten_stack_argument_is_unknown),
		cmocka_unit_test(a_handle_passed_by_value_is_addressed),
		cmocka_unit_test(shared_plans_ask_for_all_that_either_row_needs),
	};

	return cmocka_run_group_tests(tests, load_api, free_api);
}

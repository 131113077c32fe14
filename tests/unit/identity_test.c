#include "attach/identity.h"
#include "attach/library_name.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define IDENTITY_OF(variables) identity_of(variables, sizeof(variables) - 1)

static struct identity identity_of(const char *variables, size_t size)
{
	struct identity identity = UNKNOWN_IDENTITY;

	identity_from_environment(&identity, variables, size);
	return identity;
}

static void each_launcher_gives_a_rank(void **state)
{
	(void)state;
	assert_int_equal(IDENTITY_OF("SLURM_PROCID=3").rank, 3);
	assert_int_equal(IDENTITY_OF("A=b\0OMPI_COMM_WORLD_RANK=0\0").rank, 0);
	assert_int_equal(IDENTITY_OF("PMI_RANK=12\0").rank, 12);
	assert_int_equal(IDENTITY_OF("LOCAL_RANK=1\0RANK=9\0").rank, 9);
}

static void the_innermost_launcher_decides(void **state)
{
	struct identity identity =
		IDENTITY_OF("SLURM_PROCID=1\0SLURM_JOB_ID=77\0RANK=9\0TORCHELASTIC_RUN_ID=x\0");

	(void)state;
	assert_int_equal(identity.rank, 9);
	assert_string_equal(identity.job, "77");
}

static void nonsense_is_no_rank(void **state)
{
	(void)state;
	assert_int_equal(IDENTITY_OF("RANK=high\0").rank, -1);
	assert_int_equal(IDENTITY_OF("RANK=-4\0").rank, -1);
	assert_int_equal(IDENTITY_OF("RANK=99999999999\0").rank, -1);
	assert_int_equal(IDENTITY_OF("RANKS=2\0RANK").rank, -1);
	assert_string_equal(IDENTITY_OF("TORCHELASTIC_RUN_ID=none\0").job, "");
}

static void a_container_is_named_by_its_cgroup(void **state)
{
	struct identity identity = UNKNOWN_IDENTITY;

	(void)state;
	identity_from_cgroups(&identity, "0::/user.slice/user-1000.slice/session-3.scope\n");
	assert_string_equal(identity.container, "");
	identity_from_cgroups(&identity,
			      "0::/kubepods.slice/cri-containerd-0123456789abcdef0123456789abcdef"
			      "0123456789abcdef0123456789abcdef.scope\n");
	assert_string_equal(identity.container, "0123456789ab");
}

static void libraries_are_told_from_their_neighbours(void **state)
{
	char *name = mapped_file_name("/opt/lib/libcuda.so.575.57.08 (deleted)");

	(void)state;
	assert_string_equal(name, "libcuda.so.575.57.08");
	assert_int_equal(library_by_name(name), LIBRARY_CUDA);
	assert_int_equal(library_by_name("libfabric-5f3a09bc.so.1"), LIBRARY_FABRIC);
	assert_int_equal(library_by_name("libcudart.so.13"), -1);
	assert_int_equal(library_by_name("libcudadebugger.so.1"), -1);
	assert_int_equal(library_by_name("libcxiutils.so.0"), -1);
	assert_true(is_provider_name("libcxi-fi.so"));
	assert_int_equal(library_by_name("libcxi-fi.so"), -1);
	free(name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_launcher_gives_a_rank),
		cmocka_unit_test(the_innermost_launcher_decides),
		cmocka_unit_test(nonsense_is_no_rank),
		cmocka_unit_test(a_container_is_named_by_its_cgroup),
		cmocka_unit_test(libraries_are_told_from_their_neighbours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

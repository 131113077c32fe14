/* Calls that never return: the driver runs a callback, and the callback leaves another way. */
#include "device.h"

#include <csetjmp>
#include <stdexcept>

static std::jmp_buf escape;

namespace solver
{
template <typename Handle> struct Owner {
	Handle stream = new_stream();

	__attribute__((noinline)) ~Owner()
	{
		EXPECT("double-release cuStreamDestroy history=cuStreamCreate,cuStreamDestroy");
		FAILS(cuStreamDestroy(stream));
	}
};
} // namespace solver

static void *destroy(void *stream)
{
	OK(cuStreamDestroy(static_cast<CUstream>(stream)));
	return nullptr;
}

static CUresult jump(void *)
{
	std::longjmp(escape, 1);
}

static CUresult give_up(void *)
{
	throw std::runtime_error("timed out");
}

/* The call that was left is no longer in flight, and the next is no call of the driver's own. */
static void go_on(CUstream stream)
{
	solver::Owner<CUstream> owner;

	on_thread(destroy, stream);
	destroy(owner.stream);
}

SCENARIO(longjmp_out_of_a_call)
{
	new_context();
	static CUstream stream = new_stream();

	for (volatile int round = 0; round < 100; round = round + 1) {
		standin_cuda_intercept("cuStreamSynchronize", jump, nullptr);
		if (!setjmp(escape))
			CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_NOT_FOUND);
	}
	go_on(stream);
}

SCENARIO(exception_out_of_a_call)
{
	new_context();
	CUstream stream = new_stream();
	int caught = 0;

	for (int round = 0; round < 100; round++) {
		standin_cuda_intercept("cuStreamSynchronize", give_up, nullptr);
		try {
			cuStreamSynchronize(stream);
		} catch (const std::runtime_error &) {
			caught++;
		}
	}
	CHECK(caught == 100);
	go_on(stream);
}

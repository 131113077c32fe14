/*
 * A stand-in for libcuda whose calls succeed and take next to no time, to press the tracer as hard
 * as a thread can. Like the real one, each export calls through a table and tests the result.
 */
#include <stddef.h>
#include <stdint.h>

#define FIRST_ADDRESS 0x7000000000ULL
#define BLOCK_SIZE    512
#define RETRY         999

int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);

static uint64_t next_address = FIRST_ADDRESS;

/* No address comes twice, which is the most that the checker can be asked to remember. */
static int allocate(uint64_t *address)
{
	*address = next_address += BLOCK_SIZE;
	return 0;
}

static int release(uint64_t address)
{
	return address == 0;
}

static int (*volatile allocator)(uint64_t *) = allocate;
static int (*volatile releaser)(uint64_t) = release;

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
	int status;

	while ((status = allocator(address)) == RETRY)
		continue;
	return status;
}

int cuMemFree_v2(uint64_t address)
{
	int status;

	while ((status = releaser(address)) == RETRY)
		continue;
	return status;
}

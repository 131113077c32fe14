/* The live objects, and the device's address space. */
#include "driver.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEVICE_PAGE 0x10000ULL
/* Far from anything that mmap chooses, and the same in every process. */
#define DEVICE_BASE             0x200000000000ULL
#define NO_ADDRESSES_OF_ITS_OWN (REGISTERED_MEMORY | MAPPED_MEMORY)

/* Freed device addresses. The newest of the right size is used next. */
struct gap {
	struct gap *next;
	uint64_t address;
	uint64_t size;
};

static struct gap *gaps;
static uint64_t device_end = DEVICE_BASE;
static uint64_t last_serial;
static void *handles, *reservations, *ranges;

static void **tree_for(int kinds)
{
	if (kinds & ANY_MEMORY)
		return &ranges;
	return kinds & RESERVATION ? &reservations : &handles;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct cuda_object *a = left, *b = right;

	return (a->address >= b->address + b->size) - (b->address >= a->address + a->size);
}

static void *must_allocate(size_t size)
{
	void *block = calloc(1, size);

	if (!block)
		abort();
	return block;
}

static uint64_t whole_pages(uint64_t size)
{
	return (size + DEVICE_PAGE - 1) & -DEVICE_PAGE;
}

static uint64_t addresses_take(uint64_t size)
{
	for (struct gap **link = &gaps; *link; link = &(*link)->next) {
		struct gap *gap = *link;
		uint64_t address = gap->address;

		if (gap->size != size)
			continue;
		*link = gap->next;
		free(gap);
		return address;
	}
	device_end += size;
	return device_end - size;
}

static void addresses_return(uint64_t address, uint64_t size)
{
	struct gap *gap = must_allocate(sizeof(*gap));

	*gap = (struct gap){ gaps, address, size };
	gaps = gap;
}

struct cuda_object *range_new(enum object_kind kind, struct cuda_object *owner, uint64_t address,
			      uint64_t size)
{
	struct cuda_object *object = malloc(sizeof(*object));

	if (!object)
		abort();
	if (!address)
		address =
			kind >= RESERVATION ? addresses_take(whole_pages(size)) : (uintptr_t)object;
	*object = (struct cuda_object){ .owner = owner,
					.kind = kind,
					.address = address,
					.size = size,
					.serial = ++last_serial,
					.references = 1,
					.fd = -1 };
	if (kind & ANY_MEMORY & ~REGISTERED_MEMORY &&
	    mmap((void *)address, size, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		abort();
	if (owner)
		LIST_INSERT_HEAD(&owner->owned, object, siblings);
	tsearch(object, tree_for(kind), compare_ranges);
	return object;
}

struct cuda_object *object_new(enum object_kind kind, struct cuda_object *owner)
{
	return range_new(kind, owner, 0, 1);
}

struct cuda_object *range_holding(uint64_t address, int kinds)
{
	struct cuda_object key = { .address = address, .size = 1 };
	struct cuda_object **found = tfind(&key, tree_for(kinds), compare_ranges);

	return found && (*found)->kind & kinds ? *found : NULL;
}

struct cuda_object *range_at(uint64_t address, int kinds)
{
	struct cuda_object *range = range_holding(address, kinds);

	return range && range->address == address ? range : NULL;
}

struct cuda_object *object_find(const void *handle, int kinds)
{
	return range_at((uintptr_t)handle, kinds);
}

static void object_free(struct cuda_object *object)
{
	object_free_owned(object);
	tdelete(object, tree_for(object->kind), compare_ranges);
	if (object->kind & ANY_MEMORY & ~REGISTERED_MEMORY)
		munmap((void *)object->address, object->size);
	if (object->kind >= RESERVATION && !(object->kind & NO_ADDRESSES_OF_ITS_OWN))
		addresses_return(object->address, whole_pages(object->size));
	if (object->fd >= 0)
		close(object->fd);
	object_release(object->backing, CUDA_SUCCESS);
	free(object);
}

void object_free_owned(struct cuda_object *owner)
{
	struct cuda_object *next;

	for (struct cuda_object *object = LIST_FIRST(&owner->owned); object; object = next) {
		next = LIST_NEXT(object, siblings);
		object_free(object);
	}
	LIST_INIT(&owner->owned);
}

CUresult object_release(struct cuda_object *object, CUresult error)
{
	if (!object)
		return error;
	if (--object->references)
		return CUDA_SUCCESS;
	if (object->owner)
		LIST_REMOVE(object, siblings);
	object_free(object);
	return CUDA_SUCCESS;
}

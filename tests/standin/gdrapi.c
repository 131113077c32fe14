/* A stand-in libgdrapi. Like the real one it trusts each handle, and takes no locks. */
#include <errno.h>
#include <gdrapi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#define GPU_PAGE 0x10000UL

/* free() overwrites the first two words only, so a second unpin gets as far as its own free(). */
struct pin {
	uint64_t address;
	uint64_t size;
	LIST_ENTRY(pin) link;
	bool mapped;
};

struct gdr {
	uint64_t page_size;
	uint64_t unused;
	LIST_HEAD(, pin) pins;
};

static __thread int next_error;

void standin_gdr_fail(int error)
{
	next_error = error;
}

/* Where the real library has an ioctl. */
__attribute__((noinline)) static int ask_driver(gdr_t g)
{
	int error = next_error;

	next_error = 0;
	return g->page_size ? error : EBADF;
}

static struct pin *pin_of(gdr_mh_t handle)
{
	return (struct pin *)handle.h;
}

gdr_t gdr_open(void)
{
	gdr_t g = malloc(sizeof(*g));

	if (!g)
		return NULL;
	*g = (struct gdr){ .page_size = GPU_PAGE };
	if (ask_driver(g)) {
		free(g);
		return NULL;
	}
	return g;
}

int gdr_close(gdr_t g)
{
	struct pin *next;

	for (struct pin *pin = LIST_FIRST(&g->pins); pin; pin = next) {
		next = LIST_NEXT(pin, link);
		gdr_unpin_buffer(g, (gdr_mh_t){ (unsigned long)pin });
	}
	int error = ask_driver(g);

	free(g);
	return error;
}

static int pin_range(gdr_t g, unsigned long addr, size_t size, gdr_mh_t *handle)
{
	int error = size ? ask_driver(g) : EINVAL;

	if (error)
		return error;
	struct pin *pin = malloc(sizeof(*pin));

	if (!pin)
		return ENOMEM;
	*pin = (struct pin){ .address = addr, .size = size };
	LIST_INSERT_HEAD(&g->pins, pin, link);
	handle->h = (unsigned long)pin;
	return 0;
}

int gdr_pin_buffer(gdr_t g, unsigned long addr, size_t size, uint64_t p2p_token, uint32_t va_space,
		   gdr_mh_t *handle)
{
	return pin_range(g, addr, size, handle);
}

int gdr_pin_buffer_v2(gdr_t g, unsigned long addr, size_t size, uint32_t flags, gdr_mh_t *handle)
{
	return pin_range(g, addr, size, handle);
}

int gdr_unpin_buffer(gdr_t g, gdr_mh_t handle)
{
	struct pin *pin = pin_of(handle);
	int error = ask_driver(g);

	LIST_REMOVE(pin, link);
	free(pin);
	return error;
}

int gdr_get_info_v2(gdr_t g, gdr_mh_t handle, gdr_info_t *info)
{
	const struct pin *pin = pin_of(handle);
	int error = ask_driver(g);

	if (!error)
		*info = (gdr_info_t){ pin->address, pin->size, GPU_PAGE, .mapped = pin->mapped };
	return error;
}

int gdr_get_info(gdr_t g, gdr_mh_t handle, gdr_info_t *info)
{
	return gdr_get_info_v2(g, handle, info);
}

int gdr_get_callback_flag(gdr_t g, gdr_mh_t handle, int *flag)
{
	*flag = !pin_of(handle)->size;
	return ask_driver(g);
}

int gdr_map_v2(gdr_t g, gdr_mh_t handle, void **ptr_va, size_t size, int flags)
{
	gdr_info_t info;
	int error = gdr_get_info_v2(g, handle, &info);

	if (error || info.mapped)
		return error ?: EAGAIN;
	void *va = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (va == MAP_FAILED)
		return errno;
	pin_of(handle)->mapped = true;
	*ptr_va = va;
	return 0;
}

int gdr_map(gdr_t g, gdr_mh_t handle, void **va, size_t size)
{
	return gdr_map_v2(g, handle, va, size, 0);
}

int gdr_unmap(gdr_t g, gdr_mh_t handle, void *va, size_t size)
{
	struct pin *pin = pin_of(handle);

	if (!pin->mapped)
		return EINVAL;
	if (munmap(va, size))
		return errno;
	pin->mapped = false;
	return 0;
}

static int copy(gdr_mh_t handle, void *to, const void *from, size_t size)
{
	if (!pin_of(handle)->mapped)
		return EINVAL;
	memcpy(to, from, size);
	return 0;
}

int gdr_copy_to_mapping(gdr_mh_t handle, void *map_d_ptr, const void *h_ptr, size_t size)
{
	return copy(handle, map_d_ptr, h_ptr, size);
}

int gdr_copy_from_mapping(gdr_mh_t handle, void *h_ptr, const void *map_d_ptr, size_t size)
{
	return copy(handle, h_ptr, map_d_ptr, size);
}

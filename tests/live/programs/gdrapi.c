#include "device.h"

#include <errno.h>
#include <gdrapi.h>

struct buffer {
	gdr_t g;
	CUdeviceptr memory;
	gdr_mh_t pin;
	void *va;
};

static gdr_t open_gdr(void)
{
	new_context();
	return gdr_open();
}

FRAME struct buffer pinned(gdr_t g)
{
	struct buffer b = { g, .memory = new_memory() };

	OK(gdr_pin_buffer(g, b.memory, SIZE, 0, 0, &b.pin));
	return b;
}

FRAME struct buffer mapped(gdr_t g)
{
	struct buffer b = pinned(g);

	OK(gdr_map(g, b.pin, &b.va, SIZE));
	return b;
}

FRAME void *release(void *buffer)
{
	struct buffer *b = buffer;

	OK(gdr_unmap(b->g, b->pin, b->va, SIZE));
	OK(gdr_unpin_buffer(b->g, b->pin));
	return NULL;
}

SCENARIO(whole_life_with_a_second_mapping)
{
	struct buffer b = mapped(open_gdr());
	gdr_info_t info;

	OK(gdr_get_info(b.g, b.pin, &info));
	OK(gdr_copy_to_mapping(b.pin, (char *)b.va + 100, host_buffer, 8));
	OK(gdr_unmap(b.g, b.pin, b.va, SIZE));
	OK(gdr_map_v2(b.g, b.pin, &b.va, SIZE, 0));
	OK(gdr_copy_from_mapping(b.pin, host_buffer, (char *)b.va + SIZE - 8, 8));
	release(&b);
	OK(gdr_close(b.g));
}

SCENARIO(malloc_reuses_the_handle)
{
	struct buffer b = mapped(open_gdr());
	gdr_mh_t first = b.pin;

	release(&b);
	OK(gdr_pin_buffer_v2(b.g, b.memory, SIZE, 0, &b.pin));
	CHECK(b.pin.h == first.h);
	OK(gdr_map(b.g, b.pin, &b.va, SIZE));
	release(&b);
}

SCENARIO(another_thread_releases)
{
	struct buffer b = mapped(open_gdr());

	on_thread(release, &b);
	OK(gdr_close(b.g));
}

SCENARIO(two_processes_have_equal_handles)
{
	bool child = in_child();
	struct buffer b = mapped(open_gdr());

	printf("pin %lx\n", b.pin.h);
	release(&b);
	if (child)
		_exit(0);
}

SCENARIO(failed_pin_and_map_change_nothing)
{
	struct buffer b = mapped(open_gdr());
	void *second;

	standin_gdr_fail(ENOMEM);
	FAILS(gdr_pin_buffer(b.g, b.memory, SIZE, 0, 0, &b.pin));
	CHECK(gdr_map(b.g, b.pin, &second, SIZE) == EAGAIN);
	release(&b);
}

SCENARIO(close_with_live_pins)
{
	struct buffer b = pinned(open_gdr());

	pinned(b.g);
	OK(gdr_close(b.g));
}

SCENARIO(free_under_a_pin)
{
	struct buffer b = mapped(open_gdr());
	int flag;

	OK(cuMemFree(b.memory));
	OK(gdr_get_callback_flag(b.g, b.pin, &flag));
	release(&b);
}

SCENARIO(second_unmap)
{
	struct buffer b = mapped(open_gdr());

	pause_at("mapped");
	OK(gdr_unmap(b.g, b.pin, b.va, SIZE));
	EXPECT("double-unmap gdr_unmap history=gdr_pin_buffer,gdr_map,gdr_unmap");
	CHECK(gdr_unmap(b.g, b.pin, b.va, SIZE) == EINVAL);
	pause_at("end");
}

SCENARIO(unmap_after_unpin)
{
	struct buffer b = mapped(open_gdr());

	on_thread(release, &b);
	EXPECT("double-unmap gdr_unmap history=gdr_pin_buffer,gdr_unmap,gdr_unpin_buffer");
	FAILS(gdr_unmap(b.g, b.pin, b.va, SIZE));
}

SCENARIO(second_unpin)
{
	struct buffer b = mapped(open_gdr());

	release(&b);
	EXPECT("use-after-unpin gdr_unpin_buffer history=gdr_pin_buffer,gdr_unpin_buffer");
	EXPECT("crash");
	gdr_unpin_buffer(b.g, b.pin);
}

SCENARIO(copy_after_unpin)
{
	struct buffer b = mapped(open_gdr());

	release(&b);
	EXPECT("use-after-unpin gdr_copy_to_mapping history=gdr_pin_buffer,gdr_unpin_buffer");
	FAILS(gdr_copy_to_mapping(b.pin, b.va, host_buffer, 8));
}

SCENARIO(copy_after_unmap)
{
	struct buffer b = mapped(open_gdr());

	OK(gdr_unmap(b.g, b.pin, b.va, SIZE));
	EXPECT("use-after-release gdr_copy_from_mapping history=gdr_map,gdr_unmap");
	FAILS(gdr_copy_from_mapping(b.pin, host_buffer, b.va, 8));
}

SCENARIO(copy_after_the_memory_was_freed)
{
	struct buffer b = mapped(open_gdr());

	OK(cuMemFree(b.memory));
	EXPECT("use-after-release gdr_copy_to_mapping history=gdr_pin_buffer,cuMemFree");
	OK(gdr_copy_to_mapping(b.pin, b.va, host_buffer, 8));
	release(&b);
}

SCENARIO(failed_unpin_still_frees)
{
	struct buffer b = pinned(open_gdr());
	gdr_info_t info;

	standin_gdr_fail(EINVAL);
	FAILS(gdr_unpin_buffer(b.g, b.pin));
	EXPECT("use-after-unpin gdr_get_info history=gdr_pin_buffer,gdr_unpin_buffer");
	gdr_get_info(b.g, b.pin, &info);
}

SCENARIO(copy_after_close)
{
	struct buffer b = pinned(open_gdr());

	OK(gdr_close(b.g));
	EXPECT("use-after-unpin gdr_copy_to_mapping history=gdr_pin_buffer,gdr_close");
	FAILS(gdr_copy_to_mapping(b.pin, host_buffer, host_buffer, 8));
}

SCENARIO(close_with_a_live_mapping)
{
	struct buffer b = mapped(open_gdr());

	EXPECT("release-in-use gdr_close history=gdr_map");
	OK(gdr_close(b.g));
}

SCENARIO(unpin_before_unmap)
{
	struct buffer b = mapped(open_gdr());

	EXPECT("release-in-use gdr_unpin_buffer severity=warning history=gdr_map");
	OK(gdr_unpin_buffer(b.g, b.pin));
}

SCENARIO(unmap_with_the_address_of_another_pin)
{
	struct buffer a = mapped(open_gdr()), b = mapped(a.g);

	EXPECT("wrong-release gdr_unmap history=gdr_map");
	OK(gdr_unmap(a.g, a.pin, b.va, SIZE));
}

SCENARIO(pin_of_another_gdr)
{
	struct buffer b = pinned(open_gdr());
	gdr_t other = gdr_open();

	EXPECT("foreign-handle gdr_unpin_buffer reason=other-owner history=gdr_pin_buffer");
	OK(gdr_unpin_buffer(other, b.pin));
}

SCENARIO(pin_inherited_through_fork)
{
	struct buffer b = mapped(open_gdr());

	if (in_child()) {
		EXPECT("foreign-handle gdr_copy_to_mapping reason=inherited "
		       "history=gdr_pin_buffer");
		gdr_copy_to_mapping(b.pin, b.va, host_buffer, 8);
		_exit(0);
	}
	release(&b);
}

SCENARIO(second_close)
{
	gdr_t g = open_gdr();

	OK(gdr_close(g));
	EXPECT("double-release gdr_close history=gdr_open,gdr_close");
	EXPECT("crash");
	gdr_close(g);
}

SCENARIO(pin_of_managed_memory)
{
	gdr_t g = open_gdr();
	CUdeviceptr memory;
	gdr_mh_t pin;

	OK(cuMemAllocManaged(&memory, SIZE, CU_MEM_ATTACH_GLOBAL));
	standin_gdr_fail(EINVAL);
	EXPECT("unexportable-memory gdr_pin_buffer history=cuMemAllocManaged");
	FAILS(gdr_pin_buffer(g, memory, SIZE, 0, 0, &pin));
}

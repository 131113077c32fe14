#include "device.h"

struct mapping {
	CUdeviceptr address;
	CUmemGenericAllocationHandle allocation;
};

FRAME struct mapping new_mapping(void)
{
	struct mapping m;

	new_context();
	OK(cuMemAddressReserve(&m.address, 2 * SIZE, 0, 0, 0));
	OK(cuMemCreate(&m.allocation, 2 * SIZE, &any, 0));
	OK(cuMemMap(m.address, 2 * SIZE, 0, m.allocation, 0));
	return m;
}

SCENARIO(each_kind_of_memory_is_freed_its_own_way)
{
	CUdeviceptr pitched, managed, pooled;
	size_t pitch;
	void *host;

	new_context();
	OK(cuMemAllocPitch(&pitched, &pitch, 100, 8, 4));
	OK(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
	OK(cuMemAllocAsync(&pooled, SIZE, NULL));
	OK(cuMemHostAlloc(&host, SIZE, 0));
	OK(cuMemHostRegister(host_buffer, SIZE, 0));
	OK(cuMemcpyDtoD(pitched + 7 * pitch, managed + 8, 100));
	OK(cuMemcpyHtoDAsync(pooled, host, 8, CU_STREAM_PER_THREAD));
	OK(cuMemHostUnregister(host_buffer));
	OK(cuMemcpy(managed, (CUdeviceptr)host_buffer, 8));
	OK(cuMemFreeHost(host));
	OK(cuMemFree(pooled));
	OK(cuMemFree(managed));
	OK(cuMemFreeAsync(pitched, CU_STREAM_LEGACY));
	OK(cuMemFree(0));
}

SCENARIO(address_is_reused)
{
	new_context();
	CUdeviceptr memory = new_memory();

	OK(cuMemFree(memory));
	CHECK(new_memory() == memory);
	OK(cuMemsetD8(memory + 8, 0, 8));
	OK(cuMemFree(memory));
}

SCENARIO(failed_free_is_tried_again)
{
	new_context();
	CUdeviceptr memory = new_memory();

	FAILS(cuMemAlloc(&memory, 1ULL << 50));
	standin_cuda_fail("cuMemFree", CUDA_ERROR_OPERATING_SYSTEM);
	FAILS(cuMemFree(memory));
	OK(cuMemFree(memory));
}

SCENARIO(queries_take_any_address)
{
	new_context();
	CUdeviceptr memory = new_memory(), base;
	size_t size;
	unsigned type;

	OK(cuMemFree(memory));
	FAILS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory));
	FAILS(cuMemGetAddressRange(&base, &size, memory));
	FAILS(cuMemGetAddressRange(&base, &size, (CUdeviceptr)host_buffer));
}

SCENARIO(second_free)
{
	new_context();
	CUdeviceptr memory = new_memory();

	OK(cuMemFree(memory));
	EXPECT("double-release cuMemFree history=cuMemAlloc,cuMemFree");
	FAILS(cuMemFree(memory));
}

SCENARIO(second_free_on_per_thread_streams)
{
	CUdeviceptr memory;

	new_context();
	OK(cuMemAllocAsync_ptsz(&memory, SIZE, NULL));
	OK(cuMemFreeAsync_ptsz(memory, NULL));
	EXPECT("use-after-release cuMemcpyHtoD history=cuMemAllocAsync,cuMemFreeAsync");
	FAILS(cuMemcpyHtoD_v2_ptds(memory, host_buffer, 8));
	EXPECT("double-release cuMemFreeAsync history=cuMemAllocAsync,cuMemFreeAsync");
	FAILS(cuMemFreeAsync_ptsz(memory, NULL));
}

SCENARIO(interior_pointer_after_free)
{
	CUdeviceptr memory;
	size_t pitch;

	new_context();
	OK(cuMemAllocPitch(&memory, &pitch, 100, 8, 4));
	OK(cuMemFree(memory));
	EXPECT("use-after-release cuMemcpyDtoH history=cuMemAllocPitch,cuMemFree");
	FAILS(cuMemcpyDtoH(host_buffer, memory + 7 * pitch, 8));
	EXPECT("use-after-release cuMemsetD8 history=cuMemAllocPitch,cuMemFree");
	FAILS(cuMemsetD8(memory + 1, 0, 8));
}

SCENARIO(free_of_an_interior_pointer)
{
	new_context();
	CUdeviceptr memory = new_memory();

	EXPECT("wrong-release cuMemFree history=cuMemAlloc");
	FAILS(cuMemFree(memory + 256));
	OK(cuMemFree(memory));
}

SCENARIO(host_and_device_frees_swapped)
{
	new_context();
	CUdeviceptr memory = new_memory();
	void *host;

	OK(cuMemAllocHost(&host, SIZE));
	EXPECT("wrong-release cuMemFree history=cuMemAllocHost");
	FAILS(cuMemFree((CUdeviceptr)host));
	EXPECT("wrong-release cuMemFreeHost history=cuMemAlloc");
	FAILS(cuMemFreeHost((void *)memory));
}

SCENARIO(second_unregister)
{
	new_context();
	OK(cuMemHostRegister(host_buffer, SIZE, 0));
	OK(cuMemHostUnregister(host_buffer));
	EXPECT("double-unmap cuMemHostUnregister history=cuMemHostRegister,cuMemHostUnregister");
	FAILS(cuMemHostUnregister(host_buffer));
}

SCENARIO(free_of_a_pointer_never_allocated)
{
	cuInit(0);
	EXPECT("foreign-handle cuMemFree reason=never-created handle=0x7f00dead0000");
	FAILS(cuMemFree(0x7f00dead0000));
}

SCENARIO(free_through_get_proc_address)
{
	CUresult (*free_memory)(CUdeviceptr);

	OK(cuGetProcAddress("cuMemFree", (void **)&free_memory, 12000, 0, NULL));
	EXPECT("foreign-handle cuMemFree reason=never-created handle=0x7f00dead0000");
	FAILS(free_memory(0x7f00dead0000));
}

SCENARIO(allocation_outlives_its_pool)
{
	new_context();
	CUmemoryPool pool = new_pool();
	CUdeviceptr memory;

	OK(cuMemAllocFromPoolAsync(&memory, SIZE, pool, NULL));
	OK(cuMemPoolDestroy(pool));
	OK(cuMemsetD8(memory, 0, 8));
	OK(cuMemFreeAsync(memory, NULL));
}

SCENARIO(default_pool_is_destroyed)
{
	CUmemoryPool pool;
	CUdeviceptr memory;

	new_context();
	OK(cuDeviceGetDefaultMemPool(&pool, 0));
	EXPECT("wrong-release cuMemPoolDestroy");
	FAILS(cuMemPoolDestroy(pool));
	OK(cuMemAllocFromPoolAsync(&memory, SIZE, pool, NULL));
}

SCENARIO(mapping_outlives_its_allocation_handles)
{
	struct mapping m = new_mapping();
	CUmemGenericAllocationHandle retained;

	OK(cuMemRetainAllocationHandle(&retained, (void *)(m.address + 8)));
	CHECK(retained == m.allocation);
	OK(cuMemRelease(m.allocation));
	OK(cuMemRelease(retained));
	OK(cuMemsetD8(m.address, 0, 8));
	OK(cuMemUnmap(m.address, 2 * SIZE));
	OK(cuMemAddressFree(m.address, 2 * SIZE));
}

SCENARIO(one_release_too_many)
{
	struct mapping m = new_mapping();

	OK(cuMemUnmap(m.address, 2 * SIZE));
	OK(cuMemRelease(m.allocation));
	EXPECT("double-release cuMemRelease history=cuMemCreate,cuMemRelease");
	FAILS(cuMemRelease(m.allocation));
}

SCENARIO(second_unmap_and_a_copy)
{
	struct mapping m = new_mapping();

	OK(cuMemUnmap(m.address, 2 * SIZE));
	EXPECT("double-unmap cuMemUnmap history=cuMemMap,cuMemUnmap");
	FAILS(cuMemUnmap(m.address, 2 * SIZE));
	EXPECT("use-after-release cuMemcpyHtoD history=cuMemMap,cuMemUnmap");
	FAILS(cuMemcpyHtoD(m.address + SIZE, host_buffer, 8));
}

SCENARIO(unmap_and_address_free_with_the_wrong_size)
{
	struct mapping m = new_mapping();

	EXPECT("wrong-release cuMemUnmap history=cuMemMap");
	FAILS(cuMemUnmap(m.address, SIZE));
	OK(cuMemUnmap(m.address, 2 * SIZE));
	EXPECT("wrong-release cuMemAddressFree history=cuMemAddressReserve");
	FAILS(cuMemAddressFree(m.address, SIZE));
	OK(cuMemAddressFree(m.address, 2 * SIZE));
}

SCENARIO(failed_unmap_is_ignored)
{
	struct mapping m = new_mapping();

	standin_cuda_fail("cuMemUnmap", CUDA_ERROR_INVALID_VALUE);
	cuMemUnmap(m.address, 2 * SIZE);
	FAILS(cuMemMap(m.address, 2 * SIZE, 0, m.allocation, 0));
	OK(cuMemRelease(m.allocation));
}

SCENARIO(multicast_object_after_its_release)
{
	struct mapping m = new_mapping();
	CUmemGenericAllocationHandle group;

	OK(cuMulticastCreate(&group, &any));
	OK(cuMulticastAddDevice(group, 0));
	OK(cuMulticastBindMem(group, 0, m.allocation, 0, SIZE, 0));
	OK(cuMulticastUnbind(group, 0, 0, SIZE));
	OK(cuMemRelease(group));
	EXPECT("use-after-release cuMulticastBindMem history=cuMulticastCreate,cuMemRelease");
	FAILS(cuMulticastBindMem(group, 0, m.allocation, 0, SIZE, 0));
}

SCENARIO(legacy_export_of_managed_and_mapped_memory)
{
	struct mapping m = new_mapping();
	CUipcMemHandle handle;
	CUdeviceptr managed;

	OK(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
	EXPECT("unexportable-memory cuIpcGetMemHandle history=cuMemAllocManaged");
	FAILS(cuIpcGetMemHandle(&handle, managed));
	EXPECT("unexportable-memory cuIpcGetMemHandle history=cuMemMap");
	FAILS(cuIpcGetMemHandle(&handle, m.address));
}

#include "pair.h"

#include <signal.h>

#define BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static CUipcMemHandle handle;

FRAME CUdeviceptr export_memory(void)
{
	CUdeviceptr memory = new_memory();

	OK(cuMemsetD8(memory, 7, SIZE));
	OK(cuIpcGetMemHandle(&handle, memory));
	give(&handle, sizeof(handle));
	return memory;
}

FRAME CUdeviceptr open_memory(void)
{
	CUdeviceptr memory;

	OK(cuIpcOpenMemHandle(&memory, handle, 1));
	OK(cuMemcpyDtoH(host_buffer, memory + 8, 1));
	CHECK(host_buffer[0] == 7);
	return memory;
}

FRAME CUdeviceptr import_memory(void)
{
	take(&handle, sizeof(handle));
	return open_memory();
}

/* The whole part of a correct exporter: it frees after the importer's meet(). */
static void serve_memory(void)
{
	CUdeviceptr memory = export_memory();

	meet();
	OK(cuMemFree(memory));
}

static void finish(void)
{
	meet();
	wait_for_exporter();
}

SCENARIO(opened_to_test_the_peer_and_again_later)
{
	if (is_exporter())
		return serve_memory();
	OK(cuIpcCloseMemHandle(import_memory()));
	OK(cuIpcCloseMemHandle(open_memory()));
	finish();
}

SCENARIO(each_open_has_its_close)
{
	if (is_exporter())
		return serve_memory();
	CUdeviceptr memory = import_memory();

	CHECK(open_memory() == memory);
	OK(cuIpcCloseMemHandle(memory));
	OK(cuMemsetD8(memory, 0, 8));
	OK(cuIpcCloseMemHandle(memory));
	finish();
}

SCENARIO(same_address_is_exported_again)
{
	bool exporter = is_exporter();

	for (int round = 0; round < 3; round++) {
		if (exporter) {
			serve_memory();
		} else {
			OK(cuIpcCloseMemHandle(import_memory()));
			meet();
		}
	}
	if (!exporter)
		wait_for_exporter();
}

FRAME void complete_chunk(CUdeviceptr memory)
{
	cuIpcCloseMemHandle(memory);
}

SCENARIO(each_chunk_closes_the_mapping)
{
	if (is_exporter())
		return serve_memory();
	CUdeviceptr memory = import_memory();

	for (size_t chunk = 0; chunk < 4; chunk++)
		OK(cuMemcpyHtoDAsync(memory + chunk * 4096, host_buffer, 4096, NULL));
	complete_chunk(memory);
	EXPECT("double-unmap cuIpcCloseMemHandle in=complete_chunk history=cuIpcOpenMemHandle");
	complete_chunk(memory);
	complete_chunk(memory);
	complete_chunk(memory);
	finish();
}

SCENARIO(import_is_given_to_free)
{
	if (is_exporter())
		return serve_memory();
	CUdeviceptr memory = import_memory();

	EXPECT("wrong-release cuMemFree history=cuIpcOpenMemHandle");
	FAILS(cuMemFree(memory));
	OK(cuIpcCloseMemHandle(memory));
	finish();
}

SCENARIO(exporter_frees_first)
{
	if (is_exporter()) {
		CUdeviceptr memory = export_memory();

		meet();
		EXPECT("release-in-use cuMemFree peer=cuIpcOpenMemHandle");
		OK(cuMemFree(memory));
		meet();
		return meet();
	}
	CUdeviceptr memory = import_memory();

	meet();
	meet();
	EXPECT("use-after-release cuMemcpyHtoD history=cuIpcOpenMemHandle peer=cuMemFree");
	cuMemcpyHtoD(memory, host_buffer, 8);
	finish();
}

SCENARIO(exporter_dies)
{
	if (is_exporter()) {
		export_memory();
		meet();
		raise(SIGKILL);
	}
	CUdeviceptr memory = import_memory();

	finish();
	EXPECT("use-after-release cuMemcpyHtoD history=cuIpcOpenMemHandle peer=exit");
	cuMemcpyHtoD(memory, host_buffer, 8);
}

SCENARIO(pointer_of_another_process)
{
	CUdeviceptr memory;

	if (is_exporter()) {
		memory = new_memory();
		give(&memory, sizeof(memory));
		return meet();
	}
	take(&memory, sizeof(memory));
	EXPECT("foreign-handle cuMemFree reason=other-process peer=cuMemAlloc");
	FAILS(cuMemFree(memory));
	finish();
}

SCENARIO(event_outlives_the_exported_one)
{
	CUevent event;

	if (is_exporter()) {
		OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
		OK(cuIpcGetEventHandle(&handle, event));
		give(&handle, sizeof(handle));
		meet();
		OK(cuEventDestroy(event));
		meet();
		return meet();
	}
	take(&handle, sizeof(handle));
	OK(cuIpcOpenEventHandle(&event, handle));
	OK(cuStreamWaitEvent(NULL, event, 0));
	meet();
	meet();
	EXPECT("use-after-release cuStreamWaitEvent peer=cuEventDestroy");
	cuStreamWaitEvent(NULL, event, 0);
	finish();
}

FRAME CUdeviceptr export_pool_memory(void)
{
	CUmemoryPool pool = new_pool();
	CUdeviceptr memory;
	int fd;

	OK(cuMemPoolExportToShareableHandle(&fd, pool, BY_DESCRIPTOR, 0));
	pass_descriptor(fd);
	OK(cuMemAllocFromPoolAsync(&memory, SIZE, pool, NULL));
	OK(cuMemPoolExportPointer(&handle, memory));
	give(&handle, sizeof(handle));
	return memory;
}

FRAME CUdeviceptr import_pool_memory(CUmemoryPool *pool)
{
	void *fd = (void *)(intptr_t)pass_descriptor(-1);
	CUdeviceptr memory;

	OK(cuMemPoolImportFromShareableHandle(pool, fd, BY_DESCRIPTOR, 0));
	take(&handle, sizeof(handle));
	OK(cuMemPoolImportPointer(&memory, *pool, &handle));
	return memory;
}

static void serve_pool_memory(void)
{
	CUdeviceptr memory = export_pool_memory();

	meet();
	OK(cuMemFreeAsync(memory, NULL));
}

SCENARIO(importer_frees_a_pool_pointer_first)
{
	CUmemoryPool pool;

	if (is_exporter())
		return serve_pool_memory();
	OK(cuMemFreeAsync(import_pool_memory(&pool), NULL));
	OK(cuMemPoolDestroy(pool));
	finish();
}

SCENARIO(exporter_frees_a_pool_pointer_first)
{
	CUmemoryPool pool;

	if (is_exporter()) {
		CUdeviceptr memory = export_pool_memory();

		meet();
		EXPECT("release-in-use cuMemFreeAsync peer=cuMemPoolImportPointer");
		OK(cuMemFreeAsync(memory, NULL));
		return;
	}
	import_pool_memory(&pool);
	finish();
}

SCENARIO(allocation_from_an_imported_pool)
{
	CUmemoryPool pool;
	CUdeviceptr memory;

	if (is_exporter())
		return serve_pool_memory();
	OK(cuMemFreeAsync(import_pool_memory(&pool), NULL));
	EXPECT("foreign-handle cuMemAllocFromPoolAsync peer=cuMemPoolExportToShareableHandle");
	FAILS(cuMemAllocFromPoolAsync(&memory, SIZE, pool, NULL));
	finish();
}

/* The descriptor holds a reference of its own, so the exporter may let go at any time. */
SCENARIO(allocation_passed_as_a_descriptor)
{
	CUmemGenericAllocationHandle allocation;
	CUdeviceptr address;
	int fd;

	if (is_exporter()) {
		OK(cuMemCreate(&allocation, SIZE, &any, 0));
		OK(cuMemExportToShareableHandle(&fd, allocation, BY_DESCRIPTOR, 0));
		pass_descriptor(fd);
		OK(cuMemRelease(allocation));
		meet();
		return meet();
	}
	fd = pass_descriptor(-1);
	meet();
	OK(cuMemImportFromShareableHandle(&allocation, (void *)(intptr_t)fd, BY_DESCRIPTOR));
	OK(cuMemAddressReserve(&address, SIZE, 0, 0, 0));
	OK(cuMemMap(address, SIZE, 0, allocation, 0));
	OK(cuMemsetD8(address, 0, 8));
	OK(cuMemUnmap(address, SIZE));
	OK(cuMemRelease(allocation));
	EXPECT("double-release cuMemRelease peer=cuMemExportToShareableHandle");
	FAILS(cuMemRelease(allocation));
	finish();
}

/* Export and import. What is exported moves into a memfd, which the importer opens through /proc.
 */
#include "driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What an opaque 64-byte handle holds. */
struct ticket {
	int pid;
	int fd;
	uint64_t serial;
	uint64_t size;
};

/* Imports through legacy IPC, which count their opens. */
#define MAX_OPENED 64
static CUdeviceptr opened[MAX_OPENED];

static bool map_file(const struct cuda_object *range, int fd)
{
	return mmap((void *)range->address, range->size, PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
}

static CUresult back_with_file(struct cuda_object *object)
{
	if (!object)
		return CUDA_ERROR_INVALID_VALUE;
	if (object->fd >= 0)
		return CUDA_SUCCESS;
	object->fd = memfd_create("standin-cuda", MFD_CLOEXEC);
	if (object->fd < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;
	if (object->kind & ANY_MEMORY &&
	    (write(object->fd, (void *)object->address, object->size) < 0 ||
	     !map_file(object, object->fd)))
		return CUDA_ERROR_OPERATING_SYSTEM;
	return CUDA_SUCCESS;
}

static CUresult ticket_write(struct cuda_object *object, void *handle)
{
	CUresult result = back_with_file(object);

	if (result)
		return result;
	struct ticket ticket = { getpid(), object->fd, object->serial, object->size };

	memset(handle, 0, sizeof(CUipcMemHandle));
	memcpy(handle, &ticket, sizeof(ticket));
	return CUDA_SUCCESS;
}

static struct ticket ticket_read(const void *handle)
{
	struct ticket ticket;

	memcpy(&ticket, handle, sizeof(ticket));
	return ticket;
}

static int open_file_of(int pid, int fd)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	return open(path, O_RDWR | O_CLOEXEC);
}

static CUresult import(struct ticket ticket, enum object_kind kind, struct cuda_object **object)
{
	int fd = open_file_of(ticket.pid, ticket.fd);

	if (fd < 0)
		return CUDA_ERROR_INVALID_HANDLE;
	*object = range_new(kind, NULL, 0, ticket.size);
	(*object)->exporter = ticket.pid;
	(*object)->serial = ticket.serial;
	bool mapped = !(kind & ANY_MEMORY) || map_file(*object, fd);

	close(fd);
	return mapped ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult shareable_export(struct cuda_object *object, void *handle, int type)
{
	if (type == CU_MEM_HANDLE_TYPE_FABRIC)
		return ticket_write(object, handle);
	CUresult result = back_with_file(object);

	if (!result)
		*(int *)handle = open_file_of(getpid(), object->fd);
	return result;
}

CUresult shareable_import(enum object_kind kind, void *handle, int type,
			  struct cuda_object **object)
{
	if (type == CU_MEM_HANDLE_TYPE_FABRIC)
		return import(ticket_read(handle), kind, object);
	return import((struct ticket){ .pid = getpid(), .fd = (int)(intptr_t)handle, .size = 1 },
		      kind, object);
}

DRIVER_CALL(cuIpcGetMemHandle, (CUipcMemHandle * pHandle, CUdeviceptr dptr), (pHandle, dptr))
{
	return ticket_write(range_holding(dptr, DEVICE_MEMORY), pHandle);
}

DRIVER_CALL(cuIpcOpenMemHandle, (CUdeviceptr * pdptr, CUipcMemHandle handle, unsigned flags),
	    (pdptr, handle, flags))
{
	struct ticket ticket = ticket_read(&handle);
	struct cuda_object *range;
	CUdeviceptr *unused = NULL;

	if (ticket.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	for (int i = 0; i < MAX_OPENED; i++) {
		range = range_at(opened[i], IPC_MEMORY);
		if (!range) {
			unused = &opened[i];
		} else if (range->exporter == ticket.pid && range->serial == ticket.serial) {
			range->references++;
			*pdptr = range->address;
			return CUDA_SUCCESS;
		}
	}
	CUresult result = unused ? import(ticket, IPC_MEMORY, &range) : CUDA_ERROR_OUT_OF_MEMORY;

	if (!result)
		*pdptr = *unused = range->address;
	return result;
}

DRIVER_CALL(cuIpcCloseMemHandle, (CUdeviceptr dptr), (dptr))
{
	return object_release(range_at(dptr, IPC_MEMORY), CUDA_ERROR_INVALID_VALUE);
}

DRIVER_CALL(cuIpcGetEventHandle, (CUipcEventHandle * pHandle, CUevent event), (pHandle, event))
{
	return ticket_write(object_find(event, EVENT), pHandle);
}

DRIVER_CALL(cuIpcOpenEventHandle, (CUevent * phEvent, CUipcEventHandle handle), (phEvent, handle))
{
	return import(ticket_read(&handle), EVENT, phEvent);
}

DRIVER_CALL(cuMemPoolExportToShareableHandle,
	    (void *handle_out, CUmemoryPool pool, int handleType, unsigned long long flags),
	    (handle_out, pool, handleType, flags))
{
	return shareable_export(object_find(pool, POOL), handle_out, handleType);
}

DRIVER_CALL(cuMemPoolImportFromShareableHandle,
	    (CUmemoryPool * pool_out, void *handle, int handleType, unsigned long long flags),
	    (pool_out, handle, handleType, flags))
{
	return shareable_import(POOL, handle, handleType, pool_out);
}

DRIVER_CALL(cuMemPoolExportPointer, (CUmemPoolPtrExportData * shareData_out, CUdeviceptr ptr),
	    (shareData_out, ptr))
{
	return ticket_write(range_at(ptr, POOL_MEMORY), shareData_out);
}

DRIVER_CALL(cuMemPoolImportPointer,
	    (CUdeviceptr * ptr_out, CUmemoryPool pool, CUmemPoolPtrExportData *shareData),
	    (ptr_out, pool, shareData))
{
	struct cuda_object *range;

	if (!object_find(pool, POOL))
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = import(ticket_read(shareData), POOL_MEMORY, &range);

	if (!result)
		*ptr_out = range->address;
	return result;
}

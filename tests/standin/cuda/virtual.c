/* The virtual memory calls, and multicast objects. */
#include "driver.h"

static struct cuda_object *generic(CUmemGenericAllocationHandle handle, int kinds)
{
	return object_find((void *)handle, kinds);
}

static CUresult status_of(bool valid)
{
	return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult release_exactly(int kind, CUdeviceptr ptr, size_t size)
{
	struct cuda_object *range = range_at(ptr, kind);

	return object_release(range && range->size == size ? range : NULL,
			      CUDA_ERROR_INVALID_VALUE);
}

DRIVER_CALL(cuMemAddressReserve,
	    (CUdeviceptr * ptr, size_t size, size_t alignment, CUdeviceptr addr,
	     unsigned long long flags),
	    (ptr, size, alignment, addr, flags))
{
	*ptr = range_new(RESERVATION, NULL, 0, size)->address;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemAddressFree, (CUdeviceptr ptr, size_t size), (ptr, size))
{
	return status_of(!range_holding(ptr, ANY_MEMORY))
		       ?: release_exactly(RESERVATION, ptr, size);
}

DRIVER_CALL(cuMemCreate,
	    (CUmemGenericAllocationHandle * handle, size_t size, const CUdescription *prop,
	     unsigned long long flags),
	    (handle, size, prop, flags))
{
	*handle = object_new(ALLOCATION, NULL)->address;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemRelease, (CUmemGenericAllocationHandle handle), (handle))
{
	return object_release(generic(handle, ALLOCATION | MULTICAST), CUDA_ERROR_INVALID_VALUE);
}

DRIVER_CALL(cuMemMap,
	    (CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
	     unsigned long long flags),
	    (ptr, size, offset, handle, flags))
{
	struct cuda_object *backing = generic(handle, ALLOCATION | MULTICAST);

	if (!backing || !range_holding(ptr, RESERVATION) || range_holding(ptr, ANY_MEMORY))
		return CUDA_ERROR_INVALID_VALUE;
	backing->references++;
	range_new(MAPPED_MEMORY, NULL, ptr, size)->backing = backing;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemUnmap, (CUdeviceptr ptr, size_t size), (ptr, size))
{
	return release_exactly(MAPPED_MEMORY, ptr, size);
}

DRIVER_CALL(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle * handle, void *addr),
	    (handle, addr))
{
	struct cuda_object *mapping = range_holding((uintptr_t)addr, MAPPED_MEMORY);

	if (!mapping)
		return CUDA_ERROR_INVALID_VALUE;
	mapping->backing->references++;
	*handle = mapping->backing->address;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemExportToShareableHandle,
	    (void *shareableHandle, CUmemGenericAllocationHandle handle, int handleType,
	     unsigned long long flags),
	    (shareableHandle, handle, handleType, flags))
{
	return shareable_export(generic(handle, ALLOCATION | MULTICAST), shareableHandle,
				handleType);
}

DRIVER_CALL(cuMemImportFromShareableHandle,
	    (CUmemGenericAllocationHandle * handle, void *osHandle, int shHandleType),
	    (handle, osHandle, shHandleType))
{
	struct cuda_object *object;
	CUresult result = shareable_import(ALLOCATION, osHandle, shHandleType, &object);

	if (!result)
		*handle = object->address;
	return result;
}

DRIVER_CALL(cuMulticastCreate, (CUmemGenericAllocationHandle * mcHandle, const CUdescription *prop),
	    (mcHandle, prop))
{
	*mcHandle = object_new(MULTICAST, NULL)->address;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMulticastAddDevice, (CUmemGenericAllocationHandle mcHandle, CUdevice dev),
	    (mcHandle, dev))
{
	return status_of(generic(mcHandle, MULTICAST));
}

DRIVER_CALL(cuMulticastBindMem,
	    (CUmemGenericAllocationHandle mcHandle, size_t mcOffset,
	     CUmemGenericAllocationHandle memHandle, size_t memOffset, size_t size,
	     unsigned long long flags),
	    (mcHandle, mcOffset, memHandle, memOffset, size, flags))
{
	return status_of(generic(mcHandle, MULTICAST) && generic(memHandle, ALLOCATION));
}

DRIVER_CALL(cuMulticastUnbind,
	    (CUmemGenericAllocationHandle mcHandle, CUdevice dev, size_t mcOffset, size_t size),
	    (mcHandle, dev, mcOffset, size))
{
	return status_of(generic(mcHandle, MULTICAST));
}

/* Device, host and pool memory, and copies. The CPU can reach all of it while it is live. */
#include "driver.h"

#include <string.h>

#define MAX_SIZE (1ULL << 36)
#define FREEABLE (DEVICE_MEMORY | MANAGED_MEMORY | POOL_MEMORY)

static CUmemoryPool default_pool;

static CUresult allocate(enum object_kind kind, CUdeviceptr *dptr, size_t size)
{
	CUcontext context;
	CUresult result = context_current(&context);

	if (result)
		return result;
	if (!size || size > MAX_SIZE)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	*dptr = range_new(kind, kind == POOL_MEMORY ? NULL : context, 0, size)->address;
	return CUDA_SUCCESS;
}

static bool is_live(CUdeviceptr address, size_t size)
{
	const struct cuda_object *range = range_holding(address, ANY_MEMORY);

	return range && address + size <= range->address + range->size;
}

static CUresult copy(bool valid, CUdeviceptr to, CUdeviceptr from, size_t size)
{
	if (!valid)
		return CUDA_ERROR_INVALID_VALUE;
	memmove((void *)to, (void *)from, size);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemAlloc, (CUdeviceptr * dptr, size_t bytesize), (dptr, bytesize))
{
	return allocate(DEVICE_MEMORY, dptr, bytesize);
}

DRIVER_CALL(cuMemAllocPitch,
	    (CUdeviceptr * dptr, size_t *pPitch, size_t width, size_t height, unsigned element),
	    (dptr, pPitch, width, height, element))
{
	*pPitch = (width + 511) & -512UL;
	return allocate(DEVICE_MEMORY, dptr, *pPitch * height);
}

DRIVER_CALL(cuMemAllocManaged, (CUdeviceptr * dptr, size_t bytesize, unsigned flags),
	    (dptr, bytesize, flags))
{
	return allocate(MANAGED_MEMORY, dptr, bytesize);
}

DRIVER_CALL(cuMemFree, (CUdeviceptr dptr), (dptr))
{
	return object_release(range_at(dptr, FREEABLE),
			      dptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

DRIVER_CALL(cuMemAllocHost, (void **pp, size_t bytesize), (pp, bytesize))
{
	CUdeviceptr address;
	CUresult result = allocate(HOST_MEMORY, &address, bytesize);

	if (!result)
		*pp = (void *)address;
	return result;
}

DRIVER_CALL(cuMemHostAlloc, (void **pp, size_t bytesize, unsigned flags), (pp, bytesize, flags))
{
	return body_cuMemAllocHost(pp, bytesize);
}

DRIVER_CALL(cuMemFreeHost, (void *p), (p))
{
	return object_release(object_find(p, HOST_MEMORY), CUDA_ERROR_INVALID_VALUE);
}

DRIVER_CALL(cuMemHostRegister, (void *p, size_t bytesize, unsigned flags), (p, bytesize, flags))
{
	if (range_holding((uintptr_t)p, ANY_MEMORY))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	range_new(REGISTERED_MEMORY, NULL, (uintptr_t)p, bytesize);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemHostUnregister, (void *p), (p))
{
	return object_release(object_find(p, REGISTERED_MEMORY),
			      CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

DRIVER_CALL(cuMemGetAddressRange, (CUdeviceptr * pbase, size_t *psize, CUdeviceptr dptr),
	    (pbase, psize, dptr))
{
	const struct cuda_object *range = range_holding(dptr, ANY_MEMORY);

	if (!range)
		return CUDA_ERROR_NOT_FOUND;
	*pbase = range->address;
	*psize = range->size;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuPointerGetAttribute, (void *data, int attribute, CUdeviceptr ptr),
	    (data, attribute, ptr))
{
	const struct cuda_object *range = range_holding(ptr, ANY_MEMORY);

	if (!range || attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		return CUDA_ERROR_INVALID_VALUE;
	*(unsigned *)data = range->kind & (HOST_MEMORY | REGISTERED_MEMORY) ? 1 : 2;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemcpy, (CUdeviceptr dst, CUdeviceptr src, size_t size), (dst, src, size))
{
	return copy(is_live(dst, size) || is_live(src, size), dst, src, size);
}

DRIVER_CALL(cuMemcpyHtoD, (CUdeviceptr dst, const void *src, size_t size), (dst, src, size))
{
	return copy(is_live(dst, size), dst, (uintptr_t)src, size);
}

DRIVER_CALL(cuMemcpyDtoH, (void *dst, CUdeviceptr src, size_t size), (dst, src, size))
{
	return copy(is_live(src, size), (uintptr_t)dst, src, size);
}

DRIVER_CALL(cuMemcpyDtoD, (CUdeviceptr dst, CUdeviceptr src, size_t size), (dst, src, size))
{
	return copy(is_live(dst, size) && is_live(src, size), dst, src, size);
}

DRIVER_CALL(cuMemcpyHtoDAsync, (CUdeviceptr dst, const void *src, size_t size, CUstream hStream),
	    (dst, src, size, hStream))
{
	return stream_is_valid(hStream) ? body_cuMemcpyHtoD(dst, src, size)
					: CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_CALL(cuMemsetD8, (CUdeviceptr dst, unsigned char value, size_t size), (dst, value, size))
{
	if (!is_live(dst, size))
		return CUDA_ERROR_INVALID_VALUE;
	memset((void *)dst, value, size);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuDeviceGetDefaultMemPool, (CUmemoryPool * pool_out, CUdevice dev), (pool_out, dev))
{
	if (!default_pool)
		default_pool = object_new(POOL, NULL);
	*pool_out = default_pool;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemPoolCreate, (CUmemoryPool * pool, const CUdescription *poolProps),
	    (pool, poolProps))
{
	*pool = object_new(POOL, NULL);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemPoolDestroy, (CUmemoryPool pool), (pool))
{
	return object_release(pool == default_pool ? NULL : object_find(pool, POOL),
			      CUDA_ERROR_INVALID_VALUE);
}

DRIVER_CALL(cuMemPoolTrimTo, (CUmemoryPool pool, size_t minBytesToKeep), (pool, minBytesToKeep))
{
	return object_find(pool, POOL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_CALL(cuMemAllocAsync, (CUdeviceptr * dptr, size_t bytesize, CUstream hStream),
	    (dptr, bytesize, hStream))
{
	return stream_is_valid(hStream) ? allocate(POOL_MEMORY, dptr, bytesize)
					: CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_CALL(cuMemAllocFromPoolAsync,
	    (CUdeviceptr * dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream),
	    (dptr, bytesize, pool, hStream))
{
	if (!object_find(pool, POOL) || pool->exporter)
		return CUDA_ERROR_INVALID_VALUE;
	return body_cuMemAllocAsync(dptr, bytesize, hStream);
}

DRIVER_CALL(cuMemFreeAsync, (CUdeviceptr dptr, CUstream hStream), (dptr, hStream))
{
	return stream_is_valid(hStream) ? body_cuMemFree(dptr) : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_EXPORT(cuMemcpyHtoD_v2_ptds, guarded_cuMemcpyHtoD,
	      (CUdeviceptr dst, const void *src, size_t size), (dst, src, size))

DRIVER_EXPORT(cuMemAllocAsync_ptsz, guarded_cuMemAllocAsync,
	      (CUdeviceptr * dptr, size_t bytesize, CUstream hStream), (dptr, bytesize, hStream))

DRIVER_EXPORT(cuMemFreeAsync_ptsz, guarded_cuMemFreeAsync, (CUdeviceptr dptr, CUstream hStream),
	      (dptr, hStream))

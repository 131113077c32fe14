/* Streams, events, code, graphs and the other objects that are not memory. No work is ever done. */
#include "driver.h"

static CUresult use(const void *handle, int kinds)
{
	return object_find(handle, kinds) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult use_on_stream(const void *handle, int kinds, CUstream stream)
{
	return stream_is_valid(stream) ? use(handle, kinds) : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult destroy(const void *handle, int kinds)
{
	return object_release(object_find(handle, kinds), CUDA_ERROR_INVALID_HANDLE);
}

/* A getter gives the same object each time. */
static CUresult get_function(CUfunction *function, struct cuda_object *code, int kinds)
{
	struct cuda_object *owned;

	if (!object_find(code, kinds))
		return CUDA_ERROR_INVALID_HANDLE;
	LIST_FOREACH(owned, &code->owned, siblings) {
		if (owned->kind == FUNCTION)
			break;
	}
	*function = owned ?: object_new(FUNCTION, code);
	return CUDA_SUCCESS;
}

bool stream_is_valid(CUstream stream)
{
	return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD || object_find(stream, STREAM);
}

DRIVER_CALL(cuStreamCreate, (CUstream * phStream, unsigned flags), (phStream, flags))
{
	return context_new_object(STREAM, phStream);
}

DRIVER_CALL(cuStreamDestroy, (CUstream handle), (handle))
{
	return destroy(handle, STREAM);
}

DRIVER_CALL(cuStreamSynchronize, (CUstream hStream), (hStream))
{
	return stream_is_valid(hStream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_CALL(cuStreamQuery, (CUstream hStream), (hStream))
{
	return body_cuStreamSynchronize(hStream);
}

DRIVER_CALL(cuStreamWaitEvent, (CUstream hStream, CUevent hEvent, unsigned flags),
	    (hStream, hEvent, flags))
{
	return use_on_stream(hEvent, EVENT, hStream);
}

DRIVER_CALL(cuEventCreate, (CUevent * phEvent, unsigned flags), (phEvent, flags))
{
	return context_new_object(EVENT, phEvent);
}

DRIVER_CALL(cuEventDestroy, (CUevent handle), (handle))
{
	return destroy(handle, EVENT);
}

DRIVER_CALL(cuEventRecord, (CUevent hEvent, CUstream hStream), (hEvent, hStream))
{
	return use_on_stream(hEvent, EVENT, hStream);
}

DRIVER_CALL(cuEventSynchronize, (CUevent hEvent), (hEvent))
{
	return use(hEvent, EVENT);
}

DRIVER_CALL(cuModuleLoadData, (CUmodule * module, const void *image), (module, image))
{
	return context_new_object(MODULE, module);
}

DRIVER_CALL(cuModuleUnload, (CUmodule handle), (handle))
{
	return destroy(handle, MODULE);
}

DRIVER_CALL(cuModuleGetFunction, (CUfunction * hfunc, CUmodule hmod, const char *name),
	    (hfunc, hmod, name))
{
	return get_function(hfunc, hmod, MODULE);
}

DRIVER_CALL(cuModuleGetGlobal, (CUdeviceptr * dptr, size_t *bytes, CUmodule hmod, const char *name),
	    (dptr, bytes, hmod, name))
{
	if (!object_find(hmod, MODULE))
		return CUDA_ERROR_INVALID_HANDLE;
	*bytes = 256;
	*dptr = range_new(DEVICE_MEMORY, hmod, 0, *bytes)->address;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuLibraryLoadData,
	    (CUlibrary * library, const void *code, int *jitOptions, void **jitValues,
	     unsigned jitCount, int *options, void **values, unsigned count),
	    (library, code, jitOptions, jitValues, jitCount, options, values, count))
{
	*library = object_new(LIBRARY, NULL);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuLibraryUnload, (CUlibrary handle), (handle))
{
	return destroy(handle, LIBRARY);
}

DRIVER_CALL(cuLibraryGetKernel, (CUkernel * pKernel, CUlibrary library, const char *name),
	    (pKernel, library, name))
{
	return get_function(pKernel, library, LIBRARY);
}

DRIVER_CALL(cuLaunchKernel,
	    (CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
	     unsigned blockY, unsigned blockZ, unsigned shared, CUstream hStream, void **params,
	     void **extra),
	    (f, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, hStream, params, extra))
{
	return use_on_stream(f, FUNCTION, hStream);
}

DRIVER_CALL(cuGraphCreate, (CUgraph * phGraph, unsigned flags), (phGraph, flags))
{
	*phGraph = object_new(GRAPH, NULL);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuGraphDestroy, (CUgraph handle), (handle))
{
	return destroy(handle, GRAPH);
}

DRIVER_CALL(cuGraphInstantiateWithFlags,
	    (CUgraphExec * phGraphExec, CUgraph hGraph, unsigned long long flags),
	    (phGraphExec, hGraph, flags))
{
	return use(hGraph, GRAPH) ?: context_new_object(GRAPH_EXEC, phGraphExec);
}

DRIVER_CALL(cuGraphExecDestroy, (CUgraphExec handle), (handle))
{
	return destroy(handle, GRAPH_EXEC);
}

DRIVER_CALL(cuGraphLaunch, (CUgraphExec hGraphExec, CUstream hStream), (hGraphExec, hStream))
{
	return use_on_stream(hGraphExec, GRAPH_EXEC, hStream);
}

DRIVER_CALL(cuArrayCreate, (CUarray * pHandle, const CUdescription *description),
	    (pHandle, description))
{
	return context_new_object(ARRAY, pHandle);
}

DRIVER_CALL(cuArrayDestroy, (CUarray handle), (handle))
{
	return destroy(handle, ARRAY);
}

DRIVER_CALL(cuTexObjectCreate,
	    (CUtexObject * pTexObject, const CUdescription *resource, const CUdescription *texture,
	     const CUdescription *view),
	    (pTexObject, resource, texture, view))
{
	struct cuda_object *object;
	CUresult result = context_new_object(TEXTURE, &object);

	if (!result)
		*pTexObject = object->address;
	return result;
}

DRIVER_CALL(cuTexObjectDestroy, (CUtexObject handle), (handle))
{
	return destroy((void *)handle, TEXTURE);
}

DRIVER_CALL(cuImportExternalMemory,
	    (CUexternalMemory * extMem_out, const CUdescription *description),
	    (extMem_out, description))
{
	return context_new_object(EXTERNAL, extMem_out);
}

DRIVER_CALL(cuDestroyExternalMemory, (CUexternalMemory handle), (handle))
{
	return destroy(handle, EXTERNAL);
}

DRIVER_EXPORT(cuStreamSynchronize_ptsz, guarded_cuStreamSynchronize, (CUstream hStream), (hStream))

DRIVER_EXPORT(cuLaunchKernel_ptsz, guarded_cuLaunchKernel,
	      (CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
	       unsigned blockY, unsigned blockZ, unsigned shared, CUstream hStream, void **params,
	       void **extra),
	      (f, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, hStream, params, extra))

/*
 * The part of the CUDA driver API that the tests call, with the real exports and layouts, so that a
 * test program runs on NVIDIA's libcuda too. Only the standin_ functions at the end are ours.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_DEINITIALIZED = 4,
	CUDA_ERROR_NO_DEVICE = 100,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_OPERATING_SYSTEM = 304,
	CUDA_ERROR_INVALID_HANDLE = 400,
	CUDA_ERROR_ILLEGAL_STATE = 401,
	CUDA_ERROR_NOT_FOUND = 500,
	CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
	CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
	CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
} CUresult;

typedef enum {
	CU_PROCESS_STATE_RUNNING,
	CU_PROCESS_STATE_LOCKED,
	CU_PROCESS_STATE_CHECKPOINTED,
	CU_PROCESS_STATE_FAILED,
} CUprocessState;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle, CUtexObject;
typedef struct cuda_object *CUcontext, *CUgreenCtx, *CUstream, *CUevent, *CUmodule, *CUlibrary,
	*CUfunction, *CUkernel, *CUgraph, *CUgraphExec, *CUarray, *CUexternalMemory, *CUmemoryPool;

typedef struct {
	char reserved[64];
} CUipcMemHandle, CUipcEventHandle, CUmemPoolPtrExportData;

/* Stands for each description that the stand-in ignores, and is larger than any of them. */
typedef struct {
	uint64_t words[32];
} CUdescription;

#define CU_STREAM_LEGACY                         ((CUstream)1)
#define CU_STREAM_PER_THREAD                     ((CUstream)2)
#define CU_EVENT_DISABLE_TIMING                  2
#define CU_EVENT_INTERPROCESS                    4
#define CU_MEM_ATTACH_GLOBAL                     1
#define CU_POINTER_ATTRIBUTE_MEMORY_TYPE         2
#define CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR 1
#define CU_MEM_HANDLE_TYPE_FABRIC                8

#define cuArrayCreate             cuArrayCreate_v2
#define cuCtxCreate               cuCtxCreate_v2
#define cuCtxDestroy              cuCtxDestroy_v2
#define cuCtxPopCurrent           cuCtxPopCurrent_v2
#define cuCtxPushCurrent          cuCtxPushCurrent_v2
#define cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2
#define cuDevicePrimaryCtxReset   cuDevicePrimaryCtxReset_v2
#define cuEventDestroy            cuEventDestroy_v2
#define cuGetProcAddress          cuGetProcAddress_v2
#define cuIpcOpenMemHandle        cuIpcOpenMemHandle_v2
#define cuMemAlloc                cuMemAlloc_v2
#define cuMemAllocHost            cuMemAllocHost_v2
#define cuMemAllocPitch           cuMemAllocPitch_v2
#define cuMemFree                 cuMemFree_v2
#define cuMemGetAddressRange      cuMemGetAddressRange_v2
#define cuMemHostRegister         cuMemHostRegister_v2
#define cuMemcpyDtoD              cuMemcpyDtoD_v2
#define cuMemcpyDtoH              cuMemcpyDtoH_v2
#define cuMemcpyHtoD              cuMemcpyHtoD_v2
#define cuMemcpyHtoDAsync         cuMemcpyHtoDAsync_v2
#define cuMemsetD8                cuMemsetD8_v2
#define cuModuleGetGlobal         cuModuleGetGlobal_v2
#define cuStreamDestroy           cuStreamDestroy_v2

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuGetProcAddress(const char *symbol, void **pfn, int version, uint64_t flags, int *status);

CUresult cuCtxCreate(CUcontext *pctx, unsigned flags, CUdevice dev);
CUresult cuCtxDestroy(CUcontext ctx);
CUresult cuCtxPushCurrent(CUcontext ctx);
CUresult cuCtxPopCurrent(CUcontext *pctx);
CUresult cuCtxSetCurrent(CUcontext ctx);
CUresult cuCtxGetCurrent(CUcontext *pctx);
CUresult cuCtxGetApiVersion(CUcontext ctx, unsigned *version);
CUresult cuCtxSynchronize(void);
CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev);
CUresult cuDevicePrimaryCtxRelease(CUdevice dev);
CUresult cuDevicePrimaryCtxReset(CUdevice dev);
CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, void *desc, CUdevice dev, unsigned flags);
CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx);
CUresult cuGreenCtxDestroy(CUgreenCtx hCtx);

CUresult cuStreamCreate(CUstream *phStream, unsigned flags);
CUresult cuStreamDestroy(CUstream handle);
CUresult cuStreamSynchronize(CUstream hStream);
CUresult cuStreamQuery(CUstream hStream);
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned flags);
CUresult cuEventCreate(CUevent *phEvent, unsigned flags);
CUresult cuEventDestroy(CUevent handle);
CUresult cuEventRecord(CUevent hEvent, CUstream hStream);
CUresult cuEventSynchronize(CUevent hEvent);
CUresult cuModuleLoadData(CUmodule *module, const void *image);
CUresult cuModuleUnload(CUmodule handle);
CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name);
CUresult cuModuleGetGlobal(CUdeviceptr *dptr, size_t *bytes, CUmodule hmod, const char *name);
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, int *jitOptions, void **jitValues,
			   unsigned jitCount, int *options, void **values, unsigned count);
CUresult cuLibraryUnload(CUlibrary handle);
CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name);
CUresult cuLaunchKernel(CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ,
			unsigned blockX, unsigned blockY, unsigned blockZ, unsigned shared,
			CUstream hStream, void **params, void **extra);
CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags);
CUresult cuGraphDestroy(CUgraph handle);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
				     unsigned long long flags);
CUresult cuGraphExecDestroy(CUgraphExec handle);
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream);
CUresult cuArrayCreate(CUarray *pHandle, const CUdescription *description);
CUresult cuArrayDestroy(CUarray handle);
CUresult cuTexObjectCreate(CUtexObject *pTexObject, const CUdescription *resource,
			   const CUdescription *texture, const CUdescription *view);
CUresult cuTexObjectDestroy(CUtexObject handle);
CUresult cuImportExternalMemory(CUexternalMemory *extMem_out, const CUdescription *description);
CUresult cuDestroyExternalMemory(CUexternalMemory handle);
CUresult cuStreamSynchronize_ptsz(CUstream hStream);
CUresult cuLaunchKernel_ptsz(CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ,
			     unsigned blockX, unsigned blockY, unsigned blockZ, unsigned shared,
			     CUstream hStream, void **params, void **extra);

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize);
CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t width, size_t height,
			 unsigned element);
CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags);
CUresult cuMemFree(CUdeviceptr dptr);
CUresult cuMemAllocHost(void **pp, size_t bytesize);
CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned flags);
CUresult cuMemFreeHost(void *p);
CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned flags);
CUresult cuMemHostUnregister(void *p);
CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr);
CUresult cuPointerGetAttribute(void *data, int attribute, CUdeviceptr ptr);
CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t size);
CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t size);
CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t size);
CUresult cuMemcpyDtoD(CUdeviceptr dst, CUdeviceptr src, size_t size);
CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size, CUstream hStream);
CUresult cuMemsetD8(CUdeviceptr dst, unsigned char value, size_t size);
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool_out, CUdevice dev);
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUdescription *poolProps);
CUresult cuMemPoolDestroy(CUmemoryPool pool);
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep);
CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream);
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
				 CUstream hStream);
CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream);
CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr dst, const void *src, size_t size);
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *dptr, size_t bytesize, CUstream hStream);
CUresult cuMemFreeAsync_ptsz(CUdeviceptr dptr, CUstream hStream);

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
			     unsigned long long flags);
CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size);
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUdescription *prop,
		     unsigned long long flags);
CUresult cuMemRelease(CUmemGenericAllocationHandle handle);
CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
		  unsigned long long flags);
CUresult cuMemUnmap(CUdeviceptr ptr, size_t size);
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr);
CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
				      int handleType, unsigned long long flags);
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
					int shHandleType);
CUresult cuMulticastCreate(CUmemGenericAllocationHandle *mcHandle, const CUdescription *prop);
CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle mcHandle, CUdevice dev);
CUresult cuMulticastBindMem(CUmemGenericAllocationHandle mcHandle, size_t mcOffset,
			    CUmemGenericAllocationHandle memHandle, size_t memOffset, size_t size,
			    unsigned long long flags);
CUresult cuMulticastUnbind(CUmemGenericAllocationHandle mcHandle, CUdevice dev, size_t mcOffset,
			   size_t size);

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr);
CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned flags);
CUresult cuIpcCloseMemHandle(CUdeviceptr dptr);
CUresult cuIpcGetEventHandle(CUipcEventHandle *pHandle, CUevent event);
CUresult cuIpcOpenEventHandle(CUevent *phEvent, CUipcEventHandle handle);
CUresult cuMemPoolExportToShareableHandle(void *handle_out, CUmemoryPool pool, int handleType,
					  unsigned long long flags);
CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool_out, void *handle, int handleType,
					    unsigned long long flags);
CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *shareData_out, CUdeviceptr ptr);
CUresult cuMemPoolImportPointer(CUdeviceptr *ptr_out, CUmemoryPool pool,
				CUmemPoolPtrExportData *shareData);

CUresult cuCheckpointProcessLock(int pid, CUdescription *args);
CUresult cuCheckpointProcessCheckpoint(int pid, CUdescription *args);
CUresult cuCheckpointProcessRestore(int pid, CUdescription *args);
CUresult cuCheckpointProcessUnlock(int pid, CUdescription *args);
CUresult cuCheckpointProcessGetState(int pid, CUprocessState *state);
CUresult cuCheckpointProcessGetRestoreThreadId(int pid, int *tid);
CUresult cuGetExportTable(const void **table_out, const void *id);

/* What cuGetExportTable gives: functions with no symbol, as NVIDIA's cuda-checkpoint uses. */
struct standin_checkpoint_table {
	CUresult (*get_state)(int pid, CUprocessState *state);
	CUresult (*change_state)(int pid, CUprocessState from, CUprocessState to);
};

/*
 * Runs `hook` inside this thread's next call of `name` (without a suffix), before any work and
 * with no lock held. If the hook gives an error, so does the call.
 */
void standin_cuda_intercept(const char *name, CUresult (*hook)(void *argument), void *argument);
void standin_cuda_fail(const char *name, CUresult error);
/* Writes to the address from the driver's own code. It can be a hook. */
CUresult standin_cuda_touch(void *address);
/* From now on each call gives CUDA_ERROR_DEINITIALIZED, as at exit. */
void standin_cuda_shut_down(void);

#ifdef __cplusplus
}
#endif

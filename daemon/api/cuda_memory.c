/* libcuda, after cuda.h of CUDA 13: memory, pools, and how they are shared. */
#include "api/row.h"

#define FREEABLE        (SPAN(CUDA_DEVICE_MEMORY, CUDA_IMPORTED_MEMORY) | ONLY(CUDA_EXTERNAL_BUFFER))
#define FREES(set, arg) RELEASES_ANY(set, arg), RULES(RULE_NULL_IS_HARMLESS)
#define ALLOCATION(arg) ANY(ANY_ALLOCATION, arg)

/* A shareable handle is a file descriptor (type 1) or the 64 bytes of a fabric handle (type 8). */
#define SHARED_AS(token) WITH(TOKEN, token), WITH(FILE, "file")

/* clang-format off */
#define MULTICAST { ANY_ALLOCATION, "mcHandle", USE_OWNER }
/* clang-format on */
#define BINDS CREATES(CUDA_BINDING, "mcHandle"), WITH(ADDRESS, "mcOffset"), SIZE("size")

static const struct api_row rows[] = {
	{ "cuMemAlloc_v2", ARGS("*dptr~, bytesize~#"), CREATES(CUDA_DEVICE_MEMORY, "dptr"),
	  SIZE("bytesize") },
	{ "cuMemAllocPitch_v2", ARGS("*dptr~, *pPitch~#, WidthInBytes~#, Height~#"),
	  CREATES(CUDA_DEVICE_MEMORY, "dptr"), SIZE("pPitch"), WITH(HEIGHT, "Height") },
	{ "cuMemAllocManaged", ARGS("*dptr, bytesize#, flags:4"),
	  CREATES(CUDA_MANAGED_MEMORY, "dptr"), SIZE("bytesize") },
	{ "cuMemFree_v2", ARGS("dptr~"), FREES(FREEABLE, "dptr") },
	{ "cuMemAllocHost_v2", ARGS("*pp, bytesize~#"), CREATES(CUDA_HOST_MEMORY, "pp"),
	  SIZE("bytesize") },
	{ "cuMemHostAlloc", ARGS("*pp, bytesize#, Flags:4"), CREATES(CUDA_HOST_MEMORY, "pp"),
	  SIZE("bytesize") },
	{ "cuMemFreeHost", ARGS("p"), FREES(ONLY(CUDA_HOST_MEMORY), "p") },
	{ "cuMemHostRegister_v2", ARGS("p, bytesize#, Flags:4"),
	  CREATES(CUDA_REGISTERED_MEMORY, "p"), SIZE("bytesize") },
	{ "cuMemHostUnregister", ARGS("p"), RELEASES(CUDA_REGISTERED_MEMORY, "p") },
	{ "cuMemHostGetDevicePointer_v2", ARGS("*pdptr~, p, Flags:4"),
	  REVEALS(ANY_MEMORY, "pdptr") },
	{ "cuGraphicsResourceGetMappedPointer_v2", ARGS("*pDevPtr~, *pSize~#, resource"),
	  FINDS(CUDA_GLOBAL, "pDevPtr"), SIZE("pSize") },
	{ "cuExternalMemoryGetMappedBuffer",
	  ARGS("*devPtr, extMem, -bufferDesc, size=bufferDesc->8#"),
	  CREATES(CUDA_EXTERNAL_BUFFER, "devPtr"), SIZE("size"),
	  USES(A(CUDA_EXTERNAL_MEMORY, "extMem")) },
	{ "cuGraphAddMemAllocNode",
	  ARGS("-phGraphNode, hGraph, -dependencies, -numDependencies, -nodeParams, "
	       "*dptr=nodeParams->112, bytesize=nodeParams->104#"),
	  CREATES(CUDA_GRAPH_MEMORY, "dptr"), SIZE("bytesize") },

	/* Libraries ask these about any address at all, and often. */
	{ "cuPointerGetAttribute", ARGS("-data, attribute:4#, ptr"), UNPROBED },
	{ "cuPointerGetAttributes", ARGS("numAttributes:4#, -attributes, -data, ptr"), UNPROBED },
	{ "cuMemGetAddressRange_v2", ARGS("*pbase, *psize#, dptr"), UNPROBED },

	{ "cuIpcGetMemHandle", ARGS("*pHandle[64], dptr"), EXPORTS(ONLY(CUDA_DEVICE_MEMORY)),
	  WITH(TOKEN, "pHandle"), USES(MEMORY("dptr")) },
	{ "cuIpcOpenMemHandle_v2", ARGS("*pdptr, handle{64}, -Flags"),
	  CREATES(CUDA_IPC_MEMORY, "pdptr"), WITH(TOKEN, "handle") },
	{ "cuIpcCloseMemHandle", ARGS("dptr"), RELEASES(CUDA_IPC_MEMORY, "dptr") },

	{ "cuMemAllocAsync", ARGS("*dptr, bytesize#, hStream"), CREATES(CUDA_POOL_MEMORY, "dptr"),
	  SIZE("bytesize"), USES(STREAM("hStream")) },
	{ "cuMemAllocFromPoolAsync", ARGS("*dptr, bytesize#, pool, hStream"),
	  CREATES(CUDA_POOL_MEMORY, "dptr"), SIZE("bytesize"),
	  USES(POOL("pool"), STREAM("hStream")) },
	{ "cuMemFreeAsync", ARGS("dptr, hStream"), FREES(FREEABLE, "dptr"),
	  USES(STREAM("hStream")) },
	{ "cuMemPoolCreate", ARGS("*pool, -poolProps"), CREATES(CUDA_POOL, "pool") },
	{ "cuMemPoolDestroy", ARGS("pool"),
	  RELEASES_ANY(ONLY(CUDA_POOL) | ONLY(CUDA_IMPORTED_POOL), "pool") },
	{ "cuDeviceGetDefaultMemPool", ARGS("*pool_out, dev:4#"),
	  FINDS(CUDA_DEFAULT_POOL, "pool_out") },
	{ "cuDeviceGetMemPool", ARGS("*pool, dev:4#"), FINDS(CUDA_DEFAULT_POOL, "pool") },
	{ "cuMemGetDefaultMemPool", ARGS("*pool_out"), FINDS(CUDA_DEFAULT_POOL, "pool_out") },
	{ "cuMemGetMemPool", ARGS("*pool"), FINDS(CUDA_DEFAULT_POOL, "pool") },
	{ "cuDeviceSetMemPool", ARGS("dev:4#, pool"), USES(POOL("pool")) },
	{ "cuMemSetMemPool", ARGS("-location, -type, pool"), USES(POOL("pool")) },
	{ "cuMemPoolTrimTo", ARGS("pool, minBytesToKeep#"), USES(POOL("pool")) },
	{ "cuMemPoolSetAttribute", ARGS("pool, attr:4#, -value"), USES(POOL("pool")) },
	{ "cuMemPoolGetAttribute", ARGS("pool, attr:4#, -value"), USES(POOL("pool")) },
	{ "cuMemPoolSetAccess", ARGS("pool, -map, count#"), USES(POOL("pool")) },
	{ "cuMemPoolGetAccess", ARGS("-flags, memPool, -location"), USES(POOL("memPool")) },
	{ "cuMemPoolExportToShareableHandle",
	  ARGS("*handle_out[64]?handleType=8, pool, handleType:4#, -flags, "
	       "*file=handle_out->0:4@?handleType=1"),
	  EXPORTS(ANY_POOL), SHARED_AS("handle_out"), USES(POOL("pool")) },
	{ "cuMemPoolImportFromShareableHandle",
	  ARGS("*pool_out, handle[64]?handleType=8, handleType:4#, -flags, "
	       "file=handle:4@?handleType=1"),
	  CREATES(CUDA_IMPORTED_POOL, "pool_out"), SHARED_AS("handle") },
	{ "cuMemPoolExportPointer", ARGS("*shareData_out[64], ptr"),
	  EXPORTS(ONLY(CUDA_POOL_MEMORY)), WITH(TOKEN, "shareData_out"), USES(MEMORY("ptr")) },
	{ "cuMemPoolImportPointer", ARGS("*ptr_out, pool, shareData[64]"),
	  CREATES(CUDA_IMPORTED_MEMORY, "ptr_out"), WITH(TOKEN, "shareData"), USES(POOL("pool")) },

	{ "cuMemAddressReserve", ARGS("*ptr, size#, -alignment, addr, -flags"),
	  CREATES(CUDA_RESERVATION, "ptr"), SIZE("size") },
	{ "cuMemAddressFree", ARGS("ptr, size#"), RELEASES(CUDA_RESERVATION, "ptr"), SIZE("size") },
	{ "cuMemCreate", ARGS("*handle, size#, -prop, -flags"), CREATES(CUDA_ALLOCATION, "handle"),
	  SIZE("size") },
	{ "cuMemRetainAllocationHandle", ARGS("*handle, addr"),
	  RETAINS(CUDA_ALLOCATION, "handle") },
	{ "cuMemRelease", ARGS("handle"), RELEASES_ANY(ANY_ALLOCATION, "handle") },
	{ "cuMemMap", ARGS("ptr, size#, offset#, handle, -flags"), CREATES(CUDA_MAPPING, "ptr"),
	  SIZE("size"), USES(ALLOCATION("handle")) },
	{ "cuMemUnmap", ARGS("ptr, size#"), RELEASES(CUDA_MAPPING, "ptr"), SIZE("size") },
	{ "cuMemSetAccess", ARGS("ptr, size#, -desc, -count"), USES(MEMORY("ptr")) },
	{ "cuMemGetAllocationPropertiesFromHandle", ARGS("-prop, handle"),
	  USES(ALLOCATION("handle")) },
	{ "cuMemExportToShareableHandle",
	  ARGS("*shareableHandle[64]?handleType=8, handle, handleType:4#, -flags, "
	       "*file=shareableHandle->0:4@?handleType=1"),
	  EXPORTS(ANY_ALLOCATION), SHARED_AS("shareableHandle"), USES(ALLOCATION("handle")) },
	{ "cuMemImportFromShareableHandle",
	  ARGS("*handle, osHandle[64]?shHandleType=8, shHandleType:4#, "
	       "file=osHandle:4@?shHandleType=1"),
	  CREATES(CUDA_IMPORTED_ALLOCATION, "handle"), SHARED_AS("osHandle") },

	{ "cuMulticastCreate", ARGS("*mcHandle, -prop, size=prop->8#"),
	  CREATES(CUDA_MULTICAST, "mcHandle"), SIZE("size") },
	{ "cuMulticastAddDevice", ARGS("mcHandle, dev:4#"), USES(ALLOCATION("mcHandle")) },
	{ "cuMulticastBindMem", ARGS("mcHandle, mcOffset#, memHandle, -memOffset, size#"), BINDS,
	  USES(MULTICAST, ALLOCATION("memHandle")) },
	{ "cuMulticastBindMem_v2", ARGS("mcHandle, -dev, mcOffset#, memHandle, -memOffset, size#"),
	  BINDS, USES(MULTICAST, ALLOCATION("memHandle")) },
	{ "cuMulticastBindAddr", ARGS("mcHandle, mcOffset#, memptr, size#"), BINDS,
	  USES(MULTICAST, MEMORY("memptr")) },
	{ "cuMulticastBindAddr_v2", ARGS("mcHandle, -dev, mcOffset#, memptr, size#"), BINDS,
	  USES(MULTICAST, MEMORY("memptr")) },
	{ "cuMulticastUnbind", ARGS("mcHandle, dev:4#, mcOffset#, size#"),
	  RELEASES(CUDA_BINDING, "mcHandle"), WITH(ADDRESS, "mcOffset"), USES(MULTICAST) },
};

const struct api_table api_cuda_memory = { LIBRARY_CUDA, rows, ARRAY_SIZE(rows) };

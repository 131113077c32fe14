/* libcuda, after cuda.h of CUDA 13: the calls that only use handles. */
#include "api/row.h"

#define ON_STREAM   STREAM("hStream")
#define DST         MEMORY("dstDevice")
#define SRC         MEMORY("srcDevice")
#define DST_ARRAY   A(CUDA_ARRAY, "dstArray")
#define SRC_ARRAY   A(CUDA_ARRAY, "srcArray")
#define ONE_CONTEXT RULES(RULE_ONE_CONTEXT)

/* The struct's device pointers count when its memory type is device (2) or unified (4). */
#define COPY_2D                                                                                    \
	", srcMemoryType=pCopy->16:4#, srcDevice=pCopy->32?srcMemoryType=2|4"                      \
	", dstMemoryType=pCopy->72:4#, dstDevice=pCopy->88?dstMemoryType=2|4"
#define COPY_3D                                                                                    \
	", srcMemoryType=pCopy->32:4#, srcDevice=pCopy->48?srcMemoryType=2|4"                      \
	", dstMemoryType=pCopy->120:4#, dstDevice=pCopy->136?dstMemoryType=2|4"
#define SINCE_V2 .no_first_version = true

#define LAUNCH                                                                                     \
	"f, -gridDimX, -gridDimY, -gridDimZ, -blockDimX, -blockDimY, -blockDimZ, "                 \
	"-sharedMemBytes, hStream"
#define BATCH(rest)                                                                                \
	"-dsts, -srcs, -sizes, count#, -attrs, -attrsIdxs, -numAttrs, " rest                       \
	", dst=dsts->0?count>0, src=srcs->0?count>0"
#define MEMSET(value)          "dstDevice~, -" value ", N~#"
#define MEMSET_2D(value)       "dstDevice~, -dstPitch, -" value ", Width~#, Height~#"
#define MEMSET_ASYNC(value)    "dstDevice, -" value ", N#, hStream"
#define MEMSET_2D_ASYNC(value) "dstDevice, -dstPitch, -" value ", Width#, Height#, hStream"

static const struct api_row rows[] = {
	{ "cuMemcpy", ARGS("dst, src, ByteCount#"), USES(MEMORY("dst"), MEMORY("src")) },
	{ "cuMemcpyAsync", ARGS("dst, src, ByteCount#, hStream"),
	  USES(MEMORY("dst"), MEMORY("src"), ON_STREAM), HOT },
	{ "cuMemcpyWithAttributesAsync", ARGS("dst, src, size#, hStream"),
	  USES(MEMORY("dst"), MEMORY("src"), ON_STREAM), HOT },
	{ "cuMemcpyPeer", ARGS("dstDevice, dstContext, srcDevice, srcContext, ByteCount#"),
	  USES(DST, SRC, CONTEXT("dstContext"), CONTEXT("srcContext")) },
	{ "cuMemcpyPeerAsync",
	  ARGS("dstDevice, dstContext, srcDevice, srcContext, ByteCount#, hStream"),
	  USES(DST, SRC, CONTEXT("dstContext"), CONTEXT("srcContext"), ON_STREAM), HOT },
	{ "cuMemcpyHtoD_v2", ARGS("dstDevice~, srcHost, ByteCount~#"), USES(DST, HOST("srcHost")) },
	{ "cuMemcpyDtoH_v2", ARGS("dstHost, srcDevice~, ByteCount~#"), USES(SRC, HOST("dstHost")) },
	{ "cuMemcpyDtoD_v2", ARGS("dstDevice~, srcDevice~, ByteCount~#"), USES(DST, SRC) },
	{ "cuMemcpyHtoDAsync_v2", ARGS("dstDevice~, srcHost, ByteCount~#, hStream"),
	  USES(DST, HOST("srcHost"), ON_STREAM), HOT },
	{ "cuMemcpyDtoHAsync_v2", ARGS("dstHost, srcDevice~, ByteCount~#, hStream"),
	  USES(SRC, HOST("dstHost"), ON_STREAM), HOT },
	{ "cuMemcpyDtoDAsync_v2", ARGS("dstDevice~, srcDevice~, ByteCount~#, hStream"),
	  USES(DST, SRC, ON_STREAM), HOT },
	{ "cuMemcpyDtoA_v2", ARGS("dstArray, -dstOffset, srcDevice~, ByteCount~#"),
	  USES(DST_ARRAY, SRC) },
	{ "cuMemcpyAtoD_v2", ARGS("dstDevice~, srcArray, -srcOffset, ByteCount~#"),
	  USES(DST, SRC_ARRAY) },
	{ "cuMemcpyHtoA_v2", ARGS("dstArray, -dstOffset, srcHost, ByteCount~#"),
	  USES(DST_ARRAY, HOST("srcHost")) },
	{ "cuMemcpyAtoH_v2", ARGS("dstHost, srcArray, -srcOffset, ByteCount~#"),
	  USES(SRC_ARRAY, HOST("dstHost")) },
	{ "cuMemcpyAtoA_v2", ARGS("dstArray, -dstOffset, srcArray, -srcOffset, ByteCount~#"),
	  USES(DST_ARRAY, SRC_ARRAY) },
	{ "cuMemcpyHtoAAsync_v2", ARGS("dstArray, -dstOffset, srcHost, ByteCount~#, hStream"),
	  USES(DST_ARRAY, HOST("srcHost"), ON_STREAM), HOT },
	{ "cuMemcpyAtoHAsync_v2", ARGS("dstHost, srcArray, -srcOffset, ByteCount~#, hStream"),
	  USES(SRC_ARRAY, HOST("dstHost"), ON_STREAM), HOT },
	{ "cuMemcpy2D_v2", ARGS("-pCopy" COPY_2D), USES(DST, SRC), SINCE_V2 },
	{ "cuMemcpy2DUnaligned_v2", ARGS("-pCopy" COPY_2D), USES(DST, SRC), SINCE_V2 },
	{ "cuMemcpy2DAsync_v2", ARGS("-pCopy, hStream" COPY_2D), USES(DST, SRC, ON_STREAM),
	  SINCE_V2, HOT },
	{ "cuMemcpy3D_v2", ARGS("-pCopy" COPY_3D), USES(DST, SRC), SINCE_V2 },
	{ "cuMemcpy3DAsync_v2", ARGS("-pCopy, hStream" COPY_3D), USES(DST, SRC, ON_STREAM),
	  SINCE_V2, HOT },
	{ "cuMemcpy3DPeer", ARGS("-pCopy" COPY_3D), USES(DST, SRC) },
	{ "cuMemcpy3DPeerAsync", ARGS("-pCopy, hStream" COPY_3D), USES(DST, SRC, ON_STREAM), HOT },
	{ "cuMemcpyBatchAsync", ARGS(BATCH("-failIdx, hStream")),
	  USES(MEMORY("dst"), MEMORY("src"), ON_STREAM), HOT },
	{ "cuMemcpyBatchAsync_v2", ARGS(BATCH("hStream")),
	  USES(MEMORY("dst"), MEMORY("src"), ON_STREAM), HOT },
	{ "cuMemcpy3DBatchAsync", ARGS("numOps#, -opList, -failIdx, -flags, hStream"),
	  USES(ON_STREAM), HOT },
	{ "cuMemcpy3DBatchAsync_v2", ARGS("numOps#, -opList, -flags, hStream"), USES(ON_STREAM),
	  HOT },

	{ "cuMemsetD8_v2", ARGS(MEMSET("uc")), USES(DST) },
	{ "cuMemsetD16_v2", ARGS(MEMSET("us")), USES(DST) },
	{ "cuMemsetD32_v2", ARGS(MEMSET("ui")), USES(DST) },
	{ "cuMemsetD2D8_v2", ARGS(MEMSET_2D("uc")), USES(DST) },
	{ "cuMemsetD2D16_v2", ARGS(MEMSET_2D("us")), USES(DST) },
	{ "cuMemsetD2D32_v2", ARGS(MEMSET_2D("ui")), USES(DST) },
	{ "cuMemsetD8Async", ARGS(MEMSET_ASYNC("uc")), USES(DST, ON_STREAM), HOT },
	{ "cuMemsetD16Async", ARGS(MEMSET_ASYNC("us")), USES(DST, ON_STREAM), HOT },
	{ "cuMemsetD32Async", ARGS(MEMSET_ASYNC("ui")), USES(DST, ON_STREAM), HOT },
	{ "cuMemsetD2D8Async", ARGS(MEMSET_2D_ASYNC("uc")), USES(DST, ON_STREAM), HOT },
	{ "cuMemsetD2D16Async", ARGS(MEMSET_2D_ASYNC("us")), USES(DST, ON_STREAM), HOT },
	{ "cuMemsetD2D32Async", ARGS(MEMSET_2D_ASYNC("ui")), USES(DST, ON_STREAM), HOT },
	{ "cuMemPrefetchAsync", ARGS("devPtr, count#, -dstDevice, hStream"),
	  USES(MEMORY("devPtr"), ON_STREAM), HOT },
	{ "cuMemPrefetchAsync_v2", ARGS("devPtr, count#, -location, -flags, hStream"),
	  USES(MEMORY("devPtr"), ON_STREAM), HOT },
	{ "cuMemAdvise_v2", ARGS("devPtr, count#, advice:4#"), USES(MEMORY("devPtr")) },

	{ "cuLaunchKernel", ARGS(LAUNCH), USES(FUNCTION("f"), ON_STREAM), ONE_CONTEXT, HOT },
	{ "cuLaunchCooperativeKernel", ARGS(LAUNCH), USES(FUNCTION("f"), ON_STREAM), ONE_CONTEXT,
	  HOT },
	{ "cuLaunchKernelEx", ARGS("-config, f, -kernelParams, -extra, hStream=config->32"),
	  USES(FUNCTION("f"), ON_STREAM), ONE_CONTEXT, HOT },
	{ "cuLaunchHostFunc_v2", ARGS("hStream, -fn, -userData"), USES(ON_STREAM), HOT },

	{ "cuStreamSynchronize", ARGS("hStream"), USES(ON_STREAM) },
	{ "cuStreamQuery", ARGS("hStream"), USES(ON_STREAM), HOT },
	{ "cuStreamWaitEvent", ARGS("hStream, hEvent, Flags:4"), USES(ON_STREAM, EVENT("hEvent")),
	  HOT },
	{ "cuStreamAddCallback", ARGS("hStream, -callback"), USES(ON_STREAM), HOT },
	{ "cuStreamAttachMemAsync", ARGS("hStream, dptr, length#"), USES(ON_STREAM, MEMORY("dptr")),
	  HOT },
	{ "cuStreamGetAttribute", ARGS("hStream, attr:4#"), USES(ON_STREAM), HOT },
	{ "cuStreamSetAttribute", ARGS("hStream, attr:4#"), USES(ON_STREAM), HOT },
	{ "cuStreamWaitValue32_v2", ARGS("stream, addr"), USES(STREAM("stream"), MEMORY("addr")),
	  HOT },
	{ "cuStreamWaitValue64_v2", ARGS("stream, addr"), USES(STREAM("stream"), MEMORY("addr")),
	  HOT },
	{ "cuStreamWriteValue32_v2", ARGS("stream, addr"), USES(STREAM("stream"), MEMORY("addr")),
	  HOT },
	{ "cuStreamWriteValue64_v2", ARGS("stream, addr"), USES(STREAM("stream"), MEMORY("addr")),
	  HOT },
	{ "cuStreamBatchMemOp_v2", ARGS("stream, count:4#"), USES(STREAM("stream")), HOT },
	{ "cuSignalExternalSemaphoresAsync",
	  ARGS("-extSemArray, -paramsArray, numExtSems:4#, stream, "
	       "extSem=extSemArray->0?numExtSems>0"),
	  USES(A(CUDA_EXTERNAL_SEMAPHORE, "extSem"), STREAM("stream")), HOT },
	{ "cuWaitExternalSemaphoresAsync",
	  ARGS("-extSemArray, -paramsArray, numExtSems:4#, stream, "
	       "extSem=extSemArray->0?numExtSems>0"),
	  USES(A(CUDA_EXTERNAL_SEMAPHORE, "extSem"), STREAM("stream")), HOT },

	{ "cuEventRecord", ARGS("hEvent, hStream"), USES(EVENT("hEvent"), ON_STREAM), ONE_CONTEXT,
	  HOT },
	{ "cuEventRecordWithFlags", ARGS("hEvent, hStream, flags:4"),
	  USES(EVENT("hEvent"), ON_STREAM), ONE_CONTEXT, HOT },
	{ "cuEventQuery", ARGS("hEvent"), USES(EVENT("hEvent")), HOT },
	{ "cuEventSynchronize", ARGS("hEvent"), USES(EVENT("hEvent")) },
	{ "cuEventElapsedTime_v2", ARGS("-pMilliseconds, hStart, hEnd"),
	  USES(EVENT("hStart"), EVENT("hEnd")) },
	{ "cuCtxRecordEvent", ARGS("hCtx, hEvent"), USES(CONTEXT("hCtx"), EVENT("hEvent")), HOT },
	{ "cuCtxWaitEvent", ARGS("hCtx, hEvent"), USES(CONTEXT("hCtx"), EVENT("hEvent")), HOT },
};

const struct api_table api_cuda_work = { LIBRARY_CUDA, rows, ARRAY_SIZE(rows) };

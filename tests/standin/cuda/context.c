/* Contexts: plain, primary and green, and each thread's stack of current ones. */
#include "driver.h"

#define MAX_DEPTH 16

static __thread CUcontext current[MAX_DEPTH];
static __thread int depth;
static CUcontext primary;
static int primary_retains;

static CUcontext top(void)
{
	return depth ? current[depth - 1] : NULL;
}

static CUresult push(CUcontext context)
{
	if (!object_find(context, CONTEXT) || depth == MAX_DEPTH)
		return CUDA_ERROR_INVALID_CONTEXT;
	current[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult context_current(CUcontext *context)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	*context = object_find(top(), CONTEXT);
	return *context ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_new_object(enum object_kind kind, struct cuda_object **object)
{
	CUcontext context;
	CUresult result = context_current(&context);

	if (!result)
		*object = object_new(kind, context);
	return result;
}

DRIVER_CALL(cuCtxCreate, (CUcontext * pctx, unsigned flags, CUdevice dev), (pctx, flags, dev))
{
	*pctx = object_new(CONTEXT, NULL);
	return push(*pctx);
}

DRIVER_CALL(cuCtxDestroy, (CUcontext ctx), (ctx))
{
	if (ctx == primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (ctx && ctx == top())
		depth--;
	return object_release(object_find(ctx, CONTEXT), CUDA_ERROR_INVALID_CONTEXT);
}

DRIVER_CALL(cuCtxPushCurrent, (CUcontext ctx), (ctx))
{
	return push(ctx);
}

DRIVER_CALL(cuCtxPopCurrent, (CUcontext * pctx), (pctx))
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (pctx)
		*pctx = top();
	depth--;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxSetCurrent, (CUcontext ctx), (ctx))
{
	if (ctx && !object_find(ctx, CONTEXT))
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth)
		depth--;
	return ctx ? push(ctx) : CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxGetCurrent, (CUcontext * pctx), (pctx))
{
	*pctx = top();
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxGetApiVersion, (CUcontext ctx, unsigned *version), (ctx, version))
{
	if (!object_find(ctx, CONTEXT) || (ctx == primary && !primary_retains))
		return CUDA_ERROR_INVALID_CONTEXT;
	*version = 3020;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxSynchronize, (void), ())
{
	CUcontext context;

	return context_current(&context);
}

DRIVER_CALL(cuDevicePrimaryCtxRetain, (CUcontext * pctx, CUdevice dev), (pctx, dev))
{
	if (!primary)
		primary = object_new(CONTEXT, NULL);
	primary_retains++;
	*pctx = primary;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxRelease, (CUdevice dev), (dev))
{
	if (!primary_retains)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!--primary_retains)
		object_free_owned(primary);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxReset, (CUdevice dev), (dev))
{
	if (primary)
		object_free_owned(primary);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuGreenCtxCreate, (CUgreenCtx * phCtx, void *desc, CUdevice dev, unsigned flags),
	    (phCtx, desc, dev, flags))
{
	*phCtx = object_new(CONTEXT, NULL);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxFromGreenCtx, (CUcontext * pContext, CUgreenCtx hCtx), (pContext, hCtx))
{
	if (!object_find(hCtx, CONTEXT))
		return CUDA_ERROR_INVALID_CONTEXT;
	*pContext = object_new(CONTEXT, hCtx);
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuGreenCtxDestroy, (CUgreenCtx hCtx), (hCtx))
{
	return object_release(object_find(hCtx, CONTEXT), CUDA_ERROR_INVALID_CONTEXT);
}

/* What the parts of the stand-in libcuda share. All of it is guarded by one lock. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

enum object_kind {
	CONTEXT = 1 << 0,
	STREAM = 1 << 1,
	EVENT = 1 << 2,
	MODULE = 1 << 3,
	LIBRARY = 1 << 4,
	FUNCTION = 1 << 5,
	GRAPH = 1 << 6,
	GRAPH_EXEC = 1 << 7,
	ARRAY = 1 << 8,
	TEXTURE = 1 << 9,
	EXTERNAL = 1 << 10,
	POOL = 1 << 11,
	ALLOCATION = 1 << 12,
	MULTICAST = 1 << 13,
	RESERVATION = 1 << 14,
	DEVICE_MEMORY = 1 << 15,
	MANAGED_MEMORY = 1 << 16,
	POOL_MEMORY = 1 << 17,
	HOST_MEMORY = 1 << 18,
	IPC_MEMORY = 1 << 19,
	REGISTERED_MEMORY = 1 << 20,
	MAPPED_MEMORY = 1 << 21,
	ANY_MEMORY = -DEVICE_MEMORY,
};

/* A handle is its object's malloc address. Memory is known by `address` and `size` instead. */
struct cuda_object {
	LIST_ENTRY(cuda_object) siblings;
	LIST_HEAD(, cuda_object) owned;
	struct cuda_object *owner;
	struct cuda_object *backing; /* of a mapping: its allocation */
	enum object_kind kind;
	uint64_t address;
	uint64_t size;
	uint64_t serial; /* never repeats in a process; an import has its exporter's */
	int references;
	int exporter; /* of an import: the PID */
	int fd;       /* once it is exported: the memfd behind it */
};

struct cuda_object *object_new(enum object_kind kind, struct cuda_object *owner);
/* With `address` 0, takes device addresses. */
struct cuda_object *range_new(enum object_kind kind, struct cuda_object *owner, uint64_t address,
			      uint64_t size);
/* Each gives NULL unless it is live and of one of `kinds`. */
struct cuda_object *object_find(const void *handle, int kinds);
struct cuda_object *range_holding(uint64_t address, int kinds);
struct cuda_object *range_at(uint64_t address, int kinds);
void object_free_owned(struct cuda_object *owner);
/* Drops a reference to what a search gave; `error` if that was NULL. */
CUresult object_release(struct cuda_object *object, CUresult error);

CUresult context_current(CUcontext *context);
/* Makes an object that the current context owns. */
CUresult context_new_object(enum object_kind kind, struct cuda_object **object);
bool stream_is_valid(CUstream stream);
CUresult shareable_export(struct cuda_object *object, void *handle, int type);
CUresult shareable_import(enum object_kind kind, void *handle, int type,
			  struct cuda_object **object);
/* Blocks while this process is locked or checkpointed. */
void checkpoint_wait(void);

extern bool driver_is_shut_down __attribute__((visibility("hidden")));
CUresult driver_enter(const char *name);
CUresult driver_leave(CUresult result);
void driver_note_error(CUresult error);

/* An export has the shape of NVIDIA's: a shutdown test, a call through a table, an error test. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DRIVER_EXPORT(name, guarded, parameters, arguments)                                        \
	CUresult name parameters                                                                   \
	{                                                                                          \
		static CUresult(*volatile table) parameters = guarded;                             \
		if (driver_is_shut_down)                                                           \
			return CUDA_ERROR_DEINITIALIZED;                                           \
		CUresult result = table arguments;                                                 \
		if (result)                                                                        \
			driver_note_error(result);                                                 \
		return result;                                                                     \
	}

/* The block that follows is the body, and runs under the lock. */
#define DRIVER_CALL(name, parameters, arguments)                                                   \
	static CUresult body_##name parameters;                                                    \
	static CUresult guarded_##name parameters                                                  \
	{                                                                                          \
		CUresult result = driver_enter(#name);                                             \
		return result ? result : driver_leave(body_##name arguments);                      \
	}                                                                                          \
	DRIVER_EXPORT(name, guarded_##name, parameters, arguments)                                 \
	static CUresult body_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

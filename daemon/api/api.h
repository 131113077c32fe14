/*
 * The API table, compiled: for each watched function, where its arguments are and what it does to
 * handles. A `struct api` owns all that is reached from it, and never changes once loaded.
 */
#pragma once

#include "base/base.h"

#define API_MAX_ARGS    16
#define API_MAX_BLOCKS  2 /* arguments of one function that are blocks of bytes */
#define API_MAX_DEREFS  3
#define API_BLOCK_LIMIT 65536

enum api_library {
	LIBRARY_CUDA,
	LIBRARY_GDRAPI,
	LIBRARY_FABRIC,
	LIBRARY_CXI,
	LIBRARY_COUNT,
};

enum api_arg_flag {
	/* Read when the call returns. Outputs mean nothing if it failed. */
	ARG_OUTPUT = 1 << 0,
	/* A block of bytes: the value is its address, and the event carries the bytes. */
	ARG_BLOCK = 1 << 1,
	/* A file descriptor, replaced by a number that is equal wherever that open file is held. */
	ARG_OPEN_FILE = 1 << 2,
	/* A 64-byte struct passed by value, with ARG_BLOCK. The ABI decides where it is. */
	ARG_BY_VALUE = 1 << 3,
	/* Shown and recorded in decimal, not as an address. */
	ARG_DECIMAL = 1 << 4,
};

/*
 * value = the parameter; then, `derefs` times, value = *(value + offsets[i]). The last read (or the
 * parameter itself) is `width` bytes, zero-extended. A read that faults leaves the value unknown.
 */
struct api_arg {
	const char *name;
	const char *alias; /* its name in another version of the header, or NULL */
	uint8_t parameter; /* its position in the C signature, from 0 */
	uint8_t derefs;
	uint8_t width;
	uint8_t flags;
	uint16_t offsets[API_MAX_DEREFS];
	/* With ARG_BLOCK: block_size bytes, times the earlier argument `count_arg` unless -1. */
	uint16_t block_size;
	int8_t count_arg;
	/* Unless -1, it means something only for some values of this argument: see api_meaningful.
	 */
	int8_t condition_arg;
	uint32_t condition_values; /* a bit for each value; bit 31 stands for all from 31 up */
};

enum api_result {
	RESULT_STATUS32, /* int; 0 is success */
	RESULT_STATUS64, /* ssize_t; 0 is success */
	RESULT_COUNT32,  /* int; negative is failure */
	RESULT_POINTER,  /* the new handle; NULL is failure */
	RESULT_VOID,     /* a return has ret 0 */
};

enum api_function_flag {
	FUNCTION_CREATES = 1 << 0,
	FUNCTION_RELEASES = 1 << 1,
	/* Pins, registrations, exports and imports: the whole stack is always kept. */
	FUNCTION_DEEP_STACK = 1 << 2,
	/* A hot use that does not block. Its return is watched only on request. */
	FUNCTION_ENTRY_ONLY = 1 << 3,
	/* Acts on the process that its first argument names, and may come from any process. */
	FUNCTION_CHECKPOINT = 1 << 4,
	/* Understood in a recording, but never probed: a hot query, or one that is only a read. */
	FUNCTION_UNPROBED = 1 << 5,
	/* Some argument has a condition. */
	FUNCTION_CONDITIONAL = 1 << 6,
};

/*
 * How an inline libfabric call is reached: its first argument points to an object, which holds at
 * `table_offset` a pointer to a table. The table begins with its own size, and then has the slots.
 */
struct api_slot {
	uint16_t table_offset; /* 0 for an exported function */
	uint16_t min_table_size;
	uint16_t max_table_size;
	uint8_t index;    /* 0 is the first slot after the size */
	uint32_t classes; /* a bit for each fid class that has this table there; 0 for any */
};

struct api_function {
	const char *name; /* without a version suffix */
	uint16_t id;      /* its index in the table */
	enum api_library library;
	enum api_result result;
	unsigned flags;
	struct api_slot slot;
	uint8_t arg_count;
	struct api_arg args[API_MAX_ARGS];
	/* For the probes' map of suspects. Each is an index into `args`, or -1. */
	int8_t created_arg; /* -1 with RESULT_POINTER, where the result is the handle */
	int8_t released_arg;
	int8_t used_args[3];
	const struct api_effects *effects;
};

struct api;

struct api *api_load(void);
void api_free(struct api *api);
size_t api_function_count(const struct api *api);
const struct api_function *api_function_at(const struct api *api, size_t id);

/* By its name in a recording, with or without a suffix. NULL if it is not watched. */
const struct api_function *api_find(const struct api *api, const char *name);

/*
 * The row for an exported symbol, which has that variant's own signature. `exports` says whether
 * the same file exports another name: an old variant is told apart by its successor.
 */
const struct api_function *api_find_export(const struct api *api, enum api_library library,
					   const char *symbol,
					   bool (*exports)(const void *file, const char *symbol),
					   const void *file);

/* The index in `args`, or -1. */
int api_arg_index(const struct api_function *function, const char *name);
/* `known`, without the arguments that the other arguments of this call make meaningless. */
uint32_t api_meaningful(const struct api_function *function, const uint64_t *args, uint32_t known);
bool api_succeeded(const struct api_function *function, int64_t ret);
/* "CUDA_ERROR_INVALID_VALUE", "EINVAL" and the like, or NULL. */
const char *api_error_name(const struct api_function *function, int64_t ret);

/* "cuda", "gdrapi", "fabric", "cxi" */
const char *api_library_name(enum api_library library);
/* The inverse, or -1. */
int api_library_named(const char *name);

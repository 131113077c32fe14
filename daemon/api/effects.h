/*
 * The types of handle, and what a function does to them. All of it is constant data, which belongs
 * to the program or to the `struct api`.
 */
#pragma once

#include "api/api.h"

#define API_MAX_USES 5

enum handle_type {
	CUDA_CONTEXT,
	CUDA_PRIMARY_CONTEXT,
	CUDA_GREEN_CONTEXT,
	CUDA_GREEN_VIEW,
	CUDA_STREAM,
	CUDA_EVENT,
	CUDA_IPC_EVENT,
	CUDA_MODULE,
	CUDA_LIBRARY,
	CUDA_FUNCTION,
	CUDA_KERNEL,
	CUDA_LINK_STATE,
	CUDA_GRAPH,
	CUDA_GRAPH_EXEC,
	CUDA_ARRAY,
	CUDA_MIPMAP,
	CUDA_TEXTURE,
	CUDA_SURFACE,
	CUDA_EXTERNAL_MEMORY,
	CUDA_EXTERNAL_SEMAPHORE,
	CUDA_POOL,
	CUDA_DEFAULT_POOL,
	CUDA_IMPORTED_POOL,
	CUDA_ALLOCATION,
	CUDA_IMPORTED_ALLOCATION,
	CUDA_MULTICAST,
	CUDA_BINDING,
	CUDA_DEVICE_MEMORY,
	CUDA_MANAGED_MEMORY,
	CUDA_POOL_MEMORY,
	CUDA_GRAPH_MEMORY,
	CUDA_IMPORTED_MEMORY,
	CUDA_IPC_MEMORY,
	CUDA_EXTERNAL_BUFFER,
	CUDA_GLOBAL,
	CUDA_MAPPING,
	CUDA_HOST_MEMORY,
	CUDA_REGISTERED_MEMORY,
	CUDA_RESERVATION,
	GDR_CONNECTION,
	GDR_PIN,
	GDR_MAPPING,
	FABRIC_FABRIC,
	FABRIC_DOMAIN,
	FABRIC_ENDPOINT,
	FABRIC_PASSIVE_ENDPOINT,
	FABRIC_REGION,
	FABRIC_DESCRIPTOR,
	FABRIC_ADDRESS_VECTOR,
	FABRIC_COMPLETION_QUEUE,
	FABRIC_EVENT_QUEUE,
	FABRIC_COUNTER,
	FABRIC_OTHER,
	CXI_DEVICE,
	CXI_LNI,
	CXI_MD,
	CXI_DOMAIN,
	CXI_PROFILE,
	CXI_COMMAND_QUEUE,
	CXI_EVENT_QUEUE,
	CXI_PTE,
	CXI_PTE_MAP,
	CXI_COUNTER,
	CXI_WAIT_OBJECT,
	HANDLE_TYPE_COUNT,
};

/* A set of types is a uint64_t. */
_Static_assert(HANDLE_TYPE_COUNT <= 64, "a set of handle types needs a wider integer");
#define ONLY(type)        (1ULL << (type))
#define SPAN(first, last) ((ONLY(last) - ONLY(first)) | ONLY(last))

#define ANY_TYPE       SPAN(0, HANDLE_TYPE_COUNT - 1)
#define ANY_CONTEXT    SPAN(CUDA_CONTEXT, CUDA_GREEN_VIEW)
#define ANY_EVENT      SPAN(CUDA_EVENT, CUDA_IPC_EVENT)
#define ANY_FUNCTION   SPAN(CUDA_FUNCTION, CUDA_KERNEL)
#define ANY_POOL       SPAN(CUDA_POOL, CUDA_IMPORTED_POOL)
#define ANY_ALLOCATION SPAN(CUDA_ALLOCATION, CUDA_MULTICAST)
#define ANY_DEVICE     SPAN(CUDA_DEVICE_MEMORY, CUDA_MAPPING)
#define ANY_HOST       SPAN(CUDA_HOST_MEMORY, CUDA_REGISTERED_MEMORY)
#define ANY_MEMORY     (ANY_DEVICE | ANY_HOST)
#define ANY_RANGE      (ANY_MEMORY | ONLY(CUDA_RESERVATION))
#define ANY_FID        (SPAN(FABRIC_FABRIC, FABRIC_OTHER) & ~ONLY(FABRIC_DESCRIPTOR))

enum handle_trait {
	/* The thread's current context owns it. */
	TRAIT_IN_CONTEXT = 1 << 0,
	/* The header does not promise that it ends with its owner. */
	TRAIT_LOOSELY_OWNED = 1 << 1,
	/* The library may return a live one again, and each return needs its own release. */
	TRAIT_COUNTED = 1 << 2,
	/* The library also makes these where no probe sees it. */
	TRAIT_HIDDEN_ORIGIN = 1 << 3,
	/* The program never has to release it. */
	TRAIT_BORROWED = 1 << 4,
	/* A pin or registration of memory. */
	TRAIT_PIN = 1 << 5,
	/* Its release is an unmap. */
	TRAIT_MAPPED = 1 << 6,
	/* Its value is no address of its own, so it may equal a handle of another type. */
	TRAIT_NUMBERED = 1 << 7,
	/* Its release is refused, harmlessly, while something depends on it. */
	TRAIT_REFUSES = 1 << 8,
	/* Its size is memory that the process allocated. */
	TRAIT_ALLOCATED = 1 << 9,
	/* It stands for something in another process. */
	TRAIT_IMPORTED = 1 << 10,
};

/* Why a handle may not survive a checkpoint. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_IPC,
	OBSTACLE_SHAREABLE,
	OBSTACLE_MANAGED,
	OBSTACLE_MULTICAST,
	OBSTACLE_GDR,
	OBSTACLE_NIC,
	OBSTACLE_COUNT,
};

struct handle_type_info {
	const char *name;
	const char *made;     /* "pinned" */
	const char *ended;    /* "unpinned" */
	const char *releaser; /* the function to call, or NULL if there is none */
	enum api_library library;
	unsigned traits;
	enum obstacle obstacle;
	uint32_t classes; /* of libfabric: a bit for each fid class */
	uint64_t family;  /* the other types that share its values; 0 for none */
};

extern const struct handle_type_info handle_types[HANDLE_TYPE_COUNT];

enum api_verb {
	VERB_NONE,
	VERB_CREATE,  /* `handle` is a new `type`; with `token` or `file` it is an import */
	VERB_FIND,    /* a getter: `handle` is a `type`, new or not */
	VERB_RETAIN,  /* one more reference to `handle` */
	VERB_RELEASE, /* ends `handle`, which must be one of `types` */
	VERB_EXPORT,  /* `token` or `file` now names the first use, which must be one of `types` */
	VERB_REVEAL,  /* `handle` is valid, and of a type that is not followed */
	VERB_HIDE,    /* makes `types` in a place that the probes do not read */
	VERB_BIND,    /* the first use now depends on the second */
	VERB_SET_CONTEXT,
	VERB_PUSH_CONTEXT,
	VERB_POP_CONTEXT,
	VERB_GET_CONTEXT,
	VERB_RETAIN_PRIMARY,
	VERB_RELEASE_PRIMARY,
	VERB_RESET_PRIMARY,
	VERB_BEGIN_CAPTURE,
	VERB_END_CAPTURE,
	VERB_DRIVER_VERSION,
	VERB_LOCK,
	VERB_CHECKPOINT,
	VERB_RESTORE,
	VERB_UNLOCK,
};

/* What an argument is to the verb. */
enum api_role {
	ROLE_HANDLE,
	ROLE_SIZE,
	ROLE_HEIGHT,     /* multiplies the size */
	ROLE_ADDRESS,    /* what a pin covers, where a mapping is, or the offset of a binding */
	ROLE_TOKEN,      /* bytes that name a handle in another process */
	ROLE_FILE,       /* an open file that does so */
	ROLE_DEVICE,     /* a CUDA device's number */
	ROLE_CLASS,      /* what a libfabric object says that it is */
	ROLE_DESCRIPTOR, /* of a new memory region */
	ROLE_COUNT,
};

enum api_use_flag {
	USE_OPTIONAL = 1 << 0, /* NULL is allowed */
	USE_OWNER = 1 << 1,    /* it owns what the call creates, or the call's other handle */
	USE_TRANSFER = 1 << 2, /* data moves through this registration, at ROLE_ADDRESS if first */
};

enum api_rule {
	/* The handle is gone even when the call fails. */
	RULE_ALWAYS_RELEASES = 1 << 0,
	RULE_NULL_IS_HARMLESS = 1 << 1,
	/* The first two uses must belong to one context. */
	RULE_ONE_CONTEXT = 1 << 2,
};

struct api_use {
	uint64_t types;
	int8_t arg;
	uint8_t flags;
};

struct api_effects {
	enum api_verb verb;
	enum handle_type type;
	uint64_t types;
	unsigned rules;
	int8_t roles[ROLE_COUNT]; /* indexes into `args`, or -1 */
	uint8_t use_count;
	struct api_use uses[API_MAX_USES];
};

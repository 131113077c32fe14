/*
 * A site tells the one generic probe what to do at one address. The attach cookie names the link
 * and the first site; sites that share an address are chained, entries before exits.
 */
#pragma once

#include "bpf/records.h"

#define MAX_SITES        32768 /* site 0 is none */
#define MAX_SITE_CHAIN   64
#define MAX_LINKS        65536
#define SITE_MAX_DEREFS  3
#define SITE_MAX_STORES  4
#define SITE_MAX_CALLERS 3
#define SITE_MAX_USED    3
#define SITE_BLOCK_LIMIT 65536

/*
 * Reading user memory is the dearest thing that a probe does. So an entry reads the words at its
 * frame at once, and an operand names them as further registers.
 */
#define FIRST_FRAME_WORD (sizeof(struct registers) / sizeof(__u64))
#define MAX_FRAME_WORDS  16
#define OPERAND_WORDS    64

#define COOKIE(link, value) ((__u64)(link) << 32 | (__u32)(value))

enum operand_kind {
	OPERAND_UNKNOWN,
	OPERAND_CONSTANT,
	OPERAND_REGISTER,
	OPERAND_MEMORY,
	OPERAND_INDIRECT,
};

/* A `struct location`, made small. */
struct operand {
	__s32 offset;
	__s16 inner;
	__s16 addend;
	__u8 kind;
	__u8 reg;
	__u8 width;
	__u8 is_signed;
};

enum fetch_flag {
	FETCH_OUTPUT = 1 << 0,
	FETCH_BLOCK = 1 << 1,
	FETCH_OPEN_FILE = 1 << 2,
	FETCH_PLAIN = 1 << 3, /* an entry needs only the low bytes of a register */
};

/* A `struct api_arg`, with its parameter located. */
struct fetch {
	struct operand parameter;
	__u16 offsets[SITE_MAX_DEREFS];
	__u16 block_size;
	__u8 derefs;
	__u8 width;
	__u8 flags;
	__s8 count_arg;
};

enum entry_flag {
	ENTRY_HAS_EXIT = 1 << 0,
	ENTRY_DEEP_STACK = 1 << 1,
	ENTRY_SEND_INNER = 1 << 2,
	ENTRY_HAS_BLOCKS = 1 << 3,
	ENTRY_RETURNS_HANDLE = 1 << 4,
	ENTRY_RETURNS_COUNT = 1 << 5,
	ENTRY_RETURNS_NOTHING = 1 << 6,
	ENTRY_HAS_OUTPUTS = 1 << 7,
};

/* A `struct api_slot`: the test that tells which libfabric call this is. */
struct slot_test {
	struct operand object;
	__s32 function; /* its distance from the probe */
	__u32 classes;
	__u16 table_offset;
	__u16 slot_offset;
	__u16 min_size;
	__u16 max_size;
};

struct entry_site {
	__u16 function;
	__u8 flags;
	__u8 fetch_count;
	__u8 frame_words;
	__s8 created;
	__s8 released;
	__s8 used[SITE_MAX_USED];
	struct operand return_address;
	/* The library's own code, around the probe. */
	__u32 code_before;
	__u32 code_size;
	struct slot_test slot;
	struct fetch fetches[RECORD_MAX_VALUES];
};

enum site_guard_kind {
	SITE_ALWAYS,
	SITE_IF_FLAGS,
	SITE_IF_ZERO,
	SITE_IF_NONZERO,
	SITE_IF_CASE,
};

struct site_store {
	struct operand address;
	struct operand value;
	__u32 width;
};

struct site_guard {
	__u64 mask;
	__u8 kind;
	__u8 reg;
};

/* The word at `offset` from the frame must be the address at `distance` from the probe. */
struct site_caller {
	__s32 offset;
	__s32 distance;
};

struct exit_site {
	struct site_guard guards[2];
	struct site_caller callers[SITE_MAX_CALLERS];
	__u8 caller_count;
	__u8 store_count;
	__u8 stores_unknown;
	struct operand result;
	struct site_store stores[SITE_MAX_STORES];
};

enum site_kind {
	SITE_UNUSED,
	SITE_ENTRY,
	SITE_EXIT,
};

struct site {
	__u16 kind;
	__u16 next;
	__u32 routine; /* the same in the entries and exits of one function's code */
	struct operand frame;
	union {
		struct entry_site entry;
		struct exit_site exit;
	};
};

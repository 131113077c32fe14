/* What the probes write to the ring buffer. One ring serves all, so that its order is the truth. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define RECORD_MAX_VALUES 16
#define GENERAL_REGISTERS 32
#define RECORD_NAME_SIZE  16
#define MEMORY_PIECE_SIZE 4096

enum record_type {
	RECORD_CALL,        /* call_record: an entry whose return is not watched */
	RECORD_ENTER,       /* call_record */
	RECORD_RETURN,      /* call_record */
	RECORD_MEMORY,      /* memory_record, for this thread's next call or signal */
	RECORD_REGISTERS,   /* registers_record, likewise */
	RECORD_PYTHON,      /* see python.h */
	RECORD_THREAD,      /* thread_record */
	RECORD_THREAD_EXIT, /* only the header */
	RECORD_FORK,        /* birth_record */
	RECORD_EXEC,        /* birth_record */
	RECORD_STRANGER,    /* only the header: an exec outside the followed processes */
	RECORD_EXIT,        /* exit_record */
	RECORD_HOLD,        /* hold_record */
	RECORD_SIGNAL,      /* signal_record */
	RECORD_CHECKPOINT,  /* from the programs that watch checkpoints */
};

enum record_flag {
	RECORD_INNER = 1 << 0,         /* the library called itself */
	RECORD_HAS_RESULT = 1 << 1,    /* of a return */
	RECORD_ADOPTED = 1 << 2,       /* the process has just come into scope */
	RECORD_AT_BIRTH = 1 << 3,      /* a hold in the fork gate */
	RECORD_SHARES_MEMORY = 1 << 4, /* a child of vfork */
	RECORD_ANCHOR_LOST = 1 << 5,   /* the thread that the links are filtered by has gone */
	RECORD_HANDLED = 1 << 6,       /* the signal has a handler */
	RECORD_IN_HANDLER = 1 << 7,    /* the handler of the thread's last signal caused this */
	RECORD_IN_LAST_CALL = 1 << 8,
	RECORD_PRIVILEGED = 1 << 9, /* of an exec: see process_event */
};

struct record_header {
	__u16 type;
	__u16 flags;
	__u32 lost; /* records lost so far, which places a loss among the others */
	__s32 pid;  /* as the tracer's PID namespace numbers them */
	__s32 tid;
	__u64 time; /* CLOCK_MONOTONIC */
};

/* Sent with only as many values as the function has arguments. */
struct call_record {
	struct record_header header;
	__u16 function;
	__u16 known;
	__u32 ticket; /* not 0 if the thread waits for a verdict */
	__u64 return_address;
	union {
		__u64 frame;
		__u64 entry_time; /* in a return */
	};
	__s64 result;
	__u64 values[RECORD_MAX_VALUES];
};

struct memory_record {
	struct record_header header;
	__u64 address;
	__u64 size;
	__u8 bytes[];
};

struct registers {
	__u64 general[GENERAL_REGISTERS]; /* by DWARF number */
	__u64 pc;
	__u64 flags;
};

struct registers_record {
	struct record_header header;
	struct registers registers;
};

struct thread_record {
	struct record_header header;
	char name[RECORD_NAME_SIZE];
	char process_name[RECORD_NAME_SIZE];
};

struct birth_record {
	struct record_header header;
	__s32 parent;
	__u32 uid;
	char name[RECORD_NAME_SIZE];
};

struct exit_record {
	struct record_header header;
	__u64 wait_status;
};

struct hold_record {
	struct record_header header;
	__u64 ticket;
};

enum fault_mapping {
	FAULT_NO_ADDRESS,
	FAULT_UNKNOWN,
	FAULT_UNMAPPED,
	FAULT_MAPPED,
};

struct signal_record {
	struct record_header header;
	__s32 signal;
	__s32 code;
	__u64 address;
	__u64 pc;
	__u32 mapping; /* enum fault_mapping */
	__u32 mapping_flags;
	__u64 mapping_start;
	__u64 mapping_end;
	char mapping_name[64];
};

/* What the probes are told about a CPython interpreter, and the records of its frames. */
#pragma once

#include "bpf/records.h"

#define PYTHON_MAX_PROCESSES 4096
#define PYTHON_MAX_ENTRIES   80
#define PYTHON_NAME_LIMIT    1024  /* bytes */
#define PYTHON_TABLE_LIMIT   65536 /* bytes of a line table */

/* Offsets of the interpreter's fields. An offset of 0 marks those that only some versions have. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next;
	__u16 interpreter_threads;
	__u16 thread_next;
	__u16 thread_id;
	__u16 thread_native_id;
	__u16 thread_frame;
	/* Before 3.13, thread_frame leads to a struct on the C stack that has the frame. */
	__u16 has_cframe;
	__u16 cframe_frame;
	__u16 cframe_previous;
	__u16 frame_previous;
	__u16 frame_code;
	__u16 frame_instruction;
	__u16 frame_owner;
	__u16 frame_is_entry; /* 3.11 */
	__u16 frame_copy;     /* free-threaded, from 3.14: which copy of the bytecode runs */
	__u16 code_file;
	__u16 code_function;
	__u16 code_line_table;
	__u16 code_first_line;
	__u16 code_version; /* from 3.12 */
	__u16 code_bytecode;
	__u16 code_copies;
	__u16 bytes_size;
	__u16 bytes_data;
	__u16 string_length;
	__u16 string_state;
	__u16 string_kind_shift;
	__u16 string_ascii_data;
	__u16 string_other_data;
};

struct python_process {
	__u64 runtime; /* the address of _PyRuntime */
	__u64 epoch;   /* part of each code's id, so that a new one has all code sent again */
	struct python_layout layout;
};

enum python_record_kind {
	PYTHON_FRAMES,
	PYTHON_CODE,
};

/* Both records begin with this, and come ahead of the thread's next call or signal. */
struct python_header {
	struct record_header header;
	__u64 kind;
};

enum python_text_role {
	PYTHON_FILE,
	PYTHON_FUNCTION,
	PYTHON_LINE_TABLE,
	PYTHON_TEXT_COUNT,
};

struct python_text {
	__u64 address;
	__u32 size;  /* in bytes */
	__u32 width; /* of a character */
};

/* Sent the first time that a code object is met, after the memory that its texts lie in. */
struct python_code_record {
	struct python_header header;
	__u64 id;
	__u64 first_line;
	struct python_text texts[PYTHON_TEXT_COUNT];
};

/* A frame, or the end of those that one native call of the interpreter runs. */
struct python_entry {
	union {
		__u64 code;          /* its id */
		__u64 stack_address; /* of a variable of that native call */
	};
	__s32 instruction;
	__u32 is_end;
};

struct python_frames {
	struct python_header header;
	__u64 epoch;
	__u32 count;
	__u32 truncated;
	struct python_entry entries[PYTHON_MAX_ENTRIES]; /* innermost first */
	/* The probe's place in its walk, which has no room on the BPF stack. */
	__u64 interpreter;
	__u64 thread_state;
	__u64 cframe;
	__u64 frame;
	__u64 native_id;
	__u64 thread_pointer;
	struct python_code_record code;
};

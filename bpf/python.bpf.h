/*
 * Walks the calling thread's Python frames. The thread is inside a call, so its own frames stand
 * still; the list of threads may not, and a bad pointer there only ends the search.
 */
#pragma once

#include "bpf/pieces.bpf.h"
#include "bpf/python.h"

#define PYTHON_BATCH      32 /* squared: the threads that are searched */
#define PYTHON_MAX_WALK   256
#define PYTHON_SENT_BITS  14
#define PYTHON_OWNED_BY_C 3 /* and above: the frame only marks an entry from native code */
#define PYTHON_TAG_BITS   7ULL

#define STRING_KIND_MASK 7
#define STRING_COMPACT   8
#define STRING_ASCII     16

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PYTHON_MAX_PROCESSES);
	__type(key, __s32);
	__type(value, struct python_process);
} pythons SEC(".maps");

/* The ids of the code objects that were sent. A collision only has one sent again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << PYTHON_SENT_BITS);
	__type(key, __u32);
	__type(value, __u64);
} python_sent SEC(".maps");

/* 0 if it cannot be read. Both machines are little-endian, so a cast takes a narrower field. */
static __always_inline __u64 python_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline __u64 python_mix(__u64 hash, __u64 value)
{
	return ((hash >> 29 ^ hash) + value) * 0x9e3779b97f4a7c15ULL;
}

/* A thread state that has not started yet may carry its creator's ids, but has no frame. */
static __always_inline void take_if_ours(const struct python_layout *layout,
					 struct python_frames *walk, __u64 state)
{
	if (python_word(state + layout->thread_native_id) != walk->native_id &&
	    python_word(state + layout->thread_id) != walk->thread_pointer)
		return;
	walk->cframe = walk->frame = python_word(state + layout->thread_frame);
	if (layout->has_cframe)
		walk->frame = python_word(walk->cframe + layout->cframe_frame);
	if (!layout->frame_is_entry && !python_word(walk->frame + layout->frame_previous))
		walk->frame = 0;
}

/* Returns whether the search goes on. */
VERIFIED_ALONE int python_try_thread(const struct python_layout *layout, struct python_frames *walk)
{
	if (!layout || !walk || walk->frame)
		return false;
	if (walk->thread_state) {
		take_if_ours(layout, walk, walk->thread_state);
		walk->thread_state = python_word(walk->thread_state + layout->thread_next);
		return true;
	}
	if (!walk->interpreter)
		return false;
	walk->thread_state = python_word(walk->interpreter + layout->interpreter_threads);
	walk->interpreter = python_word(walk->interpreter + layout->interpreter_next);
	return true;
}

/* Two short loops are verified far sooner than one long one. */
VERIFIED_ALONE int python_try_threads(const struct python_layout *layout,
				      struct python_frames *walk)
{
	for (int i = 0; i < PYTHON_BATCH; i++)
		if (!python_try_thread(layout, walk))
			return false;
	return true;
}

VERIFIED_ALONE int python_locate_string(const struct python_layout *layout, __u64 string,
					struct python_text *text)
{
	__u64 state, size;

	if (!layout || !text)
		return 0;
	state = python_word(string + layout->string_state) >> (layout->string_kind_shift & 31);
	size = python_word(string + layout->string_length) * (state & STRING_KIND_MASK);
	text->address = string + (state & STRING_ASCII ? layout->string_ascii_data
						       : layout->string_other_data);
	text->size = size < PYTHON_NAME_LIMIT ? size : PYTHON_NAME_LIMIT;
	text->width = state & STRING_KIND_MASK;
	if (!(state & STRING_COMPACT))
		text->size = 0;
	return 0;
}

/* The address alone is no id: code that is compiled and dropped in a loop reuses it. */
VERIFIED_ALONE int python_describe_code(const struct python_process *process, __u64 code,
					struct python_code_record *record)
{
	const struct python_layout *layout;
	__u64 table, size, id;

	if (!process || !record)
		return 0;
	layout = &process->layout;
	table = python_word(code + layout->code_line_table);
	size = python_word(table + layout->bytes_size);
	record->texts[PYTHON_LINE_TABLE] =
		(struct python_text){ table + layout->bytes_data,
				      size < PYTHON_TABLE_LIMIT ? size : PYTHON_TABLE_LIMIT, 1 };
	record->first_line = (__u32)python_word(code + layout->code_first_line);
	id = python_mix(python_mix(python_mix(0, process->epoch), code), record->first_line);
	if (layout->code_version)
		id = python_mix(id, (__u32)python_word(code + layout->code_version));
#pragma unroll
	for (int i = 0; i < PYTHON_TEXT_COUNT; i++) {
		__u64 end = record->texts[i].address + record->texts[i].size;

		id = python_mix(python_mix(id, end), python_word(end - sizeof(end)));
	}
	record->id = id;
	return 0;
}

static __always_inline void python_send_code(const struct thread *thread,
					     const struct python_process *process, __u64 code,
					     struct python_code_record *record)
{
	const struct python_layout *layout = &process->layout;
	__u64 *sent;
	__u32 slot;

	python_locate_string(layout, python_word(code + layout->code_file),
			     &record->texts[PYTHON_FILE]);
	python_locate_string(layout, python_word(code + layout->code_function),
			     &record->texts[PYTHON_FUNCTION]);
	python_describe_code(process, code, record);
	slot = record->id >> (64 - PYTHON_SENT_BITS);
	sent = bpf_map_lookup_elem(&python_sent, &slot);
	if (!sent || *sent == record->id)
		return;
#pragma unroll
	for (int i = 0; i < PYTHON_TEXT_COUNT; i++)
		send_memory(thread, record->texts[i].address,
			    record->texts[i].address + record->texts[i].size);
	if (!bpf_ringbuf_output(&ring, record, sizeof(*record), BPF_RB_NO_WAKEUP))
		*sent = record->id;
}

static __always_inline __s32 python_instruction(const struct python_layout *layout, __u64 frame,
						__u64 code)
{
	__u64 bytecode = code + layout->code_bytecode;

	if (layout->code_copies) {
		/* The array has its size first. */
		__u64 place = 1 + (__u32)python_word(frame + layout->frame_copy);

		bytecode = python_word(python_word(code + layout->code_copies) + place * 8);
	}
	return (__s64)(python_word(frame + layout->frame_instruction) - bytecode) >> 1;
}

static __always_inline void python_add(struct python_frames *walk, __u64 value, __s32 instruction,
				       bool is_end)
{
	__u64 count = walk->count;

	OPAQUE(count);
	if (count >= PYTHON_MAX_ENTRIES)
		return;
	walk->entries[count] = (struct python_entry){ .code = value,
						      .instruction = instruction,
						      .is_end = is_end };
	walk->count = count + 1;
}

/*
 * Returns whether the walk goes on. Once the record is nearly full it only looks for the end of
 * the last group, without which those frames would have no place in the native stack.
 */
VERIFIED_ALONE int python_take_frame(const struct thread *thread,
				     const struct python_process *process,
				     struct python_frames *walk)
{
	const struct python_layout *layout;
	__u64 frame, code;

	if (!process || !walk || !walk->frame)
		return false;
	layout = &process->layout;
	frame = walk->frame;
	walk->frame = python_word(frame + layout->frame_previous);
	if ((__u8)python_word(frame + layout->frame_owner) >= PYTHON_OWNED_BY_C) {
		python_add(walk, frame, 0, true);
		return !walk->truncated;
	}
	if (walk->count < PYTHON_MAX_ENTRIES - 1) {
		code = python_word(frame + layout->frame_code) & ~PYTHON_TAG_BITS;
		python_send_code(thread, process, code, &walk->code);
		python_add(walk, walk->code.id, python_instruction(layout, frame, code), false);
	} else {
		walk->truncated = true;
	}
	if (!layout->frame_is_entry || !(__u8)python_word(frame + layout->frame_is_entry))
		return true;
	python_add(walk, walk->cframe, 0, true);
	walk->cframe = python_word(walk->cframe + layout->cframe_previous);
	return !walk->truncated;
}

/* The thread's id as it sees it, in its own PID namespace. */
static __always_inline __u64 own_thread_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *number = (void *)&pid->numbers[0] +
			      BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(number, nr);
}

VERIFIED_ALONE int python_find_thread(const struct python_process *process,
				      struct python_frames *walk)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!process || !walk)
		return false;
	walk->epoch = process->epoch;
	walk->count = walk->truncated = 0;
	walk->thread_state = walk->frame = 0;
	walk->interpreter = python_word(process->runtime + process->layout.runtime_interpreters);
	walk->native_id = own_thread_id(task);
	walk->thread_pointer = thread_pointer(task);
	for (int i = 0; i < PYTHON_BATCH; i++)
		if (!python_try_threads(&process->layout, walk))
			break;
	return walk->frame != 0;
}

/* Inline, with one plain loop, because the kernel allows only eight nested calls. */
static __always_inline void send_python_frames(const struct thread *thread)
{
	__s32 pid = thread->pid; /* Linux 6.1 wants a key on the stack */
	const struct python_process *process = bpf_map_lookup_elem(&pythons, &pid);
	struct python_frames *walk = process ? bpf_ringbuf_reserve(&ring, sizeof(*walk), 0) : NULL;

	if (!walk)
		return;
	if (!python_find_thread(process, walk)) {
		bpf_ringbuf_discard(walk, BPF_RB_NO_WAKEUP);
		return;
	}
	walk->header.header = (struct record_header){
		.type = RECORD_PYTHON, .lost = shared.lost, .pid = thread->pid, .tid = thread->tid
	};
	walk->code.header.header = walk->header.header;
	walk->header.kind = PYTHON_FRAMES;
	walk->code.header.kind = PYTHON_CODE;
	for (int i = 0; i < PYTHON_MAX_WALK; i++)
		if (!python_take_frame(thread, process, walk))
			break;
	bpf_ringbuf_submit(walk, BPF_RB_NO_WAKEUP);
}

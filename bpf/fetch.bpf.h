/* Reads a call's arguments, as its site describes them. */
#pragma once

#include "bpf/memory.bpf.h"

static __always_inline __u64 low_bytes(__u64 value, __u8 width)
{
	return width >= 8 ? value : value & ((1ULL << width * 8) - 1);
}

/* The quick read fails on a page that is not resident. The library would fault that in anyway. */
static __always_inline long read_user(__u64 *value, __u64 address, __u64 width)
{
	*value = 0;
	OPAQUE(width);
	if (width == 0 || width > sizeof(*value))
		return -1;
	if (!bpf_probe_read_user(value, width, (void *)address))
		return 0;
	return bpf_copy_from_user(value, width, (void *)address);
}

VERIFIED_ALONE int evaluate_any(const struct thread *thread, const struct operand *operand,
				__u64 *value)
{
	__u64 sum;
	int spare_bits;

	if (!thread || !operand || !value || operand->kind == OPERAND_UNKNOWN)
		return -1;
	sum = operand->offset;
	if (operand->kind != OPERAND_CONSTANT)
		sum += thread->words[operand->reg & (OPERAND_WORDS - 1)];
	if (operand->kind == OPERAND_INDIRECT) {
		if (read_user(value, sum, 8))
			return -1;
		sum = *value + operand->inner;
	}
	if (operand->kind >= OPERAND_MEMORY) {
		if (read_user(value, sum, operand->width))
			return -1;
		sum = *value + operand->addend;
	}
	spare_bits = (64 - operand->width * 8) & 63;
	sum <<= spare_bits;
	*value = operand->is_signed ? (__u64)((__s64)sum >> spare_bits) : sum >> spare_bits;
	return 0;
}

static __always_inline __u64 plain_value(const struct thread *thread, const struct operand *operand)
{
	int spare_bits = (64 - operand->width * 8) & 63;

	return (thread->words[operand->reg & (OPERAND_WORDS - 1)] + operand->offset)
		       << spare_bits >>
	       spare_bits;
}

static __always_inline int evaluate(const struct thread *thread, const struct operand *operand,
				    __u64 *value)
{
	if (operand->kind != OPERAND_REGISTER || operand->is_signed)
		return evaluate_any(thread, operand, value);
	*value = plain_value(thread, operand);
	return 0;
}

static __always_inline long read_frame_words(struct thread *thread, __u64 frame, __u64 count)
{
	__u64 *words = &thread->words[FIRST_FRAME_WORD];

	OPAQUE(count);
	if (count > MAX_FRAME_WORDS)
		return -1;
	if (!count || !bpf_probe_read_user(words, count * 8, (void *)frame))
		return 0;
	return bpf_copy_from_user(words, count * 8, (void *)frame);
}

static __always_inline bool overlaps(const struct known_store *store, __u64 address, __u64 size)
{
	return store->address < address + size && address < store->address + store->width;
}

/* Reads memory as it will be once the function has made its last stores. */
VERIFIED_ALONE int read_after_stores(const struct thread *thread, __u64 address, __u64 width,
				     __u64 *value)
{
	if (!thread || !value)
		return -1;
	for (int i = SITE_MAX_STORES - 1; i >= 0; i--) {
		const struct known_store *store = &thread->stores[i];

		if ((__u32)i >= thread->store_count || !overlaps(store, address, width))
			continue;
		if (!store->has_value || store->address != address || store->width < width)
			return -1;
		*value = low_bytes(store->value, width);
		return 0;
	}
	return thread->memory_stale ? -1 : read_user(value, address, width);
}

/* All of NVIDIA's descriptors share one inode, so only the open file tells them apart. */
static __noinline long identify_open_file(__u64 *value)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	__u32 fd = *value;
	__u64 file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	if (!file)
		return -1;
	/* Recordings must not give kernel addresses away. */
	file = (file ^ settings.file_salt) * 0xff51afd7ed558ccdULL;
	*value = ((file ^ file >> 33) + settings.file_salt) * 0xc4ceb9fe1a85ec53ULL >> 8;
	return 0;
}

/* Goes from a parameter to the argument that it stands for. */
VERIFIED_ALONE int follow_fetch(const struct thread *thread, const struct fetch *fetch,
				__u64 *value)
{
	if (!fetch || !value)
		return -1;
	for (int i = 0; i < SITE_MAX_DEREFS && i < fetch->derefs; i++) {
		bool last = i == fetch->derefs - 1 && !(fetch->flags & FETCH_BLOCK);

		if (!*value || read_after_stores(thread, *value + fetch->offsets[i],
						 last ? fetch->width : 8, value))
			return -1;
	}
	return fetch->flags & FETCH_OPEN_FILE ? identify_open_file(value) : 0;
}

/* An output keeps its parameter until the return. */
VERIFIED_ALONE int fetch_input(const struct thread *thread, const struct fetch *fetch, __u64 *value)
{
	if (!thread || !fetch || !value || evaluate(thread, &fetch->parameter, value))
		return -1;
	if (fetch->flags & FETCH_OUTPUT || (!fetch->derefs && !(fetch->flags & FETCH_OPEN_FILE)))
		return 0;
	return follow_fetch(thread, fetch, value);
}

VERIFIED_ALONE int send_block(const struct thread *thread, const struct fetch *fetch,
			      const struct call_record *record, __u64 address)
{
	__u64 size;

	if (!fetch || !record || !address)
		return 0;
	size = fetch->block_size;
	if (fetch->count_arg >= 0)
		size *= (__u32)record->values[fetch->count_arg & (RECORD_MAX_VALUES - 1)];
	return send_memory(thread, address,
			   address + (size < SITE_BLOCK_LIMIT ? size : SITE_BLOCK_LIMIT));
}

/* `which` is FETCH_OUTPUT or 0. */
VERIFIED_ALONE int send_blocks(const struct thread *thread, const struct entry_site *entry,
			       const struct call_record *record, __u32 which)
{
	if (!entry || !record)
		return 0;
	for (int i = 0; i < RECORD_MAX_VALUES && i < entry->fetch_count; i++) {
		const struct fetch *fetch = &entry->fetches[i];

		if ((fetch->flags & (FETCH_BLOCK | FETCH_OUTPUT)) == (FETCH_BLOCK | which))
			send_block(thread, fetch, record, record->values[i]);
	}
	return 0;
}

static __always_inline bool send_call(struct call_record *record, __u64 count, bool urgent)
{
	OPAQUE(count);
	if (count > RECORD_MAX_VALUES)
		return false;
	return send(record, __builtin_offsetof(struct call_record, values) + count * 8, urgent);
}

static __always_inline void forget_value(struct call_record *record, int index)
{
	record->values[index] = 0;
	record->known &= ~(1 << index);
}

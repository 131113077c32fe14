/* Relocations, read as "this word will point there", and the libfabric tables among them. */
#include "attach/elf/internal.h"

#include <stdlib.h>

#define WORD            sizeof(uint64_t)
#define MAX_TABLE_SLOTS 63

static void add(struct pointers *pointers, struct pointer pointer)
{
	if (pointers->count == ELF_MAX_RELOCATIONS)
		return;
	pointers->items =
		array_grow(pointers->items, pointers->count, &pointers->capacity, sizeof(pointer));
	pointers->items[pointers->count++] = pointer;
}

static void add_rela(struct elf_file *file, struct pointers *pointers, const Elf64_Rela *rela,
		     bool with_data)
{
	bool arm = file->code.machine == MACHINE_AARCH64;
	struct pointer pointer = { .address = rela->r_offset, .symbol = ELF64_R_SYM(rela->r_info) };
	const Elf64_Sym *symbol = symbols_at(file, pointer.symbol);
	uint32_t type = ELF64_R_TYPE(rela->r_info);
	bool in_got = type == (arm ? R_AARCH64_JUMP_SLOT : R_X86_64_JUMP_SLOT) ||
		      type == (arm ? R_AARCH64_GLOB_DAT : R_X86_64_GLOB_DAT);

	if (type == (arm ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE))
		pointer.target = rela->r_addend;
	else if (symbol && symbol->st_shndx != SHN_UNDEF &&
		 ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
		pointer.target = symbol->st_value + rela->r_addend;
	if (in_got || with_data)
		add(pointers, pointer);
}

static void read_rela(struct elf_file *file, struct pointers *pointers, uint64_t address,
		      uint64_t first, uint64_t size, bool with_data)
{
	Elf64_Rela rela;

	for (uint64_t i = first; i < size / sizeof(rela) && i - first < ELF_MAX_RELOCATIONS; i++) {
		if (!image_copy(file, address + i * sizeof(rela), &rela, sizeof(rela)))
			return;
		add_rela(file, pointers, &rela, with_data);
	}
}

static void add_relr(struct elf_file *file, struct pointers *pointers, uint64_t address)
{
	struct pointer pointer = { .address = address };

	if (image_copy(file, address, &pointer.target, WORD))
		add(pointers, pointer);
}

/* An even entry is an address; an odd one is a bitmap of the 63 words that come next. */
static void read_relr(struct elf_file *file, struct pointers *pointers)
{
	uint64_t next = 0, entry;

	for (uint64_t i = 0; i < file->dynamic.relr_size / WORD && i < ELF_MAX_RELOCATIONS; i++) {
		if (!image_copy(file, file->dynamic.relr + i * WORD, &entry, WORD))
			return;
		if (!(entry & 1)) {
			add_relr(file, pointers, entry);
			next = entry + WORD;
			continue;
		}
		for (int bit = 1; bit < 64; bit++, next += WORD)
			if (entry >> bit & 1)
				add_relr(file, pointers, next);
	}
}

static int by_address(const void *left, const void *right)
{
	const struct pointer *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

struct pointers pointers_read(struct elf_file *file, bool with_data)
{
	const struct dynamic *dynamic = &file->dynamic;
	struct pointers pointers = { 0 };

	/* Relative relocations come first, and libcuda has more than a megabyte of them. */
	read_rela(file, &pointers, dynamic->rela, with_data ? 0 : dynamic->relative_count,
		  dynamic->rela_size, with_data);
	read_rela(file, &pointers, dynamic->plt_rela, 0, dynamic->plt_rela_size, with_data);
	if (with_data)
		read_relr(file, &pointers);
	if (pointers.count)
		qsort(pointers.items, pointers.count, sizeof(*pointers.items), by_address);
	return pointers;
}

const struct pointer *pointers_find(const struct pointers *pointers, uint64_t address)
{
	const struct pointer key = { .address = address };

	if (!pointers->count)
		return NULL;
	return bsearch(&key, pointers->items, pointers->count, sizeof(key), by_address);
}

/* Finds the size that stands before a table's first pointer, past any NULL slots. */
static bool find_table(struct elf_file *file, const struct pointers *pointers, size_t index,
		       struct ops_table *table)
{
	uint64_t first = pointers->items[index].address, size = 0;
	uint64_t previous = index ? pointers->items[index - 1].address : 0;

	for (table->address = first; !size;) {
		table->address -= WORD;
		if (table->address <= previous || first - table->address > MAX_TABLE_SLOTS * WORD ||
		    !image_copy(file, table->address, &size, WORD))
			return false;
	}
	table->size = size;
	return size % WORD == 0 && size <= (MAX_TABLE_SLOTS + 1) * WORD &&
	       size > first - table->address;
}

static bool read_slots(struct elf_file *file, const struct pointers *pointers,
		       const struct ops_table *table, uint64_t *slots)
{
	bool has_code = false;

	for (size_t i = 0; i < table->size / WORD - 1; i++) {
		uint64_t address = table->address + (i + 1) * WORD;
		const struct pointer *pointer = pointers_find(pointers, address);

		if (!pointer) {
			if (!image_copy(file, address, &slots[i], WORD) || slots[i])
				return false;
			continue;
		}
		slots[i] = pointer->target;
		if (slots[i] && !image_is_code(file, slots[i]))
			return false;
		has_code |= slots[i] != 0;
	}
	return has_code;
}

void elf_file_each_ops_table(struct elf_file *file,
			     void (*visit)(void *context, const struct ops_table *table),
			     void *context)
{
	struct pointers pointers = pointers_read(file, true);
	uint64_t slots[MAX_TABLE_SLOTS];
	struct ops_table table = { .slots = slots };

	for (size_t i = 0; i < pointers.count; i++)
		if (find_table(file, &pointers, i, &table) &&
		    read_slots(file, &pointers, &table, slots))
			visit(context, &table);
	free(pointers.items);
}

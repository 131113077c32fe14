#include "attach/elf/internal.h"

#include <string.h>
#include <unistd.h>

#define BLOCK_BYTES 8192
/* Blocks overlap, so that no instruction is split between two. */
#define BLOCK_OVERLAP 16

struct block {
	uint64_t number;
	size_t size;
	uint8_t bytes[BLOCK_BYTES + BLOCK_OVERLAP];
};

const GElf_Phdr *image_segment(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const GElf_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && address >= segment->p_vaddr &&
		    address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

const GElf_Phdr *image_segment_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

bool image_is_code(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = image_segment(file, address);

	return segment && (segment->p_flags & PF_X);
}

bool elf_file_offset(struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = image_segment(file, address);

	if (!segment)
		return false;
	*offset = address - segment->p_vaddr + segment->p_offset;
	return true;
}

bool elf_file_address(struct elf_file *file, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const GElf_Phdr *segment = &file->segments[i];

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    offset - segment->p_offset >= segment->p_filesz)
			continue;
		*address = offset - segment->p_offset + segment->p_vaddr;
		return true;
	}
	return false;
}

static const struct block *cached_block(struct elf_file *file, uint64_t number)
{
	struct block **slot = &file->blocks[number % ELF_CACHED_BLOCKS];
	ssize_t size;

	if (*slot && (*slot)->number == number)
		return *slot;
	if (!*slot)
		*slot = must_realloc(NULL, 1, sizeof(**slot));
	size = pread(file->fd, (*slot)->bytes, sizeof((*slot)->bytes), number * BLOCK_BYTES);
	(*slot)->number = number;
	(*slot)->size = size < 0 ? 0 : size;
	return *slot;
}

const uint8_t *image_read(struct elf_file *file, uint64_t address, size_t *size)
{
	const GElf_Phdr *segment = image_segment(file, address);
	const struct block *block;
	uint64_t skipped, offset;

	if (!segment)
		return NULL;
	skipped = address - segment->p_vaddr;
	offset = segment->p_offset + skipped;
	block = cached_block(file, offset / BLOCK_BYTES);
	offset %= BLOCK_BYTES;
	if (offset >= block->size)
		return NULL;
	*size = block->size - offset;
	if (*size > segment->p_filesz - skipped)
		*size = segment->p_filesz - skipped;
	return block->bytes + offset;
}

bool image_copy(struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const uint8_t *bytes = image_read(file, address + done, &part);

		if (!bytes)
			return false;
		if (part > size - done)
			part = size - done;
		memcpy((char *)buffer + done, bytes, part);
	}
	return true;
}

const void *image_table(struct elf_file *file, uint64_t address, uint64_t size, Elf_Type type)
{
	const Elf_Data *data;
	uint64_t offset;

	if (!address || !size || !elf_file_offset(file, address, &offset))
		return NULL;
	data = elf_getdata_rawchunk(file->elf, offset, size, type);
	return data ? data->d_buf : NULL;
}

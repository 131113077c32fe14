/* Function bounds from .eh_frame, found through the sorted index in .eh_frame_hdr. */
#include "attach/elf/internal.h"

#include <dwarf.h>

struct index_header {
	uint8_t version, frame_encoding, count_encoding, table_encoding;
	int32_t frame;
	uint32_t count;
};

/* Both are relative to the header. */
struct index_entry {
	int32_t function, description;
};

struct description {
	uint32_t length, common_entry;
	int32_t start; /* relative to this field */
	uint32_t size;
};

/* Every linker in use writes this one form. */
static bool is_usual(const struct index_header *header)
{
	return header->version == 1 &&
	       header->frame_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
	       header->count_encoding == DW_EH_PE_udata4 &&
	       header->table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

/* The last entry at or before `address`. */
static bool search_index(struct elf_file *file, uint64_t index, uint64_t address,
			 struct index_entry *found)
{
	struct index_header header;
	struct index_entry entry;
	uint64_t low = 0, high;

	if (!image_copy(file, index, &header, sizeof(header)) || !is_usual(&header))
		return false;
	for (high = header.count; low < high;) {
		uint64_t middle = (low + high) / 2;

		if (!image_copy(file, index + sizeof(header) + middle * sizeof(entry), &entry,
				sizeof(entry)))
			return false;
		if (index + entry.function <= address) {
			*found = entry;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low > 0;
}

bool unwind_bounds(struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end)
{
	const GElf_Phdr *index = image_segment_of_type(file, PT_GNU_EH_FRAME);
	struct description description;
	struct index_entry entry = { 0 };
	uint64_t place;

	if (!index || !search_index(file, index->p_vaddr, address, &entry))
		return false;
	place = index->p_vaddr + entry.description;
	if (!image_copy(file, place, &description, sizeof(description)))
		return false;
	*start = index->p_vaddr + entry.function;
	*end = *start + description.size;
	/* If the two starts agree, the description has the usual encoding too. */
	return place + offsetof(struct description, start) + description.start == *start &&
	       address < *end;
}

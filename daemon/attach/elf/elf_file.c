#include "attach/elf/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_DYNAMIC_ENTRIES 1024
#define MAX_NOTE_BYTES      4096

/* Older C libraries do not name these. */
#ifndef DT_RELR
#define DT_RELRSZ 35
#define DT_RELR   36
#endif

static const uint8_t *read_code(const void *context, uint64_t address, size_t *size)
{
	struct elf_file *file = (struct elf_file *)context;

	return image_is_code(file, address) ? image_read(file, address, size) : NULL;
}

static bool function_bounds(const void *context, uint64_t address, uint64_t *start, uint64_t *end)
{
	struct elf_file *file = (struct elf_file *)context;

	return unwind_bounds(file, address, start, end) ||
	       symbols_bounds(file, address, start, end);
}

static const char *find_import(const void *context, uint64_t slot, uint64_t *defined_at)
{
	struct elf_file *file = (struct elf_file *)context;
	const struct pointer *pointer;
	const Elf64_Sym *symbol;

	if (!file->imports_read)
		file->imports = pointers_read(file, false);
	file->imports_read = true;
	pointer = pointers_find(&file->imports, slot);
	symbol = pointer ? symbols_at(file, pointer->symbol) : NULL;
	*defined_at = symbol ? pointer->target : 0;
	return symbol ? symbols_name(file, symbol) : NULL;
}

static bool copy_data(const void *context, uint64_t address, void *buffer, size_t size)
{
	return image_copy((struct elf_file *)context, address, buffer, size);
}

static uint64_t *dynamic_field(struct dynamic *dynamic, int64_t tag)
{
	const struct {
		int64_t tag;
		uint64_t *field;
	} fields[] = {
		{ DT_SONAME, &dynamic->soname },      { DT_STRTAB, &dynamic->strings },
		{ DT_STRSZ, &dynamic->strings_size }, { DT_SYMTAB, &dynamic->symbols },
		{ DT_VERSYM, &dynamic->versions },    { DT_HASH, &dynamic->hash },
		{ DT_GNU_HASH, &dynamic->gnu_hash },  { DT_RELA, &dynamic->rela },
		{ DT_RELASZ, &dynamic->rela_size },   { DT_RELACOUNT, &dynamic->relative_count },
		{ DT_JMPREL, &dynamic->plt_rela },    { DT_PLTRELSZ, &dynamic->plt_rela_size },
		{ DT_RELR, &dynamic->relr },          { DT_RELRSZ, &dynamic->relr_size },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].tag == tag)
			return fields[i].field;
	return NULL;
}

static void read_dynamic(struct elf_file *file)
{
	const GElf_Phdr *segment = image_segment_of_type(file, PT_DYNAMIC);
	Elf64_Dyn entry;

	for (size_t i = 0; segment && i < MAX_DYNAMIC_ENTRIES; i++) {
		uint64_t *field;

		if (!image_copy(file, segment->p_vaddr + i * sizeof(entry), &entry,
				sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			return;
		field = dynamic_field(&file->dynamic, entry.d_tag);
		if (field)
			*field = entry.d_un.d_val;
	}
}

/* Checked before libelf sees the file, which would allocate for any number of sections. */
static bool has_usable_header(int fd, enum machine *machine)
{
	Elf64_Ehdr header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_phnum > ELF_MAX_SEGMENTS || (header.e_shoff && !header.e_shnum))
		return false;
	*machine = header.e_machine == EM_AARCH64 ? MACHINE_AARCH64 : MACHINE_X86_64;
	return header.e_machine == EM_AARCH64 || header.e_machine == EM_X86_64;
}

static bool read_segments(struct elf_file *file)
{
	size_t count;

	if (!file->elf || elf_getphdrnum(file->elf, &count) != 0 || count > ELF_MAX_SEGMENTS)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!gelf_getphdr(file->elf, i, &file->segments[i]))
			return false;
	file->segment_count = count;
	return true;
}

struct elf_file *elf_file_open(int fd)
{
	struct elf_file *file;
	enum machine machine;

	if (!has_usable_header(fd, &machine))
		return NULL;
	elf_version(EV_CURRENT);
	file = must_calloc(1, sizeof(*file));
	file->fd = fd;
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	file->code = (struct code){ .machine = machine,
				    .read = read_code,
				    .bounds = function_bounds,
				    .import = find_import,
				    .copy = copy_data,
				    .context = file };
	if (!read_segments(file)) {
		elf_file_close(file);
		return NULL;
	}
	read_dynamic(file);
	return file;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	for (size_t i = 0; i < ELF_CACHED_BLOCKS; i++)
		free(file->blocks[i]);
	free(file->imports.items);
	elf_end(file->elf);
	free(file);
}

const struct code *elf_file_code(struct elf_file *file)
{
	return &file->code;
}

const char *elf_file_soname(struct elf_file *file)
{
	uint64_t address = file->dynamic.strings + file->dynamic.soname;

	for (size_t i = 0; file->dynamic.soname && i < sizeof(file->soname); i++) {
		if (!image_copy(file, address + i, &file->soname[i], 1))
			break;
		if (!file->soname[i])
			return file->soname;
	}
	return NULL;
}

static void find_build_id(struct elf_file *file, const GElf_Phdr *segment)
{
	Elf_Data *data = elf_getdata_rawchunk(file->elf, segment->p_offset, segment->p_filesz,
					      segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	size_t next = 0, name, id;
	GElf_Nhdr note;

	while (data && (next = gelf_getnote(data, next, &note, &name, &id))) {
		const uint8_t *bytes = data->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0 ||
		    note.n_descsz > sizeof(file->build_id) / 2)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			snprintf(file->build_id + 2 * i, 3, "%02x", bytes[id + i]);
		return;
	}
}

const char *elf_file_build_id(struct elf_file *file)
{
	for (size_t i = 0; !file->build_id[0] && i < file->segment_count; i++) {
		const GElf_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_NOTE && segment->p_filesz <= MAX_NOTE_BYTES)
			find_build_id(file, segment);
	}
	return file->build_id[0] ? file->build_id : NULL;
}

/*
 * The loader calls _dl_debug_state() for debuggers around every change to its list of libraries.
 * On x86-64 that function is a bare `ret`, which is not emulated, so its callers are probed.
 */
void elf_file_each_loader_gate(struct elf_file *file,
			       void (*visit)(void *context, uint64_t address), void *context)
{
	uint64_t hook = elf_file_symbol(file, "_dl_debug_state");
	const GElf_Phdr *segment = hook ? image_segment(file, hook) : NULL;
	struct planner *planner;

	if (!segment)
		return;
	planner = planner_new(&file->code);
	planner_find_calls(planner, segment->p_vaddr, segment->p_vaddr + segment->p_filesz, hook,
			   visit, context);
	planner_free(planner);
}

#include "stack/elf_reader.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define READ_LIMIT      (2 << 20)
#define EXPANSION_LIMIT (256 << 20)
#define SECTION_LIMIT   4096
#define NOTE_LIMIT      65536

struct section_sizes {
	uint64_t stored;
	uint64_t expanded; /* of the compressed ones */
};

static Elf *begin(int fd, Elf_Cmd command)
{
	size_t sections;
	Elf64_Ehdr header;
	Elf *elf;

	/* With e_shnum 0 the count is elsewhere, and libelf would allocate for any number. */
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shnum > SECTION_LIMIT ||
	    (header.e_shoff && !header.e_shnum) || header.e_phnum > SECTION_LIMIT)
		return NULL;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, command, NULL);
	if (elf && elf_kind(elf) == ELF_K_ELF && elf_getshdrnum(elf, &sections) == 0)
		return elf;
	elf_end(elf);
	return NULL;
}

Elf *elf_reader_open(int fd)
{
	return begin(fd, ELF_C_READ);
}

static uint64_t capped(uint64_t size)
{
	return size > EXPANSION_LIMIT ? EXPANSION_LIMIT + 1 : size;
}

static struct section_sizes measure(Elf *elf, int fd, const char *prefix)
{
	struct section_sizes sizes = { 0 };
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) < 0)
		return sizes;
	while ((section = elf_nextscn(elf, section))) {
		Elf64_Chdr compression;
		const char *name;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
			continue;
		name = elf_strptr(elf, names, header.sh_name);
		if (!name || strncmp(name, prefix, strlen(prefix)) != 0)
			continue;
		sizes.stored += capped(header.sh_size);
		if ((header.sh_flags & SHF_COMPRESSED) &&
		    pread(fd, &compression, sizeof(compression), header.sh_offset) ==
			    sizeof(compression))
			sizes.expanded += capped(compression.ch_size);
	}
	return sizes;
}

Elf *elf_reader_open_sections(int fd, const char *prefix, size_t *cost)
{
	Elf *elf = elf_reader_open(fd);
	struct section_sizes sizes;

	if (!elf)
		return NULL;
	sizes = measure(elf, fd, prefix);
	if (!sizes.stored || sizes.expanded > EXPANSION_LIMIT) {
		elf_end(elf);
		return NULL;
	}
	*cost += sizes.expanded + (sizes.stored < READ_LIMIT ? sizes.stored : READ_LIMIT);
	if (sizes.stored <= READ_LIMIT)
		return elf;
	elf_end(elf);
	return begin(fd, ELF_C_READ_MMAP);
}

static bool notes_are_small(Elf *elf)
{
	Elf_Scn *section = NULL;
	GElf_Phdr segment;
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE &&
		    header.sh_size > NOTE_LIMIT * 16)
			return false;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE && segment.p_filesz > NOTE_LIMIT)
			return false;
	return true;
}

void elf_reader_build_id(Elf *elf, struct build_id *id)
{
	const void *bytes = NULL;
	ssize_t size = elf && notes_are_small(elf) ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;

	*id = (struct build_id){ 0 };
	if (size <= 0 || size > BUILD_ID_LIMIT)
		return;
	id->size = size;
	memcpy(id->bytes, bytes, size);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static void supply_zeros(int number, siginfo_t *info, void *context)
{
	size_t page_size = getauxval(AT_PAGESZ);
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;

	(void)context;
	if (info->si_code != BUS_ADRERR ||
	    mmap(page, page_size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
		    MAP_FAILED)
		signal(number, SIG_DFL);
}

void truncation_guard_begin(struct sigaction *saved)
{
	struct sigaction guard = { .sa_sigaction = supply_zeros, .sa_flags = SA_SIGINFO };

	sigaction(SIGBUS, &guard, saved);
}

void truncation_guard_end(const struct sigaction *saved)
{
	sigaction(SIGBUS, saved, NULL);
}

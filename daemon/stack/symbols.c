#include "stack/symbols.h"

#include "stack/debug_file.h"
#include "stack/demangle.h"
#include "stack/source_lines.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>

struct symbol {
	uint64_t address;
	struct source_places source;
	UT_hash_handle hh;
};

struct dwarf_file {
	Elf *elf;
	Dwarf *dwarf;
};

struct debug_tables {
	int separate_fd;
	int shared_fd;
	Elf *names; /* has the best symbol table */
	struct dwarf_file main;
	struct dwarf_file shared;
};

static bool dwarf_file_open(struct dwarf_file *file, int fd, size_t *cost)
{
	file->elf = fd < 0 ? NULL : elf_reader_open_sections(fd, ".debug_", cost);
	file->dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
	return file->dwarf;
}

static void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	*file = (struct dwarf_file){ 0 };
}

/* Left to itself, libdw would open whatever path the file names. */
static bool link_shared_file(struct module *module, size_t *cost)
{
	struct debug_tables *tables = module->debug;
	struct build_id id = { 0 };
	const void *bytes;
	const char *path;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(tables->main.dwarf, &path, &bytes);

	if (size == 0)
		return true;
	if (size < 0 || size > BUILD_ID_LIMIT)
		return false;
	id.size = size;
	memcpy(id.bytes, bytes, size);
	tables->shared_fd = debug_file_open_shared(module, path, &id);
	if (!dwarf_file_open(&tables->shared, tables->shared_fd, cost) ||
	    dwelf_dwarf_gnu_debugaltlink(tables->shared.dwarf, &path, &bytes) != 0)
		return false;
	dwarf_setalt(tables->main.dwarf, tables->shared.dwarf);
	return true;
}

/*
 * These are at the bottom of most stacks, and nobody's fault lies in them. Their lines would take
 * longer to read than a whole report may, so they get function names only.
 */
static bool is_runtime(const struct module *module)
{
	static const char *const prefixes[] = { "libc.so.", "ld-linux", "python3", "libpython3" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(module->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static size_t open_tables(struct module *module)
{
	struct debug_tables *tables = must_calloc(1, sizeof(*tables));
	size_t cost = 0;

	module->debug = tables;
	tables->separate_fd = tables->shared_fd = -1;
	if (is_runtime(module) || !dwarf_file_open(&tables->main, module->fd, &cost)) {
		dwarf_file_close(&tables->main);
		tables->separate_fd = debug_file_open(module);
		if (!is_runtime(module))
			dwarf_file_open(&tables->main, tables->separate_fd, &cost);
	}
	if (tables->main.dwarf && !link_shared_file(module, &cost))
		dwarf_file_close(&tables->main);
	tables->names = elf_reader_open_sections(module->fd, ".symtab", &cost);
	if (!tables->names && tables->separate_fd >= 0)
		tables->names = elf_reader_open_sections(tables->separate_fd, ".symtab", &cost);
	if (!tables->names)
		tables->names = elf_reader_open_sections(module->fd, ".dynsym", &cost);
	/* About as much again goes to strings, and to what libdw builds. */
	return 2 * cost;
}

/* Of several names for one function, the public one is the shortest. */
static const char *better_name(const char *best, const char *name)
{
	if (!name || !*name)
		return best;
	return !best || strlen(name) < strlen(best) ? name : best;
}

/* Only a symbol that covers the address counts: in a stripped file the nearest one is a lie. */
static const char *covering_symbol(Elf *elf, uint64_t address)
{
	const char *best = NULL;
	Elf_Scn *section = NULL;

	while (elf && (section = elf_nextscn(elf, section))) {
		GElf_Shdr header;
		Elf_Data *data;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
			if (address - symbol.st_value < symbol.st_size &&
			    GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
			    symbol.st_shndx != SHN_UNDEF)
				best = better_name(best,
						   elf_strptr(elf, header.sh_link, symbol.st_name));
	}
	return best;
}

static size_t read_places(struct module *module, uint64_t address, struct source_place *places)
{
	size_t cost = module->debug ? 0 : open_tables(module);
	const char *name = covering_symbol(module->debug->names, address);
	size_t count = 1;
	char **outer;

	if (module->debug->main.dwarf)
		count = source_lines_lookup(module->debug->main.dwarf, address, places, &cost);
	outer = &places[count - 1].function;
	/* DWARF has only the bare name of a C++ function with internal linkage. */
	if (name && (!*outer || (strncmp(name, "_Z", 2) == 0 && !strchr(*outer, '(')))) {
		free(*outer);
		*outer = demangle(name);
	}
	module_used(module, cost);
	return count;
}

const struct source_places *symbols_lookup(struct module *module, uint64_t address)
{
	struct source_place places[INLINE_LIMIT] = { 0 };
	struct sigaction saved;
	struct symbol *symbol;
	size_t count = 1;

	HASH_FIND(hh, module->symbols, &address, sizeof(address), symbol);
	if (symbol)
		return &symbol->source;
	if (module_readable(module)) {
		truncation_guard_begin(&saved);
		count = read_places(module, address, places);
		truncation_guard_end(&saved);
	}
	symbol = must_calloc(1, sizeof(*symbol));
	symbol->address = address;
	symbol->source.count = count;
	symbol->source.places = must_calloc(count, sizeof(*places));
	memcpy(symbol->source.places, places, count * sizeof(*places));
	HASH_ADD(hh, module->symbols, address, sizeof(address), symbol);
	return &symbol->source;
}

void symbols_close_tables(struct module *module)
{
	struct debug_tables *tables = module->debug;

	if (!tables)
		return;
	dwarf_file_close(&tables->main);
	dwarf_file_close(&tables->shared);
	elf_end(tables->names);
	if (tables->separate_fd >= 0)
		close(tables->separate_fd);
	if (tables->shared_fd >= 0)
		close(tables->shared_fd);
	free(tables);
	module->debug = NULL;
}

void symbols_forget(struct module *module)
{
	struct symbol *symbol = module->symbols, *next;

	HASH_CLEAR(hh, module->symbols);
	for (; symbol; symbol = next) {
		next = symbol->hh.next;
		for (size_t i = 0; i < symbol->source.count; i++) {
			free(symbol->source.places[i].function);
			free(symbol->source.places[i].file);
		}
		free(symbol->source.places);
		free(symbol);
	}
}

#include "attach/elf/internal.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000

/* A GNU hash table does not state the count: the chain that starts last ends at the last symbol. */
static size_t count_by_gnu_hash(struct elf_file *file)
{
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} header;
	uint64_t address = file->dynamic.gnu_hash;
	uint32_t last = 0, word;

	if (!image_copy(file, address, &header, sizeof(header)) || header.buckets > ELF_MAX_SYMBOLS)
		return 0;
	address += sizeof(header) + (uint64_t)header.bloom_words * sizeof(uint64_t);
	for (uint32_t i = 0; i < header.buckets; i++, address += sizeof(word)) {
		if (!image_copy(file, address, &word, sizeof(word)))
			return 0;
		last = word > last ? word : last;
	}
	if (last < header.first_symbol)
		return header.first_symbol;
	for (; last < ELF_MAX_SYMBOLS; last++) {
		if (!image_copy(file, address + (last - header.first_symbol) * sizeof(word), &word,
				sizeof(word)))
			return 0;
		if (word & 1)
			return last + 1;
	}
	return 0;
}

static size_t count_by_hash(struct elf_file *file)
{
	uint32_t header[2];

	return image_copy(file, file->dynamic.hash, header, sizeof(header)) ? header[1] : 0;
}

static void read_symbols(struct elf_file *file)
{
	const struct dynamic *dynamic = &file->dynamic;
	size_t count = 0;

	file->symbols_read = true;
	if (dynamic->hash)
		count = count_by_hash(file);
	else if (dynamic->gnu_hash)
		count = count_by_gnu_hash(file);
	if (count > ELF_MAX_SYMBOLS || dynamic->strings_size > ELF_MAX_STRINGS)
		return;
	file->symbols = image_table(file, dynamic->symbols, count * sizeof(Elf64_Sym), ELF_T_SYM);
	file->versions =
		image_table(file, dynamic->versions, count * sizeof(Elf64_Half), ELF_T_HALF);
	file->strings = image_table(file, dynamic->strings, dynamic->strings_size, ELF_T_BYTE);
	if (file->symbols && file->strings && !file->strings[dynamic->strings_size - 1])
		file->symbol_count = count;
}

const Elf64_Sym *symbols_at(struct elf_file *file, size_t index)
{
	if (!file->symbols_read)
		read_symbols(file);
	return index && index < file->symbol_count ? &file->symbols[index] : NULL;
}

const char *symbols_name(const struct elf_file *file, const Elf64_Sym *symbol)
{
	return symbol->st_name < file->dynamic.strings_size ? file->strings + symbol->st_name : "";
}

static bool is_exported(const Elf64_Sym *symbol, unsigned type)
{
	return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == type &&
	       ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
}

uint64_t elf_file_symbol(struct elf_file *file, const char *name)
{
	const Elf64_Sym *symbol;

	for (size_t i = 1; (symbol = symbols_at(file, i)); i++)
		if ((is_exported(symbol, STT_FUNC) || is_exported(symbol, STT_OBJECT)) &&
		    !(file->versions && (file->versions[i] & VERSION_HIDDEN)) &&
		    strcmp(symbols_name(file, symbol), name) == 0)
			return symbol->st_value;
	return 0;
}

void elf_file_each_export(struct elf_file *file,
			  void (*visit)(void *context, const char *name, uint64_t address),
			  void *context)
{
	const Elf64_Sym *symbol;

	for (size_t i = 1; (symbol = symbols_at(file, i)); i++)
		if (is_exported(symbol, STT_FUNC) && image_is_code(file, symbol->st_value))
			visit(context, symbols_name(file, symbol), symbol->st_value);
}

bool symbols_bounds(struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end)
{
	const Elf64_Sym *symbol;

	for (size_t i = 1; (symbol = symbols_at(file, i)); i++) {
		if (!is_exported(symbol, STT_FUNC) || address < symbol->st_value ||
		    address - symbol->st_value >= symbol->st_size)
			continue;
		*start = symbol->st_value;
		*end = symbol->st_value + symbol->st_size;
		return true;
	}
	return false;
}

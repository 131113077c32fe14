#include "stack/python_layout.h"

#include "stack/module.h"

#include <unistd.h>

#define DEBUG_COOKIE        "xdebugpy"
#define DEBUG_WORDS         128
#define DEBUG_FREE_THREADED 2
#define RELEASE_CANDIDATE   0xc

/* No version exports these two offsets. */
#define FIRST_LINE_TO_VERSION 24
#define ASCII_TO_OTHER_DATA   16

static const struct python_layout python_3_11 = {
	.runtime_interpreters = 40,
	.interpreter_threads = 16,
	.thread_next = 8,
	.thread_id = 152,
	.thread_native_id = 160,
	.thread_frame = 56,
	.has_cframe = true,
	.cframe_frame = 8,
	.cframe_previous = 16,
	.frame_previous = 48,
	.frame_code = 32,
	.frame_instruction = 56,
	.frame_owner = 69,
	.frame_is_entry = 68,
	.code_file = 112,
	.code_function = 128,
	.code_line_table = 136,
	.code_first_line = 72,
	.code_bytecode = 184,
	.bytes_size = 16,
	.bytes_data = 32,
	.string_length = 16,
	.string_state = 32,
	.string_kind_shift = 2,
	.string_ascii_data = 48,
	.string_other_data = 72,
};

static const struct python_layout python_3_12 = {
	.runtime_interpreters = 40,
	.interpreter_threads = 72,
	.thread_next = 8,
	.thread_id = 136,
	.thread_native_id = 144,
	.thread_frame = 56,
	.has_cframe = true,
	.frame_previous = 8,
	.frame_instruction = 56,
	.frame_owner = 70,
	.code_file = 112,
	.code_function = 128,
	.code_line_table = 136,
	.code_first_line = 68,
	.code_version = 92,
	.code_bytecode = 192,
	.bytes_size = 16,
	.bytes_data = 32,
	.string_length = 16,
	.string_state = 32,
	.string_kind_shift = 2,
	.string_ascii_data = 40,
	.string_other_data = 56,
};

/*
 * From 3.13, _PyRuntime begins with _Py_DebugOffsets, which has each offset for that very build.
 * Its own layout is fixed for a minor version. These are its offsets in 3.13, 3.14 and 3.15.
 */
#define FIRST_DEBUG_MINOR 13
#define LAST_DEBUG_MINOR  15
#define AT(field)         offsetof(struct python_layout, field)

static const struct {
	size_t field;
	uint16_t places[LAST_DEBUG_MINOR - FIRST_DEBUG_MINOR + 1];
} debug_offsets[] = {
	{ AT(runtime_interpreters), { 40, 40, 40 } }, { AT(interpreter_next), { 64, 64, 64 } },
	{ AT(interpreter_threads), { 72, 72, 72 } },  { AT(thread_next), { 168, 192, 192 } },
	{ AT(thread_frame), { 184, 208, 208 } },      { AT(thread_id), { 192, 216, 240 } },
	{ AT(thread_native_id), { 200, 224, 248 } },  { AT(frame_previous), { 232, 256, 320 } },
	{ AT(frame_code), { 240, 264, 328 } },        { AT(frame_instruction), { 248, 272, 336 } },
	{ AT(frame_owner), { 264, 288, 352 } },       { AT(frame_copy), { 0, 304, 368 } },
	{ AT(code_file), { 280, 320, 384 } },         { AT(code_function), { 296, 336, 400 } },
	{ AT(code_line_table), { 304, 344, 408 } },   { AT(code_first_line), { 312, 352, 416 } },
	{ AT(code_bytecode), { 344, 384, 448 } },     { AT(code_copies), { 0, 392, 456 } },
	{ AT(bytes_size), { 520, 600, 696 } },        { AT(bytes_data), { 528, 608, 704 } },
	{ AT(string_state), { 544, 624, 720 } },      { AT(string_length), { 552, 632, 728 } },
	{ AT(string_ascii_data), { 560, 640, 736 } },
};

struct exports {
	uint64_t runtime;
	uint64_t version;
};

static struct exports find_exports(Elf *elf)
{
	struct exports exports = { 0 };
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(elf, section))) {
		GElf_Shdr header;
		Elf_Data *data;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
			const char *name = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT
						   ? elf_strptr(elf, header.sh_link, symbol.st_name)
						   : NULL;

			if (name && strcmp(name, "_PyRuntime") == 0)
				exports.runtime = symbol.st_value;
			if (name && strcmp(name, "Py_Version") == 0)
				exports.version = symbol.st_value;
		}
	}
	return exports;
}

/* Both are constants, so the file has them, and the process need not be running yet. */
static bool read_data(Elf *elf, int fd, uint64_t address, void *bytes, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return pread(fd, bytes, size,
				     segment.p_offset + address - segment.p_vaddr) == (ssize_t)size;
	return false;
}

static bool from_debug_offsets(const uint64_t *words, unsigned minor, struct python_layout *layout)
{
	if (memcmp(words, DEBUG_COOKIE, sizeof(*words)) != 0)
		return false;
	*layout = (struct python_layout){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(debug_offsets); i++) {
		size_t place = debug_offsets[i].places[minor - FIRST_DEBUG_MINOR];
		uint64_t value = place ? words[place / sizeof(*words)] : 0;

		if (value > UINT16_MAX)
			return false;
		*(uint16_t *)((char *)layout + debug_offsets[i].field) = value;
	}
	layout->code_version = layout->code_first_line + FIRST_LINE_TO_VERSION;
	layout->string_other_data = layout->string_ascii_data + ASCII_TO_OTHER_DATA;
	/* The two bits before the kind became a whole byte, so that they can be set atomically. */
	layout->string_kind_shift = words[DEBUG_FREE_THREADED] && minor >= 14 ? 8 : 2;
	return true;
}

static bool read_layout(Elf *elf, int fd, struct python_process *process)
{
	struct exports exports = find_exports(elf);
	uint64_t version, words[DEBUG_WORDS];
	unsigned minor;

	if (!exports.runtime || !exports.version ||
	    !read_data(elf, fd, exports.version, &version, sizeof(version)) || version >> 24 != 3 ||
	    (version >> 4 & 15) < RELEASE_CANDIDATE)
		return false;
	process->runtime = exports.runtime;
	minor = version >> 16 & 255;
	if (minor == 11 || minor == 12) {
		process->layout = minor == 11 ? python_3_11 : python_3_12;
		return true;
	}
	return minor >= FIRST_DEBUG_MINOR && minor <= LAST_DEBUG_MINOR &&
	       read_data(elf, fd, exports.runtime, words, sizeof(words)) &&
	       from_debug_offsets(words, minor, &process->layout);
}

bool python_layout_read(const struct module *module, struct python_process *process)
{
	struct sigaction saved;
	size_t cost = 0;
	bool known;
	Elf *elf;

	/* The interpreter is in libpython, or in a program of any name. */
	if (module->fd < 0 || (strstr(module->name, ".so") && !strstr(module->name, "python3")))
		return false;
	truncation_guard_begin(&saved);
	elf = elf_reader_open_sections(module->fd, ".dyn", &cost);
	known = elf && read_layout(elf, module->fd, process);
	elf_end(elf);
	truncation_guard_end(&saved);
	return known;
}

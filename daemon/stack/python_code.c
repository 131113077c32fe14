#include "stack/python_code.h"

#include <stdlib.h>
#include <string.h>

/*
 * A line table is a series of entries. The first byte of each, and only that one, has its top bit
 * set; four bits then give the entry's form, and three the number of code units less one.
 */
#define ENTRY_START     0x80
#define FORM_ONE_LINE   10 /* to 12: the line advances by 0 to 2 */
#define FORM_NO_COLUMNS 13 /* this and the next begin with a signed change of line */
#define FORM_LONG       14
#define FORM_NO_LINE    15
#define VARINT_MORE     0x40
#define VARINT_BITS     6

/* Python keeps the bytes of a file name that are not UTF-8 as the characters U+DC80 to U+DCFF. */
static char *put_character(char *out, uint32_t character)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	if (character >= 0xdc80 && character <= 0xdcff)
		more = 0;
	*out++ = (char)(leads[more] | character >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
	return out;
}

static char *to_utf8(const struct block *text, uint32_t width)
{
	char *name, *out;

	if (!text->size || (width != 1 && width != 2 && width != 4))
		return NULL;
	name = out = must_calloc(2 * text->size + 1, 1);
	for (size_t at = 0; at + width <= text->size; at += width) {
		uint32_t character = 0;

		memcpy(&character, text->bytes + at, width);
		out = put_character(out, character);
	}
	return name;
}

struct python_code *python_code_new(const struct python_code_record *record,
				    const struct block *texts)
{
	const struct block *table = &texts[PYTHON_LINE_TABLE];
	struct python_code *code = must_calloc(1, sizeof(*code));

	code->references = 1;
	code->first_line = record->first_line;
	code->file = to_utf8(&texts[PYTHON_FILE], record->texts[PYTHON_FILE].width);
	code->function = to_utf8(&texts[PYTHON_FUNCTION], record->texts[PYTHON_FUNCTION].width);
	code->line_table = must_calloc(table->size, 1);
	code->line_table_size = table->size;
	if (table->size)
		memcpy(code->line_table, table->bytes, table->size);
	return code;
}

struct python_code *python_code_hold(struct python_code *code)
{
	code->references++;
	return code;
}

void python_code_drop(struct python_code *code)
{
	if (!code || --code->references)
		return;
	free(code->file);
	free(code->function);
	free(code->line_table);
	free(code);
}

static int64_t signed_varint(const uint8_t *byte, const uint8_t *end)
{
	int64_t value = 0;

	for (unsigned shift = 0; byte < end && shift < 32; shift += VARINT_BITS, byte++) {
		value |= (int64_t)(*byte & (VARINT_MORE - 1)) << shift;
		if (!(*byte & VARINT_MORE))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

uint32_t python_code_line(const struct python_code *code, int32_t instruction)
{
	int64_t line = code->first_line, covered = 0;

	if (instruction < 0)
		return code->first_line;
	for (size_t i = 0; i < code->line_table_size; i++) {
		const uint8_t *entry = &code->line_table[i];
		unsigned form = (*entry >> 3) & 15;

		if (!(*entry & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += signed_varint(entry + 1, code->line_table + code->line_table_size);
		else if (form >= FORM_ONE_LINE && form != FORM_NO_LINE)
			line += form - FORM_ONE_LINE;
		covered += (*entry & 7) + 1;
		if (instruction < covered)
			return form == FORM_NO_LINE || line < 0 ? 0 : (uint32_t)line;
	}
	return 0;
}

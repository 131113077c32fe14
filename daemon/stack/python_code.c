#include "stack/python_code.h"

#include <stdlib.h>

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

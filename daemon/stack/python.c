#include "stack/python.h"

#include "stack/python_code.h"

#include <uthash.h>

#define CODE_BYTES_LIMIT (4 << 20)
#define CODE_OVERHEAD    256

struct known_code {
	uint64_t id;
	struct python_code *code;
	UT_hash_handle hh;
};

void python_forget_codes(struct python *python)
{
	struct known_code *known = python->codes, *next;

	HASH_CLEAR(hh, python->codes);
	for (; known; known = next) {
		next = known->hh.next;
		python_code_drop(known->code);
		free(known);
	}
	python->code_bytes = 0;
}

static struct python_code *find_code(const struct python *python, uint64_t id)
{
	struct known_code *known;

	HASH_FIND(hh, python->codes, &id, sizeof(id), known);
	return known ? known->code : NULL;
}

bool python_add_code(struct python *python, const struct python_code_record *record,
		     const struct block *texts)
{
	bool has_room = python->code_bytes < CODE_BYTES_LIMIT;
	struct known_code *known;

	if (find_code(python, record->id))
		return true;
	if (!has_room)
		python_forget_codes(python);
	known = must_calloc(1, sizeof(*known));
	known->id = record->id;
	known->code = python_code_new(record, texts);
	HASH_ADD(hh, python->codes, id, sizeof(known->id), known);
	python->code_bytes += CODE_OVERHEAD;
	for (size_t i = 0; i < PYTHON_TEXT_COUNT; i++)
		python->code_bytes += texts[i].size;
	return has_room;
}

static void add_site(struct site_list *list, struct site site)
{
	if (list->count < STACK_MAX_FRAMES)
		list->sites[list->count++] = site;
	else
		list->truncated = true;
}

static size_t add_native(struct site_list *list, const struct native_stack *native, size_t from,
			 size_t to)
{
	for (; from < to; from++)
		add_site(list,
			 (struct site){
				 .address = native->frames[from].pc,
				 .kind = native->frames[from].exact ? SITE_EXACT : SITE_RETURN,
			 });
	return from;
}

/* The native frame that holds the address which ends this group, or the count if none does. */
static size_t place_of_group(const struct python_entry *entry, const struct python_entry *end,
			     const struct native_stack *native)
{
	while (entry < end && !entry->is_end)
		entry++;
	for (size_t i = 0; entry < end && i + 1 < native->count; i++)
		if (native->frames[i].sp <= entry->stack_address &&
		    entry->stack_address < native->frames[i + 1].sp)
			return i;
	return native->count;
}

/* From 3.13 the interpreter puts a frame of its own under a constructor, and hides it. */
static bool is_hidden(const struct python_code *code)
{
	return code->file && strcmp(code->file, "__init__") == 0;
}

bool python_merge(const struct python *python, const struct python_frames *frames,
		  const struct native_stack *native, struct site_list *list)
{
	size_t count = frames && frames->count <= PYTHON_MAX_ENTRIES ? frames->count : 0;
	bool all_known = true;
	size_t taken;

	list->count = 0;
	list->truncated = native->truncated || (frames && frames->truncated);
	taken = add_native(list, native, 0, 1);
	for (size_t i = 0; i < count; i++) {
		const struct python_entry *entry = &frames->entries[i];
		struct python_code *code;

		if (entry->is_end)
			continue;
		if (i == 0 || entry[-1].is_end)
			taken = add_native(list, native, taken,
					   place_of_group(entry, frames->entries + count, native));
		code = find_code(python, entry->code);
		all_known &= code || frames->epoch != python->process.epoch;
		list->truncated |= !code;
		if (code && !is_hidden(code))
			add_site(list, (struct site){
					       .code = code,
					       .kind = SITE_PYTHON,
					       .line = python_code_line(code, entry->instruction),
				       });
	}
	add_native(list, native, taken, native->count);
	return all_known;
}

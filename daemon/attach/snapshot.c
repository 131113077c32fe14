#include "attach/snapshot.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

void snapshot_add_memory(struct snapshot *snapshot, const struct memory_record *record)
{
	uint8_t *bytes = memcpy(must_realloc(NULL, record->size, 1), record->bytes, record->size);

	snapshot->pieces = array_grow(snapshot->pieces, snapshot->piece_count,
				      &snapshot->piece_capacity, sizeof(*snapshot->pieces));
	snapshot->pieces[snapshot->piece_count++] =
		(struct memory_piece){ record->address, record->size, bytes };
}

void snapshot_add_registers(struct snapshot *snapshot, const struct registers_record *record)
{
	/* The registers come first, so whatever is here belongs to a record that was lost. */
	snapshot_clear(snapshot);
	snapshot->registers = must_calloc(1, sizeof(*snapshot->registers));
	*snapshot->registers = record->registers;
}

void snapshot_clear(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->piece_count; i++)
		free((void *)snapshot->pieces[i].bytes);
	free(snapshot->pieces);
	free(snapshot->registers);
	free(snapshot->python);
	*snapshot = (struct snapshot){ 0 };
}

static const struct memory_piece *latest_piece_at(const struct snapshot *snapshot, uint64_t address)
{
	for (size_t i = snapshot->piece_count; i-- > 0;)
		if (address - snapshot->pieces[i].address < snapshot->pieces[i].size)
			return &snapshot->pieces[i];
	return NULL;
}

struct block snapshot_block(const struct snapshot *snapshot, uint64_t address, uint64_t size)
{
	uint8_t *bytes = must_realloc(NULL, size, 1);
	const struct memory_piece *piece;
	uint32_t filled = 0;

	while (filled < size && (piece = latest_piece_at(snapshot, address + filled))) {
		uint64_t skipped = address + filled - piece->address;
		uint64_t length = piece->size - skipped;

		length = length < size - filled ? length : size - filled;
		memcpy(bytes + filled, piece->bytes + skipped, length);
		filled += length;
	}
	return (struct block){ bytes, filled };
}

struct stack *snapshot_unwind(const struct snapshot *snapshot, struct space *space,
			      uint64_t return_address, uint64_t frame)
{
	struct stack_sample sample = {
		.pc = snapshot->registers->pc,
		.return_address = return_address,
		.frame = frame,
		.pieces = snapshot->pieces,
		.piece_count = snapshot->piece_count,
		.python = snapshot->python,
	};

	memcpy(sample.registers, snapshot->registers->general,
	       sizeof(snapshot->registers->general));
	return space_unwind(space, &sample);
}

void snapshot_add_python(struct snapshot *snapshot, struct space *space,
			 const struct python_header *record)
{
	const struct python_code_record *code = (const void *)record;
	struct block texts[PYTHON_TEXT_COUNT];

	if (record->kind == PYTHON_FRAMES) {
		snapshot->python = must_realloc(snapshot->python, 1, sizeof(*snapshot->python));
		memcpy(snapshot->python, record, sizeof(*snapshot->python));
		return;
	}
	for (size_t i = 0; i < PYTHON_TEXT_COUNT; i++)
		texts[i] = snapshot_block(snapshot, code->texts[i].address, code->texts[i].size);
	space_add_python_code(space, code, texts);
	for (size_t i = 0; i < PYTHON_TEXT_COUNT; i++)
		free((void *)texts[i].bytes);
}

static void publish_python(void *map, int32_t pid, const struct python_process *process)
{
	if (process)
		bpf_map_update_elem(*(int *)map, &pid, process, BPF_ANY);
	else
		bpf_map_delete_elem(*(int *)map, &pid);
}

struct python_sink snapshot_python_sink(int *map)
{
	return (struct python_sink){ publish_python, map };
}

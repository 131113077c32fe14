/* Reads the input as a library, and plans every function that the tracer could find in it. */
#include "attach/elf/elf_file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_PLANS 48

struct reading {
	struct elf_file *file;
	struct planner *planner;
	int plans;
};

/* Whatever the file says, a probe may only go on bytes that it has. */
static void check_probe(void *context, uint64_t address)
{
	const struct reading *reading = context;
	uint64_t offset;

	if (!elf_file_offset(reading->file, address, &offset))
		abort();
}

static void plan_export(void *context, const char *name, uint64_t address)
{
	struct reading *reading = context;
	struct plan plan;

	if (reading->plans++ >= MAX_PLANS)
		return;
	planner_plan(reading->planner, address, name[0] & 1 ? 0xff : PLAN_OUTPUT(1), true, &plan);
	if (!plan.exits_complete && !plan.shortfall)
		abort();
	for (size_t i = 0; i < plan.entry_count; i++)
		check_probe(reading, plan.entries[i].address);
	for (size_t i = 0; i < plan.exit_count; i++)
		check_probe(reading, plan.exits[i].address);
}

static void plan_table(void *context, const struct ops_table *table)
{
	for (size_t i = 0; i < table->size / sizeof(uint64_t) - 1; i++)
		plan_export(context, "", table->slots[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("library", 0);
	struct reading reading = { 0 };

	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
	reading.file = elf_file_open(fd);
	if (reading.file) {
		reading.planner = planner_new(elf_file_code(reading.file));
		elf_file_soname(reading.file);
		elf_file_build_id(reading.file);
		elf_file_each_ops_table(reading.file, plan_table, &reading);
		elf_file_each_export(reading.file, plan_export, &reading);
		elf_file_each_loader_gate(reading.file, check_probe, &reading);
		planner_free(reading.planner);
	}
	elf_file_close(reading.file);
	close(fd);
	return 0;
}

/*
 * The floor that the tracer is measured against. `empty_probe LIBRARY PID SYMBOL...` keeps a probe
 * that does nothing at each function's best place, until its input ends. With only LIBRARY, it
 * lists the exports that the tracer watches.
 */
#include "api/api.h"
#include "attach/elf/elf_file.h"
#include "attach/kernel.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

struct listing {
	struct api *api;
	struct elf_file *file;
};

static bool exports(const void *file, const char *symbol)
{
	return elf_file_symbol((struct elf_file *)file, symbol) != 0;
}

static void print_if_watched(void *context, const char *name, uint64_t address)
{
	struct listing *listing = context;

	(void)address;
	if (api_find_export(listing->api, LIBRARY_CUDA, name, exports, listing->file))
		puts(name);
}

static bool place(struct elf_file *file, const char *symbol, struct uprobe_batch batch)
{
	struct planner *planner = planner_new(elf_file_code(file));
	struct plan plan;
	uint64_t offset;

	planner_plan(planner, elf_file_symbol(file, symbol), 0, false, &plan);
	planner_free(planner);
	batch.offsets = &offset;
	return plan.entry_count == 1 && elf_file_offset(file, plan.entries[0].address, &offset) &&
	       kernel_link_multi(kernel_load_empty_program(ATTACH_UPROBE_MULTI), &batch) >= 0;
}

int main(int argc, char **argv)
{
	struct listing listing = { .file = argc > 1 ? elf_file_open(open(argv[1], O_RDONLY))
						    : NULL };

	if (!listing.file)
		return 1;
	if (argc == 2) {
		listing.api = api_load();
		elf_file_each_export(listing.file, print_if_watched, &listing);
		return 0;
	}
	for (int i = 3; i < argc; i++)
		if (!place(listing.file, argv[i],
			   (struct uprobe_batch){ .path = argv[1],
						  .count = 1,
						  .pid = (int32_t)strtol(argv[2], NULL, 10) }))
			return 1;
	fputs("tracing\n", stderr);
	while (getchar() != EOF)
		continue;
	return 0;
}

/* Any bytes as a perf map, and as the names and line table of a Python code object. */
#include "input_fd.h"

#include "stack/perf_map.h"
#include "stack/python_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perf_map_query queries[] = { { 0x1000, NULL }, { UINT64_MAX, NULL } };
	struct python_code_record record = { .first_line = 1 };
	struct block texts[PYTHON_TEXT_COUNT];
	struct python_code *code;
	int fd = input_fd(data, size);

	perf_map_lookup(fd, queries, ARRAY_SIZE(queries));
	for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
		free(queries[i].name);
	close(fd);
	for (size_t i = 0; i < PYTHON_TEXT_COUNT; i++) {
		texts[i] = (struct block){ data, size };
		record.texts[i].width = i < size ? data[i] & 7 : 0;
	}
	code = python_code_new(&record, texts);
	python_code_line(code, (int32_t)size);
	python_code_line(code, INT32_MAX);
	python_code_drop(code);
	return 0;
}

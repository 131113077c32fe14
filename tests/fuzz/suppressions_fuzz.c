/* Any bytes as a --suppressions file, matched against one finding. */
#include "input_fd.h"

#include "report/suppress.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct frame frames[] = {
		{ .module = "solver", .function = "teardown", .file = "src/solver.c", .line = 88 },
		{ .address = 1 },
	};
	struct finding finding = {
		.kind = KIND_DOUBLE_UNMAP,
		.fn = "gdr_unmap",
		.stack = stack_from_frames(frames, ARRAY_SIZE(frames), false),
	};
	struct suppressions *rules;
	int fd = input_fd(data, size);

	if (suppressions_read(fd, "input", &rules) == 0) {
		suppressions_match(rules, &finding);
		suppressions_free(rules);
	}
	stack_drop(finding.stack);
	close(fd);
	return 0;
}

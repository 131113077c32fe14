#include "event/finding.h"

#include <string.h>

static const char *const kind_names[KIND_COUNT] = {
	[KIND_TOGGLE_AFTER_RESTORE] = "toggle-after-restore",
	[KIND_STALE_AFTER_RESTORE] = "stale-after-restore",
	[KIND_CHECKPOINT_BLOCKER] = "checkpoint-blocker",
	[KIND_DOUBLE_UNMAP] = "double-unmap",
	[KIND_USE_AFTER_UNPIN] = "use-after-unpin",
	[KIND_DOUBLE_RELEASE] = "double-release",
	[KIND_USE_AFTER_RELEASE] = "use-after-release",
	[KIND_WRONG_RELEASE] = "wrong-release",
	[KIND_FOREIGN_HANDLE] = "foreign-handle",
	[KIND_RELEASE_IN_USE] = "release-in-use",
	[KIND_UNEXPORTABLE_MEMORY] = "unexportable-memory",
	[KIND_LIBRARY_MISMATCH] = "library-mismatch",
	[KIND_LEAK] = "leak",
	[KIND_CRASH] = "crash",
};

const char *finding_kind_name(enum finding_kind kind)
{
	return kind_names[kind];
}

int finding_kind_named(const char *name)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (strcmp(name, kind_names[kind]) == 0)
			return kind;
	return -1;
}

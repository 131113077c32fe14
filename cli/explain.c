/* gpuhandle-trace explain: what a kind of finding means, and how to fix it. */
#include "cli/cli.h"

#include <stdio.h>

static const struct explanation {
	const char *summary;
	const char *meaning;
	const char *fix;
} explanations[KIND_COUNT] = {
	[KIND_TOGGLE_AFTER_RESTORE] = {
		"a toggle, restore or unlock that is unsafe after a CRIU restore",
		"The process held something at its dump that a checkpoint cannot save, its peer is\n"
		"missing, CUDA is in the wrong state, or the action failed. It is a warning when\n"
		"CRIU's CUDA plugin had resumed the process already, so that the toggle suspended it.",
		"Look for the checkpoint-blocker at the dump, and release what it lists before the\n"
		"next checkpoint. Run cuda-checkpoint --get-state before a toggle. After a failed\n"
		"restore, start again from the images: a second try in the same process cannot work.",
	},
	[KIND_STALE_AFTER_RESTORE] = {
		"a handle that did not survive a dump is used",
		"IPC mappings, managed memory, gdrcopy pins and NIC registrations live outside the\n"
		"images. In a process that replays another's calls, no old handle is valid at all.",
		"Release such handles before the checkpoint, and make them again afterwards. A\n"
		"runtime that replays calls must translate each old handle to its new value.",
	},
	[KIND_CHECKPOINT_BLOCKER] = {
		"a checkpoint starts while the process holds what cannot be restored",
		"The finding lists each such handle, who made it, and which peer shares it; or it says\n"
		"that CUDA was still running at the dump. It is a warning when the driver's limits\n"
		"are not known.",
		"Release the listed handles in every rank, and check that each release succeeds.\n"
		"gpuhandle-trace handles -p PID shows them before you start a checkpoint.",
	},
	[KIND_DOUBLE_UNMAP] = {
		"an unmap of what was already unmapped",
		"gdr_unmap, cxil_unmap, cuMemUnmap, cuIpcCloseMemHandle or cuMemHostUnregister ran\n"
		"twice for one mapping. The second may destroy a mapping that is now another's.",
		"Compare the two stacks, and give the mapping one owner. Typical causes are two\n"
		"threads that share a clean-up path, and a completion that runs once for each chunk.",
	},
	[KIND_USE_AFTER_UNPIN] = {
		"a pin or registration is used after its release",
		"A gdrcopy handle, a libfabric memory region or descriptor, or a libcxi memory\n"
		"descriptor was passed after its unpin or close. A second unpin or close counts.",
		"Release it only after the last transfer that names it has been posted and has\n"
		"completed. If a cache evicted it, the cache must count its users.",
	},
	[KIND_DOUBLE_RELEASE] = {
		"a second free or destroy of one handle",
		"The handle was freed or destroyed, and nothing has been given its value since.",
		"Compare the two stacks. Look for a copied object whose destructor releases the\n"
		"handle, or an error path that cleans up and then falls into the normal clean-up.",
	},
	[KIND_USE_AFTER_RELEASE] = {
		"a handle is used after it, or its owner, exporter or memory, has gone",
		"The history names the call that ended it. That may be the reset of its context, a\n"
		"free in the process that exported it, or a free of the memory under a registration.",
		"Keep it, and what it depends on, until its last use. Clean up before a context is\n"
		"reset, close imports before their exporter frees, and drop a cached registration\n"
		"when its memory is freed.",
	},
	[KIND_WRONG_RELEASE] = {
		"live memory is released by the wrong function, address or size",
		"The call usually fails, and the memory leaks. gdr_unmap with a wrong address\n"
		"succeeds, and destroys whatever is mapped there.",
		"Use the function that matches the allocation, with the address and size that the\n"
		"allocation had.",
	},
	[KIND_FOREIGN_HANDLE] = {
		"a handle that is not the caller's",
		"The reason is one of: other-process, inherited (through fork), other-owner (another\n"
		"context, gdr_t or domain), wrong-type, never-created, null. For types that the\n"
		"driver also makes unseen, never-created is only a warning.",
		"Share handles between processes through the library's export and import calls. Fork\n"
		"before the first CUDA call, or exec. For never-created and null, find who wrote the\n"
		"variable: it is uninitialised, overwritten, or in freed memory.",
	},
	[KIND_RELEASE_IN_USE] = {
		"a handle is released while something still needs it",
		"Another thread is in a call on it, another process has it open, or it has a\n"
		"dependant that must go first. An unpin before its unmap is only a warning.",
		"Wait for the other thread or process, and release in the reverse order of creation.",
	},
	[KIND_UNEXPORTABLE_MEMORY] = {
		"memory is exported or pinned by a call that does not support its kind",
		"cuIpcGetMemHandle supports only cuMemAlloc memory, and gdrcopy cannot pin managed\n"
		"memory. It is a warning, since libraries also try such a call and then fall back.",
		"Turn the allocator's pool off, or export through the pool's or the virtual memory\n"
		"calls. If the pool is off already, the allocator ignored the setting.",
	},
	[KIND_LIBRARY_MISMATCH] = {
		"two copies of one watched library are in a process",
		"Each copy has its own state, so one does not know the other's handles. A library\n"
		"that you rebuilt may also not be the one in use.",
		"Run with LD_DEBUG=libs to see who loads each. Set LD_LIBRARY_PATH or LD_PRELOAD so\n"
		"that both get the same file.",
	},
	[KIND_LEAK] = {
		"a handle was never released",
		"Reported at a normal exit, and only with --leaks. If its release failed, the finding\n"
		"cites that call.",
		"Release it, and check the result. What is made once and kept until exit is harmless,\n"
		"and can go in a --suppressions file.",
	},
	[KIND_CRASH] = {
		"the process took a fatal signal",
		"The finding has the calls in flight, each thread's last calls, the failed calls, the\n"
		"earlier findings, and what the fault address belonged to.",
		"Start with the earlier findings. If there are none, no handle misuse was seen: attach\n"
		"the whole finding to a report for the owner of the faulting module.",
	},
};

static void list_kinds(void)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		printf("%-21s %s\n", finding_kind_name(kind), explanations[kind].summary);
	printf("\nFor more about one: gpuhandle-trace explain KIND\n");
}

int command_explain(const struct cli_options *options)
{
	const char *name = options->operand_count ? options->operands[0] : NULL;
	int kind = name ? finding_kind_named(name) : -1;

	if (name && kind < 0) {
		say("\"%s\" is not a kind of finding; gpuhandle-trace explain lists them", name);
		return EXIT_TOOL_FAILURE;
	}
	if (name)
		printf("%s: %s\n\n%s\n\nHow to fix it:\n%s\n", name, explanations[kind].summary,
		       explanations[kind].meaning, explanations[kind].fix);
	else
		list_kinds();
	return fflush(stdout) == 0 ? 0 : EXIT_TOOL_FAILURE;
}

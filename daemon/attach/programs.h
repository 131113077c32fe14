/* The BPF programs and their maps, loaded for this kernel. `struct programs` owns the descriptors.
 */
#pragma once

#include "base/base.h"
#include "bpf/shared.h"

enum program_role {
	PROGRAM_CALL,
	PROGRAM_GATE,
	PROGRAM_FORK_GATE, /* only for classic links */
	PROGRAM_CRIU_GATE, /* only for the kernel's best kind of link */
};

struct programs {
	struct shared *shared;
	bool multi_links;

	size_t ring_bytes;
	int ring;
	int sites;
	int processes;
	int cgroups;
	int pythons;
	int group_cookies;
	int stopped_crius;
	uint32_t pid_namespace;
	struct tracer_bpf *object;
	struct tracer_bpf *classic_twin; /* the same maps, for classic links beside the others */
};

/* On failure it has told the user why. */
int programs_load(struct programs *programs, size_t ring_bytes, bool full_stacks);
void programs_unload(struct programs *programs);
/* A descriptor that stays the programs' own, or a negative errno. */
int programs_fd(struct programs *programs, enum program_role role, bool classic);
/* Keeps libbpf quiet, unless GPUHANDLE_DEBUG is set. */
void programs_set_logging(void);

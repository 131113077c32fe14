/* Reads the dynamic loader's list of libraries, to spare the processes that have no watched one. */
#pragma once

#include "bpf/state.bpf.h"

#define MAX_LOADED_LIBRARIES 4096
#define MAX_PATH             256

/* Offsets in struct r_debug and struct link_map, which debuggers rely on too. */
#define R_DEBUG_MAP   8
#define R_DEBUG_STATE 24
#define LINK_MAP_NAME 8
#define LINK_MAP_NEXT 24

struct library_walk {
	__u64 link_map;
	__u64 window; /* the last eight characters of the path */
	bool found;
	char path[MAX_PATH];
};

#define LETTERS(a, b, c, d, e, f)                                                                  \
	((__u64)(a) << 40 | (__u64)(b) << 32 | (__u64)(c) << 24 | (d) << 16 | (e) << 8 | (f))

static long match_letter(__u32 index, struct library_walk *walk)
{
	__u8 letter = walk->path[index & (MAX_PATH - 1)];
	__u64 last;

	walk->window = walk->window << 8 | letter;
	last = walk->window & ((1ULL << 48) - 1);
	walk->found = last == LETTERS('b', 'c', 'u', 'd', 'a', '.') ||
		      last == LETTERS('g', 'd', 'r', 'a', 'p', 'i') ||
		      last == LETTERS('b', 'f', 'a', 'b', 'r', 'i') ||
		      last == LETTERS('l', 'i', 'b', 'c', 'x', 'i');
	return callback_result(walk->found || !letter);
}

static long match_library(__u32 index, struct library_walk *walk)
{
	void *name = NULL;

	(void)index;
	if (!walk->link_map)
		return 1;
	bpf_probe_read_user(&name, sizeof(name), (void *)walk->link_map + LINK_MAP_NAME);
	if (bpf_probe_read_user_str(walk->path, sizeof(walk->path), name) > 0)
		bpf_loop(MAX_PATH, match_letter, walk, 0);
	bpf_probe_read_user(&walk->link_map, 8, (void *)walk->link_map + LINK_MAP_NEXT);
	return callback_result(walk->found);
}

VERIFIED_ALONE int lists_watched_library(__u64 r_debug)
{
	struct library_walk walk = {};

	bpf_probe_read_user(&walk.link_map, 8, (void *)r_debug + R_DEBUG_MAP);
	bpf_loop(MAX_LOADED_LIBRARIES, match_library, &walk, 0);
	return walk.found;
}

/* The loader calls the gate before a change as well as after it. */
static __always_inline bool loader_is_midway(__u64 r_debug)
{
	__u32 state = 0;

	bpf_probe_read_user(&state, sizeof(state), (void *)r_debug + R_DEBUG_STATE);
	return state != 0;
}

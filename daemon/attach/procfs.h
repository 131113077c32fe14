/* What /proc says of a process. All of it is untrusted, and the process may be gone at any time. */
#pragma once

#include "stack/space.h"

#define ENVIRONMENT_LIMIT (2 << 20)

/* A whole file, cut at `limit` and ended with a NUL; NULL on failure. The caller frees it. */
char *procfs_read(int32_t pid, const char *name, size_t limit, size_t *size);

/* The executable mappings. Their paths point into `text`. */
struct code_map {
	struct code_mapping *mappings;
	size_t count;
	char *text;
};

bool procfs_code_map(int32_t task, struct code_map *map);
void code_map_free(struct code_map *map);

/* Visits the numbers that name the entries of a folder, such as /proc or a process's threads. */
void procfs_each_id(const char *folder, void (*visit)(void *context, int32_t id), void *context);
/* A number from /proc/PID/status, such as "PPid" or "Uid"; -1 if it is not there. */
int64_t procfs_status_number(int32_t pid, const char *field);
/* Whether it has a hardware shadow stack, or has asked glibc for one in its next program. */
bool procfs_wants_shadow_stack(int32_t task);
/* The leader, or another thread if the leader has exited; 0 if none is left. */
int32_t procfs_live_thread(int32_t pid, int32_t except);
/* The stack pointer of a thread that is blocked or stopped; 0 for one that runs. */
uint64_t procfs_stack_pointer(int32_t tid);

/* Who a process is in its job: its rank, job, container and user. It owns its strings. */
#pragma once

#include "event/event.h"

#define IDENTITY_TEXT_SIZE 80

struct identity {
	char comm[16];
	char job[IDENTITY_TEXT_SIZE];
	char container[IDENTITY_TEXT_SIZE];
	int32_t rank; /* -1 if unknown */
	int64_t uid;  /* -1 if unknown */
	bool privileged;
};

#define UNKNOWN_IDENTITY ((struct identity){ .rank = -1, .uid = -1 })

/* Leaves it as it was if the process has gone. */
void identity_read(struct identity *identity, int32_t task);
/* These two parse /proc/PID/environ and /proc/PID/cgroup. */
void identity_from_environment(struct identity *identity, const char *variables, size_t size);
void identity_from_cgroups(struct identity *identity, const char *cgroups);
/* The result points into `identity`. */
struct process_event identity_event(const struct identity *identity, bool complete);

/* What a run of NVIDIA's cuda-checkpoint program does, by its command line. */
#pragma once

#include "event/event.h"

struct checkpoint_command {
	enum checkpoint_action action;
	const char *fn; /* static text, such as "cuda-checkpoint --toggle" */
	int32_t pid;    /* in the caller's PID namespace */
};

/*
 * `arguments` is untrusted, and as in /proc/PID/cmdline: each word ends with a NUL, and one that
 * does not was cut off. False for a query, and for a command line that the program would refuse.
 */
bool checkpoint_command_parse(const char *arguments, size_t size,
			      struct checkpoint_command *command);

/* The Python interpreter of one process: the code that the probes have sent, and its frames. */
#pragma once

#include "bpf/python.h"
#include "stack/captured.h"

struct python {
	struct python_process process; /* `runtime` is 0 if there is no interpreter */
	struct known_code *codes;
	size_t code_bytes;
};

/* Each returns false if the table had to start afresh, so that the probes need a new epoch. */
bool python_add_code(struct python *python, const struct python_code_record *record,
		     const struct block *texts);
/* Fills `list`, with each Python frame just inside the native call that runs it. */
bool python_merge(const struct python *python, const struct python_frames *frames,
		  const struct native_stack *native, struct site_list *list);
void python_forget_codes(struct python *python);

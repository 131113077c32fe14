/* Holds a plan against the truth: runs the function, and reads each probe as the tracer would. */
#pragma once

#include "machine.h"

struct verdict {
	unsigned returns; /* calls that came back, and so were checked to the end */
	unsigned results; /* of those, how many had a known result */
	const char *error;
	uint64_t seed; /* of the call with the error */
};

struct verifier;

struct verifier *verifier_new(struct machine_state *machine);
void verifier_free(struct verifier *verifier);
struct verdict verifier_check(struct verifier *verifier, uint64_t function, const struct plan *plan,
			      unsigned calls);

/* One finding as the page holds it: small enough, and safe inside a script element. */
#pragma once

#include "event/finding.h"
#include "record/buffer.h"

/* A finding that is larger loses steps and frames, and gains the flag `clipped`. */
#define EXAMPLE_LIMIT (256 << 10)

/* A JSON object, which the caller frees. */
char *example_json(const struct finding *finding);

/* Appends JSON with each '<' as an escape, so that nothing in it can end or open an element. */
void append_script_safe(struct buffer *out, const char *json, size_t length);

/*
 * The tracer's part in checkpoints (docs/checkpoint.md): it sees CUDA being suspended, keeps its
 * breakpoints out of CRIU's images, and carries histories across a restore. The tracer owns it.
 */
#pragma once

#include "attach/internal.h"
#include "bpf/checkpoint.h"

struct checkpoint *checkpoints_open(struct tracer *tracer);
/* Once the tracer's other links are closed: until they are gone, criu must still be held. */
void checkpoints_close(struct checkpoint *checkpoint);

void checkpoints_record(struct checkpoint *checkpoint, const struct checkpoint_record *record);
/* A call of a FUNCTION_CHECKPOINT row. `stack` may be NULL. */
void checkpoints_call(struct checkpoint *checkpoint, const struct call_record *record,
		      struct stack *stack);
/* Deals with what does not come through the ring. `has_request` if its descriptor was ready. */
void checkpoints_poll(struct checkpoint *checkpoint, bool has_request);

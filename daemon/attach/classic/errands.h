/* Work for one background thread, done in the order given. The thread starts when first needed. */
#pragma once

#include "base/base.h"

struct errands;

struct errands *errands_new(void);
/* Finishes the work first. */
void errands_free(struct errands *errands);
void errands_add(struct errands *errands, void (*run)(void *argument), void *argument);
void errands_wait(struct errands *errands);

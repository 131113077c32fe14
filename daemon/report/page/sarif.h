/* Faults as a SARIF 2.1.0 log, for code scanning in CI: one result for each. */
#pragma once

#include "report/page/faults.h"

/* Files below the folder `root` are named relative to it. It may be NULL. */
void sarif_write(struct buffer *out, const struct faults *faults, const char *root);

/*
 * Reads what `report` is given: recordings, which it checks as `replay` does, and --json output,
 * whose findings it takes as they are.
 */
#pragma once

#include "record/reader.h"
#include "report/page/page.h"
#include "report/page/perfetto.h"
#include "session/session.h"

/* The caller zeroes it and sets `faults`, and `trace` if one is wanted. It frees all the parts. */
struct digest {
	struct faults *faults;
	struct perfetto *trace;
	struct backdrop backdrop;
	struct series series;
	struct session_totals totals;
	struct record_read_totals reading;
};

/* `checks` says how to check, and its outputs are ignored. Fails as record_read_files() does. */
int digest_files(struct digest *digest, const struct session_options *checks, char *const *paths,
		 size_t count);

/* The inside of a session, shared by the file that opens it and the one that runs it. */
#pragma once

#include "check/checker.h"
#include "check/cluster/cluster.h"
#include "record/hash_counts.h"
#include "record/writer.h"
#include "report/printer.h"
#include "report/repeats.h"
#include "report/suppress.h"
#include "session/restored.h"
#include "session/session.h"

struct session {
	struct session_options options;
	struct checker *checker;
	struct cluster *cluster; /* made at the first event */
	struct suppressions *suppressions;
	struct repeats *repeats;
	struct printer *printer;        /* NULL with no report */
	struct record_writer *recorder; /* NULL without --record */
	struct restored *restored;      /* NULL without --restored-from */
	struct progress progress;
	struct summary summary;
	uint64_t libraries;
	bool in_past;
	uint64_t past_loaded; /* when the past events now coming began; 0 between them */
	struct hash_counts past_processes; /* 1 for each that only past events have named */
	bool closing;
	bool read_nothing;
	bool damaged; /* a recording had a bad line */
	bool unheard; /* nothing that a replay makes can be written any more */
};

/* The checker's two callbacks. */
void session_finding(void *session, const struct finding *finding);
void session_suspect(void *session, int32_t pid, uint64_t handle, uint64_t size, bool released);

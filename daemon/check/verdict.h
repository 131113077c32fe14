/* What is wrong with a call, and what it takes to be sure of that. A verdict holds its handles. */
#pragma once

#include "check/handle.h"
#include "event/finding.h"

/* From the weakest to the strongest. */
enum evidence {
	NO_FAULT,
	IF_ACCEPTED,     /* harmless if the library refuses the call */
	IF_REJECTED,     /* a fault only if the library rejects the handle, or crashes */
	UNLESS_ACCEPTED, /* the library may know better */
	AT_ONCE,
};

enum cause {
	CAUSE_RELEASED,
	CAUSE_SOURCE_GONE,
	CAUSE_DEAD_EXPORT,
	CAUSE_DEAD_CONTEXT,
	CAUSE_MAYBE_RESET,
	CAUSE_STALE,
	CAUSE_NULL,
	CAUSE_NEVER_CREATED,
	CAUSE_NEVER_MAPPED,
	CAUSE_INHERITED,
	CAUSE_WRONG_TYPE,
	CAUSE_OTHER_OWNER,
	CAUSE_OTHER_CONTEXT,
	CAUSE_IMPORTED_POOL,
	CAUSE_WRONG_FUNCTION,
	CAUSE_WRONG_ADDRESS,
	CAUSE_WRONG_SIZE,
	CAUSE_IN_CALL,
	CAUSE_HAS_DEPENDANT,
	CAUSE_HAS_IMPORTER,
	CAUSE_UNEXPORTABLE,
	CAUSE_COUNT,
};

struct verdict {
	enum evidence evidence;
	enum finding_kind kind;
	enum cause cause;
	bool warning;
	bool likely;
	uint64_t value;        /* as the call gave it */
	uint64_t given;        /* the address, size or owner that does not fit */
	uint64_t types;        /* what the value should have been */
	struct handle *handle; /* what it is, or NULL */
	struct handle *other;  /* the second party, or NULL */
	struct mark rival;     /* the other thread's call */
};

/* Keeps a copy of `candidate` if it is surer than `verdict`, or as sure and of an earlier kind. */
void verdict_offer(struct verdict *verdict, const struct verdict *candidate);
void verdict_clear(struct verdict *verdict);
/* Words the verdict on `call` as a finding, and sends it. */
void verdict_report(struct process *process, const struct mark *call,
		    const struct verdict *verdict);

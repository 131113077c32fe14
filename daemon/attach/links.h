/*
 * Links put a file's probes into one process, or into all. Closing one waits for the kernel, and
 * for any thread that we hold, so other threads do that. A link is silent from link_close() on,
 * unless it is grouped.
 */
#pragma once

#include "attach/parking.h"
#include "attach/programs.h"

/* Probes in one file, by offset. Each value is the low half of a cookie. */
struct probe_set {
	uint64_t *offsets;
	uint32_t *values;
	size_t count;
};

struct link_request {
	enum program_role role;
	int file;
	const struct probe_set *probes;
	const struct probe_set *return_probes;
	int32_t task; /* 0 for every process */
	bool classic; /* the only kind that a thread other than the leader can anchor */
	/* A classic link that also fires in future threads and children; see links_can_inherit().
	 */
	bool inherit;
	bool silent; /* it only writes the breakpoints */
};

struct links;
struct link;

struct links *links_new(struct programs *programs, struct parking *parking);
void links_free(struct links *links);
/* Waits until every closed link's breakpoints are gone. */
void links_wait(struct links *links);
uint64_t links_probe_count(const struct links *links);
/* How many have been opened so far. */
uint64_t links_opened(const struct links *links);
/* Waits for the links that link_adopt() is still making. */
void links_settle(struct links *links);
/* While they are sealed, a new link for one process never writes to another. */
void links_seal(struct links *links, bool sealed);
/* False where tracefs cannot be had. */
bool links_can_inherit(const struct links *links);
/* Lets go of what has long been unused. It may wait for held threads. */
void links_trim(struct links *links);

int link_open(struct links *links, const struct link_request *request, struct link **link);
/* A link of its own for a child that has inherited `parent`. */
struct link *link_adopt(struct links *links, const struct link *parent, int32_t child);
/* Such a link speaks while its probes are being placed, and while they are being removed. */
bool link_is_grouped(const struct link *link);
void link_close(struct links *links, struct link *link);

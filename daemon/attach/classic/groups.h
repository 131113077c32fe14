/*
 * Classic uprobes, attached a file at a time. One by one, each would take a grace period to close,
 * and would wait for every thread that is held in a gate. A group is one tracefs event whose
 * program stays attached, so a process joins or leaves it with one descriptor and no waiting.
 * Unlike any other kind of uprobe, a group can also be inherited through fork.
 */
#pragma once

#include "base/base.h"

struct group_request {
	int file_fd;
	const uint64_t *offsets; /* each only once */
	const uint64_t *cookies; /* for probe_cookie() in bpf/classic.h; NULL if it is not used */
	size_t count;
	int program_fd;
	bool returns;
	/* Also fires in each thread and descendant to come, from its start and across exec. */
	bool inherit;
};

struct groups;
struct group_link;

/* Borrows the map `group_cookies`. Returns 0 or a negative errno. */
int groups_open(int cookie_map_fd, struct groups **groups);
/* Every link must be closed. This waits for the threads that are held in gates. */
void groups_close(struct groups *groups);
/* Frees one group that has long been unused. It waits too. */
bool groups_have_unused(const struct groups *groups);
void groups_trim(struct groups *groups);

/*
 * A process that joins a group gives every member its breakpoints again. While the groups are
 * sealed, as they must be during a dump, a newcomer gets a group of its own.
 */
void groups_seal(struct groups *groups, bool sealed);

/* `pid` is 0 for every process. Returns 0 or a negative errno. */
int groups_attach(struct groups *groups, const struct group_request *request, int32_t pid,
		  struct group_link **link);
/*
 * These two work in the background, in order. They need a lock that any other tracer holds while
 * it detaches, and that tracer may be waiting for a thread that we hold.
 */
struct group_link *groups_adopt(struct groups *groups, const struct group_link *parent,
				int32_t pid);
void groups_detach(struct groups *groups, struct group_link *link);
/* Waits until each detached link's breakpoints are gone, also from heirs that were not adopted. */
void groups_wait(struct groups *groups);

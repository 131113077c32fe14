/* Who is at the other end of a socket, and which processes they could read with ptrace. */
#pragma once

#include "event/finding.h"
#include "serve/procfs.h"

struct peer {
	int32_t pid;
	uid_t uid;
	gid_t gid;
	bool admin;       /* root with CAP_SYS_PTRACE, in our user namespace */
	bool confined;    /* in another user namespace than ours */
	uint64_t ambient; /* the only capabilities that it cannot have gained since it connected */
	size_t pid_depth; /* of its PID namespace below ours */
	ino_t user_namespace; /* 0 if we may not look */
	ino_t pid_namespace;
};

enum access {
	ACCESS_GRANTED,
	ACCESS_GONE,
	ACCESS_OTHER_USER,
	ACCESS_PRIVILEGED, /* set-uid, not dumpable, or with capabilities that the peer lacks */
};

/* False if the process that connected is gone, or is no longer that user's. */
bool peer_identify(int socket, struct peer *peer);
enum access peer_access(const struct peer *peer, const struct proc *proc);
/* Opens the process that the peer knows by `pid`. Returns NULL, or a sentence to be freed. */
char *peer_open_process(const struct peer *peer, int32_t pid, struct proc *proc);

/* The same question for a process that may be long gone. A privileged one has no user. */
bool peer_owns(const struct peer *peer, const struct actor *actor);
/*
 * A shallow copy of the steps, which the caller frees. Of those of other users it keeps only what
 * happened and where. Access to the process `granted`, unless 0, has been checked already.
 */
struct step *peer_view_steps(const struct peer *peer, const struct step_list *list,
			     int32_t granted);

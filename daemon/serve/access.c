#include "serve/access.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

static ino_t inode_at(int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

/* Whether the process that connected still runs, so that its PID has not been reused. */
static bool still_connected(int socket)
{
	struct proc first = { .directory = -1 };
	socklen_t size = sizeof(first.pidfd);
	bool alive;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &first.pidfd, &size) < 0)
		return errno == ENOPROTOOPT;
	alive = proc_alive(&first);
	proc_close(&first);
	return alive;
}

bool peer_identify(int socket, struct peer *peer)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);
	struct proc_status status;
	struct proc proc;
	bool known;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
	    !proc_open(&proc, credentials.pid))
		return false;
	*peer = (struct peer){
		.pid = credentials.pid,
		.uid = credentials.uid,
		.gid = credentials.gid,
		.user_namespace = inode_at(proc.directory, "ns/user"),
		.pid_namespace = inode_at(proc.directory, "ns/pid"),
	};
	known = proc_read_status(&proc, &status) && status.uids[1] == peer->uid &&
		still_connected(socket);
	proc_close(&proc);
	if (!known)
		return false;
	/* A collector without privileges cannot look, and serves nothing but findings. */
	peer->confined = peer->user_namespace &&
			 peer->user_namespace != inode_at(AT_FDCWD, "/proc/self/ns/user");
	peer->admin = peer->uid == 0 && !peer->confined && (status.effective >> CAP_SYS_PTRACE & 1);
	peer->ambient = status.ambient;
	peer->pid_depth = status.pid_count - 1;
	return true;
}

struct ancestry {
	bool same;   /* the process is in the wanted namespace */
	bool below;  /* or in one below it */
	uid_t owner; /* of the outermost user namespace below ours, or -1 */
};

static struct ancestry trace_namespace(const struct proc *proc, const char *name, ino_t wanted)
{
	struct ancestry ancestry = { .owner = (uid_t)-1 };
	int fd = openat(proc->directory, name, O_RDONLY | O_CLOEXEC);

	ancestry.same = fd >= 0 && inode_at(fd, "") == wanted;
	while (fd >= 0) {
		int parent = ioctl(fd, NS_GET_PARENT);

		ancestry.below |= inode_at(fd, "") == wanted;
		if (parent >= 0 && ioctl(fd, NS_GET_OWNER_UID, &ancestry.owner) < 0)
			ancestry.owner = (uid_t)-1;
		close(fd);
		fd = parent;
	}
	return ancestry;
}

static enum access compare_credentials(const struct peer *peer, const struct proc_status *status)
{
	if (status->uids[0] != peer->uid)
		return ACCESS_OTHER_USER;
	for (size_t i = 0; i < ARRAY_SIZE(status->uids); i++)
		if (status->uids[i] != peer->uid || status->gids[i] != peer->gid)
			return ACCESS_PRIVILEGED;
	/* Root owns its own files in /proc either way, so they do not show whether it is dumpable.
	 */
	if (!status->dumpable || peer->uid == 0 || (status->permitted & ~peer->ambient))
		return ACCESS_PRIVILEGED;
	return ACCESS_GRANTED;
}

enum access peer_access(const struct peer *peer, const struct proc *proc)
{
	struct ancestry users = trace_namespace(proc, "ns/user", peer->user_namespace);
	bool visible = trace_namespace(proc, "ns/pid", peer->pid_namespace).below;
	struct proc_status status;

	if (!proc_read_status(proc, &status))
		return ACCESS_GONE;
	if (!visible || !users.below)
		return ACCESS_OTHER_USER;
	if (peer->admin)
		return ACCESS_GRANTED;
	/* Whoever made a user namespace has every capability in it: a rootless container. */
	if (users.owner == peer->uid && peer->uid != 0)
		return status.dumpable ? ACCESS_GRANTED : ACCESS_PRIVILEGED;
	return users.same ? compare_credentials(peer, &status) : ACCESS_OTHER_USER;
}

static bool open_in_namespace(const struct peer *peer, int32_t pid, struct proc *proc)
{
	DIR *processes = opendir("/proc");
	struct proc_status status;
	struct dirent *entry;
	bool found = false;

	while (processes && !found && (entry = readdir(processes))) {
		if (!proc_open(proc, strtol(entry->d_name, NULL, 10)))
			continue;
		found = trace_namespace(proc, "ns/pid", peer->pid_namespace).below &&
			proc_read_status(proc, &status) && status.pids[peer->pid_depth] == pid;
		if (!found)
			proc_close(proc);
	}
	if (processes)
		closedir(processes);
	return found;
}

char *peer_open_process(const struct peer *peer, int32_t pid, struct proc *proc)
{
	bool found = peer->pid_depth ? open_in_namespace(peer, pid, proc) : proc_open(proc, pid);
	enum access access = found ? peer_access(peer, proc) : ACCESS_GONE;

	if (access == ACCESS_GRANTED)
		return NULL;
	if (found)
		proc_close(proc);
	if (access == ACCESS_GONE)
		return must_format("no process has PID %d; check it with ps", pid);
	if (access == ACCESS_OTHER_USER)
		return must_format("permission denied: process %d is another user's; "
				   "ask them, or run as root",
				   pid);
	return must_format("permission denied: process %d is set-uid, not dumpable, or has another "
			   "group or more capabilities than you; only root may trace it",
			   pid);
}

bool peer_owns(const struct peer *peer, const struct actor *actor)
{
	return peer->admin ||
	       (actor->process.has_uid && actor->process.uid == peer->uid && peer->uid != 0);
}

struct step *peer_view_steps(const struct peer *peer, const struct step_list *list, int32_t granted)
{
	struct step *steps = must_calloc(list->count, sizeof(*steps));

	for (size_t i = 0; i < list->count; i++) {
		const struct step *step = &list->steps[i];
		const struct actor *actor = &step->actor;

		if (peer_owns(peer, actor) || (granted && actor->pid == granted))
			steps[i] = *step;
		else
			steps[i] = (struct step){
				.fn = step->fn,
				.action = step->action,
				.time = step->time,
				.actor = { .host = actor->host,
					   .pid = actor->pid,
					   .tid = actor->tid },
			};
	}
	return steps;
}

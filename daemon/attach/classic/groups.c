#include "attach/classic/groups.h"

#include "attach/classic/errands.h"
#include "attach/classic/tracefs.h"
#include "base/clock.h"
#include "bpf/classic.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utlist.h>

#define IDLE_NS (10 * NS_PER_SECOND)
/* Threads that start faster than they can be listed have inherited from one that was. */
#define THREAD_PASSES 4

struct group {
	struct group *next;
	struct group_request request; /* with its own arrays, and no file */
	struct stat file;
	uint32_t number;
	int event_id;
	int program_link; /* on a perf event of our own thread, which keeps the program there */
	bool sealed;
	size_t link_count;
	uint64_t idle_since;
};

struct member {
	int32_t tid;
	int fd;
};

struct group_link {
	struct group *group;
	int32_t pid;
	struct member *members;
	size_t count, capacity;
};

struct groups {
	struct tracefs tracefs;
	struct errands *errands;
	int cookie_map;
	uint32_t last_number;
	struct group *list;
};

/* `tid` is -1 for every process. The event stays disabled: the program runs all the same. */
static int open_event(const struct group *group, int32_t tid, bool inherit)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attributes),
		.config = group->event_id,
		.disabled = 1,
		.inherit = inherit,
	};
	int fd = syscall(SYS_perf_event_open, &attributes, tid, tid < 0 ? 0 : -1, -1,
			 PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static void group_free(struct groups *groups, struct group *group)
{
	const struct group_request *request = &group->request;

	errands_wait(groups->errands);
	if (group->program_link >= 0)
		close(group->program_link);
	if (group->event_id >= 0)
		tracefs_remove(&groups->tracefs, group->number);
	for (size_t i = 0; request->cookies && i < request->count; i++) {
		struct group_probe probe = { GROUP_COOKIE_MARK | group->number,
					     request->offsets[i] };

		bpf_map_delete_elem(groups->cookie_map, &probe);
	}
	free((void *)request->offsets);
	free((void *)request->cookies);
	free(group);
}

static int group_start(struct groups *groups, struct group *group, int file_fd)
{
	const struct group_request *request = &group->request;
	uint64_t cookie = GROUP_COOKIE_MARK | group->number;

	for (size_t i = 0; request->cookies && i < request->count; i++) {
		struct group_probe probe = { cookie, request->offsets[i] };

		if (bpf_map_update_elem(groups->cookie_map, &probe, &request->cookies[i], BPF_ANY))
			return -errno;
	}
	group->event_id = tracefs_define(&groups->tracefs, group->number, file_fd, request->offsets,
					 request->count, request->returns);
	if (group->event_id < 0)
		return group->event_id;
	int anchor = open_event(group, 0, false);

	if (anchor < 0)
		return anchor;
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	group->program_link =
		bpf_link_create(request->program_fd, anchor, BPF_PERF_EVENT, &options);
	close(anchor);
	return group->program_link < 0 ? group->program_link : 0;
}

static const uint64_t *copy_words(const uint64_t *words, size_t count)
{
	return words ? memcpy(must_calloc(count, sizeof(*words)), words, count * sizeof(*words))
		     : NULL;
}

static int group_new(struct groups *groups, const struct group_request *request,
		     const struct stat *file, struct group **made)
{
	struct group *group = must_calloc(1, sizeof(*group));

	*group = (struct group){
		.request = *request,
		.file = *file,
		.number = ++groups->last_number,
		.event_id = -1,
		.program_link = -1,
	};
	group->request.offsets = copy_words(request->offsets, request->count);
	group->request.cookies = copy_words(request->cookies, request->count);
	int error = group_start(groups, group, request->file_fd);

	if (error) {
		group_free(groups, group);
		return error;
	}
	LL_PREPEND(groups->list, group);
	*made = group;
	return 0;
}

static bool same_words(const uint64_t *a, const uint64_t *b, size_t count)
{
	return a && b ? !memcmp(a, b, count * sizeof(*a)) : a == b;
}

static bool group_serves(const struct group *group, const struct group_request *request)
{
	const struct group_request *own = &group->request;

	return !group->sealed && own->program_fd == request->program_fd &&
	       own->returns == request->returns && own->inherit == request->inherit &&
	       own->count == request->count &&
	       same_words(own->offsets, request->offsets, own->count) &&
	       same_words(own->cookies, request->cookies, own->count);
}

static void group_remove(struct groups *groups, struct group *group)
{
	LL_DELETE(groups->list, group);
	group_free(groups, group);
}

static struct group *find_group(struct groups *groups, const struct group_request *request,
				const struct stat *file)
{
	struct group *group, *next, *found = NULL;

	LL_FOREACH_SAFE(groups->list, group, next) {
		if (group->file.st_dev != file->st_dev || group->file.st_ino != file->st_ino)
			continue;
		/* While a probe exists, the kernel keeps the instruction that it first found. */
		if (!group->link_count &&
		    memcmp(&group->file.st_ctim, &file->st_ctim, sizeof(file->st_ctim)) != 0)
			group_remove(groups, group);
		else if (group_serves(group, request))
			found = group;
	}
	return found;
}

static void keep_member(struct group_link *link, int32_t tid, int fd)
{
	link->members =
		array_grow(link->members, link->count, &link->capacity, sizeof(*link->members));
	link->members[link->count++] = (struct member){ tid, fd };
}

/*
 * The scheduler swaps the events of two tasks if one has inherited all of the other's. A swapped
 * event counts for the wrong task, and ends with it. One event that is not inherited prevents that.
 */
static void prevent_swaps(struct group_link *link, int32_t tid)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes),
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = 1 };
	int fd = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0)
		keep_member(link, tid, fd);
}

static int add_member(struct group_link *link, int32_t tid)
{
	bool inherit = link->group->request.inherit && tid > 0;

	for (size_t i = 0; i < link->count; i++) {
		if (link->members[i].tid == tid)
			return 0;
	}
	int fd = open_event(link->group, tid, inherit);

	if (fd < 0)
		return fd;
	keep_member(link, tid, fd);
	if (inherit)
		prevent_swaps(link, tid);
	return 0;
}

/* Any one thread puts the whole process in the group, but a child inherits from its own. */
static int add_threads(struct group_link *link, DIR *threads)
{
	for (const struct dirent *entry; (entry = readdir(threads));) {
		int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
		int error = tid > 0 ? add_member(link, tid) : -ESRCH;

		if (error != -ESRCH && (error || !link->group->request.inherit))
			return error;
	}
	return link->count ? 0 : -ESRCH;
}

static int add_process(struct group_link *link)
{
	char path[32];
	int error = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", link->pid);
	DIR *threads = opendir(path);

	if (!threads)
		return -ESRCH;
	for (int pass = 0; pass < THREAD_PASSES; pass++) {
		size_t before = link->count;

		rewinddir(threads);
		error = add_threads(link, threads);
		if (error || link->count == before || !link->group->request.inherit)
			break;
	}
	closedir(threads);
	return error;
}

static struct group_link *link_new(struct group *group, int32_t pid)
{
	struct group_link *link = must_calloc(1, sizeof(*link));

	link->group = group;
	link->pid = pid;
	group->link_count++;
	return link;
}

int groups_attach(struct groups *groups, const struct group_request *request, int32_t pid,
		  struct group_link **made)
{
	struct stat file;

	if (fstat(request->file_fd, &file))
		return -errno;
	struct group *group = find_group(groups, request, &file);
	int error = group ? 0 : group_new(groups, request, &file, &group);

	if (error)
		return error;
	struct group_link *link = link_new(group, pid);

	error = pid ? add_process(link) : add_member(link, -1);
	if (error)
		groups_detach(groups, link);
	else
		*made = link;
	return error;
}

static void join(void *link)
{
	add_process(link);
}

/* An heir needs events of its own, since the inherited ones end with the parent's link. */
struct group_link *groups_adopt(struct groups *groups, const struct group_link *parent, int32_t pid)
{
	struct group_link *link = link_new(parent->group, pid);

	errands_add(groups->errands, join, link);
	return link;
}

static void leave(void *argument)
{
	struct group_link *link = argument;

	for (size_t i = 0; i < link->count; i++)
		close(link->members[i].fd);
	free(link->members);
	free(link);
}

void groups_detach(struct groups *groups, struct group_link *link)
{
	if (!link)
		return;
	link->group->link_count--;
	link->group->idle_since = monotonic_ns();
	errands_add(groups->errands, leave, link);
}

void groups_wait(struct groups *groups)
{
	errands_wait(groups->errands);
}

void groups_seal(struct groups *groups, bool sealed)
{
	struct group *group;

	LL_FOREACH(groups->list, group)
		group->sealed = sealed;
}

static struct group *first_unused(const struct groups *groups)
{
	struct group *group;

	LL_FOREACH(groups->list, group)
		if (!group->link_count && monotonic_ns() - group->idle_since > IDLE_NS)
			break;
	return group;
}

bool groups_have_unused(const struct groups *groups)
{
	return first_unused(groups);
}

void groups_trim(struct groups *groups)
{
	struct group *group = first_unused(groups);

	if (group)
		group_remove(groups, group);
}

int groups_open(int cookie_map_fd, struct groups **made)
{
	struct groups *groups = must_calloc(1, sizeof(*groups));
	int error = tracefs_open(&groups->tracefs);

	if (error) {
		free(groups);
		return error;
	}
	groups->cookie_map = cookie_map_fd;
	groups->errands = errands_new();
	*made = groups;
	return 0;
}

void groups_close(struct groups *groups)
{
	struct group *group, *next;

	if (!groups)
		return;
	LL_FOREACH_SAFE(groups->list, group, next)
		group_free(groups, group);
	errands_free(groups->errands);
	tracefs_close(&groups->tracefs);
	free(groups);
}

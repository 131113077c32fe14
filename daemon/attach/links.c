#include "attach/links.h"

#include "attach/classic/groups.h"
#include "attach/kernel.h"
#include "base/signals.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Links that close at the same time share the kernel's waits. */
#define MAX_CLOSERS       16
#define CLOSER_STACK_SIZE (256 * 1024)

struct link {
	uint32_t id;
	size_t probe_count;
	size_t fd_count; /* those that no closer has taken yet */
	size_t closers;
	struct group_link *grouped[2]; /* for the probes and the return probes, in place of fds */
	struct link *prev, *next;
	int fds[];
};

struct links {
	struct programs *programs;
	struct parking *parking;
	struct groups *groups; /* NULL without tracefs */
	uint32_t last_id;
	uint64_t probe_count;
	uint64_t opened;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct link *queue;
	size_t unfinished; /* descriptors queued or being closed */
	bool stopping;
	pthread_t closers[MAX_CLOSERS];
	size_t closer_count;
};

/* Called with the lock held, which it lets go of meanwhile. */
static void close_next(struct links *links)
{
	struct link *link = links->queue;
	int fd = link->fds[--link->fd_count];

	if (!link->fd_count)
		DL_DELETE(links->queue, link);
	link->closers++;
	pthread_mutex_unlock(&links->lock);
	close(fd);
	pthread_mutex_lock(&links->lock);
	if (--link->closers == 0 && !link->fd_count) {
		__atomic_store_n(&links->programs->shared->links[link->id], LINK_FREE,
				 __ATOMIC_RELEASE);
		free(link);
	}
	if (--links->unfinished == 0)
		pthread_cond_broadcast(&links->changed);
}

static void *run_closer(void *context)
{
	struct links *links = context;

	pthread_mutex_lock(&links->lock);
	while (!links->stopping) {
		if (links->queue)
			close_next(links);
		else
			pthread_cond_wait(&links->changed, &links->lock);
	}
	pthread_mutex_unlock(&links->lock);
	return NULL;
}

static void add_closers(struct links *links)
{
	pthread_attr_t attributes;
	sigset_t before;

	block_signals(&before);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK_SIZE);
	while (links->closer_count < MAX_CLOSERS && links->closer_count < links->unfinished &&
	       !pthread_create(&links->closers[links->closer_count], &attributes, run_closer,
			       links))
		links->closer_count++;
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void link_close(struct links *links, struct link *link)
{
	if (!link)
		return;
	links->probe_count -= link->probe_count;
	if (link_is_grouped(link)) {
		groups_detach(links->groups, link->grouped[0]);
		groups_detach(links->groups, link->grouped[1]);
	} else {
		links->programs->shared->links[link->id] =
			link->fd_count ? LINK_CLOSING : LINK_FREE;
	}
	if (!link->fd_count) {
		free(link);
		return;
	}
	pthread_mutex_lock(&links->lock);
	DL_APPEND(links->queue, link);
	links->unfinished += link->fd_count;
	add_closers(links);
	pthread_cond_broadcast(&links->changed);
	pthread_mutex_unlock(&links->lock);
}

void links_settle(struct links *links)
{
	parking_begin(links->parking);
	if (links->groups)
		groups_wait(links->groups);
	parking_end(links->parking);
}

void links_wait(struct links *links)
{
	links_settle(links);
	parking_begin(links->parking);
	pthread_mutex_lock(&links->lock);
	while (links->unfinished) {
		if (links->queue)
			close_next(links);
		else
			pthread_cond_wait(&links->changed, &links->lock);
	}
	pthread_mutex_unlock(&links->lock);
	parking_end(links->parking);
}

static int take_id(struct links *links)
{
	for (size_t tries = 0; tries < MAX_LINKS; tries++) {
		__u8 *state;

		links->last_id = (links->last_id + 1) % MAX_LINKS;
		state = &links->programs->shared->links[links->last_id];
		if (__atomic_load_n(state, __ATOMIC_ACQUIRE) == LINK_FREE)
			return (int)links->last_id;
	}
	return -ENOSPC;
}

static int add_own_probes(struct link *link, const struct link_request *request, int program,
			  struct uprobe_batch batch)
{
	size_t wanted = request->classic ? batch.count : 1;
	char path[32];

	/* Through our descriptor, the file is found in any mount namespace, and after deletion. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file);
	batch.path = path;
	for (size_t i = 0; i < wanted; i++) {
		int fd = request->classic ? kernel_link_classic(program, &batch, i)
					  : kernel_link_multi(program, &batch);

		if (fd < 0)
			return fd;
		link->fds[link->fd_count++] = fd;
	}
	return 0;
}

static int add_probes(struct links *links, struct link *link, const struct link_request *request,
		      int program, bool at_return)
{
	const struct probe_set *set = at_return ? request->return_probes : request->probes;
	uint64_t *cookies;
	int error;

	if (!set || !set->count)
		return 0;
	cookies = must_calloc(set->count, sizeof(*cookies));
	for (size_t i = 0; i < set->count; i++)
		cookies[i] = COOKIE(request->silent ? SILENT_LINK_ID : link->id, set->values[i]);
	if (link_is_grouped(link)) {
		struct group_request group = { request->file,   set->offsets, cookies,
					       set->count,      program,      at_return,
					       request->inherit };

		error = groups_attach(links->groups, &group, request->task,
				      &link->grouped[at_return]);
	} else {
		struct uprobe_batch batch = { NULL,       set->offsets,  cookies,
					      set->count, request->task, at_return };

		error = add_own_probes(link, request, program, batch);
	}
	free(cookies);
	return error;
}

static struct link *link_new(struct links *links, uint32_t id, size_t probes, size_t fds)
{
	struct link *link = must_calloc(1, sizeof(*link) + fds * sizeof(int));

	link->id = id;
	link->probe_count = probes;
	links->probe_count += probes;
	links->opened++;
	return link;
}

int link_open(struct links *links, const struct link_request *request, struct link **opened)
{
	size_t probes = request->probes->count +
			(request->return_probes ? request->return_probes->count : 0);
	int program = programs_fd(links->programs, request->role, request->classic);
	bool grouped = request->classic && links->groups;
	int id = grouped ? GROUP_LINK_ID : take_id(links);
	struct link *link;
	int error;

	if (program < 0 || id < 0)
		return program < 0 ? program : id;
	link = link_new(links, id, probes, request->classic && !grouped ? probes : 2);
	parking_begin(links->parking);
	error = add_probes(links, link, request, program, false);
	if (!error)
		error = add_probes(links, link, request, program, true);
	parking_end(links->parking);
	if (error) {
		link_close(links, link);
		return error;
	}
	/* Only now, so that no call is seen while others are not. */
	links->programs->shared->links[id] = LINK_LIVE;
	*opened = link;
	return 0;
}

struct link *link_adopt(struct links *links, const struct link *parent, int32_t child)
{
	struct link *link = link_new(links, GROUP_LINK_ID, parent->probe_count, 0);

	link->grouped[0] = groups_adopt(links->groups, parent->grouped[0], child);
	return link;
}

bool link_is_grouped(const struct link *link)
{
	return link->id == GROUP_LINK_ID;
}

bool links_can_inherit(const struct links *links)
{
	return links->groups;
}

uint64_t links_opened(const struct links *links)
{
	return links->opened;
}

void links_seal(struct links *links, bool sealed)
{
	if (links->groups)
		groups_seal(links->groups, sealed);
}

void links_trim(struct links *links)
{
	if (!links->groups || !groups_have_unused(links->groups))
		return;
	parking_begin(links->parking);
	groups_trim(links->groups);
	parking_end(links->parking);
}

struct links *links_new(struct programs *programs, struct parking *parking)
{
	struct links *links = must_calloc(1, sizeof(*links));

	links->programs = programs;
	links->parking = parking;
	programs->shared->links[GROUP_LINK_ID] = LINK_LIVE;
	programs->shared->links[SILENT_LINK_ID] = LINK_CLOSING;
	groups_open(programs->group_cookies, &links->groups);
	pthread_mutex_init(&links->lock, NULL);
	pthread_cond_init(&links->changed, NULL);
	return links;
}

void links_free(struct links *links)
{
	links_wait(links);
	pthread_mutex_lock(&links->lock);
	links->stopping = true;
	pthread_cond_broadcast(&links->changed);
	pthread_mutex_unlock(&links->lock);
	for (size_t i = 0; i < links->closer_count; i++)
		pthread_join(links->closers[i], NULL);
	groups_close(links->groups);
	free(links);
}

uint64_t links_probe_count(const struct links *links)
{
	return links->probe_count;
}

/* Following whole cgroups, and every process that maps a watched library. */
#include "attach/internal.h"

#include "attach/procfs.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <utlist.h>

#define MAX_LOADERS 1024

static void follow_members(struct tracer *tracer, const char *path, unsigned flags)
{
	char *list = must_format("%s/cgroup.procs", path);
	FILE *members = fopen(list, "re");
	char line[32];

	while (members && fgets(line, sizeof(line), members))
		follow_one(tracer, (int32_t)strtol(line, NULL, 10), flags);
	if (members)
		fclose(members);
	free(list);
}

static void follow_tree(struct tracer *tracer, const char *path, unsigned flags)
{
	DIR *folder = opendir(path);
	struct dirent *entry;

	if (!folder)
		return;
	follow_members(tracer, path, flags);
	while ((entry = readdir(folder))) {
		char *child;

		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0)
			continue;
		child = must_format("%s/%s", path, entry->d_name);
		follow_tree(tracer, child, flags);
		free(child);
	}
	closedir(folder);
}

int tracer_follow_cgroup(struct tracer *tracer, const char *path, unsigned flags)
{
	uint32_t process_flags = follow_process_flags(flags);
	struct followed_cgroup *cgroup;
	struct statfs file_system;
	struct stat folder;
	uint64_t id;

	if (statfs(path, &file_system) || stat(path, &folder))
		return -errno;
	if (file_system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(folder.st_mode))
		return -EMEDIUMTYPE;
	id = folder.st_ino;
	if (bpf_map_update_elem(tracer->programs.cgroups, &id, &process_flags, BPF_ANY))
		return -errno;
	cgroup = must_calloc(1, sizeof(*cgroup));
	*cgroup = (struct followed_cgroup){ must_strdup(path), id, flags & FOLLOW_HOLD_SUSPECTS,
					    NULL };
	LL_PREPEND(tracer->cgroups, cgroup);
	tracer->programs.shared->cgroup_count++;
	follow_tree(tracer, path, cgroup->flags);
	tracer_drain(tracer);
	return 0;
}

/* A cgroup may be followed more than once. The processes that are followed already stay so. */
void tracer_unfollow_cgroup(struct tracer *tracer, const char *path)
{
	struct followed_cgroup *cgroup, *twin;

	LL_FOREACH(tracer->cgroups, cgroup)
		if (strcmp(cgroup->path, path) == 0)
			break;
	if (!cgroup)
		return;
	LL_DELETE(tracer->cgroups, cgroup);
	LL_SEARCH_SCALAR(tracer->cgroups, twin, id, cgroup->id);
	if (!twin)
		bpf_map_delete_elem(tracer->programs.cgroups, &cgroup->id);
	tracer->programs.shared->cgroup_count--;
	free(cgroup->path);
	free(cgroup);
}

/* Returns true if the gate is new. */
static bool keep_gate(struct tracer *tracer, struct image *loader)
{
	struct attachment attachment = { .image = loader };
	bool is_new = !loader->shared_link;

	for (size_t i = 0; i < tracer->loader_count; i++)
		if (tracer->loaders[i].image == loader)
			return false;
	if (tracer->loader_count == MAX_LOADERS)
		return false;
	attachment_open(tracer, &attachment, NULL);
	tracer->loaders = array_grow(tracer->loaders, tracer->loader_count,
				     &tracer->loader_capacity, sizeof(attachment));
	tracer->loaders[tracer->loader_count++] = attachment;
	return is_new;
}

static bool keep_gates_of(struct tracer *tracer, int32_t pid)
{
	struct code_map map;
	bool is_new = false;

	procfs_code_map(pid, &map);
	for (size_t i = 0; i < map.count; i++) {
		struct image *image = images_get(tracer->images, pid, &map.mappings[i]);

		if (image && image->kind == IMAGE_LOADER)
			is_new |= keep_gate(tracer, image);
		image_put(image);
	}
	code_map_free(&map);
	return is_new;
}

static void follow_if_user(struct tracer *tracer, int32_t pid)
{
	bool holds = tracer->programs.shared->all_flags & PROCESS_HOLD_SUSPECTS;

	if (!process_find(tracer, pid) && follow_maps_library(tracer, pid))
		follow_one(tracer, pid, holds ? FOLLOW_HOLD_SUSPECTS : 0);
}

/* Behind a gate that was there already, it will come to us by itself. */
void scope_stranger(struct tracer *tracer, int32_t pid)
{
	if (keep_gates_of(tracer, pid))
		follow_if_user(tracer, pid);
}

static void examine(void *tracer, int32_t pid)
{
	tracer_heartbeat(tracer);
	keep_gates_of(tracer, pid);
	follow_if_user(tracer, pid);
}

static void close_loaders(struct tracer *tracer, struct attachment *loaders, size_t count)
{
	for (size_t i = 0; i < count; i++)
		attachment_close(tracer, &loaders[i]);
	free(loaders);
}

void scope_scan_all(struct tracer *tracer)
{
	struct attachment *before = tracer->loaders;
	size_t count = tracer->loader_count;

	if (!tracer->programs.shared->all_flags)
		return;
	/* A loader that no process has any more is let go, so that its container can be unmounted.
	 */
	tracer->loaders = NULL;
	tracer->loader_count = tracer->loader_capacity = 0;
	procfs_each_id("/proc", examine, tracer);
	close_loaders(tracer, before, count);
}

void scope_scan_cgroups(struct tracer *tracer)
{
	struct followed_cgroup *cgroup;

	LL_FOREACH(tracer->cgroups, cgroup)
		follow_tree(tracer, cgroup->path, cgroup->flags);
}

int tracer_follow_all(struct tracer *tracer, unsigned flags)
{
	bool already = tracer->programs.shared->all_flags;
	struct process *process, *next;

	tracer_drain(tracer);
	tracer->programs.shared->all_flags |= follow_process_flags(flags);
	if (already)
		return 0;
	HASH_ITER(hh, tracer->processes, process, next)
		process_relink(tracer, process, process->anchor, "its probes were replaced");
	scope_scan_all(tracer);
	tracer_drain(tracer);
	return 0;
}

void scope_free(struct tracer *tracer)
{
	struct followed_cgroup *cgroup, *next;

	LL_FOREACH_SAFE(tracer->cgroups, cgroup, next) {
		free(cgroup->path);
		free(cgroup);
	}
	close_loaders(tracer, tracer->loaders, tracer->loader_count);
}

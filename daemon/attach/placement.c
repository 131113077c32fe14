/* Keeps a process's links in line with the files that it has mapped. */
#include "attach/internal.h"

#include "attach/procfs.h"

#include <errno.h>

#ifdef __aarch64__
#define SYSTEM_LOADER "/lib/ld-linux-aarch64.so.1"
#else
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"
#endif

static bool is_library(const struct image *image)
{
	return image && image->kind == IMAGE_LIBRARY;
}

void process_unlink(struct tracer *tracer, struct process *process)
{
	while (process->attachment_count)
		attachment_close(tracer, &process->attachments[--process->attachment_count]);
	process->has_gate = false;
}

static void drop_attachment(struct tracer *tracer, struct process *process, size_t index)
{
	attachment_close(tracer, &process->attachments[index]);
	process->attachments[index] = process->attachments[--process->attachment_count];
}

void process_unlink_anchored(struct tracer *tracer, struct process *process)
{
	for (size_t i = process->attachment_count; i-- > 0;) {
		struct attachment *attachment = &process->attachments[i];
		struct link *old = attachment->link;

		if (!attachment->inherited) {
			drop_attachment(tracer, process, i);
			continue;
		}
		/* The threads that are left may have only inherited events. */
		attachment->link = link_adopt(tracer->links, old, process->pid);
		link_close(tracer->links, old);
	}
	process->has_gate = false;
}

bool process_has_fork_gate(const struct process *process)
{
	for (size_t i = 0; i < process->attachment_count; i++)
		if (process->attachments[i].inherited &&
		    process->attachments[i].image->kind == IMAGE_LIBC)
			return true;
	return false;
}

static bool maps_kind(const struct process *process, enum image_kind kind)
{
	for (size_t i = 0; i < process->region_count; i++)
		if (process->regions[i].image && process->regions[i].image->kind == kind)
			return true;
	return false;
}

static bool maps_image(const struct process *process, const struct image *image)
{
	for (size_t i = 0; i < process->region_count; i++)
		if (process->regions[i].image == image)
			return true;
	return false;
}

static bool is_attached(const struct process *process, const struct image *image)
{
	for (size_t i = 0; i < process->attachment_count; i++)
		if (process->attachments[i].image == image)
			return true;
	return false;
}

/* At once: a file that is rewritten in place under a link would get breakpoints at old offsets. */
static void drop_unmapped(struct tracer *tracer, struct process *process)
{
	process->has_gate = false;
	for (size_t i = process->attachment_count; i-- > 0;) {
		struct attachment *attachment = &process->attachments[i];

		if (maps_image(process, attachment->image)) {
			process->has_gate |= attachment->image->kind == IMAGE_LOADER &&
					     (attachment->link || attachment->shared);
			continue;
		}
		/* After an exec, the same loader and C library are likely to come back. */
		if (!attachment->inherited || maps_kind(process, attachment->image->kind))
			drop_attachment(tracer, process, i);
	}
}

static void add_attachment(struct process *process, const struct attachment *attachment)
{
	process->attachments = array_grow(process->attachments, process->attachment_count,
					  &process->attachment_capacity, sizeof(*attachment));
	process->attachments[process->attachment_count++] = *attachment;
}

static bool has_other_copy(const struct process *process, const struct image *image)
{
	for (size_t i = 0; i < process->attachment_count; i++) {
		const struct image *other = process->attachments[i].image;

		if (is_library(other) && other->library == image->library)
			return true;
	}
	return false;
}

static void attach_region(struct tracer *tracer, struct process *process,
			  const struct region *region)
{
	struct attachment attachment = { .image = region->image };
	int error = attachment_open(tracer, &attachment, process);

	if (attachment.inherited)
		process->gated_at = tracer_now(tracer);
	else if (attachment.link && link_is_grouped(attachment.link) &&
		 !has_other_copy(process, region->image))
		process->library_blind_until[region->image->library] = tracer_now(tracer);
	/* One that failed stays in the list, so that it is not tried and reported again. */
	add_attachment(process, &attachment);
	process->has_gate |= !error && region->image->kind == IMAGE_LOADER;
	if (!error || error == -ESRCH)
		return;
	say("cannot place probes in %s of process %d (%s): run `gpuhandle-trace doctor -p %d`",
	    region->mapping.path ? region->mapping.path : "the loader or libc", process->pid,
	    strerror(-error), process->pid);
	tracer_emit_gap(tracer, process->pid, "its probes could not be placed");
}

/* Returns whether a link of this kind was made. */
static bool attach_new(struct tracer *tracer, struct process *process, enum image_kind kind)
{
	bool linked = false;

	for (size_t i = 0; i < process->region_count; i++) {
		const struct region *region = &process->regions[i];

		if (!region->image || region->image->kind != kind ||
		    is_attached(process, region->image))
			continue;
		/* A shared link that is there already has missed nothing. */
		linked |= !region->image->shared_link;
		attach_region(tracer, process, region);
	}
	return linked;
}

static void free_regions(struct region *regions, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		image_put(regions[i].image);
		free((char *)regions[i].mapping.path);
	}
	free(regions);
}

void process_forget_regions(struct process *process)
{
	free_regions(process->regions, process->region_count);
	process->regions = NULL;
	process->region_count = 0;
	process->has_library = false;
	process->has_provider = false;
}

static uint64_t base_of(const struct region *region)
{
	return region->mapping.start - region->mapping.offset;
}

static bool has_copy(const struct region *regions, size_t count, const struct region *copy)
{
	for (size_t i = 0; i < count; i++)
		if (regions[i].image == copy->image && base_of(&regions[i]) == base_of(copy))
			return true;
	return false;
}

/* Announces each library that is in `regions` and not in `others`. */
static void announce_difference(struct tracer *tracer, const struct process *process,
				const struct region *regions, size_t count,
				const struct region *others, size_t other_count, bool unloaded)
{
	for (size_t i = 0; i < count; i++) {
		const struct image *image = regions[i].image;
		struct event event = { .type = EVENT_LIBRARY, .pid = process->pid };

		if (!is_library(image) || has_copy(regions, i, &regions[i]) ||
		    has_copy(others, other_count, &regions[i]))
			continue;
		event.library = (struct library_event){
			.library = image->library,
			.path = regions[i].mapping.path,
			.build_id = image->build_id,
			.version = image->version,
			.base = base_of(&regions[i]),
			.provider = image->provider,
			.unloaded = unloaded,
			.incomplete = image->incomplete,
		};
		tracer_emit(tracer, &event);
	}
}

static void set_region(struct process *process, struct region *region,
		       const struct code_mapping *mapping, struct image *image)
{
	*region = (struct region){ *mapping, image };
	region->mapping.path = is_library(image) ? must_strdup(mapping->path) : NULL;
	process->has_library |= is_library(image);
	process->has_provider |= is_library(image) && image->provider;
}

static bool same_mapping(const struct code_mapping *a, const struct code_mapping *b)
{
	return a->start == b->start && a->offset == b->offset && a->device == b->device &&
	       a->inode == b->inode;
}

static void replace_regions(struct tracer *tracer, struct process *process,
			    const struct code_map *map)
{
	struct region *regions = must_calloc(map->count, sizeof(*regions));
	struct region *old = process->regions;
	size_t old_count = process->region_count, at = 0;

	process->has_library = process->has_provider = false;
	for (size_t i = 0; i < map->count; i++) {
		const struct code_mapping *mapping = &map->mappings[i];
		bool known;

		while (at < old_count && old[at].mapping.start < mapping->start)
			at++;
		known = at < old_count && same_mapping(&old[at].mapping, mapping);
		tracer_long_heartbeat(tracer);
		set_region(process, &regions[i], mapping,
			   known ? image_hold(old[at].image)
				 : images_get(tracer->images, process->anchor, mapping));
	}
	tracer_heartbeat(tracer);
	process->regions = regions;
	process->region_count = map->count;
	announce_difference(tracer, process, old, old_count, regions, map->count, true);
	announce_difference(tracer, process, regions, map->count, old, old_count, false);
	free_regions(old, old_count);
}

static bool read_regions(struct tracer *tracer, struct process *process)
{
	struct process_state state;
	struct code_map map;

	process->mapped_at = tracer_now(tracer);
	if (!procfs_code_map(process->anchor, &map))
		return false;
	/* We may be far behind. By now the PID can have run another program, or be a stranger's. */
	if (!process_state_get(tracer, process->pid, &state) || state.started > process->started) {
		code_map_free(&map);
		return false;
	}
	/* The files must be open before anything slow, while the process is sure to have them. */
	space_update(process->space, map.mappings, map.count);
	replace_regions(tracer, process, &map);
	code_map_free(&map);
	drop_unmapped(tracer, process);
	return true;
}

bool process_sync(struct tracer *tracer, struct process *process)
{
	if (!read_regions(tracer, process))
		return false;
	/* A library that came while the gate was being placed did not wait at it. */
	if (attach_new(tracer, process, IMAGE_LOADER))
		read_regions(tracer, process);
	/* Shared links need no fork gate: they serve a child as they do its parent. */
	if (links_can_inherit(tracer->links) && !tracer->programs.shared->all_flags)
		attach_new(tracer, process, IMAGE_LIBC);
	return attach_new(tracer, process, IMAGE_LIBRARY);
}

void process_expect_loader(struct tracer *tracer, struct process *process)
{
	struct region region = { .image = images_open(tracer->images, SYSTEM_LOADER) };

	if (region.image && region.image->kind == IMAGE_LOADER &&
	    links_can_inherit(tracer->links) && !is_attached(process, region.image))
		attach_region(tracer, process, &region);
	image_put(region.image);
	process->has_gate = false;
}

static void adopt_gates(struct tracer *tracer, struct process *child, const struct process *parent)
{
	for (size_t i = 0; i < parent->attachment_count; i++) {
		struct attachment gate = parent->attachments[i];

		if (!gate.inherited)
			continue;
		gate.link = link_adopt(tracer->links, gate.link, child->pid);
		image_hold(gate.image)->attachments++;
		add_attachment(child, &gate);
		child->has_gate = parent->has_gate;
	}
}

bool process_inherit(struct tracer *tracer, struct process *child, const struct process *parent,
		     bool gate_only)
{
	struct process_state state;

	child->regions = must_calloc(parent->region_count, sizeof(*child->regions));
	child->region_count = parent->region_count;
	for (size_t i = 0; i < parent->region_count; i++)
		set_region(child, &child->regions[i], &parent->regions[i].mapping,
			   image_hold(parent->regions[i].image));
	if (!process_state_get(tracer, child->pid, &state))
		return child->has_library && !gate_only && !tracer->programs.shared->all_flags;
	if (child->since > parent->gated_at)
		adopt_gates(tracer, child, parent);
	attach_new(tracer, child, IMAGE_LOADER);
	return !gate_only && attach_new(tracer, child, IMAGE_LIBRARY);
}

void process_relink(struct tracer *tracer, struct process *process, int32_t anchor,
		    const char *reason)
{
	if (tracer->programs.shared->all_flags)
		process_unlink(tracer, process);
	else
		process_unlink_anchored(tracer, process);
	process->anchor = anchor;
	process_sync(tracer, process);
	process->blind_until = tracer_now(tracer);
	if (process->has_library)
		tracer_emit_gap(tracer, process->pid, reason);
}

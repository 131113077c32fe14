/*
 * The executable files that processes map: what each is, and its probes. A plan belongs to one
 * version of one inode, never to a build id, which any user could forge. Images are counted
 * references into a cache, and only a referenced image keeps its file open.
 */
#pragma once

#include "attach/links.h"
#include "attach/tracer.h"
#include "stack/space.h"

#include <uthash.h>

enum image_kind {
	IMAGE_OTHER,
	IMAGE_LOADER,
	IMAGE_LIBC,
	IMAGE_LIBRARY,
};

struct image_key {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t changed;
};

struct image {
	struct image_key key;
	enum image_kind kind;
	enum api_library library;
	bool provider;
	bool incomplete;
	char *build_id;
	char *version;
	int fd; /* -1 for IMAGE_OTHER */
	size_t references;
	struct probe_set probes;
	struct probe_set return_probes;
	uint16_t *sites;
	size_t site_count;
	/* The checkpoint calls, which any process may make on one that we follow. */
	struct probe_set checkpoint_probes;
	uint16_t *checkpoint_sites;
	size_t checkpoint_site_count;
	struct link *checkpoint_link;
	size_t attachments;
	/* Under --all, one link serves every process. */
	struct link *shared_link;
	size_t shared_users;
	UT_hash_handle hh;
};

struct images;

struct images *images_new(const struct tracer_options *options, struct programs *programs);
void images_free(struct images *images);
/* The file behind a mapping of the process that `task` is in. NULL if it cannot be read. */
struct image *images_get(struct images *images, int32_t task, const struct code_mapping *mapping);
/* A file that is no watched library, by its name. NULL if it cannot be read. */
struct image *images_open(struct images *images, const char *path);
void image_put(struct image *image);

static inline struct image *image_hold(struct image *image)
{
	if (image)
		image->references++;
	return image;
}

#include "attach/images.h"

#include "attach/classic/fork_gate.h"
#include "attach/library_name.h"
#include "attach/site_table.h"
#include "bpf/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_IDLE_IMAGES 4096
#define MAX_GATES       32

struct images {
	const struct tracer_options *options;
	struct image *by_key;
	size_t sweep_at;
	struct site_table sites;
};

struct gate_search {
	struct image *image;
	struct elf_file *file;
	uint64_t r_debug;
};

struct images *images_new(const struct tracer_options *options, struct programs *programs)
{
	struct images *images = must_calloc(1, sizeof(*images));

	images->options = options;
	images->sweep_at = MAX_IDLE_IMAGES;
	site_table_init(&images->sites, programs->sites);
	return images;
}

static void image_free(struct images *images, struct image *image)
{
	site_table_release(&images->sites, image->sites, image->site_count);
	site_table_release(&images->sites, image->checkpoint_sites, image->checkpoint_site_count);
	free(image->checkpoint_probes.offsets);
	free(image->checkpoint_probes.values);
	free(image->checkpoint_sites);
	free(image->probes.offsets);
	free(image->probes.values);
	free(image->return_probes.offsets);
	free(image->return_probes.values);
	free(image->sites);
	free(image->build_id);
	free(image->version);
	free(image);
}

static void sweep(struct images *images)
{
	struct image *image = images->by_key, *next;

	HASH_CLEAR(hh, images->by_key);
	for (; image; image = next) {
		next = image->hh.next;
		if (image->references)
			HASH_ADD(hh, images->by_key, key, sizeof(image->key), image);
		else
			image_free(images, image);
	}
	images->sweep_at = HASH_COUNT(images->by_key) + MAX_IDLE_IMAGES;
}

void images_free(struct images *images)
{
	sweep(images);
	free(images);
}

void image_put(struct image *image)
{
	if (!image || --image->references || image->fd < 0)
		return;
	/* An open file would keep its file system from being unmounted. */
	close(image->fd);
	image->fd = -1;
}

static void add_gate(void *context, uint64_t address)
{
	struct gate_search *search = context;
	struct probe_set *gates = &search->image->probes;

	if (gates->count < MAX_GATES &&
	    elf_file_offset(search->file, address, &gates->offsets[gates->count]))
		gates->values[gates->count++] = search->r_debug ? search->r_debug - address : 0;
}

static void plan_gates(struct image *image, struct elf_file *file, enum image_kind kind)
{
	struct gate_search search = { image, file, elf_file_symbol(file, "_r_debug") };

	image->probes.offsets = must_calloc(MAX_GATES, sizeof(*image->probes.offsets));
	image->probes.values = must_calloc(MAX_GATES, sizeof(*image->probes.values));
	if (kind == IMAGE_LOADER)
		elf_file_each_loader_gate(file, add_gate, &search);
	else
		elf_file_each_fork_gate(file, add_gate, &search);
	if (image->probes.count)
		image->kind = kind;
}

static void store_sites(struct images *images, struct image *image, const struct survey *survey,
			const char *path)
{
	int error;

	if (survey->count > images->sites.count)
		sweep(images);
	image->sites = must_calloc(survey->count, sizeof(*image->sites));
	error = site_table_store(&images->sites, survey, image->sites, &image->probes,
				 &image->return_probes);
	if (error)
		say("%s is not traced: %s; trace fewer different copies of the libraries at once",
		    path, error == -ENOSPC ? "the table of probe sites is full" : strerror(-error));
	image->site_count = error ? 0 : survey->count;
	image->incomplete = survey->incomplete || error;
}

/* These go into every process that has the file, so they are never the unsafe kind. */
static void plan_checkpoint_calls(struct images *images, struct image *image,
				  struct survey_request request)
{
	struct tracer_options options = *request.options;
	struct probe_set *probes = &image->checkpoint_probes, none = { 0 };
	struct survey survey;

	options.full_probes = false;
	request.options = &options;
	request.checkpoint_calls = true;
	survey_library(&request, &survey);
	image->checkpoint_sites = must_calloc(survey.count, sizeof(*image->checkpoint_sites));
	if (!site_table_store(&images->sites, &survey, image->checkpoint_sites, probes, &none))
		image->checkpoint_site_count = survey.count;
	for (size_t i = 0; i < probes->count; i++)
		probes->values[i] |= COOKIE_FROM_ANY_PROCESS;
	free(none.offsets);
	free(none.values);
	survey_free(&survey);
}

static void plan_library(struct images *images, struct image *image, struct elf_file *file,
			 const struct code_mapping *mapping)
{
	struct survey_request request = { images->options,
					  file,
					  image->library,
					  mapping->offset,
					  mapping->end - mapping->start,
					  false };
	const char *build_id = elf_file_build_id(file);
	struct survey survey;

	image->kind = IMAGE_LIBRARY;
	image->build_id = build_id ? must_strdup(build_id) : NULL;
	survey_library(&request, &survey);
	store_sites(images, image, &survey, mapping->path);
	if (survey.without_entry)
		say("in %s, no safe probe sees some calls to %s; --probes full sees them",
		    mapping->path, survey.without_entry);
	if (survey.without_exit)
		say("in %s, no safe probe sees some results of %s; --probes full sees them",
		    mapping->path, survey.without_exit);
	survey_free(&survey);
	if (image->library == LIBRARY_CUDA)
		plan_checkpoint_calls(images, image, request);
}

static void classify(struct images *images, struct image *image, const struct code_mapping *mapping)
{
	struct elf_file *file = elf_file_open(image->fd);
	char *name = mapped_file_name(mapping->path);
	const char *soname = file ? elf_file_soname(file) : NULL;
	int library = library_by_name(soname ? soname : name);
	const char *version = strstr(name, ".so.");

	image->provider = library < 0 && (is_provider_name(soname) || is_provider_name(name));
	if (file && (library >= 0 || image->provider)) {
		image->library = image->provider ? LIBRARY_FABRIC : library;
		image->version = version ? must_strdup(version + strlen(".so.")) : NULL;
		plan_library(images, image, file, mapping);
	} else if (file && is_loader_name(soname)) {
		plan_gates(image, file, IMAGE_LOADER);
	} else if (soname && strcmp(soname, "libc.so.6") == 0) {
		plan_gates(image, file, IMAGE_LIBC);
	}
	if (file)
		elf_file_close(file);
	free(name);
	if (image->kind == IMAGE_LIBRARY)
		malloc_trim(0);
}

static struct image_key key_of(const struct stat *status)
{
	return (struct image_key){ status->st_dev, status->st_ino, status->st_size,
				   status->st_ctim.tv_sec * NS_PER_SECOND +
					   status->st_ctim.tv_nsec };
}

static void explain_unreadable(const struct code_mapping *mapping, int error)
{
	char *name = mapped_file_name(mapping->path);

	/* The other errors mean that the process or the mapping has just gone. */
	if (error != ENOENT && error != ESRCH && library_by_name(name) >= 0)
		say("%s is not traced, because it cannot be opened (%s): let root read it",
		    mapping->path, strerror(error));
	free(name);
}

static struct image *find_or_read(struct images *images, int place,
				  const struct code_mapping *mapping)
{
	struct image *image = NULL;
	struct image_key key;
	struct stat status;
	char path[32];
	int fd;

	if (fstat(place, &status) || !S_ISREG(status.st_mode))
		return NULL;
	key = key_of(&status);
	HASH_FIND(hh, images->by_key, &key, sizeof(key), image);
	if (image && (image->kind == IMAGE_OTHER || image->fd >= 0))
		return image;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0) {
		explain_unreadable(mapping, errno);
		return NULL;
	}
	if (image) {
		image->fd = fd;
		return image;
	}
	if (HASH_COUNT(images->by_key) >= images->sweep_at)
		sweep(images);
	image = must_calloc(1, sizeof(*image));
	image->key = key;
	image->fd = fd;
	classify(images, image, mapping);
	if (image->kind == IMAGE_OTHER) {
		close(fd);
		image->fd = -1;
	}
	HASH_ADD(hh, images->by_key, key, sizeof(key), image);
	return image;
}

static struct image *get_at(struct images *images, const char *path,
			    const struct code_mapping *mapping)
{
	/* O_PATH, since opening a device could act on it. */
	int place = open(path, O_PATH | O_CLOEXEC);
	struct image *image;

	if (place < 0) {
		explain_unreadable(mapping, errno);
		return NULL;
	}
	image = find_or_read(images, place, mapping);
	close(place);
	return image_hold(image);
}

struct image *images_get(struct images *images, int32_t task, const struct code_mapping *mapping)
{
	char path[80];

	if (!mapping->inode)
		return NULL;
	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, task,
		 mapping->start, mapping->end);
	return get_at(images, path, mapping);
}

struct image *images_open(struct images *images, const char *path)
{
	return get_at(images, path, &(struct code_mapping){ .path = path });
}

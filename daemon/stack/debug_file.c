#include "stack/debug_file.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT     "/usr/lib/debug"
#define CHECKSUM_LIMIT (64 << 20)

struct wanted {
	const struct module *module;
	const struct build_id *id;
	uint32_t checksum; /* for a module without a build id */
};

static bool has_checksum(int fd, off_t size, uint32_t wanted)
{
	unsigned char chunk[16384];
	uLong checksum = 0;
	ssize_t length;

	if (size > CHECKSUM_LIMIT)
		return false;
	for (off_t offset = 0; offset < size; offset += length) {
		length = pread(fd, chunk, sizeof(chunk), offset);
		if (length <= 0)
			return false;
		checksum = crc32(checksum, chunk, length);
	}
	return checksum == wanted;
}

static bool matches(const struct wanted *wanted, int fd, const struct stat *status)
{
	const struct stat *own = &wanted->module->status;
	struct build_id id;
	Elf *elf;

	if (status->st_dev == own->st_dev && status->st_ino == own->st_ino)
		return false;
	/* A module must not make us read another user's private file to its owner. */
	if (!(status->st_mode & S_IROTH) && status->st_uid != own->st_uid)
		return false;
	if (!wanted->id->size)
		return has_checksum(fd, status->st_size, wanted->checksum);
	elf = elf_reader_open(fd);
	elf_reader_build_id(elf, &id);
	elf_end(elf);
	return build_id_equal(&id, wanted->id);
}

/* Frees `path`. */
static int try_path(const struct wanted *wanted, char *path)
{
	struct stat status;
	int fd = -1;

	for (int ours = 0; ours <= 1 && fd < 0; ours++) {
		fd = ours ? open_regular_file(path, &status)
			  : process_view_open(wanted->module->view, path, &status);
		if (fd >= 0 && !matches(wanted, fd, &status)) {
			close(fd);
			fd = -1;
		}
	}
	free(path);
	return fd;
}

static int try_build_id(const struct wanted *wanted)
{
	char hex[2 * BUILD_ID_LIMIT + 1];

	if (wanted->id->size < 2)
		return -1;
	for (size_t i = 0; i < wanted->id->size; i++)
		sprintf(hex + 2 * i, "%02x", wanted->id->bytes[i]);
	return try_path(wanted, must_format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2));
}

static int try_beside(const struct wanted *wanted, const char *root, const char *folder,
		      const char *name)
{
	const struct module *module = wanted->module;

	return try_path(wanted, must_format("%s%.*s%s%s", root, (int)(module->name - module->path),
					    module->path, folder, name));
}

int debug_file_open(const struct module *module)
{
	struct wanted wanted = { .module = module, .id = &module->build_id };
	int fd = try_build_id(&wanted);
	const char *link;
	size_t cost = 0;
	Elf *elf;

	if (fd >= 0)
		return fd;
	elf = elf_reader_open_sections(module->fd, ".gnu_debuglink", &cost);
	link = elf ? dwelf_elf_gnu_debuglink(elf, &wanted.checksum) : NULL;
	if (link && strnlen(link, NAME_MAX) < NAME_MAX && !strchr(link, '/')) {
		fd = try_beside(&wanted, "", "", link);
		if (fd < 0)
			fd = try_beside(&wanted, "", ".debug/", link);
		if (fd < 0)
			fd = try_beside(&wanted, DEBUG_ROOT, "", link);
	}
	elf_end(elf);
	return fd;
}

int debug_file_open_shared(const struct module *module, const char *path, const struct build_id *id)
{
	struct wanted wanted = { .module = module, .id = id };
	int fd = try_build_id(&wanted);

	if (fd >= 0 || !id->size || strnlen(path, PATH_MAX) == PATH_MAX)
		return fd;
	return path[0] == '/' ? try_path(&wanted, must_strdup(path))
			      : try_beside(&wanted, "", "", path);
}

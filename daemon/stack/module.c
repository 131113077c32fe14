#include "stack/module.h"

#include "stack/cfi.h"
#include "stack/python_layout.h"
#include "stack/symbols.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#define TABLE_BUDGET   (10 << 20)
#define DELETED_SUFFIX " (deleted)"
#define VDSO_PATH      "[vdso]"

struct module_cache {
	uint32_t references; /* its owner, and each module */
	struct module *modules;
	struct module *with_tables;
	size_t table_bytes;
	struct python_sink python;
	uint64_t python_epoch;
};

struct module_cache *module_cache_new(void)
{
	struct module_cache *cache = must_calloc(1, sizeof(*cache));

	cache->references = 1;
	return cache;
}

void module_cache_free(struct module_cache *cache)
{
	if (cache && --cache->references == 0)
		free(cache);
}

void module_cache_watch_python(struct module_cache *cache, struct python_sink sink)
{
	cache->python = sink;
}

void module_cache_publish_python(struct module_cache *cache, int32_t pid,
				 struct python_process *process)
{
	if (process)
		process->epoch = ++cache->python_epoch;
	cache->python.publish(cache->python.context, pid, process);
}

/* Every 64-bit process on this kernel has the same vDSO as we do. */
static int open_vdso(struct stat *status)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd < 0)
		return -1;
	if (write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) > 0 &&
	    fstat(fd, status) == 0)
		return fd;
	close(fd);
	return -1;
}

static int open_mapped_file(struct module *module, int32_t pid, const struct code_mapping *mapping)
{
	char link[96];
	int fd;

	if (!mapping->inode)
		return open_vdso(&module->status);
	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->end);
	fd = open_regular_file(link, &module->status);
	if (fd >= 0)
		return fd;
	fd = process_view_open(module->view, module->path, &module->status);
	if (fd < 0 || module->status.st_ino == mapping->inode)
		return fd;
	close(fd);
	return -1;
}

static void read_headers(struct module *module)
{
	Elf *elf = elf_reader_open(module->fd);
	GElf_Phdr header;

	if (!elf)
		return;
	elf_reader_build_id(elf, &module->build_id);
	for (int i = 0; gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD && (header.p_flags & PF_X) &&
		    module->segment_count < MODULE_MAX_SEGMENTS)
			module->segments[module->segment_count++] =
				(struct module_segment){ header.p_offset, header.p_filesz,
							 header.p_vaddr };
	elf_end(elf);
}

bool module_readable(const struct module *module)
{
	struct build_id id;
	struct stat now;
	Elf *elf;

	if (module->fd < 0 || fstat(module->fd, &now) < 0 || now.st_size != module->status.st_size)
		return false;
	if (now.st_mtim.tv_sec == module->status.st_mtim.tv_sec &&
	    now.st_mtim.tv_nsec == module->status.st_mtim.tv_nsec)
		return true;
	elf = elf_reader_open(module->fd);
	elf_reader_build_id(elf, &id);
	elf_end(elf);
	return build_id_equal(&id, &module->build_id);
}

static char *path_on_disk(const char *path)
{
	size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);

	if (length > suffix && strcmp(path + length - suffix, DELETED_SUFFIX) == 0)
		length -= suffix;
	return must_format("%.*s", (int)length, path);
}

static void unlist(struct module *module)
{
	if (module->key)
		HASH_DEL(module->cache->modules, module);
	free(module->key);
	module->key = NULL;
}

struct module *module_get(struct module_cache *cache, struct process_view *view, int32_t pid,
			  const struct code_mapping *mapping)
{
	struct module *module;
	char *path, *key;

	if (!mapping->path || (!mapping->inode && strcmp(mapping->path, VDSO_PATH) != 0))
		return NULL;
	path = path_on_disk(mapping->path);
	/* Subvolumes of one btrfs have the same device here, and inode numbers of their own. */
	key = must_format("%" PRIx64 " %" PRIx64 " %s", mapping->device, mapping->inode, path);
	HASH_FIND_STR(cache->modules, key, module);
	if (module && module_readable(module)) {
		free(path);
		free(key);
		return module_hold(module);
	}
	if (module)
		unlist(module);
	module = must_calloc(1, sizeof(*module));
	module->cache = cache;
	module->view = process_view_hold(view);
	module->references = 1;
	module->path = path;
	module->name = basename(path);
	module->key = key;
	module->fd = open_mapped_file(module, pid, mapping);
	if (module->fd >= 0)
		read_headers(module);
	if (cache->python.publish && !python_layout_read(module, &module->python))
		module->python.runtime = 0;
	cache->references++;
	HASH_ADD_KEYPTR(hh, cache->modules, key, strlen(key), module);
	return module;
}

struct module *module_hold(struct module *module)
{
	if (module)
		module->references++;
	return module;
}

static void close_tables(struct module *module)
{
	if (module->prev)
		DL_DELETE(module->cache->with_tables, module);
	module->prev = NULL;
	module->cache->table_bytes -= module->table_bytes;
	module->table_bytes = 0;
	cfi_close_tables(module);
	symbols_close_tables(module);
}

void module_drop(struct module *module)
{
	if (!module || --module->references)
		return;
	close_tables(module);
	cfi_forget(module);
	symbols_forget(module);
	unlist(module);
	if (module->fd >= 0)
		close(module->fd);
	process_view_drop(module->view);
	module_cache_free(module->cache);
	free(module->path);
	free(module);
}

uint64_t module_bias(const struct module *module, const struct code_mapping *mapping)
{
	uint64_t file_start = mapping->start - mapping->offset;
	uint64_t mapped_end = mapping->end - file_start;

	for (size_t i = 0; module && i < module->segment_count; i++) {
		const struct module_segment *segment = &module->segments[i];

		if (segment->offset < mapped_end &&
		    mapping->offset < segment->offset + segment->size)
			return file_start + segment->offset - segment->address;
	}
	return file_start;
}

static void trim(struct module_cache *cache, const struct module *kept)
{
	while (cache->table_bytes > TABLE_BUDGET && cache->with_tables &&
	       cache->with_tables != kept)
		close_tables(cache->with_tables);
}

void module_used(struct module *module, size_t bytes)
{
	struct module_cache *cache = module->cache;

	if (module->prev)
		DL_DELETE(cache->with_tables, module);
	DL_APPEND(cache->with_tables, module);
	module->table_bytes += bytes;
	cache->table_bytes += bytes;
	trim(cache, module);
}

void module_cache_trim(struct module_cache *cache)
{
	if (cache->table_bytes <= TABLE_BUDGET)
		return;
	trim(cache, NULL);
	/* libdw allocates in small pieces, which free() alone does not give back. */
	malloc_trim(0);
}

#include "serve/nats/spool.h"

#include "serve/nats/link.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#define BLOCK_SIZE 4096
#define NAME_SIZE  48
#define UNFINISHED "unfinished"

struct entry {
	uint64_t number;
	unsigned partition;
	enum spool_worth worth;
	size_t size;
	char *bytes; /* NULL if it is in its file */
	struct entry *prev, *next;
};

struct spool {
	pthread_mutex_t lock;
	int directory;
	uint64_t limit;
	uint64_t used;
	uint64_t last_number;
	size_t count;
	bool said_full;
	bool said_unwritable;
	struct entry *entries;
};

static uint64_t room_for(size_t size)
{
	return (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
}

static void name_of(const struct entry *entry, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%016" PRIx64 "-%02u.%s", entry->number, entry->partition,
		 entry->worth == SPOOL_FINDINGS ? "findings" : "facts");
}

static void append(struct spool *spool, const struct entry *entry)
{
	struct entry *copy = must_calloc(1, sizeof(*copy));

	*copy = *entry;
	DL_APPEND(spool->entries, copy);
	spool->used += room_for(entry->size);
	spool->count++;
}

static void discard(struct spool *spool, struct entry *entry)
{
	char name[NAME_SIZE];

	name_of(entry, name);
	if (!entry->bytes)
		unlinkat(spool->directory, name, 0);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it loses track of utlist's head */
	DL_DELETE(spool->entries, entry);
	spool->used -= room_for(entry->size);
	spool->count--;
	free(entry->bytes);
	free(entry);
}

/* False if the room could be had only by dropping findings for something worth less. */
static bool make_room(struct spool *spool, uint64_t room, enum spool_worth worth)
{
	while (spool->entries && spool->used + room > spool->limit) {
		struct entry *victim = spool->entries;

		if (!spool->said_full)
			say("the spool is full, so its oldest messages are dropped; bring the NATS "
			    "server back, or raise `spool_mib`");
		spool->said_full = true;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of utlist's head */
		while (victim && victim->worth == SPOOL_FINDINGS)
			victim = victim->next;
		if (!victim && worth != SPOOL_FINDINGS)
			return false;
		discard(spool, victim ?: spool->entries);
	}
	return room <= spool->limit;
}

static void adopt(struct spool *spool, const char *name)
{
	struct entry entry = { .worth = strstr(name, ".findings") ? SPOOL_FINDINGS : SPOOL_FACTS };
	char expected[NAME_SIZE], *end;
	struct stat status;

	entry.number = strtoull(name, &end, 16);
	entry.partition = *end ? (unsigned)strtoul(end + 1, NULL, 10) : 0;
	name_of(&entry, expected);
	if (strcmp(name, expected) != 0 || !entry.number || entry.partition >= PARTITION_COUNT ||
	    fstatat(spool->directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(status.st_mode))
		return;
	entry.size = status.st_size;
	spool->last_number = entry.number;
	append(spool, &entry);
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

struct spool *spool_open(int directory, uint64_t limit_bytes)
{
	struct spool *spool = must_calloc(1, sizeof(*spool));
	struct dirent **files = NULL;
	int count = scandirat(directory, ".", &files, NULL, by_name);

	pthread_mutex_init(&spool->lock, NULL);
	/* An open file of its own, so that it does not keep the caller's lock. */
	spool->directory = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	spool->limit = limit_bytes;
	for (int i = 0; i < count; i++) {
		adopt(spool, files[i]->d_name);
		free(files[i]);
	}
	free(files);
	make_room(spool, 0, SPOOL_FINDINGS);
	return spool;
}

void spool_close(struct spool *spool)
{
	struct entry *entry, *next;

	DL_FOREACH_SAFE(spool->entries, entry, next) {
		free(entry->bytes);
		free(entry);
	}
	pthread_mutex_destroy(&spool->lock);
	close(spool->directory);
	free(spool);
}

static bool write_file(struct spool *spool, const struct entry *entry, const char *bytes)
{
	int fd = openat(spool->directory, UNFINISHED,
			O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	char name[NAME_SIZE];
	bool written;

	if (fd >= 0)
		errno = ENOSPC; /* which a short write does not set */
	name_of(entry, name);
	written = fd >= 0 && write(fd, bytes, entry->size) == (ssize_t)entry->size &&
		  renameat(spool->directory, UNFINISHED, spool->directory, name) == 0;
	if (!written && !spool->said_unwritable)
		say("cannot write to the spool: %s; messages wait in memory instead",
		    strerror(errno));
	spool->said_unwritable = !written;
	if (fd >= 0)
		close(fd);
	return written;
}

void spool_add(struct spool *spool, unsigned partition, enum spool_worth worth, const char *bytes,
	       size_t size)
{
	struct entry entry = { ++spool->last_number, partition, worth, size, NULL, NULL, NULL };
	bool fits;

	pthread_mutex_lock(&spool->lock);
	fits = make_room(spool, room_for(size), worth);
	pthread_mutex_unlock(&spool->lock);
	if (!fits)
		return;
	if (worth == SPOOL_FLEETING || !write_file(spool, &entry, bytes))
		entry.bytes = memcpy(must_calloc(1, size), bytes, size);
	pthread_mutex_lock(&spool->lock);
	append(spool, &entry);
	pthread_mutex_unlock(&spool->lock);
}

size_t spool_count(struct spool *spool)
{
	size_t count;

	pthread_mutex_lock(&spool->lock);
	count = spool->count;
	pthread_mutex_unlock(&spool->lock);
	return count;
}

/* One that cannot be read comes out empty. The collector notices the gap. */
static void read_file(const struct spool *spool, const struct entry *entry, struct buffer *message)
{
	char name[NAME_SIZE];
	int fd;

	name_of(entry, name);
	fd = openat(spool->directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0)
		return;
	if (read(fd, buffer_reserve(message, entry->size), entry->size) == (ssize_t)entry->size)
		message->length = entry->size;
	close(fd);
}

uint64_t spool_peek(struct spool *spool, unsigned *partition, struct buffer *message)
{
	struct entry oldest = { 0 };

	message->length = 0;
	pthread_mutex_lock(&spool->lock);
	if (spool->entries)
		oldest = *spool->entries;
	else
		spool->said_full = false;
	if (oldest.bytes)
		buffer_append(message, oldest.bytes, oldest.size);
	pthread_mutex_unlock(&spool->lock);
	if (oldest.number && !oldest.bytes)
		read_file(spool, &oldest, message);
	*partition = oldest.partition;
	return oldest.number;
}

void spool_remove(struct spool *spool, uint64_t number)
{
	pthread_mutex_lock(&spool->lock);
	if (spool->entries && spool->entries->number == number)
		discard(spool, spool->entries);
	pthread_mutex_unlock(&spool->lock);
}

#include "serve/cluster/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uthash.h>

/* One id a line, in hex. The name has the version. */
#define LEDGER_FILE "reported.v1"
#define NEW_FILE    "reported.new"
#define ID_DIGITS   16

struct reported {
	uint64_t id;
	UT_hash_handle hh;
};

struct ledger {
	int directory;
	FILE *file;
	bool complained;
	struct reported *ids; /* oldest first */
};

bool ledger_has(const struct ledger *ledger, uint64_t id)
{
	struct reported *reported;

	HASH_FIND(hh, ledger->ids, &id, sizeof(id), reported);
	return reported != NULL;
}

static void remember(struct ledger *ledger, uint64_t id)
{
	struct reported *reported = must_calloc(1, sizeof(*reported));

	reported->id = id;
	HASH_ADD(hh, ledger->ids, id, sizeof(id), reported);
}

static void forget_down_to(struct ledger *ledger, size_t count)
{
	struct reported *oldest = ledger->ids, *kept = oldest;

	while (kept && HASH_COUNT(ledger->ids) > count) {
		struct reported *next = kept->hh.next;

		HASH_DEL(ledger->ids, kept);
		kept = next;
	}
	while (oldest != kept) {
		struct reported *next = oldest->hh.next;

		free(oldest);
		oldest = next;
	}
}

static FILE *open_file(const struct ledger *ledger, const char *name, bool writing)
{
	int flags = writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY;
	int fd = openat(ledger->directory, name, flags | O_CLOEXEC | O_NOFOLLOW, 0600);

	return fd < 0 ? NULL : fdopen(fd, writing ? "w" : "r");
}

/* Also rids the file of a line that was cut off. */
static int rewrite(struct ledger *ledger)
{
	FILE *file = open_file(ledger, NEW_FILE, true);
	int error;

	forget_down_to(ledger, LEDGER_KEPT);
	if (!file)
		return -errno;
	for (struct reported *reported = ledger->ids; reported; reported = reported->hh.next)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's head */
		fprintf(file, "%016" PRIx64 "\n", reported->id);
	if (fflush(file) != 0 || fsync(fileno(file)) != 0 ||
	    renameat(ledger->directory, NEW_FILE, ledger->directory, LEDGER_FILE) != 0) {
		error = -errno;
		fclose(file);
		return error;
	}
	if (ledger->file)
		fclose(ledger->file);
	ledger->file = file;
	return 0;
}

static int load(struct ledger *ledger)
{
	FILE *file = open_file(ledger, LEDGER_FILE, false);
	char line[64], *end;

	if (!file)
		return errno == ENOENT ? 0 : -errno;
	while (fgets(line, sizeof(line), file)) {
		uint64_t id = strtoull(line, &end, 16);

		if (end == line + ID_DIGITS && !ledger_has(ledger, id))
			remember(ledger, id);
	}
	fclose(file);
	return 0;
}

int ledger_open(int directory, struct ledger **opened)
{
	struct ledger *ledger = must_calloc(1, sizeof(*ledger));
	int error;

	ledger->directory = directory;
	error = load(ledger) ?: rewrite(ledger);
	if (error) {
		say("cannot keep the file " LEDGER_FILE ": %s; check `directory` in [cluster]",
		    strerror(-error));
		ledger_close(ledger);
		return error;
	}
	*opened = ledger;
	return 0;
}

void ledger_close(struct ledger *ledger)
{
	if (ledger->file)
		fclose(ledger->file);
	forget_down_to(ledger, 0);
	free(ledger);
}

void ledger_add(struct ledger *ledger, uint64_t id)
{
	int error = 0;

	remember(ledger, id);
	if (fprintf(ledger->file, "%016" PRIx64 "\n", id) < 0 || fflush(ledger->file) != 0)
		error = -errno;
	if (HASH_COUNT(ledger->ids) >= 2 * LEDGER_KEPT)
		error = rewrite(ledger);
	if (error && !ledger->complained)
		say("cannot write to " LEDGER_FILE ": %s; a restart may repeat findings",
		    strerror(-error));
	ledger->complained = error != 0;
}

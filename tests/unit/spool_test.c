/* What a cluster member keeps on disk, and its settings. */
#include "serve/cluster/ledger.h"
#include "serve/cluster/member.h"
#include "serve/nats/spool.h"

#include <dirent.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define FOUR_MESSAGES (4 * 4096)

struct folder {
	char path[40];
	int fd;
};

static int set_up(void **state)
{
	struct folder *folder = must_calloc(1, sizeof(*folder));

	strcpy(folder->path, "/tmp/gpuhandle-spool-XXXXXX");
	folder->fd = open(mkdtemp(folder->path) ?: "", O_RDONLY | O_DIRECTORY);
	*state = folder;
	return folder->fd < 0;
}

static int tear_down(void **state)
{
	struct folder *folder = *state;
	DIR *files = fdopendir(folder->fd);
	struct dirent *file;

	while ((file = readdir(files)))
		unlinkat(folder->fd, file->d_name, 0);
	closedir(files);
	rmdir(folder->path);
	free(folder);
	return 0;
}

static void assert_drains_to(struct spool *spool, const char *expected)
{
	struct buffer message = { 0 }, all = { 0 };
	unsigned partition;
	uint64_t number;

	while ((number = spool_peek(spool, &partition, &message))) {
		buffer_printf(&all, "%u%s ", partition, buffer_text(&message));
		spool_remove(spool, number);
	}
	assert_string_equal(buffer_text(&all), expected);
	buffer_free(&message);
	buffer_free(&all);
	spool_close(spool);
}

static void messages_outlast_the_daemon_in_order(void **state)
{
	struct folder *folder = *state;
	struct spool *spool = spool_open(folder->fd, FOUR_MESSAGES);

	spool_add(spool, 63, SPOOL_FACTS, "a", 1);
	spool_add(spool, 1, SPOOL_FLEETING, "b", 1);
	spool_add(spool, 2, SPOOL_FINDINGS, "c", 1);
	spool_close(spool);
	spool = spool_open(folder->fd, FOUR_MESSAGES);
	spool_add(spool, 3, SPOOL_FACTS, "d", 1);
	assert_drains_to(spool, "63a 2c 3d ");
	assert_drains_to(spool_open(folder->fd, FOUR_MESSAGES), "");
}

static void a_full_spool_drops_facts_before_findings(void **state)
{
	struct folder *folder = *state;
	struct spool *spool = spool_open(folder->fd, FOUR_MESSAGES);

	for (const char *name = "AbcDefg"; *name; name++)
		spool_add(spool, 0, *name < 'a' ? SPOOL_FINDINGS : SPOOL_FACTS, name, 1);
	spool_close(spool);
	assert_drains_to(spool_open(folder->fd, 100 * FOUR_MESSAGES), "0A 0D 0f 0g ");
	spool = spool_open(folder->fd, FOUR_MESSAGES);
	for (const char *name = "ABCDEf"; *name; name++)
		spool_add(spool, 0, *name < 'a' ? SPOOL_FINDINGS : SPOOL_FACTS, name, 1);
	assert_drains_to(spool, "0B 0C 0D 0E ");
}

static void messages_wait_in_memory_if_the_disk_refuses(void **state)
{
	struct spool *spool = spool_open(-1, FOUR_MESSAGES);

	(void)state;
	spool_add(spool, 0, SPOOL_FINDINGS, "a", 1);
	assert_drains_to(spool, "0a ");
}

static void the_ledger_survives_a_cut_off_line(void **state)
{
	struct folder *folder = *state;
	struct ledger *ledger;
	int fd;

	assert_int_equal(ledger_open(folder->fd, &ledger), 0);
	ledger_add(ledger, 7);
	ledger_close(ledger);
	fd = openat(folder->fd, "reported.v1", O_WRONLY | O_APPEND);
	dprintf(fd, "0009");
	close(fd);
	assert_int_equal(ledger_open(folder->fd, &ledger), 0);
	ledger_add(ledger, UINT64_MAX);
	ledger_close(ledger);
	assert_int_equal(ledger_open(folder->fd, &ledger), 0);
	assert_true(ledger_has(ledger, 7) && ledger_has(ledger, UINT64_MAX) &&
		    !ledger_has(ledger, 9));
	ledger_close(ledger);
}

static void bad_settings_are_refused(void **state)
{
	static const char *const bad[][2] = {
		{ "share", "0/4" },    { "share", "5/4" },     { "share", "1/3" },
		{ "share", "1/128" },  { "share", "2" },       { "spool_mib", "0" },
		{ "spool_mib", "-1" }, { "spool_mib", "64M" }, { "mode", "leader" },
		{ "server", "x" },
	};
	struct cluster_settings settings = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_non_null(cluster_settings_set(&settings, bad[i][0], bad[i][1]));
	assert_null(cluster_settings_set(&settings, "share", "3/4"));
	assert_true(settings.share == 2 && settings.share_bits == 2);
	assert_false(cluster_settings_equal(&settings, &(struct cluster_settings){ 0 }));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(messages_outlast_the_daemon_in_order),
		TEST(a_full_spool_drops_facts_before_findings),
		cmocka_unit_test(messages_wait_in_memory_if_the_disk_refuses),
		TEST(the_ledger_survives_a_cut_off_line),
		cmocka_unit_test(bad_settings_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

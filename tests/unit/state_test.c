/* State files, and the command line of cuda-checkpoint. */
#include "attach/checkpoint/arguments.h"
#include "record/state.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define HEADER                                                                                     \
	"{\"v\":1,\"type\":\"state\",\"host\":\"n1\",\"processes\":[{\"pid\":7,\"inner_pid\":1}]}" \
	"\n"
#define EVENT "{\"v\":1,\"type\":\"process\",\"host\":\"n1\",\"pid\":7}\n"
#define END   "{\"v\":1,\"type\":\"state_end\"}\n"

static void send_history(void *context, const struct event_sink *sink)
{
	(void)context;
	sink->event(sink->context,
		    &(struct event){ .type = EVENT_PROCESS, .host = "n1", .pid = 7 });
	sink->event(sink->context, &(struct event){ .type = EVENT_DUMP, .host = "n1", .pid = 7 });
}

static void write_example(int fd, uint32_t images)
{
	struct state_header header = { "n1", images, &(struct state_process){ 7, 1 }, 1 };

	assert_int_equal(state_write(fd, &header, send_history, NULL), 0);
}

static void count_event(void *count, const struct event *event)
{
	*(int *)count += event->pid == 7;
}

static enum state_status status_of(const struct api *api, const char *text)
{
	int fd = memfd_create("state", 0);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	enum state_status status = state_read(api, fd, NULL, NULL);

	close(fd);
	return status;
}

static void reads_what_it_wrote(void **api)
{
	int fd = memfd_create("state", 0), events = 0;
	struct state_header header;

	write_example(fd, 0xfeedbeef);
	assert_int_equal(
		state_read(*api, fd, &(struct event_sink){ count_event, &events }, &header),
		STATE_WHOLE);
	assert_int_equal(events, 2);
	assert_string_equal(header.host, "n1");
	assert_int_equal(header.images, 0xfeedbeef);
	assert_int_equal(header.process_count, 1);
	assert_int_equal(header.processes[0].pid, 7);
	assert_int_equal(header.processes[0].inner_pid, 1);
	state_header_free(&header);
	close(fd);
}

static void is_cut_off_at_every_length(void **api)
{
	int fd = memfd_create("state", 0);

	write_example(fd, 0);
	/* The last newline is not needed. */
	for (off_t size = lseek(fd, 0, SEEK_END) - 2; size >= 0; size--) {
		assert_int_equal(ftruncate(fd, size), 0);
		assert_int_equal(state_read(*api, fd, NULL, NULL), STATE_CUT_OFF);
	}
	close(fd);
}

static void tells_damaged_from_newer(void **api)
{
	assert_int_equal(status_of(*api, HEADER EVENT END), STATE_WHOLE);
	assert_int_equal(status_of(*api, "\xef\xbb\xbf" HEADER "\r\n" EVENT END), STATE_WHOLE);
	assert_int_equal(status_of(*api, HEADER "{\"v\":1,\"type\":\"later\"}\n" END), STATE_WHOLE);
	assert_int_equal(status_of(*api, "{\"v\":2,\"type\":\"state\"}\n"), STATE_NEWER);
	assert_int_equal(status_of(*api, EVENT END), STATE_DAMAGED);
	assert_int_equal(status_of(*api, HEADER "noise\n" END), STATE_DAMAGED);
	assert_int_equal(status_of(*api, HEADER END EVENT), STATE_DAMAGED);
	assert_int_equal(status_of(*api, HEADER HEADER END), STATE_DAMAGED);
	assert_int_equal(
		status_of(*api,
			  "{\"v\":1,\"type\":\"state\",\"host\":\"n1\",\"processes\":[3]}\n" END),
		STATE_DAMAGED);
}

static void belongs_to_one_dump(void **api)
{
	char path[] = "/tmp/state-test-XXXXXX";
	int folder = open(mkdtemp(path), O_PATH), fd = -1;
	int inventory = openat(folder, "inventory.img", O_WRONLY | O_CREAT, 0600);
	struct state_header header;

	assert_int_equal(state_open(*api, folder, &header, &fd), STATE_MISSING);
	assert_int_equal(mkfifoat(folder, STATE_FILE_NAME, 0600), 0);
	assert_int_equal(state_open(*api, folder, &header, &fd), STATE_UNREADABLE);
	unlinkat(folder, STATE_FILE_NAME, 0);

	assert_int_equal(write(inventory, "first", 5), 5);
	fd = openat(folder, STATE_FILE_NAME, O_WRONLY | O_CREAT, 0600);
	write_example(fd, state_images_id(folder));
	close(fd);
	assert_int_equal(state_open(*api, folder, &header, &fd), STATE_WHOLE);
	state_header_free(&header);
	close(fd);
	assert_int_equal(pwrite(inventory, "later", 5, 0), 5);
	assert_int_equal(state_open(*api, folder, &header, &fd), STATE_OTHER_DUMP);

	unlinkat(folder, STATE_FILE_NAME, 0);
	unlinkat(folder, "inventory.img", 0);
	close(inventory);
	close(folder);
	assert_int_equal(rmdir(path), 0);
}

static void reads_command_lines(void **unused)
{
	static const struct {
		const char *words; /* a space ends each */
		int action;        /* -1 for none */
	} cases[] = {
		{ "x --toggle --pid 42 ", CHECKPOINT_TOGGLE },
		{ "x -p 42 --action lock --timeout 7 ", CHECKPOINT_LOCK },
		{ "x --action=checkpoint --pid=42 ", CHECKPOINT_CHECKPOINT },
		{ "x --action restore -p42 ", CHECKPOINT_RESTORE },
		{ "x --action unlock --pid 42 ", CHECKPOINT_UNLOCK },
		{ "x --get-state --pid 42 ", -1 },
		{ "x --toggle --pid 42 --help ", -1 },
		{ "x --action melt --pid 42 ", -1 },
		{ "x --toggle --pid 42x ", -1 },
		{ "x --toggle --pid 4294967338 ", -1 },
		{ "x --toggle --pid 42", -1 },
		{ "--toggle --pid 42 ", -1 },
		{ "", -1 },
	};

	(void)unused;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *words = must_strdup(cases[i].words);
		struct checkpoint_command command;

		for (char *rest = words; strsep(&rest, " ");)
			continue;
		bool acts = checkpoint_command_parse(words, strlen(cases[i].words), &command);

		assert_int_equal(acts ? (int)command.action : -1, cases[i].action);
		assert_true(!acts || command.pid == 42);
		free(words);
	}
}

int main(void)
{
	struct api *api = api_load();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(reads_what_it_wrote, api),
		cmocka_unit_test_prestate(is_cut_off_at_every_length, api),
		cmocka_unit_test_prestate(tells_damaged_from_newer, api),
		cmocka_unit_test_prestate(belongs_to_one_dump, api),
		cmocka_unit_test(reads_command_lines),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	api_free(api);
	return failed;
}

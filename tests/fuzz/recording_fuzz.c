/* Any bytes as a recording, through the checker and the report, and written out again. */
#include "input_fd.h"

#include "record/reader.h"
#include "record/writer.h"
#include "session/session.h"

struct run {
	struct session *session;
	struct record_writer *writer;
	size_t events;
};

static void take(void *context, const struct event *event)
{
	struct run *run = context;

	session_event(run->session, event);
	record_write(run->writer, event);
	run->events++;
}

static void count_down(void *context, const struct event *event)
{
	(void)event;
	--*(size_t *)context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct api *api;
	struct session_options options = {
		.api = api ? api : (api = api_load()),
		.output = "/dev/null",
		.json = size & 1,
		.calls = size & 2,
		.leaks = true,
		.offline = true,
	};
	struct buffer copy = { 0 };
	struct run run = { .writer = record_writer_to_buffer(&copy) };
	struct record_read_options reading = { .api = api, .sink = { take, &run } };
	struct event_sink recount = { count_down, &run.events };
	struct record_decoder *decoder = record_decoder_new(api);
	int fd = input_fd(data, size);

	if (session_open(&options, &run.session) < 0)
		abort();
	record_writer_inline_stacks(run.writer);
	record_read_fd(&reading, fd, "input", NULL);
	session_close(run.session, NULL);
	record_writer_close(run.writer);
	if (record_decode_text(decoder, copy.data, copy.length, &recount) != 0 || run.events != 0)
		abort();
	record_decoder_free(decoder);
	buffer_free(&copy);
	close(fd);
	return 0;
}

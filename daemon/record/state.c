#include "record/state.h"

#include "record/json_write.h"
#include "record/output.h"
#include "record/reader.h"
#include "record/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* It holds the time of the dump. */
#define INVENTORY_NAME "inventory.img"

const char *state_status_text(enum state_status status)
{
	static const char *const texts[] = {
		[STATE_WHOLE] = "is whole",
		[STATE_MISSING] = "is missing",
		[STATE_UNREADABLE] = "cannot be read",
		[STATE_CUT_OFF] = "is cut off",
		[STATE_DAMAGED] = "is damaged",
		[STATE_NEWER] = "is from a newer gpuhandle-trace",
		[STATE_OTHER_DUMP] = "belongs to another dump",
	};

	return texts[status];
}

/* Anything but a regular file could block its reader for good. */
static int open_regular(int folder_fd, const char *name)
{
	int fd = openat(folder_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return -errno;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode))
		return fd;
	close(fd);
	return -EINVAL;
}

uint32_t state_images_id(int folder_fd)
{
	int fd = open_regular(folder_fd, INVENTORY_NAME);
	uint8_t bytes[4096];

	if (fd < 0)
		return 0;
	ssize_t size = read(fd, bytes, sizeof(bytes));

	close(fd);
	return size > 0 ? crc32(0, bytes, size) : 0;
}

static void put_header(struct buffer *out, const struct state_header *header)
{
	json_begin_line(out, "state");
	json_put_string(out, "host", header->host);
	json_put_hex(out, "images", header->images);
	json_open(out, "processes", '[');
	for (size_t i = 0; i < header->process_count; i++) {
		json_open(out, NULL, '{');
		json_put_int(out, "pid", header->processes[i].pid);
		json_put_int(out, "inner_pid", header->processes[i].inner_pid);
		json_close(out, '}');
	}
	json_close(out, ']');
	json_end_line(out);
}

int state_write(int fd, const struct state_header *header,
		void (*history)(void *context, const struct event_sink *sink), void *context)
{
	struct output output;

	output_use_fd(&output, fd, STATE_FILE_NAME, "the handle history");
	put_header(&output.text, header);
	output_flush(&output);

	struct record_writer *writer = record_writer_to_fd(fd, STATE_FILE_NAME);

	history(context, &(struct event_sink){ record_write, writer });
	int error = record_writer_close(writer);

	if (!error) {
		json_begin_line(&output.text, "state_end");
		json_end_line(&output.text);
	}
	return output_close(&output) ?: error;
}

struct reading {
	struct state_header header;
	const struct event_sink *sink;
	bool begun;
	bool ended;
	bool damaged;
};

static bool read_header(struct state_header *header, struct json *line)
{
	struct json_parser errors = { 0 };
	const char *host = json_string(&errors, json_take(line, "host"));
	struct json *list = json_expect(&errors, json_take(line, "processes"), JSON_ARRAY);

	if (!host || !list || list->length > STATE_MAX_PROCESSES)
		return false;
	header->host = must_strdup(host);
	header->images = json_number(&errors, json_take(line, "images"));
	header->processes = must_calloc(list->length + 1, sizeof(*header->processes));
	JSON_FOREACH(member, list) {
		struct state_process *process = &header->processes[header->process_count++];

		process->pid = json_int32(&errors, json_take(member, "pid"));
		process->inner_pid = json_int32(&errors, json_take(member, "inner_pid"));
		if (process->pid <= 0 || process->inner_pid <= 0)
			return false;
	}
	return !errors.error[0];
}

static bool read_frame_line(void *context, const char *type, struct json *line)
{
	struct reading *reading = context;

	if (!strcmp(type, "state")) {
		reading->damaged |= reading->begun || !read_header(&reading->header, line);
		reading->begun = true;
		return true;
	}
	if (strcmp(type, "state_end") != 0)
		return false;
	reading->damaged |= !reading->begun;
	reading->ended = true;
	return true;
}

static void read_event(void *context, const struct event *event)
{
	struct reading *reading = context;

	reading->damaged |= !reading->begun || reading->ended;
	if (reading->sink && !reading->damaged)
		reading->sink->event(reading->sink->context, event);
}

static enum state_status judge(const struct reading *reading, int error,
			       const struct record_read_totals *totals)
{
	if (totals->newer)
		return STATE_NEWER;
	if (reading->damaged || totals->bad_lines)
		return STATE_DAMAGED;
	if (error)
		return STATE_UNREADABLE;
	return reading->ended && !totals->cut_off ? STATE_WHOLE : STATE_CUT_OFF;
}

enum state_status state_read(const struct api *api, int fd, const struct event_sink *sink,
			     struct state_header *header)
{
	struct reading reading = { .sink = sink };
	struct record_read_totals totals = { 0 };
	const struct record_read_options options = {
		.api = api,
		.sink = { read_event, &reading },
		.other = read_frame_line,
		.other_context = &reading,
	};

	if (lseek(fd, 0, SEEK_SET))
		return STATE_UNREADABLE;
	int error = record_read_fd(&options, fd, STATE_FILE_NAME, &totals);
	enum state_status status = judge(&reading, error, &totals);

	if (status == STATE_WHOLE && header)
		*header = reading.header;
	else
		state_header_free(&reading.header);
	return status;
}

enum state_status state_open(const struct api *api, int folder_fd, struct state_header *header,
			     int *fd)
{
	int file = open_regular(folder_fd, STATE_FILE_NAME);

	if (file < 0)
		return file == -ENOENT ? STATE_MISSING : STATE_UNREADABLE;
	enum state_status status = state_read(api, file, NULL, header);

	if (status == STATE_WHOLE && header->images != state_images_id(folder_fd)) {
		state_header_free(header);
		status = STATE_OTHER_DUMP;
	}
	if (status == STATE_WHOLE)
		*fd = file;
	else
		close(file);
	return status;
}

void state_header_free(struct state_header *header)
{
	free(header->host);
	free(header->processes);
	*header = (struct state_header){ 0 };
}

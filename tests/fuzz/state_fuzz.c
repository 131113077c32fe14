/* Any bytes as a state file, and as the command line of cuda-checkpoint. */
#include "input_fd.h"

#include "attach/checkpoint/arguments.h"
#include "record/state.h"

static void ignore(void *context, const struct event *event)
{
	(void)context;
	(void)event;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct api *api;
	struct checkpoint_command command;
	struct state_header header;
	int fd = input_fd(data, size);

	if (!api)
		api = api_load();
	if (state_read(api, fd, NULL, &header) == STATE_WHOLE) {
		if (state_read(api, fd, &(struct event_sink){ ignore, NULL }, NULL) != STATE_WHOLE)
			abort();
		state_header_free(&header);
	}
	if (checkpoint_command_parse((const char *)data, size, &command) && command.pid <= 0)
		abort();
	close(fd);
	return 0;
}

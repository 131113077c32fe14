/* Any bytes as gpuhandled's configuration. */
#include "input_fd.h"

#include "serve/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config config;
	int fd = input_fd(data, size);

	if (config_read(fd, "input", &config) == 0) {
		if (config.watch == WATCH_UNSET || !config.log.keep || config.log.file[0] != '/')
			abort();
		config_free(&config);
	}
	close(fd);
	return 0;
}

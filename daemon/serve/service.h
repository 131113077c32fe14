/* gpuhandled as a whole: it owns the node, the socket, the log, the web server and the cluster. */
#pragma once

#include "base/base.h"

struct service;

/* `config_path` may be NULL. On failure it has told the user why, and returns a negative errno. */
int service_open(const char *config_path, struct service **service);
void service_close(struct service *service);
/* Reads the configuration again. What cannot be applied is said, and stays as it was. */
void service_reload(struct service *service);
/* Works until `wake_fd` is readable. */
void service_run(struct service *service, int wake_fd);

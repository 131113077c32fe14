/* gpuhandled's configuration file (docs/daemon.md). A `struct config` owns its strings. */
#pragma once

#include "serve/cluster/member.h"

#define CONFIG_DEFAULT_PATH "/etc/gpuhandle/gpuhandled.conf"
#define CONFIG_MAX_CGROUPS  256

enum watch {
	WATCH_UNSET,
	WATCH_ALL,
	WATCH_CGROUPS,
	WATCH_REQUESTS,
};

/* What cannot change while the probes are in place. */
struct probe_config {
	bool full_probes;
	bool full_stacks;
	bool all_results;
	bool leaks;
	char *skip;
	uint32_t buffer_mib;
};

struct log_config {
	char *file;
	uint32_t size_kib;
	uint32_t keep; /* rotated files */
};

struct client_limits {
	uint32_t total;
	uint32_t per_user;
};

struct config {
	char *socket;
	enum watch watch;
	char *cgroups[CONFIG_MAX_CGROUPS];
	size_t cgroup_count;
	char *suppressions;
	struct client_limits clients;
	struct probe_config probes;
	struct log_config log;
	char *http_listen;
	char *http_token_file;
	char *http_tls_certificate;
	char *http_tls_key;
	struct cluster_settings cluster;
};

/*
 * NULL stands for the default file, which need not exist. On failure each has told the user why,
 * left nothing to free, and returns a negative errno.
 */
int config_load(const char *path, struct config *config);
int config_read(int fd, const char *name, struct config *config);
void config_free(struct config *config);
bool probe_config_equal(const struct probe_config *a, const struct probe_config *b);

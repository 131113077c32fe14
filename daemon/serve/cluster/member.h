/*
 * gpuhandled's part in a cluster: a node that publishes its findings and shared handles, or a
 * collector that checks them. It is called from the daemon's loop, and never waits for the network.
 */
#pragma once

#include "event/finding.h"
#include "serve/nats/link.h"

#define MEMBER_POLL_MS 50

#define DEFAULT_CLUSTER_DIRECTORY "/var/lib/gpuhandle/cluster"
#define DEFAULT_SPOOL_MIB         64
#define DEFAULT_STREAM_MIB        1024

/* The [cluster] section of the configuration. It owns its strings; all zeros is the default. */
struct cluster_settings {
	union {
		char *servers; /* NULL when there is no cluster */
		struct link_settings link;
	};
	bool collector;
	char *directory; /* of the spool, or of the collector's ledger */
	uint32_t spool_mib;
	uint32_t stream_mib;
	uint32_t replicas;
	uint32_t max_skew_seconds;
	/* A collector takes this one, from 0, of 2^share_bits equal shares of the jobs. */
	uint32_t share;
	uint32_t share_bits;
};

/* Takes one line of the section. Returns NULL, or what is wrong with it in a constant string. */
const char *cluster_settings_set(struct cluster_settings *settings, const char *key,
				 const char *value);
bool cluster_settings_equal(const struct cluster_settings *a, const struct cluster_settings *b);
void cluster_settings_free(struct cluster_settings *settings);

struct member_options {
	const struct api *api;
	const struct cluster_settings *settings; /* needed only during member_open() */
	const char *host;
	/* A collector's output. A finding must be in its file by the time that this returns. */
	struct finding_sink findings;
	struct event_sink losses; /* an EVENT_LOSS for whatever a collector could not see */
};

struct member;

/* On failure it has told the user why. A server that is down is no failure. */
int member_open(const struct member_options *options, struct member **member);
void member_close(struct member *member);
/* A node's input: all events, ticks too, and the findings that it keeps. They fit the sinks. */
void member_event(void *member, const struct event *event);
void member_finding(void *member, const struct finding *finding);
/* member_poll() is due when this is readable, and at least every MEMBER_POLL_MS. */
int member_fd(const struct member *member);
void member_poll(struct member *member);

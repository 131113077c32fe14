/* A node's half: batches its facts and findings into messages, one series for each partition. */
#pragma once

#include "serve/cluster/member.h"

struct publisher;

/* The directory stays the caller's. On failure it has told the user why. */
int publisher_open(const struct member_options *options, int directory,
		   struct publisher **publisher);
void publisher_close(struct publisher *publisher);
void publisher_event(struct publisher *publisher, const struct event *event);
void publisher_finding(struct publisher *publisher, const struct finding *finding);
int publisher_fd(const struct publisher *publisher);
void publisher_poll(struct publisher *publisher);

/* All that a job does goes to one partition, and so to one collector. `job` may be NULL. */
unsigned partition_of_job(const char *job);

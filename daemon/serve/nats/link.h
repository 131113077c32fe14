/*
 * A thread that keeps a connection to the NATS server, and tells the user when that stops or starts
 * working. Everything that can wait for the network happens on it.
 */
#pragma once

#include "base/base.h"

#include <nats/nats.h>

#define LINK_STREAM "GPUHANDLE"
/* Jobs are spread over this many subjects, which collectors share out. */
#define PARTITION_BITS  6
#define PARTITION_COUNT (1U << PARTITION_BITS)
#define SUBJECT_SIZE    64
/* "SENT LAST_SENT LAST_ACKNOWLEDGED": a node's clock at this message and around the one before. */
#define CLOCK_HEADER "Gpuhandle-Clock"
/* On a message in zlib's format: its size once inflated. */
#define INFLATED_HEADER "Gpuhandle-Inflated"
#define MAX_INFLATED    (4 << 20)

/* Any but `servers` may be NULL. */
struct link_settings {
	char *servers; /* URLs, separated by commas */
	char *credentials;
	char *user;
	char *password_file;
	char *tls_ca;
	char *tls_certificate;
	char *tls_key;
};

struct uplink;

struct link_job {
	/* Runs while the connection works and the link is open, and returns why it stopped. */
	natsStatus (*run)(void *context, struct uplink *link, natsConnection *connection,
			  jsCtx *js);
	/* Called, on either thread, once neither will use the context again. */
	void (*release)(void *context);
	void *context;
	const char *inbox;     /* the prefix of its replies, or NULL for the usual one */
	const char *meanwhile; /* what the user is told happens while the server is away */
};

/* On failure it has told the user why, and has not released the context. */
int uplink_open(const struct link_settings *settings, const struct link_job *job,
		struct uplink **link);
/* Waits only briefly for the thread, which otherwise ends by itself. */
void uplink_close(struct uplink *link);

/* For the job. */
bool uplink_closing(struct uplink *link);
void uplink_working(struct uplink *link);
/* Waits until uplink_wake() or uplink_close(), or for that long. */
void uplink_sleep(struct uplink *link, int milliseconds);
/* From any thread. */
void uplink_wake(struct uplink *link);

/* The subject of one of 2^bits equal shares of the partitions: with all bits, of one partition. */
void subject_of_share(char subject[SUBJECT_SIZE], unsigned share, unsigned bits);
/* The inverse for one partition, or -1. */
int partition_of_subject(const char *subject);
/* Where a collector asks a host for news. */
void subject_of_wake(char subject[SUBJECT_SIZE], const char *host);

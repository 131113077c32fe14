/* A node's way to the stream: messages go to the spool at once, and from there to the server. */
#pragma once

#include "serve/nats/link.h"
#include "serve/nats/spool.h"

struct outlet;

/* On failure it has told the user why. */
int outlet_open(const struct link_settings *settings, const char *host, int directory,
		uint64_t spool_bytes, struct outlet **outlet);
/* Gives the last messages a moment to leave. The rest stay in the spool. */
void outlet_close(struct outlet *outlet);
void outlet_send(struct outlet *outlet, unsigned partition, enum spool_worth worth,
		 const char *bytes, size_t size);
size_t outlet_backlog(struct outlet *outlet);
/* Readable when outlet_take_wakes() has something. */
int outlet_fd(const struct outlet *outlet);
/* A bit for each partition whose collector has asked for news since the last call. */
uint64_t outlet_take_wakes(struct outlet *outlet);

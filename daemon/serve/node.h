/* The part of gpuhandled that traces: one tracer and one checker, for itself and for all clients.
 */
#pragma once

#include "serve/config.h"
#include "serve/relay.h"

struct node_options {
	const struct api *api;
	const struct config *config; /* read for as long as the node lives */
	struct event_sink events;
	struct finding_sink findings; /* without repeats */
};

struct node;

/* On failure it has told the user why, and returns a negative errno. */
int node_open(const struct node_options *options, struct node **node);
/* Sends the last events and findings. No client may be subscribed. */
void node_close(struct node *node);

struct relay *node_relay(struct node *node);
/* As tracer_poll(). */
bool node_poll(struct node *node);
/* Follows what the configuration now says. Due every second, since cgroups come and go. */
int node_watch(struct node *node);

#include "check/cluster/cluster.h"

#include "check/cluster/correlator.h"
#include "check/cluster/reducer.h"

#include <stdlib.h>
#include <uthash.h>

#define LIVE_LIMIT   16384
#define REPLAY_LIMIT (1 << 20)
/* Telling the correlator of every event's time would have it look at what waits too often. */
#define PROGRESS_NS (100 * NS_PER_MS)

struct progress {
	char *host;
	uint64_t time;
	uint64_t told;
	UT_hash_handle hh;
};

struct cluster {
	struct cluster_options options;
	struct reducer *reducer;
	struct correlator *correlator;
	struct progress *hosts;
	struct progress *last;
};

static void pass_fact(void *context, const struct fact *fact)
{
	struct cluster *cluster = context;

	/* The checker knows all that one host does of imports, with the history of a restore. */
	if (cluster->options.live && (fact->type == FACT_IMPORTED || fact->type == FACT_EXPORTED))
		return;
	/* A state file has a restored process's old peers under "HOST/peer", which is no host. */
	if (!fact->actor.host || !strchr(fact->actor.host, '/'))
		correlator_fact(cluster->correlator, fact);
}

static void pass_finding(void *context, const struct finding *finding, uint64_t id)
{
	struct cluster *cluster = context;

	(void)id;
	cluster->options.findings.finding(cluster->options.findings.context, finding);
}

struct cluster *cluster_new(const struct cluster_options *options)
{
	struct cluster *cluster = must_calloc(1, sizeof(*cluster));

	cluster->options = *options;
	cluster->reducer = reducer_new(&(struct reducer_options){
		.api = options->api, .facts = { pass_fact, cluster }, .learning = !options->live });
	cluster->correlator = correlator_new(&(struct correlator_options){
		.found = pass_finding,
		.context = cluster,
		.one_host = options->live,
		.skew_ns = options->skew_ns ?: CLUSTER_DEFAULT_SKEW_NS,
		.limit = options->live ? LIVE_LIMIT : REPLAY_LIMIT });
	return cluster;
}

void cluster_free(struct cluster *cluster)
{
	struct progress *host;

	if (!cluster)
		return;
	host = cluster->hosts;
	HASH_CLEAR(hh, cluster->hosts);
	while (host) {
		struct progress *next = host->hh.next;

		free(host->host);
		free(host);
		host = next;
	}
	reducer_free(cluster->reducer);
	correlator_free(cluster->correlator);
	free(cluster);
}

static struct progress *progress_of(struct cluster *cluster, const char *host)
{
	struct progress *progress = cluster->last;

	if (progress && strcmp(progress->host, host) == 0)
		return progress;
	HASH_FIND_STR(cluster->hosts, host, progress);
	if (!progress) {
		progress = must_calloc(1, sizeof(*progress));
		progress->host = must_strdup(host);
		HASH_ADD_STR(cluster->hosts, host, progress);
	}
	cluster->last = progress;
	return progress;
}

void cluster_event(struct cluster *cluster, const struct event *event)
{
	struct progress *progress;

	reducer_event(cluster->reducer, event);
	if (cluster->options.live || !event->time)
		return;
	progress = progress_of(cluster, event->host ?: "");
	progress->time = event->time;
	if (event->time - progress->told < PROGRESS_NS)
		return;
	progress->told = event->time;
	correlator_heard(cluster->correlator, progress->host, event->time);
}

void cluster_finish(struct cluster *cluster)
{
	reducer_flush(cluster->reducer);
	for (struct progress *host = cluster->hosts; host; host = host->hh.next)
		correlator_heard(cluster->correlator, host->host, host->time);
	correlator_finish(cluster->correlator);
}

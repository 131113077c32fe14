#include "serve/cluster/member.h"

#include "base/clock.h"
#include "check/cluster/cluster.h"
#include "serve/cluster/collector.h"
#include "serve/cluster/ledger.h"
#include "serve/cluster/publisher.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a collector works before the daemon's clients get their turn. */
#define TURN_NS (10 * NS_PER_MS)

struct member {
	int directory;
	struct publisher *publisher; /* of a node; the rest is a collector's */
	struct finding_sink findings;
	struct event_sink losses;
	struct ledger *ledger;
	struct intake *intake;
	struct collector *collector;
};

static void make_directories(const char *path)
{
	char *copy = must_strdup(path);

	for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(copy, 0755);
		*slash = '/';
	}
	mkdir(copy, 0700);
	free(copy);
}

/* Returns the open directory, which no other daemon can take while it stays open. */
static int take_directory(const char *path)
{
	int fd, error;

	make_directories(path);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && eaccess(path, W_OK) == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	error = errno;
	say("cannot use %s: %s; set `directory` in [cluster] to one of this daemon's own", path,
	    error == EWOULDBLOCK ? "another gpuhandled is using it" : strerror(error));
	if (fd >= 0)
		close(fd);
	return -error;
}

/* In this order, a kill between the two steps repeats a finding rather than losing it. */
static void report_finding(void *context, const struct finding *finding, uint64_t id)
{
	struct member *member = context;

	if (ledger_has(member->ledger, id))
		return;
	member->findings.finding(member->findings.context, finding);
	ledger_add(member->ledger, id);
}

static void report_loss(void *context, const struct event *loss, uint64_t id)
{
	struct member *member = context;

	if (id && ledger_has(member->ledger, id))
		return;
	say("%s%s%s", loss->host ?: "", loss->host ? ": " : "", loss->loss.reason);
	if (member->losses.event)
		member->losses.event(member->losses.context, loss);
	if (id)
		ledger_add(member->ledger, id);
}

static void wake_node(void *context, const char *host, unsigned partition)
{
	struct member *member = context;

	intake_wake(member->intake, host, partition);
}

static int open_collector(struct member *member, const struct member_options *options)
{
	const struct cluster_settings *settings = options->settings;
	struct intake_options intake = {
		.share = settings->share,
		.share_bits = settings->share_bits,
		.stream_bytes = (uint64_t)(settings->stream_mib ?: DEFAULT_STREAM_MIB) << 20,
		.replicas = settings->replicas ?: 1,
	};

	member->findings = options->findings;
	member->losses = options->losses;
	member->collector = collector_new(&(struct collector_options){
		.api = options->api,
		.skew_ns = settings->max_skew_seconds ? settings->max_skew_seconds * NS_PER_SECOND
						      : CLUSTER_DEFAULT_SKEW_NS,
		.found = report_finding,
		.missed = report_loss,
		.wake = wake_node,
		.context = member });
	return ledger_open(member->directory, &member->ledger)
		       ?: intake_open(&settings->link, &intake, &member->intake);
}

int member_open(const struct member_options *options, struct member **opened)
{
	int directory = take_directory(options->settings->directory ?: DEFAULT_CLUSTER_DIRECTORY);
	struct member *member;
	int error;

	if (directory < 0)
		return directory;
	member = must_calloc(1, sizeof(*member));
	member->directory = directory;
	error = options->settings->collector
			? open_collector(member, options)
			: publisher_open(options, directory, &member->publisher);
	if (error)
		member_close(member);
	else
		*opened = member;
	return error;
}

void member_close(struct member *member)
{
	if (!member)
		return;
	if (member->publisher)
		publisher_close(member->publisher);
	if (member->intake)
		intake_close(member->intake);
	if (member->collector)
		collector_free(member->collector);
	if (member->ledger)
		ledger_close(member->ledger);
	close(member->directory);
	free(member);
}

void member_event(void *context, const struct event *event)
{
	struct member *member = context;

	if (member->publisher)
		publisher_event(member->publisher, event);
}

void member_finding(void *context, const struct finding *finding)
{
	struct member *member = context;

	if (member->publisher)
		publisher_finding(member->publisher, finding);
}

int member_fd(const struct member *member)
{
	return member->publisher ? publisher_fd(member->publisher) : intake_fd(member->intake);
}

void member_poll(struct member *member)
{
	uint64_t start = monotonic_ns(), now = start;
	struct delivery *delivery;

	if (member->publisher) {
		publisher_poll(member->publisher);
		return;
	}
	while (now - start < TURN_NS && (delivery = intake_take(member->intake))) {
		collector_deliver(member->collector, delivery, now);
		free(delivery);
		now = monotonic_ns();
	}
	collector_tick(member->collector, now, intake_connected(member->intake));
}

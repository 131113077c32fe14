/*
 * One end of an RMA conversation on the real libfabric. It waits for a line, so that a tracer can
 * attach. It then takes commands on stdin, and answers each with a numbered line.
 *
 *     rma_peer PROVIDER ADDRESS [msg]
 */
#include <poll.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEYS       16
#define SEPARATELY __attribute__((noinline))

struct peer {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_av *av;
	struct fid_pep *listener;
	struct fid_ep *ep;
	struct fid_mr *regions[KEYS];
	fi_addr_t remote;
	uint64_t memory[KEYS];
	uint64_t value;
	int completions;
	int connected;
};

static void must(long result, const char *what)
{
	if (result < 0) {
		fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-result));
		exit(1);
	}
}

static void open_endpoint(struct peer *peer, struct fi_info *info)
{
	must(fi_endpoint(peer->domain, info, &peer->ep, NULL), "fi_endpoint");
	must(fi_ep_bind(peer->ep, peer->av ? &peer->av->fid : &peer->eq->fid, 0), "fi_ep_bind");
	must(fi_ep_bind(peer->ep, &peer->cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	must(fi_enable(peer->ep), "fi_enable");
}

static void start(struct peer *peer, const char *provider, const char *address, int connects)
{
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup(provider);
	hints->ep_attr->type = connects ? FI_EP_MSG : FI_EP_RDM;
	hints->caps = connects ? FI_RMA : FI_RMA | FI_ATOMIC;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED;
	must(fi_getinfo(FI_VERSION(1, 15), *address ? address : NULL, NULL,
			*address ? FI_SOURCE : 0, hints, &peer->info),
	     "fi_getinfo");
	fi_freeinfo(hints);
	must(fi_fabric(peer->info->fabric_attr, &peer->fabric, NULL), "fi_fabric");
	must(fi_domain(peer->fabric, peer->info, &peer->domain, NULL), "fi_domain");
	must(fi_cq_open(peer->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT },
			&peer->cq, NULL),
	     "fi_cq_open");
	if (connects) {
		must(fi_eq_open(peer->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC },
				&peer->eq, NULL),
		     "fi_eq_open");
		must(fi_passive_ep(peer->fabric, peer->info, &peer->listener, NULL),
		     "fi_passive_ep");
		must(fi_pep_bind(peer->listener, &peer->eq->fid, 0), "fi_pep_bind");
		must(fi_listen(peer->listener), "fi_listen");
		return;
	}
	must(fi_av_open(peer->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &peer->av, NULL),
	     "fi_av_open");
	open_endpoint(peer, peer->info);
}

static void progress(struct peer *peer)
{
	struct fi_cq_err_entry completion = { 0 };
	ssize_t count = fi_cq_read(peer->cq, &completion, 1);
	struct fi_eq_cm_entry entry;
	uint32_t event;

	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(peer->cq, &completion, 0);
	peer->completions += count > 0;
	if (!peer->eq || fi_eq_read(peer->eq, &event, &entry, sizeof(entry), 0) < 0)
		return;
	peer->connected |= event == FI_CONNECTED;
	if (event == FI_CONNREQ) {
		open_endpoint(peer, entry.info);
		must(fi_accept(peer->ep, NULL, 0), "fi_accept");
		fi_freeinfo(entry.info);
	}
}

static void wait_a_little(struct peer *peer)
{
	progress(peer);
	poll(NULL, 0, 1);
}

static void print_name(struct peer *peer)
{
	unsigned char name[64];
	size_t size = sizeof(name);

	must(fi_getname(peer->av ? &peer->ep->fid : &peer->listener->fid, name, &size),
	     "fi_getname");
	for (size_t i = 0; i < size; i++)
		printf("%02x", name[i]);
}

static void meet(struct peer *peer, const char *hex)
{
	unsigned char name[64] = { 0 };

	for (size_t i = 0; i < sizeof(name) && hex[2 * i]; i++)
		name[i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	if (peer->av) {
		must(fi_av_insert(peer->av, name, 1, &peer->remote, 0, NULL) - 1, "fi_av_insert");
		return;
	}
	open_endpoint(peer, peer->info);
	must(fi_connect(peer->ep, name, NULL, 0), "fi_connect");
	while (!peer->connected)
		wait_a_little(peer);
}

static SEPARATELY void share_region(struct peer *peer, unsigned key)
{
	must(fi_mr_reg(peer->domain, &peer->memory[key], sizeof(uint64_t),
		       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0, &peer->regions[key], NULL),
	     "fi_mr_reg");
}

static SEPARATELY void retire_region(struct peer *peer, unsigned key)
{
	must(fi_close(&peer->regions[key]->fid), "fi_close");
}

static SEPARATELY ssize_t post(struct peer *peer, const char *how, unsigned key)
{
	uint64_t *value = &peer->value;

	if (strcmp(how, "read") == 0)
		return fi_read(peer->ep, value, sizeof(*value), NULL, peer->remote, 0, key, NULL);
	if (strcmp(how, "add") == 0)
		return fi_atomic(peer->ep, value, 1, NULL, peer->remote, 0, key, FI_UINT64, FI_SUM,
				 NULL);
	return fi_write(peer->ep, value, sizeof(*value), NULL, peer->remote, 0, key, NULL);
}

/* With a bad key, a provider may drop the connection or never answer, so this gives up in time. */
static SEPARATELY void transfer(struct peer *peer, const char *how, unsigned key)
{
	int before = peer->completions;

	peer->value = 1;
	for (int tries = 0; post(peer, how, key) == -FI_EAGAIN && tries < 20000; tries++)
		wait_a_little(peer);
	for (int tries = 0; peer->completions == before && tries < 100; tries++)
		wait_a_little(peer);
}

static void obey(struct peer *peer, const char *command, const char *argument)
{
	unsigned key = strtoul(argument, NULL, 10) % KEYS;

	if (strcmp(command, "name") == 0) {
		print_name(peer);
	} else if (strcmp(command, "meet") == 0) {
		meet(peer, argument);
	} else if (strcmp(command, "share") == 0) {
		share_region(peer, key);
	} else if (strcmp(command, "retire") == 0) {
		retire_region(peer, key);
	} else if (strcmp(command, "await") == 0) {
		while (!__atomic_exchange_n(&peer->memory[key], 0, __ATOMIC_RELAXED))
			wait_a_little(peer);
	} else {
		transfer(peer, command, key);
	}
}

int main(int argc, char **argv)
{
	struct pollfd input = { .fd = 0, .events = POLLIN };
	static struct peer peer;
	char line[256];

	if (argc < 3)
		return 2;
	setvbuf(stdin, NULL, _IONBF, 0);
	puts("up");
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin))
		return 0;
	start(&peer, argv[1], argv[2], argc > 3);
	for (int number = 1;; number++) {
		char command[16] = "", argument[160] = "";

		while (poll(&input, 1, 2) <= 0)
			progress(&peer);
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		sscanf(line, "%15s %159s", command, argument);
		printf("%d ", number);
		obey(&peer, command, argument);
		printf(" done\n");
		fflush(stdout);
	}
}

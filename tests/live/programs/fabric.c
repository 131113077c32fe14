/* On the real libfabric, with the provider that the second argument names. */
#include "device.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static fi_addr_t self;

static bool provider_is(const char *name)
{
	return arguments[2] && !strcmp(arguments[2], name);
}

FRAME void open_fabric(void)
{
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup(arguments[2] ?: "net");
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_MSG | FI_TAGGED;
	const char *node = provider_is("shm") ? NULL : "127.0.0.1";

	OK(fi_getinfo(FI_VERSION(1, 9), node, NULL, node ? FI_SOURCE : 0, hints, &info));
	fi_freeinfo(hints);
	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
}

FRAME void open_domain(void)
{
	open_fabric();
	OK(fi_domain(fabric, info, &domain, NULL));
}

FRAME void open_endpoint(void)
{
	char name[256];
	size_t length = sizeof(name);

	open_domain();
	OK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	OK(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &cq, NULL));
	OK(fi_endpoint(domain, info, &ep, NULL));
	OK(fi_ep_bind(ep, &av->fid, 0));
	OK(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
	OK(fi_enable(ep));
	OK(fi_getname(&ep->fid, name, &length));
	CHECK(fi_av_insert(av, name, 1, &self, 0, NULL) == 1);
}

FRAME void close_endpoint(void)
{
	OK(fi_close(&ep->fid));
	OK(fi_close(&cq->fid));
	OK(fi_close(&av->fid));
	OK(fi_close(&domain->fid));
	OK(fi_close(&fabric->fid));
}

FRAME struct fid_mr *new_region(struct fid_domain *owner, void *buffer)
{
	static uint64_t key;
	struct fid_mr *mr;

	OK(fi_mr_reg(owner, buffer, SIZE, FI_SEND | FI_RECV, 0, ++key, 0, &mr, NULL));
	return mr;
}

static ssize_t progress(void)
{
	struct fi_cq_entry entry;
	ssize_t count = fi_cq_read(cq, &entry, 1);

	CHECK(count == 1 || count == -FI_EAGAIN);
	if (count != 1)
		usleep(1000);
	return count == 1;
}

FRAME void send_to_self(void *buffer, void *descriptor)
{
	ssize_t completed = 0, error;

	OK(fi_recv(ep, (char *)buffer + 64, 64, descriptor, FI_ADDR_UNSPEC, NULL));
	while ((error = fi_send(ep, buffer, 64, descriptor, self, NULL)) == -FI_EAGAIN)
		completed += progress();
	OK(error);
	while (completed < 2)
		completed += progress();
}

SCENARIO(whole_life)
{
	open_endpoint();
	for (int round = 0; round < 3; round++) {
		struct fid_mr *mr = new_region(domain, host_buffer);

		send_to_self(host_buffer, fi_mr_desc(mr));
		OK(fi_close(&mr->fid));
	}
	send_to_self(host_buffer, NULL);
	close_endpoint();
}

SCENARIO(second_close_of_a_region)
{
	open_domain();
	pause_at("domain");
	struct fid_mr *mr = new_region(domain, host_buffer);

	OK(fi_close(&mr->fid));
	EXPECT("use-after-unpin fi_close history=fi_mr_reg,fi_close");
	if (provider_is("tcp;ofi_rxm") || provider_is("sockets"))
		EXPECT("crash");
	fi_close(&mr->fid);
}

SCENARIO(receive_with_a_closed_region)
{
	open_endpoint();
	struct fid_mr *mr = new_region(domain, host_buffer);
	void *descriptor = fi_mr_desc(mr);

	OK(fi_close(&mr->fid));
	EXPECT("use-after-unpin fi_trecv history=fi_mr_reg,fi_close");
	fi_trecv(ep, host_buffer, 64, descriptor, FI_ADDR_UNSPEC, 1, 0, NULL);
}

SCENARIO(closed_region_in_a_message)
{
	struct iovec parts[] = { { host_buffer, 8 }, { host_buffer + 8, 8 } };
	struct fid_mr *closed;

	open_endpoint();
	OK(fi_mr_regv(domain, parts, 1, FI_RECV, 0, 100, 0, &closed, NULL));
	void *descriptors[] = { fi_mr_desc(new_region(domain, host_buffer)), fi_mr_desc(closed) };
	struct fi_msg message = { parts, descriptors, 2, .addr = FI_ADDR_UNSPEC };

	OK(fi_close(&closed->fid));
	EXPECT("use-after-unpin fi_recvmsg history=fi_mr_regv,fi_close");
	fi_recvmsg(ep, &message, 0);
}

SCENARIO(region_of_another_domain)
{
	struct fid_domain *other;

	open_endpoint();
	OK(fi_domain(fabric, info, &other, NULL));
	void *descriptor = fi_mr_desc(new_region(other, host_buffer));

	EXPECT("foreign-handle fi_recv reason=other-owner history=fi_mr_reg");
	fi_recv(ep, host_buffer, 64, descriptor, FI_ADDR_UNSPEC, NULL);
}

SCENARIO(send_from_freed_memory_whose_address_is_live_again)
{
	new_context();
	open_endpoint();
	CUdeviceptr memory = new_memory();
	void *descriptor = fi_mr_desc(new_region(domain, (void *)memory));

	send_to_self((void *)memory, descriptor);
	OK(cuMemFree(memory));
	CHECK(new_memory() == memory);
	EXPECT("use-after-release fi_send history=fi_mr_reg,cuMemFree");
	fi_send(ep, (void *)memory, 64, descriptor, self, NULL);
}

SCENARIO(cache_closes_the_region_of_freed_memory)
{
	new_context();
	open_endpoint();
	CUdeviceptr memory = new_memory();
	struct fid_mr *cached = new_region(domain, (void *)memory);

	OK(cuMemFree(memory));
	CHECK(new_memory() == memory);
	struct fid_mr *fresh = new_region(domain, (void *)memory);

	send_to_self((void *)memory, fi_mr_desc(fresh));
	OK(fi_close(&cached->fid));
	OK(fi_close(&fresh->fid));
	close_endpoint();
}

SCENARIO(busy_domain_stays_open)
{
	open_domain();
	struct fid_mr *mr = new_region(domain, host_buffer);

	CHECK(fi_close(&domain->fid) == -FI_EBUSY);
	OK(fi_close(&mr->fid));
	OK(fi_close(&domain->fid));
}

SCENARIO(fabric_reopened_after_a_failed_domain)
{
	struct fid_fabric *earlier = NULL;

	open_fabric();
	struct fi_info *impossible = fi_dupinfo(info);

	impossible->ep_attr->max_msg_size = impossible->tx_attr->inject_size = 1UL << 40;
	for (int round = 0; !earlier || fabric != earlier; round++) {
		CHECK(round < 100);
		FAILS(fi_domain(fabric, impossible, &domain, NULL));
		earlier = fabric;
		OK(fi_close(&fabric->fid));
		OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	}
	OK(fi_domain(fabric, info, &domain, NULL));
	OK(fi_close(&domain->fid));
	OK(fi_close(&fabric->fid));
}

/* Closes one libfabric memory region twice. It needs no NIC, and `make demo` traces it. */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct channel {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *region;
	char buffer[65536];
};

static void must(int error, const char *what)
{
	if (!error)
		return;
	fprintf(stderr, "double_close: cannot %s: %s\n", what, fi_strerror(-error));
	exit(1);
}

static void open_domain(struct channel *channel)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->fabric_attr->prov_name = strdup("shm");
	must(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info), "find the shm provider");
	must(fi_fabric(info->fabric_attr, &channel->fabric, NULL), "open the fabric");
	must(fi_domain(channel->fabric, info, &channel->domain, NULL), "open the domain");
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void register_buffer(struct channel *channel)
{
	int error = fi_mr_reg(channel->domain, channel->buffer, sizeof(channel->buffer), FI_SEND, 0,
			      1, 0, &channel->region, NULL);

	must(error, "register the buffer");
}

static void finish_transfer(struct channel *channel)
{
	fi_close(&channel->region->fid);
}

static void teardown(struct channel *channel)
{
	fi_close(&channel->region->fid); /* The bug: finish_transfer() has closed it. */
	fi_close(&channel->domain->fid);
	fi_close(&channel->fabric->fid);
}

int main(void)
{
	static struct channel channel;

	open_domain(&channel);
	register_buffer(&channel);
	finish_transfer(&channel);
	teardown(&channel);
	return 0;
}

/*
 * A stand-in libfabric with one provider, shaped like cxi: real objects and ops tables, over libcxi
 * and gdrcopy. A transfer moves nothing, and completes at the next read of any completion queue.
 */
#include "cache.h"

#include <stdlib.h>

#pragma GCC visibility push(default)
#include <rdma/fabric.h>
#pragma GCC visibility pop
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

struct domain {
	struct fid_domain fid;
	struct cxil_dev *device;
	struct cache cache;
	int children;
};

struct child {
	union {
		struct fid fid;
		struct fid_mr mr;
		struct fid_ep ep;
		struct fid_cq cq;
	};
	struct domain *domain;
	struct cxi_md *md;
};

static long not_supported(void)
{
	return -FI_ENOSYS;
}

#define NO ((void *)not_supported)
#define FID_OPS(close)                                                                             \
	{                                                                                          \
		sizeof(struct fi_ops), close, NO, NO, NO, NO, NO                                   \
	}

static void *object_new(size_t size, size_t class, struct fi_ops *ops, void *context)
{
	struct fid *fid = calloc(1, size);

	if (!fid)
		abort();
	*fid = (struct fid){ class, context, ops };
	return fid;
}

static int child_close(struct fid *fid)
{
	struct child *child = (struct child *)fid;
	int error = child->md ? cxil_unmap(child->md) : 0;

	if (error)
		return error;
	child->domain->children--;
	free(child);
	return 0;
}

static struct child *child_new(void *domain, size_t class, void *context)
{
	static struct fi_ops ops = FID_OPS(child_close);
	struct child *child = object_new(sizeof(*child), class, &ops, context);

	child->domain = domain;
	child->domain->children++;
	return child;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **mr)
{
	struct cxi_md *md;
	int error = cxil_map(((struct domain *)fid)->cache.lni, attr->mr_iov->iov_base,
			     attr->mr_iov->iov_len, 0, NULL, &md);

	if (error)
		return error;
	struct child *child = child_new(fid, FI_CLASS_MR, attr->context);

	child->md = md;
	child->mr.mem_desc = child;
	child->mr.key = attr->requested_key;
	*mr = &child->mr;
	return 0;
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t requested_key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct iovec iov = { (void *)buf, len };
	struct fi_mr_attr attr = { .mr_iov = &iov,
				   .iov_count = 1,
				   .access = access,
				   .requested_key = requested_key,
				   .context = context };

	return mr_regattr(fid, &attr, flags, mr);
}

static ssize_t ep_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
		       fi_addr_t dest_addr, void *context)
{
	return desc ? 0
		    : cache_start_transfer(&((struct child *)ep)->domain->cache, buf, len, context);
}

static ssize_t ep_write(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			fi_addr_t dest_addr, uint64_t addr, uint64_t key, void *context)
{
	return ep_send(ep, buf, len, desc, dest_addr, context);
}

static int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   void *context)
{
	static struct fi_ops_msg msg = { sizeof(msg), NO, NO, NO, ep_send, NO, NO, NO, NO, NO };
	static struct fi_ops_rma rma = { sizeof(rma), NO, NO, NO, ep_write, NO, NO, NO, NO, NO };
	struct child *child = child_new(domain, FI_CLASS_EP, context);

	child->ep.msg = &msg;
	child->ep.rma = &rma;
	*ep = &child->ep;
	return 0;
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	return cache_complete_transfer(&((struct child *)cq)->domain->cache, buf);
}

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		   void *context)
{
	static struct fi_ops_cq ops = { sizeof(ops), cq_read, NO, NO, NO, NO, NO, NO };
	struct child *child = child_new(domain, FI_CLASS_CQ, context);

	child->cq.ops = &ops;
	*cq = &child->cq;
	return 0;
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->children)
		return -FI_EBUSY;
	cache_flush(&domain->cache);
	gdr_close(domain->cache.gdr);
	cxil_destroy_lni(domain->cache.lni);
	cxil_close_device(domain->device);
	free(domain);
	return 0;
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		       void *context)
{
	static struct fi_ops fid_ops = FID_OPS(domain_close);
	static struct fi_ops_domain ops = { sizeof(ops), NO, cq_open, ep_open, NO, NO,
					    NO,          NO, NO,      NO,      NO, NO };
	static struct fi_ops_mr mr_ops = { sizeof(mr_ops), mr_reg, NO, mr_regattr };

	if (!info)
		return -FI_EINVAL;
	struct domain *domain = object_new(sizeof(*domain), FI_CLASS_DOMAIN, &fid_ops, context);

	domain->fid.ops = &ops;
	domain->fid.mr = &mr_ops;
	pthread_mutex_init(&domain->cache.lock, NULL);
	domain->cache.gdr = gdr_open();
	if (cxil_open_device(0, &domain->device) ||
	    cxil_alloc_lni(domain->device, &domain->cache.lni, 1))
		abort();
	*out = &domain->fid;
	return 0;
}

static int fabric_close(struct fid *fid)
{
	free(fid);
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(fabric_close);
	static struct fi_ops_fabric ops = { sizeof(ops), domain_open, NO, NO, NO, NO, NO };
	struct fid_fabric *made = object_new(sizeof(*made), FI_CLASS_FABRIC, &fid_ops, context);

	made->ops = &ops;
	*fabric = made;
	return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	static struct fi_fabric_attr fabric_attr = { .name = "cxi", .prov_name = "cxi" };
	static struct fi_domain_attr domain_attr = { .name = "cxi0" };
	static struct fi_info only = { .fabric_attr = &fabric_attr, .domain_attr = &domain_attr };

	*info = &only;
	return 0;
}

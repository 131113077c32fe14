/* A stand-in libcxi. Each call follows owners up to the device, so a dead handle faults. */
#include <errno.h>
#include <libcxi.h>
#include <stdlib.h>

/* A handle points at `shown`, inside the block. */
struct block {
	char taken_by_free[16];
	struct block *volatile owner; /* a device is its own */
	uint64_t shown[4];
};

static __thread int next_error;

void standin_cxi_fail(int error)
{
	next_error = error;
}

static struct block *block_of(const void *handle)
{
	return (struct block *)((char *)handle - offsetof(struct block, shown));
}

/* Where the real library writes a command to the device. */
__attribute__((noinline)) static int ask_driver(const void *handle)
{
	int error = next_error;

	if (!handle)
		return -EINVAL;
	for (struct block *block = block_of(handle); block->owner != block;)
		block = block->owner;
	next_error = 0;
	return error;
}

static inline int create(const void *owner, void *handle)
{
	int error = ask_driver(owner);

	if (error)
		return error;
	struct block *block = malloc(sizeof(*block));

	if (!block)
		return -ENOMEM;
	block->owner = block_of(owner);
	*(void **)handle = block->shown;
	return 0;
}

static inline int destroy(void *handle)
{
	int error = ask_driver(handle);

	if (error)
		return error;
	block_of(handle)->owner = NULL;
	free(block_of(handle));
	return 0;
}

int cxil_open_device(uint32_t dev_id, struct cxil_dev **dev)
{
	if (dev_id > 3)
		return -ENOENT;
	struct block *block = malloc(sizeof(*block));

	if (!block)
		return -ENOMEM;
	block->owner = block;
	*dev = (struct cxil_dev *)block->shown;
	return 0;
}

void cxil_close_device(struct cxil_dev *dev)
{
	destroy(dev);
}

int cxil_update_md(struct cxi_md *md, void *va, size_t len, uint32_t flags)
{
	int error = ask_driver(md);

	if (!error)
		block_of(md)->shown[0] = (uintptr_t)va;
	return error;
}

int cxil_alloc_lni(struct cxil_dev *dev, struct cxil_lni **lni, unsigned svc_id)
{
	return create(dev, lni);
}

int cxil_destroy_lni(struct cxil_lni *lni)
{
	return destroy(lni);
}

int cxil_map(struct cxil_lni *lni, void *va, size_t len, uint32_t flags, void *hints,
	     struct cxi_md **md)
{
	return create(lni, md);
}

int cxil_unmap(struct cxi_md *md)
{
	return destroy(md);
}

int cxil_alloc_domain(struct cxil_lni *lni, unsigned vni, unsigned pid, struct cxil_domain **domain)
{
	return create(lni, domain);
}

int cxil_destroy_domain(struct cxil_domain *domain)
{
	return destroy(domain);
}

int cxil_alloc_evtq(struct cxil_lni *lni, const struct cxi_md *md, const void *attr,
		    void *event_wait, void *status_wait, struct cxi_eq **evtq)
{
	return create(lni, evtq);
}

int cxil_destroy_evtq(struct cxi_eq *evtq)
{
	return destroy(evtq);
}

int cxil_alloc_pte(struct cxil_lni *lni, struct cxi_eq *evtq, void *opts, struct cxil_pte **pte)
{
	return create(lni, pte);
}

int cxil_destroy_pte(struct cxil_pte *pte)
{
	return destroy(pte);
}

int cxil_map_pte(struct cxil_pte *pte, struct cxil_domain *domain, unsigned pid_offset,
		 bool is_multicast, struct cxil_pte_map **pte_map)
{
	return create(pte, pte_map);
}

int cxil_unmap_pte(struct cxil_pte_map *pte_map)
{
	return destroy(pte_map);
}

/*
 * NVSHMEM over libfabric's cxi provider (NVIDIA/gdrcopy issue 296), on the stand-in libfabric. The
 * program is correct: it posts writes, and a proxy thread reads their completions.
 */
#include "device.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <standin_fabric.h>

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_cq *cq;
static struct fid_ep *ep;
static void *heap;

FRAME void *proxy_progress(void *unused)
{
	struct fi_cq_entry entry;

	pthread_setname_np(pthread_self(), "proxy");
	printf("proxy %d\n", gettid());
	CHECK(fi_cq_read(cq, &entry, 1) == 1);
	return unused;
}

FRAME void put(void)
{
	OK(fi_write(ep, heap, SIZE, NULL, 0, 0, 1, NULL));
}

FRAME void first_put(enum standin_fabric_bug bug)
{
	struct fi_info *info;

	new_context();
	heap = (void *)new_memory();
	OK(fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, NULL, &info));
	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	OK(fi_domain(fabric, info, &domain, NULL));
	OK(fi_cq_open(domain, &(struct fi_cq_attr){ 0 }, &cq, NULL));
	OK(fi_endpoint(domain, info, &ep, NULL));
	pause_at("initialized");
	standin_fabric_choose_bug(bug);
	put();
	on_thread(proxy_progress, NULL);
}

SCENARIO(fixed)
{
	first_put(FABRIC_CORRECT);
	for (int round = 0; round < 10; round++) {
		put();
		on_thread(proxy_progress, NULL);
	}
	OK(fi_close(&ep->fid));
	OK(fi_close(&cq->fid));
	OK(fi_close(&domain->fid));
	OK(fi_close(&fabric->fid));
}

SCENARIO(both_threads_release)
{
	first_put(FABRIC_RELEASES_AGAIN);
	EXPECT("double-unmap gdr_unmap in=gdrcopy_unregister history=gdr_pin_buffer,gdr_unmap");
	EXPECT("double-unmap cxil_unmap in=delete_region history=cxil_map,cxil_unmap");
	EXPECT("crash");
	put();
}

SCENARIO(main_thread_copies)
{
	first_put(FABRIC_COPIES_AGAIN);
	EXPECT("use-after-unpin gdr_copy_to_mapping in=evict_completed history=gdr_unpin_buffer");
	put();
}

SCENARIO(main_thread_unpins)
{
	first_put(FABRIC_UNPINS_AGAIN);
	EXPECT("use-after-unpin gdr_unpin_buffer in=evict_completed history=gdr_unpin_buffer");
	put();
}

SCENARIO(unpin_of_a_value_that_no_pin_returned)
{
	first_put(FABRIC_UNPINS_GARBAGE);
	EXPECT("foreign-handle gdr_unpin_buffer in=unpin_garbage reason=never-created");
	EXPECT("crash");
	put();
}

SCENARIO(unmap_of_null)
{
	first_put(FABRIC_UNMAPS_NULL);
	EXPECT("foreign-handle gdr_unmap in=evict_completed reason=null");
	EXPECT("crash");
	put();
}

#include "device.h"

#include <errno.h>
#include <libcxi.h>

static struct cxil_dev *device;

FRAME struct cxil_lni *new_lni(void)
{
	struct cxil_lni *lni;

	OK(cxil_open_device(0, &device));
	OK(cxil_alloc_lni(device, &lni, 1));
	return lni;
}

FRAME struct cxi_md *new_md(struct cxil_lni *lni)
{
	struct cxi_md *md;

	OK(cxil_map(lni, host_buffer, SIZE, 0, NULL, &md));
	return md;
}

SCENARIO(whole_life)
{
	struct cxil_lni *lni = new_lni();
	struct cxi_md *md = new_md(lni);
	struct cxil_domain *domain;
	struct cxi_eq *queue;
	struct cxil_pte *pte;
	struct cxil_pte_map *map;

	OK(cxil_update_md(md, host_buffer, 4096, 0));
	OK(cxil_alloc_domain(lni, 1, 0, &domain));
	OK(cxil_alloc_evtq(lni, md, NULL, NULL, NULL, &queue));
	OK(cxil_alloc_pte(lni, queue, NULL, &pte));
	OK(cxil_map_pte(pte, domain, 0, false, &map));
	OK(cxil_unmap_pte(map));
	OK(cxil_destroy_pte(pte));
	OK(cxil_destroy_evtq(queue));
	OK(cxil_destroy_domain(domain));
	OK(cxil_unmap(md));
	OK(cxil_destroy_lni(lni));
	cxil_close_device(device);
}

SCENARIO(one_range_mapped_twice)
{
	struct cxil_lni *lni = new_lni();
	struct cxi_md *first = new_md(lni), *second = new_md(lni);

	OK(cxil_unmap(first));
	OK(cxil_update_md(second, host_buffer, 4096, 0));
	OK(cxil_unmap(second));
}

SCENARIO(failed_unmap_is_tried_again)
{
	struct cxi_md *md = new_md(new_lni());

	standin_cxi_fail(-EBUSY);
	FAILS(cxil_unmap(md));
	OK(cxil_unmap(md));
}

SCENARIO(free_under_a_mapping)
{
	struct cxil_lni *lni = new_lni();
	struct cxi_md *md;

	new_context();
	CUdeviceptr memory = new_memory();

	OK(cxil_map(lni, (void *)memory, SIZE, 0, NULL, &md));
	OK(cuMemFree(memory));
	OK(cxil_unmap(md));
}

SCENARIO(second_unmap)
{
	struct cxi_md *md = new_md(new_lni());

	OK(cxil_unmap(md));
	EXPECT("double-unmap cxil_unmap history=cxil_map,cxil_unmap");
	EXPECT("crash");
	cxil_unmap(md);
}

SCENARIO(update_after_unmap)
{
	struct cxi_md *md = new_md(new_lni());

	OK(cxil_unmap(md));
	EXPECT("use-after-unpin cxil_update_md history=cxil_map,cxil_unmap");
	EXPECT("crash");
	cxil_update_md(md, host_buffer, 4096, 0);
}

SCENARIO(unmap_of_null)
{
	new_lni();
	EXPECT("foreign-handle cxil_unmap reason=null");
	CHECK(cxil_unmap(NULL) == -EINVAL);
}

SCENARIO(unmap_of_an_lni)
{
	struct cxil_lni *lni = new_lni();

	standin_cxi_fail(-EINVAL);
	EXPECT("foreign-handle cxil_unmap reason=wrong-type history=cxil_alloc_lni");
	FAILS(cxil_unmap((struct cxi_md *)lni));
}

SCENARIO(unmap_after_its_lni_is_gone)
{
	struct cxil_lni *lni = new_lni();
	struct cxi_md *md = new_md(lni);

	OK(cxil_destroy_lni(lni));
	EXPECT("use-after-release cxil_unmap history=cxil_map,cxil_destroy_lni");
	EXPECT("crash");
	cxil_unmap(md);
}

SCENARIO(map_after_the_device_is_closed)
{
	struct cxil_lni *lni = new_lni();
	struct cxi_md *md;

	cxil_close_device(device);
	EXPECT("use-after-release cxil_map history=cxil_alloc_lni,cxil_close_device");
	EXPECT("crash");
	cxil_map(lni, host_buffer, SIZE, 0, NULL, &md);
}

SCENARIO(second_destroy_of_an_lni)
{
	struct cxil_lni *lni = new_lni();

	OK(cxil_destroy_lni(lni));
	EXPECT("double-release cxil_destroy_lni history=cxil_alloc_lni,cxil_destroy_lni");
	EXPECT("crash");
	cxil_destroy_lni(lni);
}

/* The part of libcxi's interface that makes and releases handles. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cxil_dev;
struct cxil_lni;
struct cxil_domain;
struct cxil_pte;
struct cxil_pte_map;
struct cxi_md;
struct cxi_eq;

int cxil_open_device(uint32_t dev_id, struct cxil_dev **dev);
void cxil_close_device(struct cxil_dev *dev);
int cxil_alloc_lni(struct cxil_dev *dev, struct cxil_lni **lni, unsigned svc_id);
int cxil_destroy_lni(struct cxil_lni *lni);
int cxil_map(struct cxil_lni *lni, void *va, size_t len, uint32_t flags, void *hints,
	     struct cxi_md **md);
int cxil_unmap(struct cxi_md *md);
int cxil_update_md(struct cxi_md *md, void *va, size_t len, uint32_t flags);
int cxil_alloc_domain(struct cxil_lni *lni, unsigned vni, unsigned pid,
		      struct cxil_domain **domain);
int cxil_destroy_domain(struct cxil_domain *domain);
int cxil_alloc_evtq(struct cxil_lni *lni, const struct cxi_md *md, const void *attr,
		    void *event_wait, void *status_wait, struct cxi_eq **evtq);
int cxil_destroy_evtq(struct cxi_eq *evtq);
int cxil_alloc_pte(struct cxil_lni *lni, struct cxi_eq *evtq, void *opts, struct cxil_pte **pte);
int cxil_destroy_pte(struct cxil_pte *pte);
int cxil_map_pte(struct cxil_pte *pte, struct cxil_domain *domain, unsigned pid_offset,
		 bool is_multicast, struct cxil_pte_map **pte_map);
int cxil_unmap_pte(struct cxil_pte_map *pte_map);

/* Only in the stand-in: this thread's next request to the kernel driver fails. */
void standin_cxi_fail(int error);

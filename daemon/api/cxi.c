/* libcxi, after libcxi.h. */
#include "api/row.h"

#define LNI OWNER(CXI_LNI, "lni")

static const struct api_row rows[] = {
	{ "cxil_open_device", ARGS("dev_id:4#, *dev"), CREATES(CXI_DEVICE, "dev") },
	{ "cxil_close_device", ARGS("dev"), RELEASES(CXI_DEVICE, "dev"), RETURNS(VOID),
	  RULES(RULE_ALWAYS_RELEASES | RULE_NULL_IS_HARMLESS) },
	{ "cxil_alloc_lni", ARGS("dev, *lni, svc_id:4#"), CREATES(CXI_LNI, "lni"),
	  USES(OWNER(CXI_DEVICE, "dev")) },
	{ "cxil_destroy_lni", ARGS("lni"), RELEASES(CXI_LNI, "lni") },

	{ "cxil_map", ARGS("lni, va, len#, flags:4, -hints, *md"), CREATES(CXI_MD, "md"),
	  PINS("va", "len"), USES(LNI) },
	{ "cxil_unmap", ARGS("md"), RELEASES(CXI_MD, "md") },
	{ "cxil_update_md", ARGS("md, va, len#, flags:4"), USES(A(CXI_MD, "md")) },

	{ "cxil_alloc_domain", ARGS("lni, vni:4#, pid:4#, *domain"), CREATES(CXI_DOMAIN, "domain"),
	  USES(LNI) },
	{ "cxil_destroy_domain", ARGS("domain"), RELEASES(CXI_DOMAIN, "domain") },
	{ "cxil_alloc_cp", ARGS("lni, vni:4#, -tc, -tc_type, *cp"), CREATES(CXI_PROFILE, "cp"),
	  USES(LNI) },
	{ "cxil_alloc_trig_cp", ARGS("lni, vni:4#, -tc, -tc_type, -cp_type, *cp"),
	  CREATES(CXI_PROFILE, "cp"), USES(LNI) },
	{ "cxil_destroy_cp", ARGS("cp"), RELEASES(CXI_PROFILE, "cp") },
	{ "cxil_alloc_cmdq", ARGS("lni, evtq, -opts, *cmdq"), CREATES(CXI_COMMAND_QUEUE, "cmdq"),
	  USES(LNI, MAYBE(CXI_EVENT_QUEUE, "evtq")) },
	{ "cxil_alloc_buf_cmdq", ARGS("lni, evtq, -opts, *cmdq"),
	  CREATES(CXI_COMMAND_QUEUE, "cmdq"), USES(LNI, MAYBE(CXI_EVENT_QUEUE, "evtq")) },
	{ "cxil_destroy_cmdq", ARGS("cmdq"), RELEASES(CXI_COMMAND_QUEUE, "cmdq") },
	{ "cxil_alloc_evtq", ARGS("lni, md, -attr, event_wait, status_wait, *evtq"),
	  CREATES(CXI_EVENT_QUEUE, "evtq"),
	  USES(LNI, MAYBE(CXI_MD, "md"), MAYBE(CXI_WAIT_OBJECT, "event_wait"),
	       MAYBE(CXI_WAIT_OBJECT, "status_wait")) },
	{ "cxil_destroy_evtq", ARGS("evtq"), RELEASES(CXI_EVENT_QUEUE, "evtq") },
	{ "cxil_alloc_pte", ARGS("lni, evtq, -opts, *pte"), CREATES(CXI_PTE, "pte"),
	  USES(LNI, MAYBE(CXI_EVENT_QUEUE, "evtq")) },
	{ "cxil_destroy_pte", ARGS("pte"), RELEASES(CXI_PTE, "pte") },
	{ "cxil_map_pte", ARGS("pte, domain, pid_offset:4#, -is_multicast, *pte_map"),
	  CREATES(CXI_PTE_MAP, "pte_map"), USES(OWNER(CXI_PTE, "pte"), A(CXI_DOMAIN, "domain")) },
	{ "cxil_unmap_pte", ARGS("pte_map"), RELEASES(CXI_PTE_MAP, "pte_map") },
	{ "cxil_alloc_ct", ARGS("lni, -wb, *ct"), CREATES(CXI_COUNTER, "ct"), USES(LNI) },
	{ "cxil_destroy_ct", ARGS("ct"), RELEASES(CXI_COUNTER, "ct") },
	{ "cxil_alloc_wait_obj", ARGS("lni, *wait"), CREATES(CXI_WAIT_OBJECT, "wait"), USES(LNI) },
	{ "cxil_destroy_wait_obj", ARGS("wait"), RELEASES(CXI_WAIT_OBJECT, "wait") },
};

const struct api_table api_cxi = { LIBRARY_CXI, rows, ARRAY_SIZE(rows) };

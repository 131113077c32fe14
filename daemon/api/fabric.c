/*
 * libfabric, after rdma/fabric.h and its neighbours. Nearly every call is inline, so a row names a
 * slot in a table, and has the parameters of the function in that slot. Tables grow between
 * releases, hence the ranges of size.
 */
#include "api/row.h"

/* clang-format off */
#define FID_OPS(index, classes) .slot = { 16, 40, 56, index, classes }
#define FABRIC_OPS(index)       .slot = { 24, 48, 56, index, CLASS_FABRIC }
#define DOMAIN_OPS(index)       .slot = { 24, 80, 104, index, CLASS_DOMAIN }
#define MR_OPS(index)           .slot = { 32, 32, 32, index, CLASS_DOMAIN }
#define AV_OPS(index)           .slot = { 24, 56, 88, index, CLASS_AV }
#define EP_OPS(index)           .slot = { 24, 64, 64, index, CLASS_ENDPOINT }
#define CM_OPS(index)           .slot = { 32, 72, 80, index, CLASS_ENDPOINT | CLASS_PEP }
#define TRANSFER(offset, size, index)                                                              \
	.slot = { offset, size, size, index, CLASS_ENDPOINT }, RETURNS(STATUS64), HOT
#define MSG(index)    TRANSFER(40, 80, index)
#define RMA(index)    TRANSFER(48, 80, index)
#define TAGGED(index) TRANSFER(56, 80, index)
#define ATOMIC(index) TRANSFER(64, 112, index)

#define FABRIC    OWNER(FABRIC_FABRIC, "fabric")
#define DOMAIN    OWNER(FABRIC_DOMAIN, "domain")
#define AV        A(FABRIC_ADDRESS_VECTOR, "av")
#define EP        A(FABRIC_ENDPOINT, "ep")
#define FID(arg)  ANY(ANY_FID, arg)
#define DESC(arg) { ONLY(FABRIC_REGION), (arg), USE_OPTIONAL | USE_TRANSFER }

#define REGISTERS                                                                                  \
	CREATES(FABRIC_REGION, "mr"), PINS("buf", "len"), WITH(DESCRIPTOR, "desc"), USES(DOMAIN)
#define MOVES(...)   USES(EP, DESC("desc"), __VA_ARGS__), WITH(ADDRESS, "buf")
#define MOVES_ONE    MOVES()
#define MOVES_VECTOR MOVES(DESC("desc1"))

/* What fi_mr_desc and fi_mr_key will read. */
#define REGION_FIELDS ", *desc=mr->0->24, *key=mr->0->32"
/* Where a socket address has its port, in network byte order. */
#define SOURCE_PORT ", src_port=info->48->2:2"
/* The first two descriptors of a vector, and its first buffer. */
#define VECTOR ", buf=iov->0?count>0, desc=descs->0?count>0, desc1=descs->8?count>1"
#define MESSAGE(peer)                                                                              \
	", iov_count=msg->16#, buf=msg->0->0?iov_count>0, desc=msg->8->0?iov_count>0"              \
	", desc1=msg->8->8?iov_count>1, " peer "=msg->24"
#define REMOTE ", addr=msg->32->0, key=msg->32->16"
/* clang-format on */

static const struct api_row rows[] = {
	{ "fi_fabric", ARGS("-attr, *fabric, -context"), CREATES(FABRIC_FABRIC, "fabric") },
	{ "fi_fabric2", ARGS("-info, *fabric, -flags, -context"),
	  CREATES(FABRIC_FABRIC, "fabric") },
	{ "fi_open", ARGS("-version, -name, -attr, -attr_len, -flags, *fid, -context"),
	  REVEALS(ANY_FID, "fid") },
	{ "fi_close", ARGS("fid, fclass=fid->0#"), FID_OPS(0, 0), RELEASES_ANY(ANY_FID, "fid"),
	  WITH(CLASS, "fclass") },
	{ "fi_ep_bind", ARGS("ep, bfid, flags"), FID_OPS(1, CLASS_ENDPOINT),
	  USES(EP, FID("bfid")) },
	{ "fi_mr_bind", ARGS("mr, bfid, flags"), FID_OPS(1, CLASS_MR), DOES(BIND),
	  USES(A(FABRIC_REGION, "mr"), FID("bfid")) },
	{ "fi_control", ARGS("fid, command:4#, -arg, fclass=fid->0#, *alias=arg->0->0?command=4"),
	  FID_OPS(2, 0), REVEALS(ANY_FID, "alias"), USES(FID("fid")), WITH(CLASS, "fclass") },
	{ "fi_enable", ARGS("ep"), USES(EP), UNPROBED },
	{ "fi_mr_enable", ARGS("mr"), USES(A(FABRIC_REGION, "mr")), UNPROBED },
	{ "fi_mr_desc", ARGS("mr"), USES(A(FABRIC_REGION, "mr")), RETURNS(VOID), UNPROBED },
	{ "fi_mr_key", ARGS("mr"), USES(A(FABRIC_REGION, "mr")), RETURNS(VOID), UNPROBED },

	{ "fi_domain", ARGS("fabric, -info, *domain, -context, addr_format=info->24:4#"),
	  FABRIC_OPS(0), CREATES(FABRIC_DOMAIN, "domain"), USES(FABRIC) },
	{ "fi_passive_ep", ARGS("fabric, -info, *pep, -context" SOURCE_PORT), FABRIC_OPS(1),
	  CREATES(FABRIC_PASSIVE_ENDPOINT, "pep"), USES(FABRIC) },
	{ "fi_eq_open", ARGS("fabric, -attr, *eq, -context"), FABRIC_OPS(2),
	  CREATES(FABRIC_EVENT_QUEUE, "eq"), USES(FABRIC) },
	{ "fi_wait_open", ARGS("fabric, -attr, *waitset"), FABRIC_OPS(3),
	  CREATES(FABRIC_OTHER, "waitset"), USES(FABRIC) },
	{ "fi_domain2", ARGS("fabric, -info, *domain, -flags, -context, addr_format=info->24:4#"),
	  FABRIC_OPS(5), CREATES(FABRIC_DOMAIN, "domain"), USES(FABRIC) },

	{ "fi_av_open",
	  ARGS("domain, -attr, *av, -context, type=attr->0:4#, rx_ctx_bits=attr->4:4#"),
	  DOMAIN_OPS(0), CREATES(FABRIC_ADDRESS_VECTOR, "av"), USES(DOMAIN) },
	{ "fi_cq_open", ARGS("domain, -attr, *cq, -context"), DOMAIN_OPS(1),
	  CREATES(FABRIC_COMPLETION_QUEUE, "cq"), USES(DOMAIN) },
	{ "fi_endpoint", ARGS("domain, -info, *ep, -context" SOURCE_PORT), DOMAIN_OPS(2),
	  CREATES(FABRIC_ENDPOINT, "ep"), USES(DOMAIN) },
	{ "fi_scalable_ep", ARGS("domain, -info, *sep, -context" SOURCE_PORT), DOMAIN_OPS(3),
	  CREATES(FABRIC_ENDPOINT, "sep"), USES(DOMAIN) },
	{ "fi_cntr_open", ARGS("domain, -attr, *cntr, -context"), DOMAIN_OPS(4),
	  CREATES(FABRIC_COUNTER, "cntr"), USES(DOMAIN) },
	{ "fi_poll_open", ARGS("domain, -attr, *pollset"), DOMAIN_OPS(5),
	  CREATES(FABRIC_OTHER, "pollset"), USES(DOMAIN) },
	{ "fi_stx_context", ARGS("domain, -attr, *stx, -context"), DOMAIN_OPS(6),
	  CREATES(FABRIC_ENDPOINT, "stx"), USES(DOMAIN) },
	{ "fi_srx_context", ARGS("domain, -attr, *rx_ep, -context"), DOMAIN_OPS(7),
	  CREATES(FABRIC_ENDPOINT, "rx_ep"), USES(DOMAIN) },
	{ "fi_endpoint2", ARGS("domain, -info, *ep, -flags, -context" SOURCE_PORT), DOMAIN_OPS(10),
	  CREATES(FABRIC_ENDPOINT, "ep"), USES(DOMAIN) },
	{ "fi_tx_context", ARGS("ep, index:4#, -attr, *tx_ep, -context"), EP_OPS(3),
	  CREATES(FABRIC_ENDPOINT, "tx_ep"), USES(OWNER(FABRIC_ENDPOINT, "ep")) },
	{ "fi_rx_context", ARGS("ep, index:4#, -attr, *rx_ep, -context"), EP_OPS(4),
	  CREATES(FABRIC_ENDPOINT, "rx_ep"), USES(OWNER(FABRIC_ENDPOINT, "ep")) },

	{ "fi_mr_reg",
	  ARGS("domain, buf, len#, access|acs, offset, requested_key, -flags, *mr, "
	       "-context" REGION_FIELDS),
	  MR_OPS(0), REGISTERS },
	{ "fi_mr_regv",
	  ARGS("domain, -iov, count#, access|acs, offset, requested_key, -flags, *mr, -context, "
	       "buf=iov->0, len=iov->8#" REGION_FIELDS),
	  MR_OPS(1), REGISTERS },
	{ "fi_mr_regattr",
	  ARGS("domain, -attr, -flags, *mr, buf=attr->0->0, len=attr->0->8#, access=attr->16, "
	       "offset=attr->24, requested_key=attr->32" REGION_FIELDS),
	  MR_OPS(2), REGISTERS },

	/* An address's length depends on the provider: 32 bytes hold any common one. */
	{ "fi_av_insert", ARGS("av, addr[32*count], count#, *fi_addr[8*count], flags, -context"),
	  AV_OPS(0), RETURNS(COUNT32), USES(AV) },
	{ "fi_av_insertsvc", ARGS("av, node[64], service[8], *fi_addr, flags, -context"), AV_OPS(1),
	  RETURNS(COUNT32), USES(AV) },
	{ "fi_av_insertsym",
	  ARGS("av, -node, nodecnt#, -service, svccnt#, -fi_addr, flags, -context"), AV_OPS(2),
	  RETURNS(COUNT32), USES(AV) },
	{ "fi_av_remove", ARGS("av, fi_addr[8*count], count#, flags"), AV_OPS(3), USES(AV) },
	{ "fi_setname", ARGS("fid, addr[1*addrlen], addrlen#"), CM_OPS(0), USES(FID("fid")) },
	{ "fi_getname", ARGS("fid, *addr[1*addrlen], *addrlen#"), CM_OPS(1), USES(FID("fid")) },
	{ "fi_getpeer", ARGS("ep, *addr[1*addrlen], *addrlen#"), CM_OPS(2), USES(EP) },
	{ "fi_connect", ARGS("ep, addr[32], -param, -paramlen"), CM_OPS(3), USES(EP) },
	{ "fi_accept", ARGS("ep, -param, -paramlen"), CM_OPS(5), USES(EP) },

	{ "fi_recv", ARGS("ep, buf, len#, desc, -src_addr, -context"), MSG(0), MOVES_ONE },
	{ "fi_recvv", ARGS("ep, -iov, -descs, count#, -src_addr, -context" VECTOR), MSG(1),
	  MOVES_VECTOR },
	{ "fi_recvmsg", ARGS("ep, -msg, flags" MESSAGE("src_addr")), MSG(2), MOVES_VECTOR },
	{ "fi_send", ARGS("ep, buf, len#, desc, dest_addr, -context"), MSG(3), MOVES_ONE },
	{ "fi_sendv", ARGS("ep, -iov, -descs, count#, dest_addr, -context" VECTOR), MSG(4),
	  MOVES_VECTOR },
	{ "fi_sendmsg", ARGS("ep, -msg, flags" MESSAGE("dest_addr")), MSG(5), MOVES_VECTOR },
	{ "fi_inject", ARGS("ep, buf, len#, dest_addr"), MSG(6), USES(EP) },
	{ "fi_senddata", ARGS("ep, buf, len#, desc, -data, dest_addr, -context"), MSG(7),
	  MOVES_ONE },
	{ "fi_injectdata", ARGS("ep, buf, len#, -data, dest_addr"), MSG(8), USES(EP) },

	{ "fi_trecv", ARGS("ep, buf, len#, desc, -src_addr, tag, -ignore, -context"), TAGGED(0),
	  MOVES_ONE },
	{ "fi_trecvv", ARGS("ep, -iov, -descs, count#, -src_addr, tag, -ignore, -context" VECTOR),
	  TAGGED(1), MOVES_VECTOR },
	{ "fi_trecvmsg", ARGS("ep, -msg, flags" MESSAGE("src_addr")), TAGGED(2), MOVES_VECTOR },
	{ "fi_tsend", ARGS("ep, buf, len#, desc, dest_addr, tag, -context"), TAGGED(3), MOVES_ONE },
	{ "fi_tsendv", ARGS("ep, -iov, -descs, count#, dest_addr, tag, -context" VECTOR), TAGGED(4),
	  MOVES_VECTOR },
	{ "fi_tsendmsg", ARGS("ep, -msg, flags" MESSAGE("dest_addr")), TAGGED(5), MOVES_VECTOR },
	{ "fi_tinject", ARGS("ep, buf, len#, dest_addr, tag"), TAGGED(6), USES(EP) },
	{ "fi_tsenddata", ARGS("ep, buf, len#, desc, -data, dest_addr, -tag, -context"), TAGGED(7),
	  MOVES_ONE },
	{ "fi_tinjectdata", ARGS("ep, buf, len#, -data, dest_addr, tag"), TAGGED(8), USES(EP) },

	{ "fi_read", ARGS("ep, buf, len#, desc, src_addr, addr, key, -context"), RMA(0),
	  MOVES_ONE },
	{ "fi_readv", ARGS("ep, -iov, -descs, count#, src_addr, addr, key, -context" VECTOR),
	  RMA(1), MOVES_VECTOR },
	{ "fi_readmsg", ARGS("ep, -msg, flags" MESSAGE("src_addr") REMOTE), RMA(2), MOVES_VECTOR },
	{ "fi_write", ARGS("ep, buf, len#, desc, dest_addr, addr, key, -context"), RMA(3),
	  MOVES_ONE },
	{ "fi_writev", ARGS("ep, -iov, -descs, count#, dest_addr, addr, key, -context" VECTOR),
	  RMA(4), MOVES_VECTOR },
	{ "fi_writemsg", ARGS("ep, -msg, flags" MESSAGE("dest_addr") REMOTE), RMA(5),
	  MOVES_VECTOR },
	{ "fi_inject_write", ARGS("ep, buf, len#, dest_addr, addr, key"), RMA(6), USES(EP) },
	{ "fi_writedata", ARGS("ep, buf, len#, desc, -data, dest_addr, addr, key, -context"),
	  RMA(7), MOVES_ONE },
	{ "fi_inject_writedata", ARGS("ep, buf, len#, -data, dest_addr, addr, key"), RMA(8),
	  USES(EP) },

	{ "fi_atomic", ARGS("ep, buf, count#, desc, dest_addr, addr, key"), ATOMIC(0), MOVES_ONE },
	{ "fi_atomicv", ARGS("ep, -iov, -descs, count#, dest_addr, addr, key" VECTOR), ATOMIC(1),
	  MOVES_VECTOR },
	{ "fi_atomicmsg", ARGS("ep, -msg, flags" MESSAGE("dest_addr") REMOTE), ATOMIC(2),
	  MOVES_VECTOR },
	{ "fi_inject_atomic", ARGS("ep, buf, count#, dest_addr, addr, key"), ATOMIC(3), USES(EP) },
	{ "fi_fetch_atomic",
	  ARGS("ep, buf, count#, desc, -result, result_desc, dest_addr, addr, key"), ATOMIC(4),
	  MOVES(DESC("result_desc")) },
	{ "fi_fetch_atomicv",
	  ARGS("ep, -iov, -descs, count#, -resultv, -result_descs, -result_count, dest_addr, addr, "
	       "key, result_desc=result_descs->0" VECTOR),
	  ATOMIC(5), MOVES(DESC("desc1"), DESC("result_desc")) },
	{ "fi_fetch_atomicmsg",
	  ARGS("ep, -msg, -resultv, -result_descs, -result_count, flags, "
	       "result_desc=result_descs->0" MESSAGE("dest_addr") REMOTE),
	  ATOMIC(6), MOVES(DESC("desc1"), DESC("result_desc")) },
	{ "fi_compare_atomic",
	  ARGS("ep, buf, count#, desc, -compare, compare_desc, -result, result_desc, dest_addr, "
	       "addr, key"),
	  ATOMIC(7), MOVES(DESC("compare_desc"), DESC("result_desc")) },
	{ "fi_compare_atomicv",
	  ARGS("ep, -iov, -descs, count#, -comparev, -compare_descs, -compare_count, -resultv, "
	       "-result_descs, -result_count, dest_addr, addr, key, "
	       "result_desc=result_descs->0" VECTOR),
	  ATOMIC(8), MOVES(DESC("desc1"), DESC("result_desc")) },
	{ "fi_compare_atomicmsg",
	  ARGS("ep, -msg, -comparev, -compare_descs, -compare_count, -resultv, -result_descs, "
	       "-result_count, flags, result_desc=result_descs->0" MESSAGE("dest_addr") REMOTE),
	  ATOMIC(9), MOVES(DESC("desc1"), DESC("result_desc")) },
};

const struct api_table api_fabric = { LIBRARY_FABRIC, rows, ARRAY_SIZE(rows) };

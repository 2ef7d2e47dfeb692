/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stale/rig.h"

#include "mr/monitor.h"

#define TAG 1

struct rig rig;

const char *const rig_use_names[RIG_USE_COUNT] = {
	[RIG_SEND] = "send",	       [RIG_RECEIVE] = "receive",
	[RIG_READ_INTO] = "read into", [RIG_WRITE_FROM] = "write from",
	[RIG_BE_READ] = "be read",     [RIG_BE_WRITTEN] = "be written",
};

/* The peer's side of every transfer, which is never replaced. */
static char *far;

struct bed_node *rig_open_node(void)
{
	struct fi_info *hints = bed_hints();

	hints->caps |= FI_RMA;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	return bed_open(.hints = hints);
}

void rig_open(enum rig_mode mode)
{
	if (mode == RIG_CACHE_OFF)
		bed_set("MR_CACHE_SIZE", "0");
	if (mode == RIG_MONITOR_REFUSED)
		host_refuse_userfaultfd(false);
	far = host_map_apart(RIG_LARGEST);
	rig.mode = mode;
	rig.subject = rig_open_node();
	rig.peer = rig_open_node();
	bed_transfer(rig.subject, rig.peer, 1);
	bed_transfer(rig.peer, rig.subject, 1);
}

struct fi_rdmastor_counters rig_counters(const struct bed_node *node)
{
	struct fi_rdmastor_counters counters = { .size = sizeof(counters) };
	struct fi_rdmastor_pool_ops *ops;

	cr_assert(!fi_open_ops(&node->domain->fid, FI_RDMASTOR_POOL_OPS, 0,
			       (void **)&ops, NULL));
	cr_assert(!ops->read_counters(node->domain, &counters));
	return counters;
}

struct fid_mr *rig_register(struct bed_node *node, void *buf, size_t len,
			    uint64_t access)
{
	struct fid_mr *mr;

	BED_POST(fi_mr_reg(node->domain, buf, len, access, 0, 0, 0, &mr, NULL));
	return mr;
}

/* One side of a transfer. */
struct end {
	struct bed_node *node;
	char *buf;
};

static void by_message(struct end from, struct end to, size_t len)
{
	struct bed_op *recv = bed_op(), *send = bed_op();

	BED_POST(fi_trecv(to.node->ep, to.buf, len, NULL, FI_ADDR_UNSPEC, TAG,
			  0, recv));
	BED_POST(fi_tsend(from.node->ep, from.buf, len, NULL,
			  bed_addr(from.node, to.node), TAG, send));
	bed_wait(send);
	cr_assert_eq(bed_wait(recv)->len, len);
}

static void by_rma(struct end initiator, struct end target, size_t len,
		   bool read)
{
	struct fid_mr *local = rig_register(initiator.node, initiator.buf, len,
					    read ? FI_READ : FI_WRITE);
	struct fid_mr *remote = rig_register(target.node, target.buf, len,
					     read ? FI_REMOTE_READ :
						    FI_REMOTE_WRITE);
	struct fi_rma_iov there = { (uintptr_t)target.buf, len,
				    fi_mr_key(remote) };
	struct iovec here = { initiator.buf, len };
	void *desc = fi_mr_desc(local);
	struct fi_msg_rma msg = {
		.msg_iov = &here,
		.desc = &desc,
		.iov_count = 1,
		.addr = bed_addr(initiator.node, target.node),
		.rma_iov = &there,
		.rma_iov_count = 1,
		.context = bed_op(),
	};

	if (read)
		BED_POST(fi_readmsg(initiator.node->ep, &msg, FI_COMPLETION));
	else
		BED_POST(fi_writemsg(initiator.node->ep, &msg,
				     FI_COMPLETION | FI_DELIVERY_COMPLETE));
	bed_wait(msg.context);
	cr_assert(!fi_close(&local->fid));
	cr_assert(!fi_close(&remote->fid));
}

bool rig_carry(enum rig_use use, void *buf, size_t len)
{
	static char expected[RIG_LARGEST];
	static uint64_t id;
	bool outward = use == RIG_SEND || use == RIG_WRITE_FROM ||
		       use == RIG_BE_READ;
	struct end ours = { rig.subject, buf }, theirs = { rig.peer, far };
	struct end from = outward ? ours : theirs, to = outward ? theirs : ours;

	cr_assert_leq(len, RIG_LARGEST);
	bed_fill(expected, len, ++id);
	memcpy(from.buf, expected, len);
	if (use == RIG_SEND || use == RIG_RECEIVE)
		by_message(from, to, len);
	else if (use == RIG_READ_INTO || use == RIG_BE_READ)
		by_rma(to, from, len, true);
	else
		by_rma(from, to, len, false);
	return !memcmp(to.buf, expected, len);
}

void rig_settle(void)
{
	if (rig.mode == RIG_CACHED)
		WORLD_UNTIL(rs_monitor_settled(), world_idle());
	else
		cr_assert(!rs_monitor_settled(), "the monitor is running");
}

void rig_warm(enum rig_use use, void *buf, size_t len, bool cacheable)
{
	uint64_t hits;

	rig_settle();
	cr_assert(rig_carry(use, buf, len));
	hits = rig_counters(rig.subject).cache_hits;
	cr_assert(rig_carry(use, buf, len));
	hits = rig_counters(rig.subject).cache_hits - hits;
	cr_assert_eq(hits > 0, cacheable && rig.mode == RIG_CACHED,
		     "%s: %lu hits", rig_use_names[use], hits);
}

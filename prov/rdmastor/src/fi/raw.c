/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a raw endpoint's data calls refuse, beyond the common checks. */
#include "fi/call.h"

int rs_fi_raw_transmit(struct rs_fi_ep *ep, struct rs_call *call, size_t len,
		       const struct rs_remote *remote)
{
	const uint64_t imm_or_inv = FI_REMOTE_CQ_DATA | FI_RDMASTOR_INVALIDATE;

	/* A WR carries immediate data or an rkey to invalidate, not both. */
	if (call->flags & RS_TX_OP_FLAGS & ~RS_RAW_TX_OP_FLAGS ||
	    (call->flags & imm_or_inv) == imm_or_inv)
		return -FI_EBADFLAGS;
	if (len > RS_MAX_RAW_SIZE)
		return -FI_EMSGSIZE;
	call->peer = ep->core.cm.peer;
	rs_guard_worker(ep);
	return rs_fi_explain_reg_error(
		ep->domain, rs_raw_transmit(ep->proto, call, remote));
}

int rs_fi_raw_recv(struct rs_fi_ep *ep, struct rs_call *call, size_t len)
{
	int err;

	if (call->flags & FI_MULTI_RECV)
		return -FI_EBADFLAGS;
	if (len > RS_MAX_RAW_SIZE)
		return -FI_EMSGSIZE;
	rs_guard_worker(ep);
	err = rs_raw_recv(ep->proto, call);
	if (err == -ENOSPC)
		rs_alert(
			"the completion queue of %s has no room for another receive: spread the endpoints over more CQs\n",
			rs_device_name(&ep->domain->core.rail.device));
	return rs_fi_explain_reg_error(ep->domain, err);
}

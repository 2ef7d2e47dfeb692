/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a raw endpoint's data calls refuse, beyond the common checks. */
#include "fi/call.h"

int rs_fi_raw_transmit(struct rs_fi_ep *ep, struct rs_call *call, size_t len,
		       const struct rs_remote *remote)
{
	const uint64_t extras = FI_REMOTE_CQ_DATA | FI_RDMASTOR_INVALIDATE;
	int err;

	/* A request has room for only one of the extras. */
	if (call->flags & RS_TX_OP_FLAGS & ~RS_RAW_TX_OP_FLAGS ||
	    (call->flags & extras) == extras)
		return -FI_EBADFLAGS;
	if (len > RS_MAX_RAW_SIZE)
		return -FI_EMSGSIZE;
	call->peer = ep->core.cm.peer;
	rs_lock(&ep->proto->worker.lock);
	err = rs_raw_transmit(ep->proto, call, remote);
	rs_unlock(&ep->proto->worker.lock);
	rs_fi_explain_pinning(ep->domain, err);
	return err;
}

int rs_fi_raw_recv(struct rs_fi_ep *ep, struct rs_call *call, size_t len)
{
	int err;

	if (call->flags & FI_MULTI_RECV)
		return -FI_EBADFLAGS;
	if (len > RS_MAX_RAW_SIZE)
		return -FI_EMSGSIZE;
	rs_lock(&ep->proto->worker.lock);
	err = rs_raw_recv(ep->proto, call);
	rs_unlock(&ep->proto->worker.lock);
	if (err == -ENOSPC)
		rs_alert(
			"the completion queue of %s has no room for another receive: spread the endpoints over more CQs\n",
			rs_device_name(&ep->domain->core.rail.device));
	rs_fi_explain_pinning(ep->domain, err);
	return err;
}

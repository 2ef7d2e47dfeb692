/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/budget.h"

#include "base/log.h"

#define SMALLEST_SHARE (64 * RS_KIB)

/* Notices are lifted a way below where they were given, so as not to flap. */
static size_t low_mark(size_t bound)
{
	return bound - bound / 4;
}

/* A peer that holds no more than this is not the cause. */
static size_t fair_share(const struct rs_engine *engine)
{
	return rs_max(engine->options->unexpected_limit /
			      (engine->srq.windows + 1),
		      SMALLEST_SHARE);
}

void rs_budget_charge(struct rs_channel *channel, size_t bytes)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	const struct rs_options *options = ep->engine.options;
	struct rs_conn *conn = &channel->conn;

	ep->unexpected_bytes += bytes;
	conn->peer->unexpected_bytes += bytes;
	if (ep->unexpected_bytes > options->unexpected_budget)
		conn->notices |= RS_NOTICE_FULL;
	if (ep->unexpected_bytes > options->unexpected_limit &&
	    conn->peer->unexpected_bytes > fair_share(&ep->engine) &&
	    !(conn->notices & RS_NOTICE_STOP)) {
		conn->notices |= RS_NOTICE_STOP;
		conn->peer->stopped_at_share = fair_share(&ep->engine);
		rs_warn("holding back %s until its messages are received: post receives, or raise FI_RDMASTOR_UNEXPECTED_LIMIT\n",
			rs_addr_format(&conn->peer->name).text);
	}
	ep->notices |= conn->notices;
}

static void lift_notices(struct rs_ep *ep)
{
	const struct rs_options *options = ep->engine.options;
	struct rs_conn *conn;

	ep->notices = 0;
	rs_list_for_each(conn, &ep->engine.conns, struct rs_conn, conns) {
		if (ep->unexpected_bytes <=
		    low_mark(options->unexpected_budget))
			conn->notices &= ~RS_NOTICE_FULL;
		if (conn->notices & RS_NOTICE_STOP &&
		    (ep->unexpected_bytes <=
			     low_mark(options->unexpected_limit) ||
		     conn->peer->unexpected_bytes <=
			     low_mark(conn->peer->stopped_at_share))) {
			conn->notices &= ~RS_NOTICE_STOP;
			rs_conn_pump(conn);
		}
		ep->notices |= conn->notices;
	}
}

static bool falls_through(size_t after, size_t bytes, size_t bound)
{
	return after <= low_mark(bound) && after + bytes > low_mark(bound);
}

void rs_budget_refund(struct rs_ep *ep, struct rs_peer *peer, size_t bytes)
{
	const struct rs_options *options = ep->engine.options;

	ep->unexpected_bytes -= bytes;
	peer->unexpected_bytes -= bytes;
	if (rs_likely(!ep->notices))
		return;
	if (falls_through(ep->unexpected_bytes, bytes,
			  options->unexpected_budget) ||
	    falls_through(ep->unexpected_bytes, bytes,
			  options->unexpected_limit) ||
	    (ep->notices & RS_NOTICE_STOP &&
	     falls_through(peer->unexpected_bytes, bytes,
			   peer->stopped_at_share)))
		lift_notices(ep);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/budget.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/os.h"

#define SMALLEST_SHARE (64 * RS_KIB)
/* What may be taken before the free memory is first looked at. */
#define FIRST_LIMIT (16 * RS_MIB)
/* What is left to the application and the system. */
#define MEMORY_RESERVE (64 * RS_MIB)
/* So many processes can each take a step at once, and not overshoot. */
#define STEPS 256
#define SMALLEST_STEP RS_MIB
#define LARGEST_STEP (64 * RS_MIB)

#define CQ_CHECK_MSEC 10
#define LOOKS_PER_TIMEOUT 10

static bool follows_memory(const struct rs_ep *ep)
{
	return ep->engine.options->unexpected_limit == RS_LIMIT_AUTO;
}

void rs_budget_init(struct rs_ep *ep)
{
	ep->unexpected_limit = follows_memory(ep) ?
				       FIRST_LIMIT :
				       ep->engine.options->unexpected_limit;
}

static bool raise_limit(struct rs_ep *ep)
{
	size_t spare;

	if (!follows_memory(ep))
		return false;
	spare = rs_sub_sat(rs_memory_available(), MEMORY_RESERVE);
	if (spare)
		ep->unexpected_limit =
			ep->unexpected_bytes +
			rs_min(rs_max(spare / STEPS, SMALLEST_STEP),
			       LARGEST_STEP);
	return spare;
}

/* Notices are lifted a way below where they were given, so as not to flap. */
static size_t low_mark(size_t bound)
{
	return bound - bound / 4;
}

/* A peer that holds no more than this is not the cause. */
static size_t fair_share(const struct rs_ep *ep)
{
	if (follows_memory(ep))
		return SMALLEST_SHARE;
	return rs_max(ep->unexpected_limit / (ep->engine.srq.windows + 1),
		      SMALLEST_SHARE);
}

static bool must_stop(struct rs_ep *ep, const struct rs_conn *conn)
{
	/* While any peer is stopped, only the review raises the limit. */
	return ep->unexpected_bytes > ep->unexpected_limit &&
	       !(conn->notices & RS_NOTICE_STOP) &&
	       conn->peer->unexpected_bytes > fair_share(ep) &&
	       (ep->notices & RS_NOTICE_STOP || !raise_limit(ep));
}

void rs_budget_charge(struct rs_channel *channel, size_t bytes)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_conn *conn = &channel->conn;

	ep->unexpected_bytes += bytes;
	conn->peer->unexpected_bytes += bytes;
	if (ep->unexpected_bytes > ep->engine.options->unexpected_budget)
		conn->notices |= RS_NOTICE_FULL;
	if (rs_unlikely(must_stop(ep, conn))) {
		conn->notices |= RS_NOTICE_STOP;
		conn->peer->stopped_at_share = fair_share(ep);
		rs_warn("holding back %s until its messages are received: post receives, or see FI_RDMASTOR_UNEXPECTED_LIMIT\n",
			rs_addr_format(&conn->peer->name).text);
		rs_service_call(&ep->engine);
	}
	ep->notices |= conn->notices;
}

void rs_budget_charge_cq(struct rs_channel *channel)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_conn *conn = &channel->conn;

	if (!rs_completions_add_unsolicited(channel->outlet->recvs.cq) ||
	    conn->notices & RS_NOTICE_CQ_FULL)
		return;
	if (!(ep->notices & RS_NOTICE_CQ_FULL))
		ep->hold_timer.polls_at_cq_check = ep->engine.polls;
	conn->notices |= RS_NOTICE_CQ_FULL;
	ep->notices |= RS_NOTICE_CQ_FULL;
	rs_warn("holding back %s until the completion queue is read\n",
		rs_addr_format(&conn->peer->name).text);
	rs_service_call(&ep->engine);
}

/* Those of @conn's notices that are needed no longer. */
static unsigned int spent_notices(const struct rs_ep *ep,
				  const struct rs_conn *conn)
{
	unsigned int spent = 0;

	if (ep->unexpected_bytes <=
	    low_mark(ep->engine.options->unexpected_budget))
		spent |= RS_NOTICE_FULL;
	if (ep->unexpected_bytes <= low_mark(ep->unexpected_limit) ||
	    conn->peer->unexpected_bytes <=
		    low_mark(conn->peer->stopped_at_share))
		spent |= RS_NOTICE_STOP;
	return spent;
}

/* Lifts the notices that are spent, and any of @also. */
static void lift_notices(struct rs_ep *ep, unsigned int also)
{
	struct rs_conn *conn;

	ep->notices = 0;
	rs_list_for_each(conn, &ep->engine.conns, struct rs_conn, conns) {
		unsigned int lifted = conn->notices &
				      (spent_notices(ep, conn) | also);

		conn->notices &= ~lifted;
		ep->notices |= conn->notices;
		if (lifted & RS_NOTICES_HOLDING)
			rs_conn_pump(conn);
	}
}

static bool falls_through(size_t after, size_t bytes, size_t bound)
{
	return after <= low_mark(bound) && after + bytes > low_mark(bound);
}

void rs_budget_refund(struct rs_ep *ep, struct rs_peer *peer, size_t bytes)
{
	ep->unexpected_bytes -= bytes;
	peer->unexpected_bytes -= bytes;
	if (rs_likely(!ep->notices))
		return;
	ep->hold_timer.stalled_looks = 0;
	if (falls_through(ep->unexpected_bytes, bytes,
			  ep->engine.options->unexpected_budget) ||
	    (ep->notices & RS_NOTICE_STOP &&
	     (falls_through(ep->unexpected_bytes, bytes,
			    ep->unexpected_limit) ||
	      falls_through(peer->unexpected_bytes, bytes,
			    peer->stopped_at_share))))
		lift_notices(ep, 0);
	/* What is given back may be someone else's by the time that it is
	 * needed. */
	if (follows_memory(ep) && !(ep->notices & RS_NOTICE_STOP))
		ep->unexpected_limit =
			rs_min(ep->unexpected_limit,
			       ep->unexpected_bytes + LARGEST_STEP);
}

/* Its sender may have seen it complete, so only our receives can tell. */
void rs_budget_report_loss(struct rs_channel *channel)
{
	struct rs_ep *ep = rs_channel_ep(channel);

	rs_alert(
		"no memory for a message from %s, with %zu KiB of unexpected ones: post receives sooner, or have senders wait by a lower FI_RDMASTOR_UNEXPECTED_LIMIT\n",
		rs_addr_format(&channel->conn.peer->name).text,
		ep->unexpected_bytes / RS_KIB);
	rs_recv_fail_open_to(ep, channel->conn.peer, -ENOMEM);
}

static bool is_blocked(const struct rs_conn *conn)
{
	return conn->notices & RS_NOTICES_HOLDING &&
	       conn->peer_notices & RS_NOTICE_BLOCKED;
}

static void report_stall(struct rs_ep *ep, const struct rs_conn *conn,
			 bool is_first)
{
	if (!rs_recv_fail_open_to(ep, conn->peer, -ENOMEM) && !is_first)
		return;
	rs_alert(
		"%s is held back, and receives that wait for it fail: %s, or %s\n",
		rs_addr_format(&conn->peer->name).text,
		conn->notices & RS_NOTICE_STOP ?
			"receive its unexpected messages first" :
			"read the completion queue",
		follows_memory(ep) ?
			"free some memory, which is the only bound without FI_RDMASTOR_UNEXPECTED_LIMIT" :
			"raise FI_RDMASTOR_UNEXPECTED_LIMIT");
}

/* Whether the application has polled since *@polls, or sleeps on the engine. */
static bool application_waits(struct rs_engine *engine, uint64_t *polls)
{
	bool has_polled = engine->polls != *polls;

	*polls = engine->polls;
	return has_polled || rs_engine_is_awaited(engine);
}

/* An application that computes is not stalled, nor one that gets any data. */
static void look_for_stall(struct rs_ep *ep)
{
	struct rs_hold_timer *timer = &ep->hold_timer;
	const struct rs_stats *stats = &ep->engine.stats;
	uint64_t progress = stats->eager_received + stats->rendezvous_received -
			    stats->unexpected + stats->reads;
	struct rs_conn *conn;

	if (!application_waits(&ep->engine, &timer->polls_at_look) ||
	    progress != timer->progress)
		timer->stalled_looks = 0;
	else if (++timer->stalled_looks % LOOKS_PER_TIMEOUT == 0)
		rs_list_for_each(conn, &ep->engine.conns, struct rs_conn, conns)
			if (is_blocked(conn))
				report_stall(ep, conn,
					     timer->stalled_looks ==
						     LOOKS_PER_TIMEOUT);
	timer->progress = progress;
}

/* The bytes by which a completion queue may outgrow its limit. */
static size_t overdraft_allowed(const struct rs_ep *ep)
{
	if (!follows_memory(ep))
		return ep->unexpected_limit;
	return rs_memory_available() > MEMORY_RESERVE ? SIZE_MAX : 0;
}

/* A reader does not hold our lock, and so cannot lift the notice itself. */
static void check_cqs(struct rs_ep *ep)
{
	const struct rs_completions *full = NULL;
	struct rs_conn *conn;

	ep->notices &= ~RS_NOTICE_CQ_FULL;
	rs_list_for_each(conn, &ep->engine.conns, struct rs_conn, conns) {
		struct rs_completions *cq;

		if (!(conn->notices & RS_NOTICE_CQ_FULL))
			continue;
		cq = rs_channel_of(conn)->outlet->recvs.cq;
		if (cq == full ||
		    !rs_completions_make_room(cq, overdraft_allowed(ep))) {
			full = cq;
			ep->notices |= RS_NOTICE_CQ_FULL;
		} else {
			conn->notices &= ~RS_NOTICE_CQ_FULL;
			ep->hold_timer.stalled_looks = 0;
			rs_conn_pump(conn);
		}
	}
}

uint64_t rs_budget_review(struct rs_engine *engine, uint64_t now)
{
	struct rs_ep *ep = rs_container_of(engine, struct rs_ep, engine);
	struct rs_hold_timer *timer = &ep->hold_timer;

	if (ep->notices & RS_NOTICE_CQ_FULL && now >= timer->next_cq_check) {
		timer->next_cq_check = now + CQ_CHECK_MSEC * RS_MSEC;
		if (application_waits(engine, &timer->polls_at_cq_check))
			check_cqs(ep);
	}
	if (ep->notices & RS_NOTICES_HOLDING && now >= timer->next_look) {
		timer->next_look = now + engine->options->peer_timeout *
						 RS_MSEC / LOOKS_PER_TIMEOUT;
		lift_notices(ep,
			     ep->notices & RS_NOTICE_STOP && raise_limit(ep) ?
				     RS_NOTICE_STOP :
				     0);
		look_for_stall(ep);
	}
	if (ep->notices & RS_NOTICE_CQ_FULL)
		return rs_min(timer->next_look, timer->next_cq_check);
	if (ep->notices & RS_NOTICE_STOP)
		return timer->next_look;
	timer->stalled_looks = 0;
	return RS_NEVER;
}

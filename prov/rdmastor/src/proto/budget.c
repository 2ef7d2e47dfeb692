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

static bool follows_memory(const struct rs_proto *proto)
{
	return proto->worker.options->unexpected_limit == RS_LIMIT_AUTO;
}

void rs_budget_init(struct rs_proto *proto)
{
	proto->unexpected_limit =
		follows_memory(proto) ? FIRST_LIMIT :
					proto->worker.options->unexpected_limit;
}

static bool raise_limit(struct rs_proto *proto)
{
	size_t spare;

	if (!follows_memory(proto))
		return false;
	spare = rs_sub_sat(rs_memory_available(), MEMORY_RESERVE);
	if (spare)
		proto->unexpected_limit =
			proto->unexpected_bytes +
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
static size_t fair_share(const struct rs_proto *proto)
{
	if (follows_memory(proto))
		return SMALLEST_SHARE;
	return rs_max(proto->unexpected_limit / (proto->worker.srq.windows + 1),
		      SMALLEST_SHARE);
}

static bool must_stop(struct rs_proto *proto, const struct rs_conn *conn)
{
	/* While any peer is stopped, only the review raises the limit. */
	return proto->unexpected_bytes > proto->unexpected_limit &&
	       !(conn->notices & RS_NOTICE_STOP) &&
	       conn->peer->unexpected_bytes > fair_share(proto) &&
	       (proto->notices & RS_NOTICE_STOP || !raise_limit(proto));
}

void rs_budget_charge(struct rs_channel *channel, size_t bytes)
{
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_conn *conn = &channel->conn;

	proto->unexpected_bytes += bytes;
	conn->peer->unexpected_bytes += bytes;
	if (proto->unexpected_bytes > proto->worker.options->unexpected_budget)
		conn->notices |= RS_NOTICE_FULL;
	if (rs_unlikely(must_stop(proto, conn))) {
		conn->notices |= RS_NOTICE_STOP;
		conn->peer->stopped_at_share = fair_share(proto);
		rs_warn("holding back %s until its messages are received: post receives, or see FI_RDMASTOR_UNEXPECTED_LIMIT\n",
			rs_addr_format(&conn->peer->name).text);
		rs_service_call(&proto->worker);
	}
	proto->notices |= conn->notices;
}

void rs_budget_charge_cq(struct rs_channel *channel)
{
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_conn *conn = &channel->conn;

	if (!rs_cq_add_unsolicited(channel->ep->recvs.cq) ||
	    conn->notices & RS_NOTICE_CQ_FULL)
		return;
	if (!(proto->notices & RS_NOTICE_CQ_FULL))
		proto->hold_timer.polls_at_cq_check = proto->worker.polls;
	conn->notices |= RS_NOTICE_CQ_FULL;
	proto->notices |= RS_NOTICE_CQ_FULL;
	rs_warn("holding back %s until the completion queue is read\n",
		rs_addr_format(&conn->peer->name).text);
	rs_service_call(&proto->worker);
}

/* Those of @conn's notices that are needed no longer. */
static unsigned int spent_notices(const struct rs_proto *proto,
				  const struct rs_conn *conn)
{
	unsigned int spent = 0;

	if (proto->unexpected_bytes <=
	    low_mark(proto->worker.options->unexpected_budget))
		spent |= RS_NOTICE_FULL;
	if (proto->unexpected_bytes <= low_mark(proto->unexpected_limit) ||
	    conn->peer->unexpected_bytes <=
		    low_mark(conn->peer->stopped_at_share))
		spent |= RS_NOTICE_STOP;
	return spent;
}

/* Lifts the notices that are spent, and any of @also. */
static void lift_notices(struct rs_proto *proto, unsigned int also)
{
	struct rs_conn *conn;

	proto->notices = 0;
	rs_list_for_each(conn, &proto->worker.conns, struct rs_conn, conns) {
		unsigned int lifted = conn->notices &
				      (spent_notices(proto, conn) | also);

		conn->notices &= ~lifted;
		proto->notices |= conn->notices;
		if (lifted & RS_NOTICES_HOLDING)
			rs_conn_tx_progress(conn);
	}
}

static bool falls_through(size_t after, size_t bytes, size_t bound)
{
	return after <= low_mark(bound) && after + bytes > low_mark(bound);
}

void rs_budget_refund(struct rs_proto *proto, struct rs_peer *peer,
		      size_t bytes)
{
	proto->unexpected_bytes -= bytes;
	peer->unexpected_bytes -= bytes;
	if (rs_likely(!proto->notices))
		return;
	proto->hold_timer.stalled_looks = 0;
	if (falls_through(proto->unexpected_bytes, bytes,
			  proto->worker.options->unexpected_budget) ||
	    (proto->notices & RS_NOTICE_STOP &&
	     (falls_through(proto->unexpected_bytes, bytes,
			    proto->unexpected_limit) ||
	      falls_through(peer->unexpected_bytes, bytes,
			    peer->stopped_at_share))))
		lift_notices(proto, 0);
	/* What is given back may be someone else's by the time that it is
	 * needed. */
	if (follows_memory(proto) && !(proto->notices & RS_NOTICE_STOP))
		proto->unexpected_limit =
			rs_min(proto->unexpected_limit,
			       proto->unexpected_bytes + LARGEST_STEP);
}

/* Its sender may have seen it complete, so only our receives can tell. */
void rs_budget_report_loss(struct rs_channel *channel)
{
	struct rs_proto *proto = rs_channel_proto(channel);

	rs_alert(
		"no memory for a message from %s, with %zu KiB of unexpected ones: post receives sooner, or have senders wait by a lower FI_RDMASTOR_UNEXPECTED_LIMIT\n",
		rs_addr_format(&channel->conn.peer->name).text,
		proto->unexpected_bytes / RS_KIB);
	rs_recv_fail_open_to(proto, channel->conn.peer, -ENOMEM);
}

static bool is_blocked(const struct rs_conn *conn)
{
	return conn->notices & RS_NOTICES_HOLDING &&
	       conn->peer_notices & RS_NOTICE_BLOCKED;
}

static void report_stall(struct rs_proto *proto, const struct rs_conn *conn,
			 bool is_first)
{
	if (!rs_recv_fail_open_to(proto, conn->peer, -ENOMEM) && !is_first)
		return;
	rs_alert(
		"%s is held back, and receives that wait for it fail: %s, or %s\n",
		rs_addr_format(&conn->peer->name).text,
		conn->notices & RS_NOTICE_STOP ?
			"receive its unexpected messages first" :
			"read the completion queue",
		follows_memory(proto) ?
			"free some memory, which is the only bound without FI_RDMASTOR_UNEXPECTED_LIMIT" :
			"raise FI_RDMASTOR_UNEXPECTED_LIMIT");
}

/* Whether the application has polled since *@polls, or sleeps on the engine. */
static bool application_waits(struct rs_worker *worker, uint64_t *polls)
{
	bool has_polled = worker->polls != *polls;

	*polls = worker->polls;
	return has_polled || rs_worker_is_awaited(worker);
}

/* An application that computes is not stalled, nor one that gets any data. */
static void look_for_stall(struct rs_proto *proto)
{
	struct rs_hold_timer *timer = &proto->hold_timer;
	const struct rs_stats *stats = &proto->worker.stats;
	uint64_t progress = stats->eager_received + stats->rendezvous_received -
			    stats->unexpected + stats->reads;
	struct rs_conn *conn;

	if (!application_waits(&proto->worker, &timer->polls_at_look) ||
	    progress != timer->progress)
		timer->stalled_looks = 0;
	else if (++timer->stalled_looks % LOOKS_PER_TIMEOUT == 0)
		rs_list_for_each(conn, &proto->worker.conns, struct rs_conn,
				 conns)
			if (is_blocked(conn))
				report_stall(proto, conn,
					     timer->stalled_looks ==
						     LOOKS_PER_TIMEOUT);
	timer->progress = progress;
}

/* The bytes by which a completion queue may outgrow its limit. */
static size_t overdraft_allowed(const struct rs_proto *proto)
{
	if (!follows_memory(proto))
		return proto->unexpected_limit;
	return rs_memory_available() > MEMORY_RESERVE ? SIZE_MAX : 0;
}

/* A reader does not hold our lock, and so cannot lift the notice itself. */
static void check_cqs(struct rs_proto *proto)
{
	const struct rs_cq *full = NULL;
	struct rs_conn *conn;

	proto->notices &= ~RS_NOTICE_CQ_FULL;
	rs_list_for_each(conn, &proto->worker.conns, struct rs_conn, conns) {
		struct rs_cq *cq;

		if (!(conn->notices & RS_NOTICE_CQ_FULL))
			continue;
		cq = rs_channel_of(conn)->ep->recvs.cq;
		if (cq == full ||
		    !rs_cq_make_room(cq, overdraft_allowed(proto))) {
			full = cq;
			proto->notices |= RS_NOTICE_CQ_FULL;
		} else {
			conn->notices &= ~RS_NOTICE_CQ_FULL;
			proto->hold_timer.stalled_looks = 0;
			rs_conn_tx_progress(conn);
		}
	}
}

uint64_t rs_budget_review(struct rs_worker *worker, uint64_t now)
{
	struct rs_proto *proto = rs_container_of(worker, struct rs_proto,
						 worker);
	struct rs_hold_timer *timer = &proto->hold_timer;

	if (proto->notices & RS_NOTICE_CQ_FULL && now >= timer->next_cq_check) {
		timer->next_cq_check = now + CQ_CHECK_MSEC * RS_MSEC;
		if (application_waits(worker, &timer->polls_at_cq_check))
			check_cqs(proto);
	}
	if (proto->notices & RS_NOTICES_HOLDING && now >= timer->next_look) {
		timer->next_look = now + worker->options->peer_timeout *
						 RS_MSEC / LOOKS_PER_TIMEOUT;
		lift_notices(proto, proto->notices & RS_NOTICE_STOP &&
						    raise_limit(proto) ?
					    RS_NOTICE_STOP :
					    0);
		look_for_stall(proto);
	}
	if (proto->notices & RS_NOTICE_CQ_FULL)
		return rs_min(timer->next_look, timer->next_cq_check);
	if (proto->notices & RS_NOTICE_STOP)
		return timer->next_look;
	timer->stalled_looks = 0;
	return RS_NEVER;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/budget.h"

#include "base/log.h"
#include "base/os.h"
#include "proto/posted.h"

#define SMALLEST_SHARE (64 * RS_KIB)
/* The limit until the free memory is first looked at. */
#define FIRST_LIMIT (16 * RS_MIB)
/* What is left to the application and the system. */
#define MEMORY_RESERVE (64 * RS_MIB)
/* The limit rises by this share of what is free, as others may raise theirs. */
#define STEPS 256
#define SMALLEST_STEP RS_MIB
#define LARGEST_STEP (64 * RS_MIB)

#define CQ_CHECK_TIME (10 * RS_MSEC)
#define CHECKS_PER_TIMEOUT 10

static bool follows_memory(const struct rs_proto *proto)
{
	return proto->worker.options->unexpected_limit == RS_LIMIT_AUTO;
}

static bool raise_limit(struct rs_proto *proto)
{
	size_t spare;

	if (!follows_memory(proto))
		return false;
	spare = rs_sub_sat(rs_memory_available(), MEMORY_RESERVE);
	if (spare)
		proto->budget.limit =
			proto->budget.bytes +
			rs_min(rs_max(spare / STEPS, SMALLEST_STEP),
			       LARGEST_STEP);
	return spare;
}

/* Notices are lifted well below where they were given, so as not to flap. */
static size_t low_mark(size_t bound)
{
	return bound - bound / 4;
}

/* A peer whose unexpected messages take no more than this is never stopped. */
static size_t fair_share(const struct rs_proto *proto)
{
	if (follows_memory(proto))
		return SMALLEST_SHARE;
	return rs_max(proto->budget.limit / (proto->worker.open_conns + 1),
		      SMALLEST_SHARE);
}

/* The accounts are kept on the peer that messages are matched as. */
static struct rs_proto_peer *account_of(const struct rs_peer *peer)
{
	return rs_proto_peer(peer->source);
}

static void repeat_timers(struct rs_proto *proto)
{
	struct rs_budget *budget = &proto->budget;

	if (budget->notices & RS_NOTICE_CQ_FULL)
		rs_timer_repeat(&budget->cq_timer, CQ_CHECK_TIME);
	if (budget->notices & RS_NOTICES_HOLDING)
		rs_timer_repeat(&budget->stall_timer,
				proto->worker.options->peer_timeout * RS_MSEC /
					CHECKS_PER_TIMEOUT);
	else
		budget->stalled_checks = 0;
}

static bool must_stop(struct rs_proto *proto, const struct rs_peer *peer)
{
	/* While any peer is stopped, only the timer raises the limit. */
	return proto->budget.bytes > proto->budget.limit &&
	       !(peer->notices & RS_NOTICE_STOP) &&
	       account_of(peer)->unexpected_bytes > fair_share(proto) &&
	       (proto->budget.notices & RS_NOTICE_STOP || !raise_limit(proto));
}

void rs_budget_charge(struct rs_proto_peer *peer, size_t bytes)
{
	struct rs_proto *proto = rs_peer_proto(peer);
	struct rs_peer *base = &peer->base;

	proto->budget.bytes += bytes;
	account_of(base)->unexpected_bytes += bytes;
	if (proto->budget.bytes > proto->worker.options->unexpected_budget)
		base->notices |= RS_NOTICE_FULL;
	if (rs_unlikely(must_stop(proto, base))) {
		base->notices |= RS_NOTICE_STOP;
		proto->budget.notices |= RS_NOTICE_STOP;
		account_of(base)->stopped_at_share = fair_share(proto);
		rs_warn("holding back %s until its messages are received: post receives, or see FI_RDMASTOR_UNEXPECTED_LIMIT\n",
			rs_peer_name(base));
		repeat_timers(proto);
	}
	proto->budget.notices |= base->notices;
}

void rs_budget_charge_cq(struct rs_proto_peer *peer)
{
	struct rs_proto *proto = rs_peer_proto(peer);

	if (!rs_cq_add_unsolicited(rs_peer_ep(peer)->recvs.cq) ||
	    peer->base.notices & RS_NOTICE_CQ_FULL)
		return;
	if (!(proto->budget.notices & RS_NOTICE_CQ_FULL))
		proto->budget.polls_at_cq_check = proto->worker.polls;
	peer->base.notices |= RS_NOTICE_CQ_FULL;
	proto->budget.notices |= RS_NOTICE_CQ_FULL;
	rs_warn("holding back %s until the completion queue is read\n",
		rs_peer_name(&peer->base));
	repeat_timers(proto);
}

static unsigned int needless_notices(const struct rs_proto *proto,
				     const struct rs_proto_peer *account)
{
	size_t bytes = proto->budget.bytes;
	unsigned int needless = 0;

	if (bytes <= low_mark(proto->worker.options->unexpected_budget))
		needless |= RS_NOTICE_FULL;
	if (bytes <= low_mark(proto->budget.limit) ||
	    account->unexpected_bytes <= low_mark(account->stopped_at_share))
		needless |= RS_NOTICE_STOP;
	return needless;
}

/* Lifts the notices that are needed no longer, and any of @also. */
static void lift_notices(struct rs_proto *proto, unsigned int also)
{
	struct rs_conn *conn;

	proto->budget.notices = 0;
	rs_list_for_each(conn, &proto->worker.conns, struct rs_conn, link) {
		struct rs_peer *peer = conn->peer;
		unsigned int lifted =
			peer->notices &
			(needless_notices(proto, account_of(peer)) | also);

		peer->notices &= ~lifted;
		proto->budget.notices |= peer->notices;
		if (lifted & RS_NOTICES_HOLDING)
			rs_conn_tx_progress(conn);
	}
}

static bool falls_through(size_t after, size_t bytes, size_t bound)
{
	return after <= low_mark(bound) && after + bytes > low_mark(bound);
}

void rs_budget_refund(struct rs_proto *proto, struct rs_proto_peer *peer,
		      size_t bytes)
{
	rs_assert(peer->unexpected_bytes >= bytes);
	proto->budget.bytes -= bytes;
	peer->unexpected_bytes -= bytes;
	if (rs_likely(!proto->budget.notices))
		return;
	proto->budget.stalled_checks = 0;
	if (falls_through(proto->budget.bytes, bytes,
			  proto->worker.options->unexpected_budget) ||
	    (proto->budget.notices & RS_NOTICE_STOP &&
	     (falls_through(proto->budget.bytes, bytes, proto->budget.limit) ||
	      falls_through(peer->unexpected_bytes, bytes,
			    peer->stopped_at_share))))
		lift_notices(proto, 0);
	/* Freed memory may be taken by others, so the limit follows it down. */
	if (follows_memory(proto) && !(proto->budget.notices & RS_NOTICE_STOP))
		proto->budget.limit =
			rs_min(proto->budget.limit,
			       proto->budget.bytes + LARGEST_STEP);
}

/* Its sender may have seen it complete, so only our receives can tell. */
void rs_budget_report_loss(struct rs_proto_peer *peer)
{
	struct rs_proto *proto = rs_peer_proto(peer);

	rs_alert(
		"no memory for a message from %s, with %zu KiB of unexpected ones: post receives sooner, or have senders wait by a lower FI_RDMASTOR_UNEXPECTED_LIMIT\n",
		rs_peer_name(&peer->base), proto->budget.bytes / RS_KIB);
	rs_posted_fail_open_to(proto, peer->base.source, -ENOMEM);
}

static void report_stall(struct rs_proto *proto, const struct rs_peer *peer,
			 bool is_first)
{
	if (!(peer->notices & RS_NOTICES_HOLDING) ||
	    !(peer->remote_notices & RS_NOTICE_BLOCKED) ||
	    (!rs_posted_fail_open_to(proto, peer->source, -ENOMEM) &&
	     !is_first))
		return;
	rs_alert(
		"%s is held back, and receives that wait for it fail: %s, or %s\n",
		rs_peer_name(peer),
		peer->notices & RS_NOTICE_STOP ?
			"receive its unexpected messages first" :
			"read the completion queue",
		follows_memory(proto) ?
			"free some memory, which is the only bound without FI_RDMASTOR_UNEXPECTED_LIMIT" :
			"raise FI_RDMASTOR_UNEXPECTED_LIMIT");
}

/* Whether the application has polled since *@polls, or sleeps on the worker. */
static bool application_waits(struct rs_worker *worker, uint64_t *polls)
{
	bool has_polled = worker->polls != *polls;

	*polls = worker->polls;
	return has_polled || rs_worker_has_sleeper(worker);
}

/* An application that computes is not stalled, nor one that gets any data. */
static void check_for_stall(struct rs_proto *proto)
{
	const struct rs_stats *stats = &proto->worker.stats;
	uint64_t progress = stats->eager_received + stats->rendezvous_received -
			    stats->unexpected + stats->reads;
	struct rs_budget *budget = &proto->budget;
	struct rs_conn *conn;

	if (!application_waits(&proto->worker, &budget->polls_at_stall_check) ||
	    progress != budget->progress)
		budget->stalled_checks = 0;
	else if (++budget->stalled_checks % CHECKS_PER_TIMEOUT == 0)
		rs_list_for_each(conn, &proto->worker.conns, struct rs_conn,
				 link)
			report_stall(proto, conn->peer,
				     budget->stalled_checks ==
					     CHECKS_PER_TIMEOUT);
	budget->progress = progress;
}

static void on_stall_timer(struct rs_timer *timer)
{
	struct rs_proto *proto = rs_container_of(timer, struct rs_proto,
						 budget.stall_timer);
	unsigned int notices = proto->budget.notices;

	if (notices & RS_NOTICES_HOLDING) {
		bool has_room = notices & RS_NOTICE_STOP && raise_limit(proto);

		lift_notices(proto, has_room ? RS_NOTICE_STOP : 0);
		check_for_stall(proto);
	}
	repeat_timers(proto);
}

/* The bytes by which a completion queue may outgrow its limit. */
static size_t overdraft_allowed(const struct rs_proto *proto)
{
	if (!follows_memory(proto))
		return proto->budget.limit;
	return rs_memory_available() > MEMORY_RESERVE ? SIZE_MAX : 0;
}

/* A CQ's reader does not hold our lock, so it cannot lift the notice. */
static void check_cqs(struct rs_proto *proto)
{
	const struct rs_cq *full = NULL;
	struct rs_conn *conn;

	proto->budget.notices &= ~RS_NOTICE_CQ_FULL;
	rs_list_for_each(conn, &proto->worker.conns, struct rs_conn, link) {
		struct rs_cq *cq;

		if (!(conn->peer->notices & RS_NOTICE_CQ_FULL))
			continue;
		cq = rs_peer_ep(rs_proto_peer(conn->peer))->recvs.cq;
		if (cq == full ||
		    !rs_cq_make_room(cq, overdraft_allowed(proto))) {
			full = cq;
			proto->budget.notices |= RS_NOTICE_CQ_FULL;
		} else {
			conn->peer->notices &= ~RS_NOTICE_CQ_FULL;
			proto->budget.stalled_checks = 0;
			rs_conn_tx_progress(conn);
		}
	}
}

static void on_cq_timer(struct rs_timer *timer)
{
	struct rs_proto *proto = rs_container_of(timer, struct rs_proto,
						 budget.cq_timer);

	if (proto->budget.notices & RS_NOTICE_CQ_FULL &&
	    application_waits(&proto->worker, &proto->budget.polls_at_cq_check))
		check_cqs(proto);
	repeat_timers(proto);
}

void rs_budget_init(struct rs_proto *proto)
{
	struct rs_worker *worker = &proto->worker;
	struct rs_budget *budget = &proto->budget;

	budget->limit = follows_memory(proto) ?
				FIRST_LIMIT :
				worker->options->unexpected_limit;
	rs_timer_init(&budget->cq_timer, &worker->timers, on_cq_timer);
	rs_timer_init(&budget->stall_timer, &worker->timers, on_stall_timer);
}

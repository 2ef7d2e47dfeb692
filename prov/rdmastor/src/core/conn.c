/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "core/conn.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/pool.h"
#include "base/probe.h"

/* How long one step of disconnecting may take. */
#define BRIEF_DISCONNECT (500 * RS_MSEC)
#define LONGEST_DISCONNECT (10000 * RS_MSEC)
#define DISCONNECT_RETRANSMITS 4

struct rs_conn *rs_conn_create(struct rs_iface *iface, struct rs_peer *peer,
			       const struct rs_conn_ops *ops, size_t size)
{
	struct rs_worker *worker = iface->worker;
	struct rs_conn *conn = rs_calloc_aligned(size), *old = peer->conn;

	if (!conn)
		return NULL;
	conn->ops = ops;
	conn->send_room = (int)worker->options->conn_sends;
	conn->worker = worker;
	conn->iface = iface;
	conn->peer = rs_peer_hold(peer);
	conn->stats.number = ++worker->conns_made;
	conn->stats.stalled_on = RS_FOR_POLL;
	conn->stats.rdma_waits_for = RS_FOR_POLL;
	rs_timer_init(&conn->timer, &worker->timers, NULL);
	rs_list_init(&conn->tx_credits.waiting);
	rs_list_init(&conn->recvs);
	rs_list_init(&conn->ready);
	rs_list_append(&worker->conns, &conn->link);
	peer->conn = conn;
	if (old) {
		conn->give_up_at = old->give_up_at;
		rs_conn_fail(old, -ECONNRESET);
	} else if (peer->context) {
		peer->source->connected_contexts++;
	}
	return conn;
}

static void on_disconnect_timeout(struct rs_timer *timer)
{
	struct rs_conn *conn = rs_container_of(timer, struct rs_conn, timer);

	if (conn->state == RS_CONN_DRAINING)
		rs_conn_break(conn, -ECONNRESET);
	else
		rs_conn_cut_short(conn);
}

static const char *explain_break(int cause)
{
	if (cause == -ECONNABORTED)
		return "an access was refused, or the QP failed";
	return cause == -ETIMEDOUT ? "it has not answered" : strerror(-cause);
}

void rs_conn_report_outage(struct rs_conn *conn)
{
	if (conn->broken.is_reported || !conn->broken.cause)
		return;
	conn->broken.is_reported = true;
	conn->worker->stats.outages++;
	rs_warn("lost the connection to %s (%s): resuming it\n",
		rs_peer_name(conn->peer), explain_break(conn->broken.cause));
}

static void end_outage(struct rs_conn *conn, int err)
{
	struct rs_worker *worker = conn->worker;
	const struct rs_rail *rail = conn->iface->rail;
	uint64_t now = rs_now(), msec = (now - conn->broken.at) / RS_MSEC;

	conn->broken.is_reported = false;
	worker->domain->has_changed = true;
	worker->outages[worker->outages_ended++ % RS_OUTAGES_KEPT] =
		(struct rs_outage){ .peer = conn->peer->name,
				    .cause = conn->broken.cause,
				    .err = err,
				    .rail = rail->index,
				    .began = conn->broken.at,
				    .ended = now };
	if (err)
		rs_warn("gave up on %s after %" PRIu64 " ms: %s\n",
			rs_peer_name(conn->peer), msec, strerror(-err));
	else
		rs_warn("resumed the connection to %s on %s after %" PRIu64
			" ms\n",
			rs_peer_name(conn->peer), rs_rail_name(rail), msec);
}

static void reopen(struct rs_conn *conn)
{
	if (!conn->broken.cause) {
		rs_warn("moved the connection to %s back to %s\n",
			rs_peer_name(conn->peer),
			rs_rail_name(conn->iface->rail));
		return;
	}
	rs_conn_report_outage(conn);
	end_outage(conn, 0);
	conn->stats.resumes++;
	conn->worker->stats.resumes++;
}

static void open_anew(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;
	struct rs_peer *peer = conn->peer;

	conn->was_open = true;
	peer->accepts_sends = true;
	peer->sends_short = conn->ops->send_short;
	if (conn->ops->post_short)
		peer->posts_below = rs_min(RS_SHORT_PAYLOAD,
					   worker->options->eager_limit) +
				    1;
	peer->in_doubt = false;
	peer->has_left = false;
	peer->had_no_room = false;
	peer->lost = 0;

	worker->open_conns++;
	worker->domain->has_changed = true;
	if (peer->main) {
		worker->stats.stripes++;
		return;
	}
	worker->stats.connections++;
	RS_PROBE(connect_done, conn, &peer->name);
	rs_info("connected to %s\n", rs_peer_name(peer));
	worker->upcalls->opened(peer);
	if (!rs_peer_is_rdm(peer))
		peer->ep->notify(peer->ep, RS_EP_CONNECTED, 0);
}

void rs_conn_open(struct rs_conn *conn)
{
	rs_assert(conn->state == RS_CONN_CONNECTING ||
		  conn->state == RS_CONN_RESUMING);
	conn->state = RS_CONN_OPEN;
	conn->quiet_ticks = 0;
	rs_timer_cancel(&conn->timer);
	conn->timer.fn = on_disconnect_timeout;
	if (conn->was_open)
		reopen(conn);
	else
		open_anew(conn);
}

/* While any connection is backlogged, the progress thread checks often. */
static void set_backlogged(struct rs_conn *conn, bool is_backlogged)
{
	struct rs_worker *worker = conn->worker;

	if (conn->is_backlogged == is_backlogged)
		return;
	conn->is_backlogged = is_backlogged;
	if (is_backlogged) {
		worker->backlogged_conns++;
		rs_async_hurry(&worker->async);
	} else {
		worker->backlogged_conns--;
	}
}

/* A stall lasts for as long as work is left waiting for the same thing. */
static enum rs_resource count_stall(struct rs_conn *conn)
{
	const struct rs_peer *peer = conn->peer;
	enum rs_resource resource = RS_FOR_POLL;

	if (peer->pending & RS_PENDING_REQUEST)
		resource = conn->ops->waits_for(conn, RS_WQE_REQUEST);
	else if (peer->pending & RS_PENDING_RESPONSE)
		resource = conn->ops->waits_for(conn, RS_WQE_RESPONSE);
	else if (peer->pending & RS_PENDING_RDMA)
		resource = conn->ops->waits_for(conn, RS_WQE_RDMA);
	else if (peer->pending && peer->remote_notices & RS_NOTICES_HOLDING)
		resource = RS_FOR_ROOM;

	if (resource != conn->stats.stalled_on && resource < RS_STALL_KINDS) {
		conn->stats.stalls[resource]++;
		conn->worker->stalls[resource]++;
		RS_PROBE(credit_stall, conn, &peer->name,
			 rs_resource_name(resource));
	}
	conn->stats.stalled_on = resource;
	return resource;
}

static bool awaits_poll(const struct rs_peer *peer)
{
	return peer->pending &&
	       !(peer->lacks_credits && peer->pending == RS_PENDING_LATER);
}

void rs_conn_review_backlog(struct rs_conn *conn)
{
	struct rs_peer *peer = conn->peer;

	if (rs_unlikely(conn->is_closing) && conn->state == RS_CONN_OPEN &&
	    rs_conn_is_idle(conn))
		rs_conn_disconnect(conn);
	set_backlogged(conn, awaits_poll(peer) || conn->is_closing);
	if (rs_list_linked(&conn->tx_credits.waiting))
		rs_timer_repeat(&conn->iface->tx_credit_review,
				RS_TX_CREDIT_REVIEW_TIME);
	if (count_stall(conn) == RS_FOR_ROOM && conn->state == RS_CONN_OPEN &&
	    !(peer->notices & RS_NOTICE_BLOCKED)) {
		peer->notices |= RS_NOTICE_BLOCKED;
		conn->ops->transmit(conn);
	}
}

void rs_conn_submit_in_burst(struct rs_conn *conn, bool more)
{
	rs_conn_set_ready(conn);
	if (!more)
		rs_worker_flush_ready(conn->worker);
}

static void stop_sending(struct rs_conn *conn, enum rs_conn_state state)
{
	conn->state = state;
	if (conn->peer->conn == conn)
		rs_peer_stop_sends(conn->peer);
}

static void end(struct rs_conn *conn, int err)
{
	if (conn->state == RS_CONN_FAILED)
		return;
	stop_sending(conn, RS_CONN_FAILED);
	conn->err = err;
	conn->ops->halt(conn);
	rs_timer_cancel(&conn->timer);
	rs_list_append(&conn->worker->failed, &conn->failed);
	conn->worker->has_leftovers = true;
	rs_async_hurry(&conn->worker->async);
}

static void end_stripes(const struct rs_peer *peer)
{
	struct rs_peer *stripe;

	if (!peer->main)
		rs_for_each_stripe(stripe, peer)
			end(stripe->conn, -ECANCELED);
}

/* Stripes are destroyed first, so no READ outlives the receive that it is for.
 */
void rs_conn_fail(struct rs_conn *conn, int err)
{
	rs_assert(err < 0);
	if (conn->state != RS_CONN_FAILED)
		end_stripes(conn->peer);
	end(conn, err);
}

static bool can_resume(const struct rs_conn *conn)
{
	return conn->is_resumable && !rs_conn_has_said_closing(conn);
}

void rs_conn_break(struct rs_conn *conn, int cause)
{
	if (conn->state == RS_CONN_RESUMING)
		return;
	if ((conn->state != RS_CONN_OPEN && conn->state != RS_CONN_DRAINING) ||
	    !can_resume(conn)) {
		rs_conn_fail(conn, cause ? cause : -ECONNRESET);
		return;
	}
	end_stripes(conn->peer);
	conn->state = RS_CONN_RESUMING;
	conn->ops->halt(conn);
	conn->broken.at = rs_now();
	conn->broken.cause = cause;
	conn->give_up_at = conn->broken.at +
			   conn->worker->options->peer_timeout * RS_MSEC;
	conn->attempts = 0;
	conn->timer.fn = conn->on_timer;
	rs_timer_set(&conn->timer, 0);
	conn->worker->domain->has_changed = true;
	/* That is also how a process looks which has exited without closing. */
	if (cause != -ECONNRESET)
		rs_conn_report_outage(conn);
}

/* Long enough to outlast a few lost packets. */
static uint64_t disconnect_time(const struct rs_conn *conn)
{
	return rs_clamp(DISCONNECT_RETRANSMITS * conn->limits.retransmit_time,
			2 * BRIEF_DISCONNECT, LONGEST_DISCONNECT);
}

/* The peer may await our count of frames, and should hear CLOSING. */
bool rs_conn_is_hopeless(const struct rs_conn *conn)
{
	return conn->state == RS_CONN_RESUMING && rs_conn_is_idle(conn) &&
	       rs_now() >= conn->broken.at + disconnect_time(conn);
}

/*
 * Without CLOSING, the other end has been killed or is about to resume, and
 * that should be known soon. A raw connection has no notices, so it waits.
 */
static void set_disconnect_timer(struct rs_conn *conn, unsigned int notices)
{
	bool is_orderly = notices & RS_NOTICE_CLOSING || rs_conn_is_raw(conn);

	rs_timer_set(&conn->timer,
		     rs_now() + (is_orderly ? disconnect_time(conn) :
					      BRIEF_DISCONNECT));
}

/*
 * The disconnection can overtake the ACK of a frame that the peer has long
 * consumed. Halting at once would report that frame as lost.
 */
void rs_conn_on_disconnect(struct rs_conn *conn)
{
	if (conn->state != RS_CONN_OPEN || !rs_conn_has_wqes(conn)) {
		rs_conn_break(conn, -ECONNRESET);
		return;
	}
	if (can_resume(conn))
		conn->state = RS_CONN_DRAINING;
	else
		stop_sending(conn, RS_CONN_DRAINING);
	set_disconnect_timer(conn, conn->peer->remote_notices);
	set_backlogged(conn, true);
}

/*
 * First a frame with CLOSING tells the peer that we have not died. Once that
 * has completed, the transport disconnects.
 */
void rs_conn_disconnect(struct rs_conn *conn)
{
	struct rs_peer *peer = conn->peer;

	rs_assert(conn->state == RS_CONN_OPEN && rs_conn_is_idle(conn));
	if (peer->lookups)
		return;
	if (conn->notices_sent & RS_NOTICE_CLOSING || rs_conn_is_raw(conn)) {
		stop_sending(conn, RS_CONN_DISCONNECTING);
		set_disconnect_timer(conn, conn->notices_sent);
		if (conn->ops->disconnect(conn))
			rs_conn_fail(conn, -ECONNRESET);
	} else if (!(peer->notices & RS_NOTICE_CLOSING)) {
		peer->notices |= RS_NOTICE_CLOSING;
		set_disconnect_timer(conn, peer->notices);
		conn->ops->transmit(conn);
	}
}

void rs_conn_cut_short(struct rs_conn *conn)
{
	bool has_delivered = conn->peer->notices & RS_NOTICE_CLOSING ||
			     conn->state > RS_CONN_OPEN;

	rs_conn_fail(conn, has_delivered ? -ECONNRESET : -ETIMEDOUT);
}

bool rs_conn_peer_has_left(const struct rs_conn *conn)
{
	if (!conn->was_open)
		return conn->was_refused;
	return conn->peer->remote_notices & RS_NOTICE_CLOSING ||
	       (rs_conn_is_raw(conn) && conn->err == -ECONNRESET);
}

/* The peer cannot send to us either. One shortage may pass, but not two. */
static void note_no_room(const struct rs_conn *conn)
{
	struct rs_peer *peer = conn->peer;
	bool is_second = peer->had_no_room;

	peer->had_no_room = true;
	peer->ep->find_fi_addr(peer->ep, peer);
	if (peer->directed_recvs && is_second)
		conn->worker->upcalls->peer_lost(conn->worker, peer, conn->err);
	else if (peer->directed_recvs)
		rs_peer_probe(peer);
}

/*
 * Decides for the receives that @conn could have served. While another context
 * of that endpoint is connected, their messages may yet be waiting there.
 */
static void judge_source(const struct rs_conn *conn, bool was_orderly)
{
	struct rs_peer *peer = conn->peer, *source = peer->source;
	struct rs_worker *worker = conn->worker;

	if (source->conn && source->conn->was_open)
		return;
	/* An endpoint's contexts live and die together. */
	if (conn->was_open) {
		source->in_doubt = peer->in_doubt;
		source->has_left = peer->has_left;
		source->lost = peer->lost;
	}
	if (source->conn || (!source->in_doubt && !source->has_left))
		return;
	/* The AV then holds the peer, so the next receive sees as much. */
	source->ep->find_fi_addr(source->ep, source);
	if (!source->directed_recvs ||
	    (source->connected_contexts && !(conn->was_open && peer->lost)))
		return;
	/* A probe that failed for a reason of our own has shown nothing. */
	if (source->lost)
		worker->upcalls->peer_lost(worker, source, conn->err);
	else if (was_orderly)
		worker->upcalls->peer_lost(worker, source, -ECONNRESET);
	else if (conn->was_open || peer != source)
		rs_peer_probe(source);
}

/* Decides what the end of @conn says about a connectionless endpoint's peer. */
static void judge_peer(const struct rs_conn *conn, bool was_orderly)
{
	struct rs_worker *worker = conn->worker;
	struct rs_peer *peer = conn->peer;

	if (worker->is_closing || worker->fault || peer->self != peer)
		return;
	if (conn->had_no_room && !peer->context) {
		note_no_room(conn);
		return;
	}
	if (conn->was_open) {
		peer->in_doubt = !was_orderly;
		peer->has_left = was_orderly;
	}
	if (conn->is_unreachable ||
	    (conn->was_open && !was_orderly && conn->err == -ETIMEDOUT)) {
		peer->in_doubt = true;
		peer->lost = conn->err;
	}
	judge_source(conn, was_orderly);
}

static void notify_connected_ep(const struct rs_conn *conn)
{
	struct rs_cm_ep *ep = conn->peer->ep;

	/* From here on, a receive that finds no message ends at once. */
	conn->peer->in_doubt = true;
	rs_peer_probe(conn->peer);

	if (conn->was_open || conn->err != -ECONNREFUSED)
		ep->data_len = 0;
	ep->notify(ep, conn->was_open ? RS_EP_SHUTDOWN : RS_EP_CONNECT_FAILED,
		   conn->err);
}

static void detach_from_peer(struct rs_conn *conn)
{
	const struct rs_upcalls *upcalls = conn->worker->upcalls;
	struct rs_peer *peer = conn->peer;
	bool was_orderly = peer->remote_notices & RS_NOTICE_CLOSING;
	int err;

	upcalls->closed(peer, conn->err);
	peer->conn = NULL;
	peer->notices = 0;
	peer->remote_notices = 0;
	if (peer->main)
		return;
	if (peer->context)
		peer->source->connected_contexts--;
	if (rs_peer_is_rdm(peer))
		judge_peer(conn, was_orderly);
	else
		notify_connected_ep(conn);

	/* What was submitted while this connection drained is for the next. */
	err = peer->pending && !peer->conn ? rs_peer_connect(peer) : 0;
	if (err)
		upcalls->closed(peer, err);
}

static void report_end(struct rs_conn *conn)
{
	if (conn->peer->main)
		return;
	if (conn->broken.is_reported)
		end_outage(conn, conn->err);
	RS_PROBE(connection_end, conn, &conn->peer->name, -conn->err);
	/* An orderly close ends with a reset too. */
	if (conn->err != -ECONNRESET)
		conn->worker->stats.connections_failed++;
	rs_info("connection to %s ended: %s\n", rs_peer_name(conn->peer),
		strerror(-conn->err));
}

void rs_conn_destroy(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;
	struct rs_peer *peer = conn->peer;

	rs_assert(conn->state == RS_CONN_FAILED);
	conn->ops->destroy(conn);
	rs_assert(!rs_conn_has_wqes(conn) && !conn->tx_credits.used);
	/* A connection that has been replaced takes nothing with it. */
	if (peer->conn == conn) {
		detach_from_peer(conn);
		report_end(conn);
	}

	worker->open_conns -= conn->was_open;
	set_backlogged(conn, false);
	rs_list_remove(&conn->tx_credits.waiting);
	rs_list_remove(&conn->ready);
	rs_list_unlink(&conn->failed);
	rs_list_unlink(&conn->link);
	rs_peer_put(peer);
	free(conn);
}

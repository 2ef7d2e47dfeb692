/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Engines and their connections, for rdmastor-stat; see stat/snapshot.h. */
#include <stdio.h>
#include <unistd.h>

#include "conn/internal.h"
#include "conn/socket.h"

static struct rs_snap_level level(size_t limit, size_t used, size_t peak)
{
	return (struct rs_snap_level){ (uint32_t)rs_sub_sat(limit, used),
				       (uint32_t)rs_sub_sat(limit, peak),
				       (uint32_t)limit };
}

static enum rs_snap_state state_of(const struct rs_conn *conn)
{
	if (conn->state == RS_CONN_AWAITS_CALL)
		return RS_SNAP_UNCONNECTED;
	if (conn->state == RS_CONN_AWAITS_ADDR ||
	    conn->state == RS_CONN_AWAITS_ROUTE)
		return RS_SNAP_RESOLVING;
	if (conn->state < RS_CONN_OPEN)
		return RS_SNAP_CONNECTING;
	if (conn->state > RS_CONN_OPEN)
		return RS_SNAP_PARTING;
	return rs_liveness_is_silent(conn) ? RS_SNAP_SILENT : RS_SNAP_OPEN;
}

static void describe_conn(const struct rs_conn *conn,
			  struct rs_snap_peer *record)
{
	const struct rs_credits *credits = &conn->window.credits;
	const struct rs_options *options = conn->worker->options;
	struct rs_snap_level *levels = record->levels;

	record->number = conn->number;
	record->state = state_of(conn);
	record->frames_received = conn->heard;
	memcpy(record->stalls, conn->stalls, sizeof(record->stalls));
	levels[RS_FOR_PEER] = level(options->peer_credits,
				    conn->tx_credits.used,
				    conn->tx_credits.peak);
	if (conn->worker->kind == RS_EP_RAW) {
		levels[RS_FOR_READS] = level(conn->depths.ours, conn->raw_reads,
					     conn->most_rdmas);
		return;
	}
	levels[RS_FOR_READS] = level(conn->rdma_limit, conn->rdmas,
				     conn->most_rdmas);
	levels[RS_FOR_SENDS] = level(options->conn_sends, conn->sends,
				     conn->most_sends);
	levels[RS_FOR_WIRE].free = credits->held;
	levels[RS_FOR_WIRE].lowest = conn->fewest_credits;
	record->window = credits->window;
	record->granted = credits->granted;
}

/* @conn may be NULL. */
static void add_peer(struct rs_worker *worker, struct rs_peer *peer,
		     struct rs_conn *conn, uint64_t now)
{
	struct rs_snapshot *snapshot = &worker->domain->snapshot;
	struct rs_idle_clock *stillness = conn ? &conn->stillness :
						 &peer->stillness;
	struct rs_snap_peer record = {
		.name = peer->name,
		.local = peer->socket ? peer->socket->name : worker->name,
		.state = peer->lost ? RS_SNAP_LOST : RS_SNAP_UNCONNECTED,
		.unexpected_bytes = peer->unexpected_bytes,
		.still_since = rs_idle_since(
			stillness, conn ? conn->heard + conn->rdmas_posted : 0,
			now),
	};
	size_t size;

	if (conn)
		describe_conn(conn, &record);
	rs_snapshot_add(snapshot, RS_SNAP_PEER, &record, sizeof(record));
	size = snapshot->size;

	/* A peer may also have a connection that is on its way out. */
	if (peer->conn == conn || peer->socket)
		rs_snapshot_add_wait(snapshot, RS_WAITER_RECEIVE,
				     RS_FOR_MESSAGE, peer->awaited, false);
	if (conn) {
		rs_snapshot_add_wait(snapshot, RS_WAITER_FRAME, RS_FOR_DEVICE,
				     conn->tx_credits.used - conn->rdmas,
				     false);
		worker->ops->add_waits(conn, snapshot);
	}
	if (snapshot->size == size)
		stillness->since = 0;
}

static void add_unconnected_peers(struct rs_worker *worker, uint64_t now)
{
	struct rs_peer *peer;

	for (size_t i = 0; i < worker->peers.size; i++) {
		rs_list_for_each(peer, &worker->peers.buckets[i],
				 struct rs_peer, node.link) {
			if (!peer->conn && (peer->awaited || peer->lost ||
					    peer->unexpected_bytes))
				add_peer(worker, peer, NULL, now);
			else
				peer->stillness.since = 0;
		}
	}
}

static void describe_pools(const struct rs_worker *worker,
			   struct rs_snap_pool *pools)
{
	const struct rs_buffer_tally *tally = &worker->buffer_tally;

	pools[RS_POOL_SEND] = (struct rs_snap_pool){
		.hits = rs_sub_sat(worker->stats.frames_sent + tally->for_rdma,
				   tally->misses - tally->refusals),
		.misses = tally->misses,
		.size = worker->send_buffers.count,
		.used = worker->send_buffers.count,
	};
	for (const struct rs_buf *buf = worker->send_buffers.free; buf;
	     buf = buf->next)
		pools[RS_POOL_SEND].used--;
	pools[RS_POOL_RECEIVE] = (struct rs_snap_pool){
		.hits = worker->srq.clock,
		.size = worker->srq.buffers.count,
		.used = worker->srq.promised,
		.misses = worker->srq.refusals,
	};
	pools[RS_POOL_PATH] = rs_routes_dump(&worker->routes);
}

static void add_engine(struct rs_worker *worker, uint64_t now)
{
	static const enum rs_snap_kind kinds[] = {
		[RS_EP_RDM] = RS_SNAP_RDM,
		[RS_EP_MSG] = RS_SNAP_MSG,
		[RS_EP_RAW] = RS_SNAP_RAW,
	};
	const struct rs_tx_credit_pool *tx_credits = &worker->tx_credits;
	struct rs_snap_endpoint record = {
		.name = worker->name,
		.number = worker->number,
		.kind = kinds[worker->kind],
		.flags = (worker->ops->is_awaited(worker) ? RS_SNAP_ASLEEP :
							    0) |
			 (worker->closing ? RS_SNAP_CLOSING : 0) |
			 (worker->fault ? RS_SNAP_BROKEN : 0) |
			 (worker->shortage ? RS_SNAP_FULL : 0),
		.interface = level(tx_credits->limit, tx_credits->used,
				   tx_credits->peak),
		.polled_at = rs_idle_since(&worker->stillness, worker->polls,
					   now),
		.stats = worker->stats,
	};
	struct rs_conn *conn;

	memcpy(record.stalls, worker->stalls, sizeof(record.stalls));
	describe_pools(worker, record.pools);
	worker->ops->describe(worker, &record);
	record.unheard_since = rs_idle_since(&worker->silence,
					     worker->srq.clock, now);
	if (!(record.flags & RS_SNAP_AWAITS_ANYONE))
		worker->silence.since = 0;
	rs_snapshot_add(&worker->domain->snapshot, RS_SNAP_ENDPOINT, &record,
			sizeof(record));
	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		add_peer(worker, conn->peer, conn, now);
	add_unconnected_peers(worker, now);
}

void rs_domain_dump(struct rs_domain *domain, uint64_t now)
{
	struct rs_snap_domain *record = &domain->record;
	struct rs_worker *worker;

	if (!record->pid) {
		record->pid = getpid();
		record->memory.taken_at = now;
		record->rank = domain->snapshot.rank;
		snprintf(record->device, sizeof(record->device), "%s",
			 rs_device_name(&domain->device));
	}
	domain->has_news = false;
	record->taken_at = now;
	rs_pools_dump(&domain->pools, &record->memory, now);
	rs_snapshot_begin(&domain->snapshot);
	rs_snapshot_add(&domain->snapshot, RS_SNAP_DOMAIN, record,
			sizeof(*record));
	rs_list_for_each(worker, &domain->workers, struct rs_worker, workers) {
		rs_lock_inner(&worker->lock);
		add_engine(worker, now);
		rs_unlock_inner(&worker->lock);
	}
}

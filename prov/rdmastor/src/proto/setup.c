/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing the protocols' state, and the endpoints on it. */
#include "base/log.h"
#include "proto/budget.h"
#include "proto/offer.h"
#include "proto/posted.h"
#include "proto/rma.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"
#include "proto/rx.h"
#include "proto/unexpected.h"

int rs_proto_open(struct rs_proto *proto, struct rs_domain *domain,
		  enum rs_ep_type type)
{
	int err = rs_worker_open(&proto->worker, domain, type,
				 &rs_proto_upcalls);

	if (err)
		return err;
	rs_cq_open(&proto->no_cq, rs_domain_shared_mutex(domain), 0, false);
	rs_list_init(&proto->claimed);
	rs_budget_init(proto);
	rs_pool_init(&proto->unexpected_pool, sizeof(struct rs_unexpected));
	rs_pool_init(&proto->rndv_tx_pool, sizeof(struct rs_rndv_tx));
	rs_pool_init(&proto->rndv_rx_pool, sizeof(struct rs_rndv_rx));
	rs_pool_init(&proto->offer_pool, sizeof(struct rs_offer));
	rs_pool_init(&proto->rma_pool, sizeof(struct rs_rma));
	rs_pool_init(&proto->copy_pool, RS_SMALL_COPY);
	if (!rs_match_init(&proto->tagged) &&
	    !rs_match_init(&proto->untagged) &&
	    !rs_table_init(&proto->posted_by_context) &&
	    !rs_table_init(&proto->claims) &&
	    !rs_table_init(&proto->rndv_txs) &&
	    !rs_table_init(&proto->open_cts))
		return 0;
	rs_proto_close(proto);
	return -ENOMEM;
}

void rs_proto_close(struct rs_proto *proto)
{
	rs_assert(!proto->budget.bytes && !proto->rndv_txs.count &&
		  !proto->open_cts.count && !proto->early_rkeys);
	rs_worker_close(&proto->worker);
	rs_rkey_reader_close(rs_proto_pools(proto), &proto->key_reader);
	rs_match_destroy(&proto->tagged);
	rs_match_destroy(&proto->untagged);
	rs_table_destroy(&proto->posted_by_context);
	rs_table_destroy(&proto->claims);
	rs_table_destroy(&proto->rndv_txs);
	rs_table_destroy(&proto->open_cts);
	rs_pool_destroy(&proto->unexpected_pool);
	rs_pool_destroy(&proto->rndv_tx_pool);
	rs_pool_destroy(&proto->rndv_rx_pool);
	rs_pool_destroy(&proto->offer_pool);
	rs_pool_destroy(&proto->rma_pool);
	rs_pool_destroy(&proto->copy_pool);
	rs_cq_close(&proto->no_cq);
}

static void default_cq(struct rs_proto *proto, struct rs_ep_cq *ep_cq)
{
	ep_cq->is_muted = !ep_cq->cq;
	if (!ep_cq->cq)
		ep_cq->cq = &proto->no_cq;
}

void rs_ep_open(struct rs_proto *proto, struct rs_ep *ep)
{
	default_cq(proto, &ep->sends);
	default_cq(proto, &ep->recvs);
	rs_list_init(&ep->srx_users);
	if (proto->worker.type == RS_EP_RDM && !proto->worker.ep)
		proto->worker.ep = &ep->cm;
	if (proto->worker.type == RS_EP_RDM || ep->is_srx)
		ep->cm.name = proto->worker.name;
}

void rs_ep_shut_down(struct rs_proto *proto, struct rs_ep *ep)
{
	rs_peer_shut_down(ep->cm.peer);
	/* A rendezvous outlives its connection until its rkey is revoked. */
	while (ep->rndv_txs)
		rs_worker_pause(&proto->worker);
}

void rs_ep_abort(struct rs_proto *proto, struct rs_ep *ep)
{
	if (ep->cm.peer->conn)
		rs_conn_fail(ep->cm.peer->conn, -ECONNRESET);
	rs_worker_destroy_failed(&proto->worker);
}

static void mute(struct rs_ep *ep)
{
	ep->sends.is_muted = true;
	/* A shared buffer that a message has taken goes back to its owner. */
	ep->recvs.is_muted |= !ep->uses_srx;
	memset(ep->counters, 0, sizeof(ep->counters));
}

static void report_undelivered(const struct rs_ep *ep)
{
	if (ep->undelivered)
		rs_alert(
			"%s closed with %zu messages that may not have arrived: their receivers had gone, or took none for FI_RDMASTOR_LINGER\n",
			rs_addr_format(&ep->cm.name).text, ep->undelivered);
}

/* A connected endpoint disconnects its one peer, and any other all peers. */
void rs_ep_close(struct rs_proto *proto, struct rs_ep *ep)
{
	struct rs_peer *peer = ep->cm.peer;

	ep->is_closing = true;
	rs_list_remove(&ep->srx_users);
	mute(ep);

	proto->worker.is_closing = !peer;
	rs_posted_fail(proto, peer, -FI_ECANCELED);
	if (peer)
		rs_ep_shut_down(proto, ep);
	else
		rs_worker_shut_down(&proto->worker);
	rs_unexpected_drop_from(proto, peer);

	report_undelivered(ep);
	if (peer)
		rs_peer_put(peer);
	ep->cm.peer = NULL;
}

/* It misses those whose NOTIFY is in a frame, which need only the device. */
static size_t count_accesses(const struct rs_peer *base, const void *ep)
{
	const struct rs_proto_peer *peer = rs_proto_peer(base);
	const struct rs_list *lists[] = { &peer->tx.requests,
					  &peer->in_flight.atomics,
					  &peer->order.parked,
					  &peer->deferred };
	const struct rs_rma *rma;
	const struct rs_op *op;
	size_t count = 0;

	for (size_t i = 0; i < RS_ARRAY_SIZE(lists); i++)
		rs_list_for_each(op, lists[i], struct rs_op, link)
			count += op->ep == ep;
	rs_list_for_each(rma, &peer->in_flight.rmas, struct rs_rma, link)
		count += rma->op->ep == ep;
	return count;
}

void rs_ep_close_borrower(struct rs_proto *proto, struct rs_ep *ep,
			  bool sends_messages)
{
	ep->is_closing = true;
	mute(ep);
	for (;;) {
		rs_worker_settle(&proto->worker,
				 sends_messages ? rs_count_unfinished :
						  count_accesses,
				 ep);
		if (!ep->rndv_txs && !ep->accesses)
			break;
		rs_worker_pause(&proto->worker);
	}
	report_undelivered(ep);
}

/* Those that have left the matching, and whose buffers may still be written. */
static size_t count_receives(const struct rs_peer *base, const void *arg)
{
	const struct rs_proto_peer *peer = rs_proto_peer(base);

	return rs_list_length(&peer->rx.rndv_rxs) + (peer->rx.offer ? 1U : 0U) +
	       (rs_rx_awaits_more(peer) && peer->rx.eager.recv ? 1U : 0U);
}

void rs_ep_close_receives(struct rs_proto *proto, struct rs_ep *ep)
{
	mute(ep);
	rs_posted_fail(proto, NULL, -FI_ECANCELED);
	rs_worker_settle(&proto->worker, count_receives, NULL);
	ep->sends.cq = ep->recvs.cq = &proto->no_cq;
}

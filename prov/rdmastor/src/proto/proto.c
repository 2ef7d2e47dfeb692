/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing an endpoint. */
#include "base/log.h"
#include "proto/budget.h"
#include "proto/raw.h"
#include "proto/rma.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"
#include "proto/unexpected.h"

static void free_state(struct rs_proto *proto)
{
	rs_match_destroy(&proto->tagged);
	rs_match_destroy(&proto->untagged);
	rs_table_destroy(&proto->claims);
	rs_table_destroy(&proto->rndv_txs);
	rs_table_destroy(&proto->asks);
	rs_pool_destroy(&proto->unexpected_pool);
	rs_pool_destroy(&proto->rndv_tx_pool);
	rs_pool_destroy(&proto->rndv_rx_pool);
	rs_pool_destroy(&proto->rma_pool);
	rs_pool_destroy(&proto->copy_pool);
	rs_cq_close(&proto->no_cq);
}

int rs_proto_open(struct rs_proto *proto, struct rs_domain *domain,
		  enum rs_ep_type kind, const union rs_addr *name)
{
	int err = -ENOMEM;

	proto->worker.kind = kind;
	rs_cq_open(&proto->no_cq, rs_domain_shared_mutex(domain), false);
	rs_list_init(&proto->claimed);
	rs_pool_init(&proto->unexpected_pool, sizeof(struct rs_unexpected));
	rs_pool_init(&proto->rndv_tx_pool, sizeof(struct rs_rndv_tx));
	rs_pool_init(&proto->rndv_rx_pool, sizeof(struct rs_rndv_rx));
	rs_pool_init(&proto->rma_pool, sizeof(struct rs_rma));
	rs_pool_init(&proto->copy_pool, RS_SMALL_COPY);

	if (!rs_match_init(&proto->tagged) &&
	    !rs_match_init(&proto->untagged) &&
	    !rs_table_init(&proto->claims) &&
	    !rs_table_init(&proto->rndv_txs) && !rs_table_init(&proto->asks))
		err = rs_worker_open(&proto->worker, domain,
				     kind == RS_EP_RAW ? &rs_raw_ops :
							 &rs_channel_ops,
				     name);
	if (err)
		free_state(proto);
	else
		rs_budget_init(proto);
	return err;
}

void rs_proto_close(struct rs_proto *proto)
{
	struct rs_worker *worker = &proto->worker;

	rs_domain_lock(worker->domain);
	if (worker->options->stats)
		rs_stats_print(&worker->stats,
			       rs_addr_format(&worker->name).text);
	rs_worker_close(worker);
	rs_domain_unlock(worker->domain);
	free_state(proto);
}

static void open_tray(struct rs_proto *proto, struct rs_ep_cq *ep_cq)
{
	ep_cq->is_muted = !ep_cq->cq;
	if (!ep_cq->cq)
		ep_cq->cq = &proto->no_cq;
}

void rs_ep_open(struct rs_proto *proto, struct rs_ep *ep)
{
	open_tray(proto, &ep->sends);
	open_tray(proto, &ep->recvs);
	rs_list_init(&ep->sharers);
	if (proto->worker.kind == RS_EP_RDM)
		proto->ep = ep;
}

void rs_ep_shut_down(struct rs_proto *proto, struct rs_ep *ep)
{
	rs_socket_stop(&ep->socket);
	/* An offer outlives its connection until its key is dead. */
	while (ep->rndv_txs)
		rs_worker_pause(&proto->worker);
}

void rs_ep_close(struct rs_proto *proto, struct rs_ep *ep)
{
	struct rs_worker *worker = &proto->worker;
	struct rs_socket *socket = &ep->socket;

	ep->closing = true;
	rs_list_remove(&ep->sharers);
	ep->sends.is_muted = true;
	/*
	 * A shared buffer that a message has taken must come back to its owner.
	 */
	ep->recvs.is_muted |= !ep->uses_srx;
	memset(ep->counters, 0, sizeof(ep->counters));

	worker->closing = !socket->peer;
	rs_recv_fail_posted(proto, socket->peer, -FI_ECANCELED);
	if (socket->peer)
		rs_ep_shut_down(proto, ep);
	else
		rs_worker_stop(worker);
	rs_unexpected_drop_from(proto, socket->peer);

	if (ep->undelivered)
		rs_alert(
			"%s closed with %zu messages that may not have arrived: their receivers had gone, or took none for FI_RDMASTOR_LINGER\n",
			rs_addr_format(socket->peer ? &socket->name :
						      &worker->name)
				.text,
			ep->undelivered);
	if (socket->peer)
		rs_socket_close(socket, worker);
}

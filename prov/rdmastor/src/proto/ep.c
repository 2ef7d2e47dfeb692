/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing an endpoint. */
#include "base/log.h"
#include "proto/budget.h"
#include "proto/fetch.h"
#include "proto/offer.h"
#include "proto/raw.h"
#include "proto/rma.h"
#include "proto/unexpected.h"

static void free_state(struct rs_ep *ep)
{
	rs_match_destroy(&ep->tagged);
	rs_match_destroy(&ep->untagged);
	rs_table_destroy(&ep->claims);
	rs_table_destroy(&ep->offers);
	rs_table_destroy(&ep->asks);
	rs_pool_destroy(&ep->unexpected_pool);
	rs_pool_destroy(&ep->offer_pool);
	rs_pool_destroy(&ep->fetch_pool);
	rs_pool_destroy(&ep->rma_pool);
	rs_pool_destroy(&ep->copy_pool);
	rs_completions_close(&ep->no_cq);
}

int rs_ep_open(struct rs_ep *ep, struct rs_domain *domain,
	       enum rs_engine_kind kind, const union rs_addr *name)
{
	int err = -ENOMEM;

	ep->engine.kind = kind;
	rs_completions_open(&ep->no_cq, rs_domain_shared_mutex(domain), false);
	rs_list_init(&ep->claimed);
	rs_pool_init(&ep->unexpected_pool, sizeof(struct rs_unexpected));
	rs_pool_init(&ep->offer_pool, sizeof(struct rs_offer));
	rs_pool_init(&ep->fetch_pool, sizeof(struct rs_fetch));
	rs_pool_init(&ep->rma_pool, sizeof(struct rs_rma));
	rs_pool_init(&ep->copy_pool, RS_SMALL_COPY);

	if (!rs_match_init(&ep->tagged) && !rs_match_init(&ep->untagged) &&
	    !rs_table_init(&ep->claims) && !rs_table_init(&ep->offers) &&
	    !rs_table_init(&ep->asks))
		err = rs_engine_open(&ep->engine, domain,
				     kind == RS_ENGINE_RAW ? &rs_raw_ops :
							     &rs_channel_ops,
				     name);
	if (err)
		free_state(ep);
	else
		rs_budget_init(ep);
	return err;
}

void rs_ep_close(struct rs_ep *ep)
{
	struct rs_engine *engine = &ep->engine;

	rs_domain_lock(engine->domain);
	if (engine->options->stats)
		rs_stats_print(&engine->stats,
			       rs_addr_format(&engine->name).text);
	rs_engine_close(engine);
	rs_domain_unlock(engine->domain);
	free_state(ep);
}

static void open_tray(struct rs_ep *ep, struct rs_tray *tray)
{
	tray->is_mute = !tray->cq;
	if (!tray->cq)
		tray->cq = &ep->no_cq;
}

void rs_ep_open_outlet(struct rs_ep *ep, struct rs_outlet *outlet)
{
	open_tray(ep, &outlet->sends);
	open_tray(ep, &outlet->recvs);
	rs_list_init(&outlet->sharers);
	if (ep->engine.kind == RS_ENGINE_RDM)
		ep->outlet = outlet;
}

void rs_ep_shut_down(struct rs_ep *ep, struct rs_outlet *outlet)
{
	rs_socket_stop(&outlet->socket);
	/* An offer outlives its connection until its key is dead. */
	while (outlet->offers)
		rs_engine_pause(&ep->engine);
}

void rs_ep_close_outlet(struct rs_ep *ep, struct rs_outlet *outlet)
{
	struct rs_engine *engine = &ep->engine;
	struct rs_socket *socket = &outlet->socket;

	outlet->closing = true;
	rs_list_remove(&outlet->sharers);
	outlet->sends.is_mute = true;
	/*
	 * A shared buffer that a message has taken must come back to its owner.
	 */
	outlet->recvs.is_mute |= !outlet->draws_on_shared;
	memset(outlet->counters, 0, sizeof(outlet->counters));

	engine->closing = !socket->peer;
	rs_recv_fail_posted(ep, socket->peer, -FI_ECANCELED);
	if (socket->peer)
		rs_ep_shut_down(ep, outlet);
	else
		rs_engine_stop(engine);
	rs_unexpected_drop_from(ep, socket->peer);

	if (outlet->undelivered)
		rs_alert(
			"%s closed with %zu messages that may not have arrived: their receivers had gone, or took none for FI_RDMASTOR_LINGER\n",
			rs_addr_format(socket->peer ? &socket->name :
						      &engine->name)
				.text,
			outlet->undelivered);
	if (socket->peer)
		rs_socket_close(socket, engine);
}

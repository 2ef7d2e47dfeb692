/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing an endpoint. */
#include "base/log.h"
#include "proto/fetch.h"
#include "proto/offer.h"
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
}

int rs_ep_open(struct rs_ep *ep, struct rs_domain *domain,
	       const union rs_addr *name)
{
	int err = -ENOMEM;

	rs_list_init(&ep->claimed);
	rs_pool_init(&ep->unexpected_pool, sizeof(struct rs_unexpected));
	rs_pool_init(&ep->offer_pool, sizeof(struct rs_offer));
	rs_pool_init(&ep->fetch_pool, sizeof(struct rs_fetch));
	rs_pool_init(&ep->rma_pool, sizeof(struct rs_rma));
	rs_pool_init(&ep->copy_pool, RS_SMALL_COPY);

	if (!rs_match_init(&ep->tagged) && !rs_match_init(&ep->untagged) &&
	    !rs_table_init(&ep->claims) && !rs_table_init(&ep->offers) &&
	    !rs_table_init(&ep->asks))
		err = rs_engine_open(&ep->engine, domain, &rs_channel_ops,
				     name);
	if (err)
		free_state(ep);
	return err;
}

void rs_ep_close(struct rs_ep *ep)
{
	struct rs_engine *engine = &ep->engine;
	struct rs_addr_text name = rs_addr_format(&engine->name);

	rs_lock(&engine->lock);
	engine->closing = true;
	rs_recv_fail_posted(ep, NULL, -FI_ECANCELED);
	rs_engine_stop(engine);
	rs_unexpected_drop_all(ep);
	if (ep->undelivered)
		rs_alert(
			"%s closed with %zu messages that may not have arrived: their receivers had gone, or needed more than FI_RDMASTOR_LINGER\n",
			name.text, ep->undelivered);
	if (engine->options->stats)
		rs_stats_print(&engine->stats, name.text);
	rs_unlock(&engine->lock);

	rs_domain_lock(engine->domain);
	rs_engine_close(engine);
	rs_domain_unlock(engine->domain);
	free_state(ep);
}

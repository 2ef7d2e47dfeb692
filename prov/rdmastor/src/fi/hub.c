/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finding and sharing hubs. A write to a region may come through any of them,
 * so a counter that has been bound to one drives all of its domain's.
 */
#include "fi/ep.h"

static int tie(struct rs_fi_cntr *cntr, struct rs_fi_hub *hub)
{
	struct rs_worker *worker = &hub->core.worker;
	const struct rs_cq_binding *binding;

	rs_lock_inner(&worker->lock);
	binding = rs_cq_binding_get(&cntr->core.wait, worker);
	rs_unlock_inner(&worker->lock);
	return binding ? 0 : -FI_ENOMEM;
}

/* One of the two is closing, so no endpoint has them both. */
static void untie(struct rs_fi_cntr *cntr, struct rs_fi_hub *hub)
{
	struct rs_worker *worker = &hub->core.worker;

	rs_lock_inner(&worker->lock);
	rs_cq_binding_remove(&cntr->core.wait, worker);
	rs_unlock_inner(&worker->lock);
}

int rs_fi_hubs_tie(struct rs_fi_cntr *cntr)
{
	struct rs_fi_domain *domain = cntr->domain;
	struct rs_fi_hub *hub;
	int err = 0;

	rs_fi_lock(domain);
	rs_list_append_once(&domain->region_cntrs, &cntr->on_domain);
	rs_list_for_each(hub, &domain->hubs, struct rs_fi_hub, link)
		if (tie(cntr, hub))
			err = -FI_ENOMEM;
	rs_fi_unlock(domain);
	return err;
}

void rs_fi_hubs_untie(struct rs_fi_cntr *cntr)
{
	struct rs_fi_domain *domain = cntr->domain;
	struct rs_fi_hub *hub;

	rs_fi_lock(domain);
	if (rs_list_linked(&cntr->on_domain))
		rs_list_for_each(hub, &domain->hubs, struct rs_fi_hub, link)
			untie(cntr, hub);
	rs_list_remove(&cntr->on_domain);
	rs_fi_unlock(domain);
}

/* One that is missed for want of memory is left to the service thread. */
static void enlist(struct rs_fi_domain *domain, struct rs_fi_hub *hub)
{
	struct rs_fi_cntr *cntr;

	rs_list_append(&domain->hubs, &hub->link);
	rs_list_for_each(cntr, &domain->region_cntrs, struct rs_fi_cntr,
			 on_domain)
		tie(cntr, hub);
}

static void unlist(struct rs_fi_domain *domain, struct rs_fi_hub *hub)
{
	struct rs_fi_cntr *cntr;

	rs_list_unlink(&hub->link);
	rs_list_for_each(cntr, &domain->region_cntrs, struct rs_fi_cntr,
			 on_domain)
		untie(cntr, hub);
}

/* A limit that the user has not set only sizes a hub, and another may follow.
 */
static bool is_full(const struct rs_fi_hub *hub)
{
	const struct rs_options *options = hub->core.worker.options;

	return !options->has_max_peers && hub->users >= options->max_peers;
}

static struct rs_fi_hub *find(const struct rs_fi_ep *ep, const void *shared_by)
{
	struct rs_fi_hub *hub;

	/* One that has broken is left to those that are on it. */
	rs_list_for_each(hub, &ep->domain->hubs, struct rs_fi_hub, link) {
		struct rs_worker *worker = &hub->core.worker;
		bool works;

		if (hub->shared_by != shared_by || worker->kind != ep->kind ||
		    is_full(hub))
			continue;
		rs_lock_inner(&worker->lock);
		works = !worker->fault;
		rs_unlock_inner(&worker->lock);
		if (works)
			return hub;
	}
	return NULL;
}

int rs_fi_hub_join(struct rs_fi_ep *ep, const void *shared_by,
		   const union rs_addr *name)
{
	struct rs_fi_hub *hub = shared_by ? find(ep, shared_by) : NULL;
	int err;

	if (!hub) {
		hub = calloc(1, sizeof(*hub));
		if (!hub)
			return -FI_ENOMEM;
		err = rs_proto_open(&hub->core, &ep->domain->core, ep->kind,
				    name);
		if (err) {
			free(hub);
			return err;
		}
		hub->shared_by = shared_by;
		enlist(ep->domain, hub);
	}
	hub->users++;
	ep->proto = &hub->core;
	return 0;
}

void rs_fi_hub_share(struct rs_fi_ep *ep, const struct rs_fi_ep *other)
{
	ep->proto = other->proto;
	rs_container_of(ep->proto, struct rs_fi_hub, core)->users++;
}

void rs_fi_hub_leave(struct rs_fi_ep *ep)
{
	struct rs_fi_hub *hub = rs_container_of(ep->proto, struct rs_fi_hub,
						core);
	bool is_last;

	rs_fi_lock(ep->domain);
	is_last = !--hub->users;
	if (is_last)
		unlist(ep->domain, hub);
	rs_fi_unlock(ep->domain);
	if (is_last) {
		rs_proto_close(&hub->core);
		free(hub);
	}
}

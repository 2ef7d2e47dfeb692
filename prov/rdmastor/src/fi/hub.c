/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "fi/ep.h"

static struct rs_fi_hub *find(const struct rs_fi_ep *ep, const void *shared_by)
{
	struct rs_fi_hub *hub;

	/* One that has broken is left to those that are on it. */
	rs_list_for_each(hub, &ep->domain->hubs, struct rs_fi_hub, link) {
		struct rs_engine *engine = &hub->core.engine;
		bool works;

		if (hub->shared_by != shared_by || engine->kind != ep->kind)
			continue;
		rs_lock_inner(&engine->lock);
		works = !engine->fault;
		rs_unlock_inner(&engine->lock);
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
		err = rs_ep_open(&hub->core, &ep->domain->core, ep->kind, name);
		if (err) {
			free(hub);
			return err;
		}
		hub->shared_by = shared_by;
		rs_list_append(&ep->domain->hubs, &hub->link);
	}
	hub->users++;
	ep->core = &hub->core;
	return 0;
}

void rs_fi_hub_share(struct rs_fi_ep *ep, const struct rs_fi_ep *other)
{
	ep->core = other->core;
	rs_container_of(ep->core, struct rs_fi_hub, core)->users++;
}

void rs_fi_hub_leave(struct rs_fi_ep *ep)
{
	struct rs_fi_hub *hub = rs_container_of(ep->core, struct rs_fi_hub,
						core);
	bool is_last;

	rs_fi_lock(ep->domain);
	is_last = !--hub->users;
	if (is_last)
		rs_list_cut(&hub->link);
	rs_fi_unlock(ep->domain);
	if (is_last) {
		rs_ep_close(&hub->core);
		free(hub);
	}
}

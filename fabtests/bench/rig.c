/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/rig.h"

#include <stdlib.h>

#include "bench/link.h"
#include "common/program.h"

#define REMOTE_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/*
 * Offered FI_MR_LOCAL, a provider may take it although it can do without, and
 * would then be spared work that the others do. So that is a second offer.
 */
static int offer_modes(const struct wishes *wishes, uint64_t caps,
		       struct fi_info **info)
{
	struct fi_info *hints = ft_hints(&wishes->endpoint);
	int result;

	hints->caps = caps;
	if (wishes->connected)
		hints->ep_attr->type = FI_EP_MSG;
	hints->rx_attr->size = wishes->receives;
	if (caps & (FI_RMA | FI_ATOMIC))
		hints->domain_attr->mr_mode = REMOTE_MR_MODES;
	/* The target looks at its memory after the completion. */
	if (caps & FI_ATOMIC && wishes->verify)
		hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	result = ft_getinfo(wishes->endpoint.source, hints, info);
	if (result) {
		hints->mode |= FI_RX_CQ_DATA;
		hints->domain_attr->mr_mode = REMOTE_MR_MODES | FI_MR_LOCAL;
		if (!wishes->connected)
			hints->domain_attr->mr_mode |= FI_MR_ENDPOINT;
		result = ft_getinfo(wishes->endpoint.source, hints, info);
	}
	fi_freeinfo(hints);
	return result;
}

int rig_find_provider(const struct wishes *wishes, uint64_t caps,
		      struct fi_info **info)
{
	int result = offer_modes(wishes, caps | FI_MSG | FI_TAGGED, info);

	/* On a connection, order alone can pair messages with receives. */
	if (result && wishes->connected)
		result = offer_modes(wishes, caps | FI_MSG, info);
	return result;
}

static struct side *add_side(struct rig *rig, enum role role,
			     const struct side *lender)
{
	struct side *side = ft_alloc(1, sizeof(*side));

	side->role = role;
	side->here = control_plays(rig->control, role);
	side->next = rig->sides;
	rig->sides = side;
	if (side->here)
		ft_endpoint_open_as(&side->endpoint, ft_copy_info(rig->info),
				    lender ? &lender->endpoint : NULL);
	return side;
}

struct side *rig_add_client(struct rig *rig)
{
	return add_side(rig, CLIENT, NULL);
}

struct side *rig_add_peer(struct rig *rig)
{
	struct side *peer = add_side(rig, CLIENT, rig->first_peer);

	if (!rig->first_peer)
		rig->first_peer = peer;
	return peer;
}

void rig_open(struct rig *rig, const struct control *control,
	      struct fi_info *info)
{
	*rig = (struct rig){
		.control = control,
		.split = control_is_split(control),
		.info = info,
	};
	rig->server = add_side(rig, SERVER, NULL);
}

void rig_close(struct rig *rig)
{
	links_close(rig);
	while (rig->sides) {
		struct side *side = rig->sides;

		rig->sides = side->next;
		if (side->here)
			ft_endpoint_close(&side->endpoint);
		free(side);
	}
	free(rig->kept);
	fi_freeinfo(rig->info);
}

void rig_watch(struct rig *rig, struct side *side)
{
	if (!side->here)
		return;
	side->next_polled = rig->polled;
	rig->polled = side;
	rig->empty_polls = 0;
}

void rig_meet(struct rig *rig)
{
	control_arrive(rig->control);
	while (!control_other_arrived(rig->control)) {
		for (int i = 0; i < RIG_PATIENCE; i++)
			rig_poll(rig);
		sched_yield();
	}
	rig->empty_polls = 0;
}

void rig_look_around(struct rig *rig)
{
	unsigned int timeout = rig->control->timeout;

	if (rig->split)
		sched_yield();
	control_check(rig->control);
	if (rig->empty_polls == RIG_PATIENCE)
		rig->waiting_since = ft_now_ns();
	else if (ft_now_ns() - rig->waiting_since > timeout * FT_NS_PER_S)
		ft_fail("nothing has completed for %u s", timeout);
}

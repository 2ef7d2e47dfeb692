/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/link.h"

#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include "common/program.h"

static bool is_connected_type(const struct rig *rig)
{
	return rig->info->ep_attr->type == FI_EP_MSG;
}

static struct ft_name listener_name(struct side *side)
{
	struct ft_endpoint *endpoint = &side->endpoint;

	if (!side->listener) {
		ft_check("fi_passive_ep",
			 fi_passive_ep(endpoint->fabric, endpoint->info,
				       &side->listener, NULL));
		ft_check("fi_pep_bind",
			 fi_pep_bind(side->listener, &endpoint->eq->fid, 0));
		ft_check("fi_listen", fi_listen(side->listener));
	}
	return ft_name_of(&side->listener->fid);
}

static void open_end(struct rig *rig, struct end *end, struct side *side,
		     bool listens)
{
	end->side = side;
	end->here = side->here;
	end->ep = side->endpoint.ep;
	if (end->ep)
		end->name = ft_endpoint_name(&side->endpoint);
	else if (end->here && listens)
		end->name = listener_name(side);
	control_share(rig->control, side->role, &end->name, sizeof(end->name));
}

struct link *link_open(struct rig *rig, struct side *client,
		       struct side *server)
{
	struct link *link = ft_alloc(1, sizeof(*link));

	open_end(rig, &link->client, client, false);
	open_end(rig, &link->server, server, true);
	link->next = rig->links;
	rig->links = link;
	return link;
}

static void request(struct end *end, const struct ft_name *server)
{
	struct fi_info *info = ft_copy_info(end->side->endpoint.info);

	/* The verbs provider resolves this when the endpoint is made. */
	free(info->dest_addr);
	info->dest_addr = memcpy(ft_alloc(1, sizeof(*server)), server,
				 sizeof(*server));
	info->dest_addrlen = info->src_addrlen;
	end->ep = ft_endpoint_enable(&end->side->endpoint, info);
	ft_check("fi_connect", fi_connect(end->ep, server->bytes, NULL, 0));
	fi_freeinfo(info);
}

/* Handles the next event, if there is one, and says whether @end is up. */
static bool advance(struct end *end)
{
	struct ft_endpoint *endpoint = &end->side->endpoint;
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t result = fi_eq_read(endpoint->eq, &event, &entry, sizeof(entry),
				    0);

	if (result == -FI_EAGAIN)
		return false;
	if (result == -FI_EAVAIL) {
		ft_check("fi_eq_readerr",
			 fi_eq_readerr(endpoint->eq, &error, 0));
		ft_fail("cannot connect: %s", fi_strerror(error.err));
	}
	ft_check("fi_eq_read", result);
	if (event == FI_CONNECTED)
		return true;
	if (event != FI_CONNREQ || end->ep)
		ft_fail("unexpected %s while connecting",
			fi_tostr(&event, FI_TYPE_EQ_EVENT));
	end->ep = ft_endpoint_enable(endpoint, entry.info);
	ft_check("fi_accept", fi_accept(end->ep, NULL, 0));
	fi_freeinfo(entry.info);
	return false;
}

static void make_connection(struct rig *rig, struct link *link)
{
	bool client_waits = link->client.here, server_waits = link->server.here;

	if (link->client.here)
		request(&link->client, &link->server.name);
	while (client_waits || server_waits) {
		rig_wait(rig);
		server_waits = server_waits && !advance(&link->server);
		client_waits = client_waits && !advance(&link->client);
	}
}

static void introduce(struct end *end, const struct end *other)
{
	if (end->here)
		end->peer = ft_endpoint_add_peer(&end->side->endpoint,
						 &other->name);
}

void link_connect(struct rig *rig, struct link *link)
{
	if (is_connected_type(rig)) {
		make_connection(rig, link);
	} else {
		introduce(&link->client, &link->server);
		introduce(&link->server, &link->client);
	}
}

struct link *link_establish(struct rig *rig, struct side *client,
			    struct side *server)
{
	struct link *link = link_open(rig, client, server);

	rig_watch(rig, client);
	rig_watch(rig, server);
	link_connect(rig, link);
	rig_meet(rig);
	rig->polled = NULL;
	return link;
}

static void close_end(const struct rig *rig, struct end *end)
{
	if (is_connected_type(rig) && end->ep)
		ft_check("closing a connection", fi_close(&end->ep->fid));
}

void links_close(struct rig *rig)
{
	while (rig->links) {
		struct link *link = rig->links;

		rig->links = link->next;
		close_end(rig, &link->client);
		close_end(rig, &link->server);
		free(link);
	}
	for (struct side *side = rig->sides; side; side = side->next)
		if (side->listener)
			ft_check("closing the listener",
				 fi_close(&side->listener->fid));
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/worker.h"

struct rs_peer *rs_peer_create(void)
{
	struct rs_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	peer->fi_addr = FI_ADDR_NOTAVAIL;
	rs_list_init(&peer->node.link);
	return rs_peer_hold(peer);
}

struct rs_peer *rs_peer_lookup(struct rs_worker *worker,
			       const union rs_addr *name)
{
	uint64_t key = rs_addr_hash(name);
	struct rs_node *node = NULL;
	struct rs_peer *peer;

	while ((node = rs_table_find(&worker->peers, key, node))) {
		peer = rs_container_of(node, struct rs_peer, node);
		if (!rs_addr_compare(&peer->name, name))
			return rs_peer_hold(peer);
	}

	peer = rs_peer_create();
	if (!peer)
		return NULL;
	peer->name = *name;
	rs_table_insert(&worker->peers, &peer->node, key);
	return peer;
}

void rs_peer_free(struct rs_worker *worker, struct rs_peer *peer)
{
	if (rs_list_linked(&peer->node.link))
		rs_table_remove(&worker->peers, &peer->node);
	free(peer);
}

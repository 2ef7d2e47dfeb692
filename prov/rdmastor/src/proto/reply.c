/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Responses that own their bytes: the answers to atomics and to queries. */
#include "proto/peer.h"

/* Above all that the atomics and the queries of an honest peer can ask for. */
#define MOST_BYTES (8 * RS_MIB)

struct reply {
	struct rs_response response;
	struct rs_proto_peer *peer;
	uint64_t bytes[];
};

static void free_reply(struct rs_response *response)
{
	struct reply *reply = rs_container_of(response, struct reply, response);
	size_t cost = sizeof(*reply) + response->size;

	reply->peer->tx.reply_bytes -= cost;
	rs_copy_free(rs_peer_proto(reply->peer), reply, cost);
}

int rs_reply_make(struct rs_proto_peer *peer, size_t size, void **bytes)
{
	size_t span = rs_round_up(size, RS_RECORD_ALIGN);
	size_t cost = sizeof(struct reply) + span;
	struct reply *reply;

	if (peer->tx.reply_bytes + cost > MOST_BYTES)
		return -EPROTO;
	reply = rs_copy_alloc(rs_peer_proto(peer), cost);
	if (!reply)
		return -ENOMEM;
	reply->response = (struct rs_response){ .on_posted = free_reply };
	reply->peer = peer;
	/* Padding must not show the peer what the memory held before. */
	reply->bytes[span / RS_RECORD_ALIGN - 1] = 0;
	peer->tx.reply_bytes += cost;
	rs_peer_queue_response(peer, &reply->response, reply->bytes, span);
	*bytes = reply->bytes;
	return 0;
}

static void free_replies(struct rs_list *responses)
{
	struct rs_response *response;

	rs_list_for_each_safe(response, responses, struct rs_response, link) {
		if (response->on_posted == free_reply) {
			rs_list_unlink(&response->link);
			free_reply(response);
		}
	}
}

void rs_reply_flush(struct rs_proto_peer *peer)
{
	free_replies(&peer->tx.responses);
	free_replies(&peer->tx.packed);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/fetch.h"

static size_t missing(const struct rs_fetch *fetch)
{
	size_t wanted = rs_min(fetch->op->entry.len, fetch->op->iov.len);

	return wanted - fetch->seq.offset;
}

static uint64_t ask_key(const struct rs_channel *channel, uint64_t id)
{
	return rs_hash_pair(id, (uintptr_t)channel);
}

static void stop_waiting(struct rs_fetch *fetch)
{
	if (fetch->awaits_answer)
		rs_table_remove(&rs_channel_ep(fetch->channel)->asks,
				&fetch->ask);
	fetch->awaits_answer = false;
}

static void finish(struct rs_fetch *fetch, int err)
{
	struct rs_ep *ep = rs_channel_ep(fetch->channel);

	stop_waiting(fetch);

	rs_list_unlink(&fetch->link);
	if (err)
		rs_op_blame(fetch->op, fetch->channel->conn.peer);
	rs_recv_end(fetch->op, err);
	rs_pool_put(&ep->fetch_pool, fetch);
}

/* Not sooner: the application may exit, and the sender would never hear. */
static void on_done_posted(struct rs_response *response)
{
	finish(rs_container_of(response, struct rs_fetch, response), 0);
}

static void ask(struct rs_fetch *fetch)
{
	struct rs_ep *ep = rs_channel_ep(fetch->channel);

	fetch->wire.ask = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_ASK, 0, 0, 0),
		.id = htole64(fetch->id),
		.start = htole64(fetch->seq.offset),
		.len = htole64(missing(fetch)),
	};
	rs_channel_respond(fetch->channel, &fetch->response, &fetch->wire,
			   sizeof(fetch->wire.ask));
	rs_table_insert(&ep->asks, &fetch->ask,
			ask_key(fetch->channel, fetch->id));
	fetch->awaits_answer = true;
	ep->engine.stats.keys_asked++;
}

/* The sender pins what we ask for, so ask for no more than we can READ. */
static void admit_askers(struct rs_channel *channel)
{
	while (!rs_list_empty(&channel->unasked) &&
	       channel->asking < channel->conn.engine->options->peer_credits) {
		struct rs_fetch *fetch = rs_list_pop(&channel->unasked,
						     struct rs_fetch, unasked);

		fetch->has_place = true;
		channel->asking++;
		ask(fetch);
	}
}

/* All that was on its way has landed. */
static void advance(struct rs_fetch *fetch)
{
	struct rs_channel *channel = fetch->channel;

	if (missing(fetch)) {
		ask(fetch);
		return;
	}

	fetch->wire.done = (struct rs_wire_id){
		.record = rs_record_make(RS_RECORD_DONE, 0, 0, 0),
		.id = htole64(fetch->id),
	};
	fetch->response.on_posted = on_done_posted;
	rs_channel_respond(channel, &fetch->response, &fetch->wire,
			   sizeof(fetch->wire.done));
	channel->asking -= fetch->has_place;
	admit_askers(channel);
}

static void on_read(struct rs_seq *seq)
{
	advance(rs_container_of(seq, struct rs_fetch, seq));
}

static void read_range(struct rs_fetch *fetch, struct fi_rma_iov range)
{
	fetch->range = range;
	rs_seq_start(fetch->channel, &fetch->seq, &fetch->range, 1);
}

/*
 * Our next response says that we are done with the key, and may revoke it. A
 * device without windows may be unable to, and then the sender does.
 */
static void note_key(struct rs_fetch *fetch, uint32_t key, unsigned int flags)
{
	bool revokes = flags & RS_FLAG_INVALIDATE &&
		       rs_ep_pools(rs_channel_ep(fetch->channel))->windows.type;

	fetch->response.invalidate = revokes ? key : 0;
}

int rs_fetch_start(struct rs_channel *channel, struct rs_op *op,
		   const struct rs_ticket *ticket)
{
	struct rs_fetch *fetch =
		rs_pool_get(&rs_channel_ep(channel)->fetch_pool);

	if (!fetch)
		return -ENOMEM;
	*fetch = (struct rs_fetch){ .channel = channel,
				    .op = op,
				    .id = ticket->id };
	rs_list_init(&fetch->response.link);
	fetch->seq.local = &op->iov;
	fetch->seq.on_done = on_read;
	note_key(fetch, ticket->key, ticket->flags);
	rs_list_append(&channel->fetches, &fetch->link);

	if (!missing(fetch)) {
		advance(fetch);
	} else if (ticket->flags & RS_FLAG_KEY) {
		read_range(fetch,
			   (struct fi_rma_iov){ ticket->addr, missing(fetch),
						ticket->key });
	} else {
		rs_list_append(&channel->unasked, &fetch->unasked);
		admit_askers(channel);
	}
	return 0;
}

/* The fetch that may take @len bytes in answer to an ASK that has left. */
static struct rs_fetch *find_asker(struct rs_channel *channel, uint64_t wire_id,
				   uint64_t len)
{
	struct rs_table *asks = &rs_channel_ep(channel)->asks;
	uint64_t id = le64toh(wire_id);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(asks, ask_key(channel, id), node))) {
		struct rs_fetch *fetch = rs_container_of(node, struct rs_fetch,
							 ask);

		if (fetch->channel == channel && fetch->id == id && len &&
		    len <= missing(fetch) &&
		    !rs_list_linked(&fetch->response.link))
			return fetch;
	}
	return NULL;
}

int rs_fetch_on_range(struct rs_channel *channel,
		      const struct rs_wire_range *wire)
{
	uint32_t key = le32toh(wire->record.arg);
	uint64_t len = le64toh(wire->len);
	struct rs_fetch *fetch = find_asker(channel, wire->id, len);

	if (!fetch)
		return -EPROTO;
	stop_waiting(fetch);
	note_key(fetch, key, wire->record.flags);
	read_range(fetch,
		   (struct fi_rma_iov){ le64toh(wire->start), len, key });
	return 0;
}

int rs_fetch_on_push(struct rs_channel *channel, const struct rs_wire_id *wire,
		     size_t size)
{
	struct rs_fetch *fetch = find_asker(channel, wire->id, size);

	if (!fetch)
		return -EPROTO;
	rs_iov_scatter(&fetch->op->iov, fetch->seq.offset, wire + 1, size);
	fetch->seq.offset += size;
	note_key(fetch, 0, 0);
	if (wire->record.flags & RS_FLAG_LAST) {
		stop_waiting(fetch);
		advance(fetch);
	}
	return 0;
}

void rs_fetch_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_fetch *fetch;

	rs_list_for_each_safe(fetch, &channel->fetches, struct rs_fetch, link)
		finish(fetch, err);
}

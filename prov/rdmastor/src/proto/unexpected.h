/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Messages that arrived before their receive. */
#ifndef RS_PROTO_UNEXPECTED_H
#define RS_PROTO_UNEXPECTED_H

#include "proto/channel.h"

/* A payload up to this size lies in the message itself. */
#define RS_TINY_PAYLOAD 64

struct rs_unexpected {
	/* Its source is the peer, held. Once claimed, it links the claim. */
	struct rs_arrival arrival;
	struct rs_envelope envelope;

	/* Set while the rest of the message has to come through it. */
	struct rs_channel *channel;
	struct rs_list incomplete;
	/* Why the rest will never come. */
	int err;
	/* A peek has reported it, so a receive will come looking. */
	bool seen;

	bool is_rts;
	union {
		struct rs_rndv_desc desc;
		char *payload;
	};
	char tiny[RS_TINY_PAYLOAD];
};

/* Keeps an offer, or without a @desc makes room for an eager message. */
struct rs_unexpected *rs_unexpected_add(struct rs_channel *channel,
					const struct rs_envelope *envelope,
					const struct rs_rndv_desc *desc);
/* The message needs its connection no more. */
void rs_unexpected_detach(struct rs_unexpected *message);

struct rs_unexpected *rs_unexpected_find(struct rs_proto *proto, bool tagged,
					 const struct rs_pattern *pattern);
/* Takes a message that was found out of matching, to deliver or to claim. */
void rs_unexpected_take(struct rs_proto *proto, struct rs_unexpected *message);
void rs_unexpected_free(struct rs_proto *proto, struct rs_unexpected *message);

void rs_unexpected_claim(struct rs_proto *proto, struct rs_unexpected *message,
			 const void *context);
struct rs_unexpected *rs_unexpected_unclaim(struct rs_proto *proto,
					    const void *context);

void rs_unexpected_channel_closed(struct rs_channel *channel, int err);
/* Drops the messages of @peer, or without one, all. */
void rs_unexpected_drop_from(struct rs_proto *proto,
			     const struct rs_peer *peer);

#endif

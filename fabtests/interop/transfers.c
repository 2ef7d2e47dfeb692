/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Every kind of transfer at every size. The follower makes ready, the two meet,
 * the leader transfers, they meet again, and whoever got the bytes checks them.
 */
#include <inttypes.h>
#include <string.h>

#include <rdma/fi_rma.h>

#include "interop/side.h"

/* No byte is like another, so a wrong byte order shows. */
#define CQ_DATA UINT64_C(0xc1d2e3f4)
#define BURST 64
#define BURST_SIZE ((size_t)16)

enum kind {
	SEND,
	SEND_WITH_DATA,
	WRITE,
	WRITE_WITH_DATA,
	READ,
	KINDS
};

struct transfer {
	enum kind kind;
	size_t size;
	uint64_t seed;
};

static const size_t sizes[] = { 0, 1, 64, 4097, 70001, LARGEST_TRANSFER };

#define TRANSFERS (KINDS * FT_ARRAY_SIZE(sizes))

static struct transfer nth_transfer(size_t n)
{
	return (struct transfer){ (enum kind)(n % KINDS), sizes[n / KINDS], n };
}

static void post_receive(const struct side *side, void *buffer, size_t size)
{
	ft_check("fi_recv",
		 fi_recv(side->ep, buffer, size, side->desc, 0, buffer));
}

static void send_message(const struct side *side, size_t size)
{
	ft_check("fi_send", fi_send(side->ep, side->memory->outbox, size,
				    side->desc, 0, NULL));
	side_complete(side, FI_SEND);
}

static void await_receive(const struct side *side, uint64_t flags,
			  const void *buffer, size_t size)
{
	struct fi_cq_data_entry entry = side_complete(side, flags);

	if (entry.op_context != buffer)
		ft_fail("%s: receives ended out of order", side_provider(side));
	if (flags & FI_RECV && entry.len != size)
		ft_fail("%s: %zu bytes came, not %zu", side_provider(side),
			entry.len, size);
	if (flags & FI_REMOTE_CQ_DATA && entry.data != CQ_DATA)
		ft_fail("%s: the CQ data is %#" PRIx64, side_provider(side),
			entry.data);
}

static void expect_bytes(const struct side *side, const char *bytes,
			 const struct transfer *transfer)
{
	side_expect_payload(side, "a transfer", bytes, transfer->size,
			    transfer->seed);
	if (!ft_guard_intact(bytes + transfer->size))
		ft_fail("%s: a transfer of %zu bytes went beyond its end",
			side_provider(side), transfer->size);
}

static void lead_transfer(const struct side *side,
			  const struct transfer *transfer,
			  const struct fi_rma_iov *peer)
{
	char *out = side->memory->outbox, *in = side->memory->inbox;
	size_t size = transfer->size;

	ft_payload_fill(out, size, transfer->seed);
	side_meet(side);
	switch (transfer->kind) {
	case SEND:
		send_message(side, size);
		break;
	case SEND_WITH_DATA:
		ft_check("fi_senddata",
			 fi_senddata(side->ep, out, size, side->desc, CQ_DATA,
				     0, NULL));
		side_complete(side, FI_SEND);
		break;
	case WRITE:
		ft_check("fi_write", fi_write(side->ep, out, size, side->desc,
					      0, peer->addr, peer->key, NULL));
		side_complete(side, FI_WRITE);
		break;
	case WRITE_WITH_DATA:
		ft_check("fi_writedata",
			 fi_writedata(side->ep, out, size, side->desc, CQ_DATA,
				      0, peer->addr, peer->key, NULL));
		side_complete(side, FI_WRITE);
		break;
	default:
		ft_guard_set(in + size);
		ft_check("fi_read", fi_read(side->ep, in, size, side->desc, 0,
					    peer->addr, peer->key, NULL));
		side_complete(side, FI_READ);
		expect_bytes(side, in, transfer);
	}
	side_meet(side);
}

static void follow_transfer(const struct side *side,
			    const struct transfer *transfer)
{
	enum kind kind = transfer->kind;
	bool is_message = kind == SEND || kind == SEND_WITH_DATA;
	bool has_data = kind == SEND_WITH_DATA || kind == WRITE_WITH_DATA;
	char *in = side->memory->inbox;
	char *place = is_message ? in : side->memory->exposed;

	if (kind == READ)
		ft_payload_fill(place, transfer->size, transfer->seed);
	ft_guard_set(place + transfer->size);
	if (is_message || has_data)
		post_receive(side, in, sizeof(side->memory->inbox));
	side_meet(side);

	if (is_message || has_data)
		await_receive(side,
			      (is_message ? FI_RECV : FI_REMOTE_WRITE) |
				      (has_data ? FI_REMOTE_CQ_DATA : 0),
			      in, transfer->size);
	side_meet(side);
	expect_bytes(side, place, transfer);
}

/* More than may be under way at once, so rdmastor has some of them queued. */
static void lead_burst(const struct side *side)
{
	side_meet(side);
	for (size_t i = 0; i < BURST; i++) {
		char *message = side->memory->outbox + i * BURST_SIZE;

		ft_payload_fill(message, BURST_SIZE, i);
		ft_check("fi_send", fi_send(side->ep, message, BURST_SIZE,
					    side->desc, 0, NULL));
	}
	for (size_t i = 0; i < BURST; i++)
		side_complete(side, FI_SEND);
}

static void follow_burst(const struct side *side)
{
	char *in = side->memory->inbox;

	for (size_t i = 0; i < BURST; i++)
		post_receive(side, in + i * BURST_SIZE, BURST_SIZE);
	side_meet(side);
	for (size_t i = 0; i < BURST; i++, in += BURST_SIZE) {
		await_receive(side, FI_RECV, in, BURST_SIZE);
		side_expect_payload(side, "a message", in, BURST_SIZE, i);
	}
}

void side_lead(const struct side *side)
{
	char *in = side->memory->inbox;
	struct fi_rma_iov peer;

	post_receive(side, in, sizeof(peer));
	side_meet(side);
	await_receive(side, FI_RECV, in, sizeof(peer));
	memcpy(&peer, in, sizeof(peer));

	for (size_t n = 0; n < TRANSFERS; n++) {
		struct transfer transfer = nth_transfer(n);

		lead_transfer(side, &transfer, &peer);
	}
	lead_burst(side);
}

void side_follow(const struct side *side)
{
	const struct fi_rma_iov own = { (uintptr_t)side->memory->exposed,
					LARGEST_TRANSFER, fi_mr_key(side->mr) };

	memcpy(side->memory->outbox, &own, sizeof(own));
	side_meet(side);
	send_message(side, sizeof(own));

	for (size_t n = 0; n < TRANSFERS; n++) {
		struct transfer transfer = nth_transfer(n);

		follow_transfer(side, &transfer);
	}
	follow_burst(side);
}

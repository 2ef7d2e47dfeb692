/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Raw endpoints, with one another. */
#include "connected/net.h"

static struct pair pair;

static void pass_each_way(size_t len)
{
	net_transfer(pair.client, pair.server, len);
	net_transfer(pair.server, pair.client, len);
}

static void scatter(struct iovec *pieces, size_t count, size_t len)
{
	for (size_t i = 0; i < count; i++) {
		size_t part = i + 1 < count ? world_random(len + 1) : len;

		pieces[i] = (struct iovec){ bed_zeros(part), part };
		len -= part;
	}
}

static void pass_in_pieces(size_t len)
{
	const struct fi_info *info = pair.client->party->node.info;
	size_t outs = info->tx_attr->iov_limit, ins = info->rx_attr->iov_limit;
	struct iovec *out = bed_zeros((outs + 1) * sizeof(*out));
	struct iovec *in = bed_zeros((ins + 1) * sizeof(*in));
	struct bed_op *send = bed_op(), *recv = bed_op();
	struct fid_ep *from = pair.client->node.ep, *to = pair.server->node.ep;

	scatter(out, outs, len);
	scatter(in, ins, len);
	bed_fill_pieces(out, outs, len);
	cr_assert_lt(fi_recvv(to, in, NULL, ins + 1, 0, recv), 0);
	cr_assert_lt(fi_sendv(from, out, NULL, outs + 1, 0, send), 0);
	BED_POST(fi_recvv(to, in, NULL, ins, 0, recv));
	BED_POST(fi_sendv(from, out, NULL, outs, 0, send));
	cr_assert_eq(bed_wait(recv)->len, len);
	bed_check_pieces(in, ins, len);
	bed_wait(send);
}

static void pass_from_constant_memory(void)
{
	static const char constant[20000] = "constant";
	struct bed_op *recv = net_recv(pair.server->node.ep, sizeof(constant));

	BED_POST(fi_send(pair.client->node.ep, constant, sizeof(constant), NULL,
			 0, bed_op()));
	bed_wait(recv);
	cr_assert_arr_eq(recv->buf, constant, sizeof(constant));
}

RAW_TEST(raw, unregistered_buffers_of_every_size_and_shape, 6)
{
	pair = pair_open(NULL);
	WITH_SIZES(pass_each_way, 0, 1, AROUND(256), AROUND(INJECT_SIZE),
		   AROUND(FRAME_SIZE), MIB + 1);
	WITH_SIZES(pass_in_pieces, 0, 3, 300, 5000, LARGE);
	pass_from_constant_memory();
}

RAW_TEST(raw, a_send_waits_for_its_receive_and_cancelling_does_nothing, 10)
{
	struct bed_op *send, *recv;

	pair = pair_open(NULL);
	send = net_send(pair.client, 8, 1);
	net_poll_for(NET_QUIET_MSEC);
	cr_assert_not(send->done);
	bed_received(net_recv(pair.server->node.ep, 100), 8, 1);
	bed_wait(send);

	recv = net_recv(pair.server->node.ep, 8);
	fi_cancel(&pair.server->node.ep->fid, recv);
	net_send(pair.client, 8, 2);
	bed_received(recv, 8, 2);
}

static void overflow(size_t len)
{
	struct bed_op *recv, *next;

	pair = pair_connect(pair.client->party, pair.server->party);
	recv = net_recv(pair.server->node.ep, len);
	next = net_recv(pair.server->node.ep, len + 1);
	cr_assert_neq(bed_result(net_send(pair.client, len + 1, 1)), 0);
	cr_assert_neq(bed_result(recv), 0);
	cr_assert_neq(bed_result(next), 0);
	pair_await_shutdown(pair);
}

RAW_TEST(raw, a_message_longer_than_its_receive_breaks_the_connection, 10)
{
	world_expect_access_errors();
	pair = pair_open(NULL);
	WITH_SIZES(overflow, 0, 8, LARGE);
}

RAW_TEST(raw, sends_wait_for_the_credits_that_are_reported, 10)
{
	static const uint64_t limits[] = { 1, 2, 2, 7, 10 };
	struct bed_op *recvs[10];
	uint32_t too_short = 1;
	size_t checked = 0;

	pair = pair_open(NULL);
	NET_FAILS(fi_setopt(&pair.client->node.ep->fid, FI_OPT_ENDPOINT,
			    FI_RDMASTOR_OPT_PEER_CREDITS, &too_short,
			    sizeof(too_short)),
		  FI_EINVAL);
	/* Sends from before the first report count too. */
	pair_check(pair);
	net_allow(pair.client, 1);
	for (size_t i = 0; i < BED_COUNT(recvs); i++) {
		recvs[i] = net_recv(pair.server->node.ep, 8);
		BED_POST(fi_inject(pair.client->node.ep, bed_pattern(8, i), 8,
				   0));
	}
	for (size_t i = 0; i < BED_COUNT(limits); i++) {
		net_allow(pair.client, limits[i]);
		for (; checked + 1 < limits[i]; checked++)
			bed_received(recvs[checked], 8, checked);
		net_poll_for(NET_QUIET_MSEC / 2);
		cr_assert_not(recvs[checked]->done);
	}
	net_allow(pair.client, UINT64_MAX);
	bed_received(recvs[checked], 8, checked);
}

RAW_TEST(raw, a_send_follows_the_write_before_it, 25)
{
	char *target = bed_zeros(4 * LARGE);
	struct fi_rma_iov chunks[4];
	struct bed_op *recv;

	bed_set_minimum_credits();
	pair = pair_open(NULL);
	for (size_t i = 0; i < BED_COUNT(chunks); i++)
		chunks[i] = bed_register(&pair.server->party->node,
					 target + i * LARGE, LARGE, BED_REMOTE)
				    ->chunk;
	recv = net_recv(pair.server->node.ep, 0);
	bed_write(&pair.client->node, &pair.server->node, chunks,
		  BED_COUNT(chunks), 0, 1);
	BED_POST(fi_inject(pair.client->node.ep, NULL, 0, 0));
	bed_wait(recv);
	bed_check(target, 4 * LARGE, 1);
}

RAW_TEST(raw, on_request_a_send_follows_the_read_before_it, 25)
{
	struct fi_info *hints = net_hints(true);
	char *source = bed_pattern(LARGE, 1);
	struct bed_op *read, *recv;
	struct fi_rma_iov chunk;

	hints->tx_attr->msg_order = FI_ORDER_SAR;
	pair = pair_open(hints);
	chunk = bed_register(&pair.server->party->node, source, LARGE,
			     BED_REMOTE)
			->chunk;
	recv = net_recv(pair.server->node.ep, 0);
	read = bed_read(&pair.client->node, &pair.server->node, &chunk, 1, 0);
	BED_POST(fi_inject(pair.client->node.ep, NULL, 0, 0));
	bed_wait(recv);
	bed_check(read->buf, LARGE, 1);
}

RAW_TEST(raw, only_the_four_bytes_of_a_key_count, 1)
{
	struct fi_rma_iov chunk;

	pair = pair_open(NULL);
	chunk = bed_register(&pair.server->party->node, bed_pattern(8, 1), 8,
			     BED_REMOTE)
			->chunk;
	chunk.key |= UINT64_C(1) << 32;
	bed_check_remote(&pair.client->node, &pair.server->node, &chunk, 1, 1);
}

RAW_TEST(raw, the_queues_hold_what_was_asked_and_then_push_back, 6)
{
	struct fi_info *hints = net_hints(true);
	const struct fi_info *info;
	struct bed_op **recvs;
	size_t depth;

	hints->tx_attr->size = 32;
	hints->rx_attr->size = 32;
	pair = pair_open(hints);
	info = pair.server->party->node.info;
	depth = info->rx_attr->size;
	cr_assert(depth >= 32 && info->tx_attr->size >= 32);
	recvs = bed_zeros(depth * sizeof(void *));
	for (size_t i = 0; i < depth; i++)
		recvs[i] = net_recv(pair.server->node.ep, 8);
	NET_FAILS(fi_recv(pair.server->node.ep, NULL, 0, NULL, 0, NULL),
		  FI_EAGAIN);
	for (size_t i = 0; i < depth; i++)
		net_send(pair.client, 8, i);
	for (size_t i = 0; i < depth; i++)
		bed_received(recvs[i], 8, i);
	pair_check(pair);

	bed_poll_for(1);
	net_allow(pair.client, 0);
	for (size_t i = 0; i < info->tx_attr->size; i++)
		BED_MUST((int)fi_send(pair.client->node.ep, NULL, 0, NULL, 0,
				      bed_op()));
	NET_FAILS(fi_send(pair.client->node.ep, NULL, 0, NULL, 0, NULL),
		  FI_EAGAIN);
	end_close(pair.server);
	NET_UNTIL(pair.client->shut_down);
}

static uint64_t transfers_allowed(size_t queue_size)
{
	struct fi_info *hints = net_hints(true);
	struct fi_rdmastor_room room = { .size = sizeof(room) };
	const struct fi_rdmastor_ep_ops *ops;

	hints->tx_attr->size = queue_size;
	pair = pair_open(hints);
	BED_MUST(fi_open_ops(&pair.client->node.ep->fid, FI_RDMASTOR_EP_OPS, 0,
			     (void **)&ops, NULL));
	BED_MUST(ops->peer_room(pair.client->node.ep, 0, &room));
	return room.transfers;
}

RAW_TEST(raw, the_send_queue_is_deeper_unless_the_user_has_set_it, 1)
{
	cr_assert_eq(transfers_allowed(0), 32);
	cr_assert_eq(transfers_allowed(4096), 128);
	cr_assert_eq(transfers_allowed(16384), 256);
	bed_set("PEER_CREDITS", "8");
	cr_assert_eq(transfers_allowed(4096), 8);
}

RAW_TEST(raw, what_needs_a_header_is_refused, 1)
{
	struct iovec iov = { bed_zeros(8), 8 };
	const struct fi_msg msg = { &iov, .iov_count = 1 };
	struct fid_ep *ep;

	pair = pair_open(NULL);
	ep = pair.client->node.ep;
	cr_assert_lt(fi_tinject(ep, "", 1, 0, 1), 0);
	cr_assert_lt(fi_trecv(ep, iov.iov_base, 8, NULL, 0, 1, 0, NULL), 0);
	cr_assert_lt(fi_sendmsg(ep, &msg, FI_DELIVERY_COMPLETE), 0);
	cr_assert_lt(fi_recvmsg(ep, &msg, FI_MULTI_RECV), 0);
	pair_check(pair);
}

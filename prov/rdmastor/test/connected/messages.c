/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Messages on connected endpoints that are not raw. */
#include "connected/net.h"

static struct pair pair;
static struct bed_node *client, *server;

static void open_pair(uint64_t more_caps)
{
	struct fi_info *hints = net_hints(false);

	hints->caps |= more_caps;
	pair = pair_open(hints);
	client = &pair.client->node;
	server = &pair.server->node;
}

static void pass_expected_and_not(size_t len)
{
	struct bed_op *send = net_send(pair.server, len, 1);

	bed_transfer(client, server, len);
	bed_received(net_recv(client->ep, len), len, 1);
	cr_assert_eq(bed_wait(send)->flags, FI_SEND | FI_MSG);
}

MSG_TEST(messages, every_size_arrives_expected_or_not, 3)
{
	open_pair(0);
	WITH_SIZES(pass_expected_and_not, EACH_THRESHOLD);
}

static void pass_out_of_order(size_t len)
{
	struct bed_op *sends[] = { bed_send(client, server, len, 1, 1),
				   bed_send(client, server, len, 2, 2),
				   bed_send(client, server, len, 1, 3) };
	struct bed_op *any = bed_op();

	bed_await_unexpected(server, 2);
	bed_received(bed_recv(server, len, 2), len, 2);
	any->buf = bed_zeros(len);
	BED_POST(fi_trecv(server->ep, any->buf, len, NULL, 0, 0, UINT64_MAX,
			  any));
	bed_received(any, len, 1);
	cr_assert_eq(any->entry.tag, 1);
	bed_received(bed_recv(server, len, 1), len, 3);
	for (size_t i = 0; i < BED_COUNT(sends); i++)
		bed_wait(sends[i]);
}

static void claim(size_t len)
{
	struct bed_op *send = bed_send(client, server, len, 5, 5);
	struct bed_op *op = bed_op();
	struct iovec iov = { bed_zeros(len), len };
	struct fi_msg_tagged msg = { .tag = 5, .context = op };

	bed_await_unexpected(server, 5);
	BED_POST(fi_trecvmsg(server->ep, &msg,
			     FI_PEEK | FI_CLAIM | FI_COMPLETION));
	cr_assert_eq(bed_wait(op)->len, len);
	op->done = false;
	op->buf = iov.iov_base;
	msg.msg_iov = &iov;
	msg.iov_count = 1;
	BED_POST(fi_trecvmsg(server->ep, &msg, FI_CLAIM | FI_COMPLETION));
	bed_received(op, len, 5);
	bed_wait(send);
}

MSG_TEST(messages, tags_select_peek_and_claim, 10)
{
	open_pair(0);
	WITH_SIZES(pass_out_of_order, EACH_KIND);
	WITH_SIZES(claim, EACH_KIND);
}

static void cut_short(size_t len)
{
	struct bed_op *recv = net_recv(server->ep, len);

	bed_wait(net_send(pair.client, len + 3, 1));
	cr_assert_eq(bed_result(recv), FI_ETRUNC);
	cr_assert(recv->entry.len == len && recv->entry.olen == 3);
	bed_check(recv->buf, len, 1);
}

MSG_TEST(messages, a_cut_or_cancelled_receive_spares_the_connection, 10)
{
	struct bed_op *untagged, *tagged;

	open_pair(0);
	WITH_SIZES(cut_short, EACH_KIND);
	untagged = net_recv(server->ep, 8);
	tagged = bed_recv(server, 8, 1);
	BED_MUST((int)fi_cancel(&server->ep->fid, untagged));
	BED_MUST((int)fi_cancel(&server->ep->fid, tagged));
	cr_assert_eq(bed_result(untagged), FI_ECANCELED);
	cr_assert_eq(bed_result(tagged), FI_ECANCELED);
	pair_check(pair);
}

MSG_TEST(messages, addresses_are_ignored_and_data_comes_along, 3)
{
	struct bed_op *recv = bed_op();

	open_pair(0);
	BED_POST(fi_recv(server->ep, NULL, 0, NULL, 12345, recv));
	BED_POST(fi_injectdata(client->ep, NULL, 0, 0xfeed, FI_ADDR_UNSPEC));
	cr_assert_eq(bed_wait(recv)->flags,
		     FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
	cr_assert_eq(recv->entry.data, 0xfeed);
}

MSG_TEST(messages, one_buffer_takes_many_until_too_little_is_left, 10)
{
	const size_t lens[] = { 8, 40 * KIB, 1, LARGE }, least = 100;
	struct iovec iov = { .iov_len = least - 1 };
	struct bed_op *whole = bed_op(), *part;
	const struct fi_msg msg = { &iov, .iov_count = 1, .context = whole };
	char *at;

	open_pair(FI_MULTI_RECV);
	for (size_t i = 0; i < BED_COUNT(lens); i++)
		iov.iov_len += lens[i];
	at = iov.iov_base = bed_zeros(iov.iov_len);
	whole->multi_recv = true;
	BED_MUST(fi_setopt(&server->ep->fid, FI_OPT_ENDPOINT,
			   FI_OPT_MIN_MULTI_RECV, &least, sizeof(least)));
	bed_wait(net_send(pair.client, lens[0], 0));
	BED_POST(fi_recvmsg(server->ep, &msg, FI_MULTI_RECV | FI_COMPLETION));
	for (size_t i = 1; i < BED_COUNT(lens); i++)
		net_send(pair.client, lens[i], i);

	bed_wait(whole);
	cr_assert_eq(whole->part_count, BED_COUNT(lens));
	part = whole->parts;
	for (size_t i = 0; i < BED_COUNT(lens); i++) {
		cr_assert(part->entry.buf == at && part->entry.len == lens[i]);
		bed_check(at, lens[i], i);
		at += lens[i];
		part = part->next_part;
	}
	pair_check(pair);
}

#define FLOOD 150

struct stream {
	struct end *from, *to;
	struct bed_op *sends[FLOOD], *recvs[FLOOD];
	size_t lens[FLOOD], sent, posted;
};

static void advance(struct stream *stream)
{
	static const size_t lens[] = {
		0, 8, 8, 8, 300, 300, 5000, 20000, LARGE
	};

	for (uint64_t burst = world_random(12); burst-- && stream->sent < FLOOD;
	     stream->sent++) {
		size_t len = lens[world_random(BED_COUNT(lens))];

		stream->lens[stream->sent] = len;
		stream->sends[stream->sent] = net_send(stream->from, len,
						       stream->sent);
	}
	for (uint64_t burst = world_random(10);
	     burst-- && stream->posted < FLOOD; stream->posted++)
		stream->recvs[stream->posted] = net_recv(stream->to->node.ep,
							 LARGE);
}

static void flood(void)
{
	struct party *servers = party_open_listening(NULL),
		     *clients = party_open(NULL);
	struct stream *streams = bed_zeros(4 * sizeof(*streams));
	bool more = true;

	for (size_t i = 0; i < 4; i += 2) {
		pair = pair_connect(clients, servers);
		streams[i].from = streams[i + 1].to = pair.client;
		streams[i].to = streams[i + 1].from = pair.server;
	}
	while (more) {
		more = false;
		for (struct stream *at = streams; at < streams + 4; at++) {
			advance(at);
			more |= at->sent < FLOOD || at->posted < FLOOD;
		}
		net_poll();
	}
	for (const struct stream *at = streams; at < streams + 4; at++) {
		for (size_t i = 0; i < FLOOD; i++) {
			bed_received(at->recvs[i], at->lens[i], i);
			bed_wait(at->sends[i]);
		}
	}
}

/* The bed allows no RNR retry, so a sender that overruns its peer fails. */
BOTH_TEST(messages, floods_keep_their_order, 6)
{
	flood();
}

BOTH_TEST(messages, floods_get_by_on_minimum_credits, 6)
{
	bed_set_minimum_credits();
	flood();
}

MSG_TEST(messages, floods_get_by_with_no_shared_queue_or_window, 6)
{
	bed_set("SRQ", "0");
	bed_set("WINDOW_TYPE", "0");
	flood();
}

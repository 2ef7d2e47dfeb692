/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A raw endpoint and plain verbs, which shows what is on the wire. */
#include <endian.h>
#include <netinet/in.h>

#include "connected/net.h"
#include "verbs/rig.h"

#define DATA 0x01020304

/* The plain side is the rig's b. */
static struct party *party;
static struct end *end;
static const struct fi_rdmastor_ep_ops *ep_ops;

#define WIRE_TEST(name, seeds)      \
	static void name(void);     \
	RAW_TEST(wire, name, seeds) \
	{                           \
		rig_run(name);      \
	}                           \
	static void name(void)

static struct rdma_conn_param plain_terms(const char *text)
{
	struct rdma_conn_param param = rig_param(&b);

	param.private_data = text;
	param.private_data_len = (uint8_t)strlen(text);
	return param;
}

static void dial_plain_side(uint8_t reads_served)
{
	struct rdma_conn_param reply = plain_terms("reply");
	struct rig_event request;

	party = party_open(NULL);
	end = end_open(party, NULL);
	rig_listen(world_addr());
	BED_MUST(fi_connect(end->node.ep, rdma_get_local_addr(b.listener),
			    "request", 7));
	request = rig_event(&b, RDMA_CM_EVENT_CONNECT_REQUEST);
	cr_assert_str_eq(request.data, "request");
	bed_check_zeros(request.data + 7, request.param.private_data_len - 7U);
	cr_assert_eq(request.param.rnr_retry_count, 7);

	b.id = request.id;
	rig_start_qp(&b);
	reply.responder_resources = reads_served;
	cr_assert(!rdma_accept(b.id, &reply));
	end_await_connection(end);
	cr_assert_str_eq(end->data.bytes, "reply");
	rig_event(&b, RDMA_CM_EVENT_ESTABLISHED);
}

static struct ibv_wc plain_completion(void)
{
	struct ibv_wc wc;

	NET_UNTIL(ibv_poll_cq(b.cq, 1, &wc) == 1);
	return wc;
}

static struct ibv_wc plain_success(void)
{
	struct ibv_wc wc = plain_completion();

	cr_assert_eq(wc.status, IBV_WC_SUCCESS, "%s",
		     ibv_wc_status_str(wc.status));
	return wc;
}

/* Takes the start of the plain side's memory, and waits. */
static enum ibv_wc_status plain_post(struct ibv_send_wr wr, uint32_t len)
{
	struct ibv_sge sge = rig_sge(&b, 0, len);

	wr.sg_list = &sge;
	wr.num_sge = len ? 1 : 0;
	wr.send_flags = IBV_SEND_SIGNALED;
	rig_post(b.qp, wr);
	return plain_completion().status;
}

static enum ibv_wc_status plain_access(enum ibv_wr_opcode opcode,
				       struct fi_rma_iov chunk)
{
	cr_assert_leq(chunk.key, UINT32_MAX);
	return plain_post(
		(struct ibv_send_wr){
			.opcode = opcode,
			.imm_data = htobe32(DATA),
			.wr.rdma = { chunk.addr, (uint32_t)chunk.key } },
		(uint32_t)chunk.len);
}

static struct fi_rma_iov plain_chunk(size_t offset, size_t len)
{
	return (struct fi_rma_iov){ (uintptr_t)b.memory + offset, len,
				    b.mr->rkey };
}

static void pass_each_way(size_t len)
{
	struct bed_op *recv = net_recv(end->node.ep, RIG_MEMORY), *send;
	struct ibv_wc wc;

	rig_post_recv(&b, 0, RIG_MEMORY);
	send = net_send(end, len, len);
	wc = plain_success();
	cr_assert(wc.opcode == IBV_WC_RECV && wc.byte_len == len);
	cr_assert_not(wc.wc_flags & IBV_WC_WITH_IMM);
	bed_check(b.memory, len, len);
	bed_wait(send);

	cr_assert(!plain_post((struct ibv_send_wr){ .opcode = IBV_WR_SEND },
			      (uint32_t)len));
	bed_received(recv, len, len);
	cr_assert_eq(recv->entry.flags, FI_RECV | FI_MSG);
}

WIRE_TEST(one_send_is_one_message_of_just_its_bytes, 6)
{
	dial_plain_side(RIG_READS);
	WITH_SIZES(pass_each_way, 0, 1, 300, INJECT_SIZE + 1, RIG_MEMORY);

	/* Messages that have waited together still leave one by one. */
	for (size_t i = 0; i < RIG_DEPTH; i++)
		rig_post_recv(&b, 100 * i, 100);
	for (size_t i = 0; i < RIG_DEPTH; i++)
		BED_POST(fi_inject(end->node.ep, bed_pattern(i, i), i, 0));
	for (size_t i = 0; i < RIG_DEPTH; i++) {
		cr_assert_eq(plain_success().byte_len, i);
		bed_check(b.memory + 100 * i, i, i);
	}

	BED_MUST(fi_shutdown(end->node.ep, 0));
	rig_event(&b, RDMA_CM_EVENT_DISCONNECTED);
	rig_no_completion(&b);
}

WIRE_TEST(a_plain_client_is_accepted_and_leaves, 6)
{
	struct rdma_conn_param param = plain_terms("request");
	struct request *request;

	party = party_open_listening(NULL);
	b.id = rig_new_id(b.channel);
	cr_assert(!rdma_resolve_addr(b.id, NULL, (void *)&party->node.name,
				     2000));
	rig_event(&b, RDMA_CM_EVENT_ADDR_RESOLVED);
	cr_assert(!rdma_resolve_route(b.id, 2000));
	rig_event(&b, RDMA_CM_EVENT_ROUTE_RESOLVED);
	/* As NVMe's and NFS's clients do, it reads nothing. */
	param.initiator_depth = 0;
	cr_assert(!rdma_connect(b.id, &param));

	request = party_request(party);
	cr_assert_str_eq(request->data.bytes, "request");
	end = end_open(party, request);
	BED_MUST(fi_accept(end->node.ep, "reply", 5));
	cr_assert_str_eq(rig_event(&b, RDMA_CM_EVENT_CONNECT_RESPONSE).data,
			 "reply");
	rig_start_qp(&b);
	cr_assert(!rdma_establish(b.id));
	end_await_connection(end);
	pass_each_way(8);

	cr_assert(!rdma_disconnect(b.id));
	NET_UNTIL(end->shut_down);
	rig_event(&b, RDMA_CM_EVENT_DISCONNECTED);
}

WIRE_TEST(keys_are_rkeys_and_reads_keep_to_the_peers_depth, 6)
{
	struct fi_rma_iov chunks[4], mine;
	void *target = bed_zeros(1000);

	dial_plain_side(1);
	for (size_t i = 0; i < BED_COUNT(chunks); i++)
		chunks[i] = plain_chunk(i * 5000, 5000);
	bed_wait(bed_write(&end->node, &end->node, chunks, 4, 0, 1));
	bed_check(b.memory, 20000, 1);
	bed_check_remote(&end->node, &end->node, chunks, 4, 1);

	mine = bed_register(&party->node, target, 1000, BED_REMOTE)->chunk;
	cr_assert(!plain_access(IBV_WR_RDMA_WRITE, mine));
	bed_check(target, 1000, 1);
	bed_fill(target, 1000, 2);
	cr_assert(!plain_access(IBV_WR_RDMA_READ, mine));
	bed_check(b.memory, 1000, 2);
	rig_no_completion(&b);
}

WIRE_TEST(a_peer_that_serves_no_reads_is_sent_none, 3)
{
	struct fi_rma_iov chunk = plain_chunk(0, 8);
	struct bed_op *read = bed_op();

	dial_plain_side(0);
	if (!fi_read(end->node.ep, bed_zeros(8), 8, NULL, 0, chunk.addr,
		     chunk.key, read))
		cr_assert_neq(bed_result(read), 0);
	pass_each_way(8);
}

static void assert_data_arrives(enum ibv_wc_opcode opcode, uint32_t len)
{
	struct ibv_wc wc = plain_success();

	cr_assert(wc.opcode == opcode && wc.byte_len == len);
	cr_assert(wc.wc_flags & IBV_WC_WITH_IMM);
	cr_assert_eq(be32toh(wc.imm_data), DATA);
}

WIRE_TEST(cq_data_is_immediate_data_in_network_order, 6)
{
	struct fi_rma_iov chunk = plain_chunk(0, 5000);
	void *target = bed_zeros(5000);
	struct bed_op *recv;

	dial_plain_side(RIG_READS);
	cr_assert_eq(party->node.info->domain_attr->cq_data_size, 4);
	rig_post_recv(&b, 0, 8);
	rig_post_recv(&b, 0, 8);
	BED_POST(fi_injectdata(end->node.ep, "abc", 3, DATA, 0));
	assert_data_arrives(IBV_WC_RECV, 3);
	BED_POST(fi_writedata(end->node.ep, bed_pattern(5000, 1), 5000, NULL,
			      DATA, 0, chunk.addr, chunk.key, bed_op()));
	assert_data_arrives(IBV_WC_RECV_RDMA_WITH_IMM, 5000);

	recv = net_recv(end->node.ep, 8);
	cr_assert(!plain_access(IBV_WR_SEND_WITH_IMM, plain_chunk(0, 8)));
	bed_received(recv, 8, 1);
	cr_assert(recv->entry.flags & FI_REMOTE_CQ_DATA);
	cr_assert_eq(recv->entry.data, DATA);

	/* The write takes a receive, and leaves its buffer alone. */
	recv = net_recv(end->node.ep, 8);
	chunk = bed_register(&party->node, target, 5000, BED_REMOTE)->chunk;
	cr_assert(!plain_access(IBV_WR_RDMA_WRITE_WITH_IMM, chunk));
	cr_assert_eq(bed_wait(recv)->flags,
		     FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	cr_assert_eq(recv->entry.data, DATA);
	bed_check(target, 5000, 1);
	bed_check_zeros(recv->buf, 8);
}

/* Connects, and returns whether the device has the windows that grants need. */
static bool dial_for_grants(void)
{
	struct fi_rdmastor_window *window;

	bed_set("WINDOW_TYPE", "1");
	dial_plain_side(RIG_READS);
	BED_MUST(fi_open_ops(&end->node.ep->fid, FI_RDMASTOR_EP_OPS, 0,
			     (void **)&ep_ops, NULL));
	if (world_has_type_2_windows())
		return true;
	NET_FAILS(ep_ops->grant(end->node.ep, bed_zeros(8), 8, FI_REMOTE_READ,
				&window),
		  FI_EOPNOTSUPP);
	return false;
}

/* Tells the peer by a message, as an upper protocol would. */
static struct fi_rdmastor_window *grant(uint64_t id)
{
	struct fi_rdmastor_window *window;

	BED_POST(ep_ops->grant(end->node.ep, bed_pattern(1000, id), 1000,
			       FI_REMOTE_READ, &window));
	pass_each_way(8);
	cr_assert(!plain_access(IBV_WR_RDMA_READ, window->chunk));
	bed_check(b.memory, 1000, id);
	return window;
}

static void revoke_grant(struct fi_rdmastor_window *window)
{
	BED_MUST(bed_pools(&party->node)->revoke(window));
}

static struct ibv_send_wr
invalidation_of(const struct fi_rdmastor_window *window)
{
	return (struct ibv_send_wr){
		.opcode = IBV_WR_SEND_WITH_INV,
		.invalidate_rkey = (uint32_t)window->chunk.key,
	};
}

static void invalidate(const struct fi_rdmastor_window *window)
{
	struct bed_op *recv = net_recv(end->node.ep, 8);

	cr_assert(!plain_post(invalidation_of(window), 8));
	cr_assert_eq(bed_wait(recv)->len, 8);
	cr_assert_not(recv->entry.flags & FI_REMOTE_CQ_DATA);
}

static void assert_dead(struct fi_rma_iov chunk)
{
	world_expect_access_errors();
	cr_assert_eq(plain_access(IBV_WR_RDMA_READ, chunk),
		     IBV_WC_REM_ACCESS_ERR);
}

WIRE_TEST(a_granted_key_is_dead_once_it_is_revoked, 6)
{
	struct fi_rdmastor_window *window;
	struct fi_rma_iov chunk;

	if (!dial_for_grants())
		return;
	window = grant(1);
	chunk = window->chunk;
	revoke_grant(window);
	window = grant(2);
	assert_dead(chunk);
	NET_FAILS(fi_close(&end->node.ep->fid), FI_EBUSY);
	revoke_grant(window);
}

WIRE_TEST(the_peer_invalidates_a_granted_key, 6)
{
	struct fi_rdmastor_window *window;

	if (!dial_for_grants())
		return;
	for (uint64_t id = 1; id <= 3; id++) {
		window = grant(id);
		invalidate(window);
		cr_assert_eq(bed_counters(&party->node).remote_invalidations,
			     id);
		if (id == 3)
			assert_dead(window->chunk);
		revoke_grant(window);
	}
}

/* A second invalidation of one key would crash Soft-RoCE's kernel. */
WIRE_TEST(a_key_is_revoked_before_its_invalidation_has_been_seen, 25)
{
	struct fi_rdmastor_window *window;

	if (!dial_for_grants())
		return;
	window = grant(1);
	net_recv(end->node.ep, 8);
	party->node.away = true;
	cr_assert(!plain_post(invalidation_of(window), 8));
	revoke_grant(window);
	party->node.away = false;
	revoke_grant(grant(2));
}

static bool dial_for_mappings(void)
{
	int err;

	dial_plain_side(RIG_READS);
	BED_MUST(fi_open_ops(&end->node.ep->fid, FI_RDMASTOR_EP_OPS, 0,
			     (void **)&ep_ops, NULL));
	err = ep_ops->check_map(end->node.ep, rdma_get_local_addr(b.listener));
	cr_assert_eq(err, world_has_type_2_windows() ? 0 : -FI_EOPNOTSUPP);
	return !err;
}

static struct fi_rdmastor_mapping *map(const struct iovec *pieces, size_t count,
				       enum fi_rdmastor_way way)
{
	const struct fi_rdmastor_map_attr attr = {
		sizeof(attr), pieces, count, FI_REMOTE_WRITE, count, way
	};
	struct fi_rdmastor_mapping *mapping;

	BED_MUST(ep_ops->map(end->node.ep, &attr, &mapping));
	pass_each_way(8);
	return mapping;
}

/* The peer invalidates the first key, and leaves any other to the release. */
WIRE_TEST(a_mappings_keys_die_with_it_whoever_invalidates_them, 12)
{
	static const enum fi_rdmastor_way ways[] = { FI_RDMASTOR_WAY_BOUNCE,
						     FI_RDMASTOR_WAY_CHUNKS };
	const struct iovec pieces[] = { { bed_zeros(300), 200 },
					{ bed_zeros(300), 200 } };
	struct fi_rdmastor_mapping *mapping;
	struct fi_rma_iov last;

	if (!dial_for_mappings())
		return;
	mapping = map(pieces, 2, ways[world_random(2)]);
	for (size_t i = 0; i < mapping->chunk_count; i++) {
		last = mapping->chunks[i];
		memset(b.memory, 'x', last.len);
		cr_assert(!plain_access(IBV_WR_RDMA_WRITE, last));
	}
	invalidate(&(struct fi_rdmastor_window){ .chunk = mapping->chunks[0] });
	BED_MUST(bed_pools(&party->node)->release(mapping));
	cr_assert_eq(bed_counters(&party->node).remote_invalidations, 1);
	for (size_t i = 0; i < BED_COUNT(pieces); i++)
		cr_assert_eq(strspn(pieces[i].iov_base, "x"), 200);

	world_expect_access_errors();
	cr_assert_eq(plain_access(IBV_WR_RDMA_WRITE, last),
		     IBV_WC_REM_ACCESS_ERR);
}

WIRE_TEST(a_peer_that_never_invalidates_is_given_up_on, 8)
{
	const struct iovec piece = { bed_zeros(8), 8 };
	const struct fi_rdmastor_map_attr attr = { sizeof(attr), &piece, 1,
						   .access = FI_REMOTE_READ };
	const bool invalidates = world_random(2);
	struct fi_rdmastor_mapping *mapping;

	if (!dial_for_mappings())
		return;
	for (int left = 16 + invalidates; left; left--) {
		mapping = map(&piece, 1, FI_RDMASTOR_WAY_AUTO);
		if (left == 17)
			invalidate(&(struct fi_rdmastor_window){
				.chunk = mapping->chunks[0] });
		BED_MUST(bed_pools(&party->node)->release(mapping));
	}
	cr_assert_eq(ep_ops->map(end->node.ep, &attr, &mapping),
		     invalidates ? 0 : -FI_EOPNOTSUPP);
	if (invalidates)
		BED_MUST(bed_pools(&party->node)->release(mapping));
}

static void invalidate_plain_window(struct ibv_mw *mw)
{
	struct fi_rma_iov chunk = plain_chunk(0, 100);
	const struct fi_msg msg = { .context = bed_op(),
				    .data = ibv_inc_rkey(mw->rkey) };
	const struct ibv_send_wr bind = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { mw,
			     (uint32_t)msg.data,
			     { b.mr, chunk.addr, chunk.len, RIG_REMOTE } },
	};

	cr_assert(!plain_post(bind, 0));
	chunk.key = msg.data;
	bed_wait(bed_write(&end->node, &end->node, &chunk, 1, 0, 1));
	rig_post_recv(&b, 0, 8);
	BED_POST(fi_sendmsg(end->node.ep, &msg,
			    FI_RDMASTOR_INVALIDATE | FI_COMPLETION));
	cr_assert_eq(plain_success().invalidated_rkey, chunk.key);
	bed_wait(msg.context);

	world_expect_access_errors();
	bed_refused(bed_read(&end->node, &end->node, &chunk, 1, 0));
	cr_assert(!ibv_dealloc_mw(mw));
}

WIRE_TEST(a_send_invalidates_the_peers_key, 6)
{
	if (dial_for_grants())
		invalidate_plain_window(ibv_alloc_mw(b.pd, IBV_MW_TYPE_2));
}

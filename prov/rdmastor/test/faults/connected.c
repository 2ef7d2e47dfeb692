/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The scenario for connected endpoints. A failure may cost the connection, but
 * then both ends must hear of it, and the next connection must work.
 */
#include "api/sizes.h"
#include "base/log.h"
#include "bed/atomic.h"
#include "bed/events.h"
#include "bed/internal.h"
#include "faults/allocations.h"
#include "faults/attempts.h"
#include "faults/scenario.h"

/* Longer than any of the time-outs below. */
#define RECOVERY_MSEC 4000
/* How long a message may still arrive once its send has ended. */
#define GRACE_MSEC 20

struct side {
	struct bed_node node;
	struct fid_cntr *counter;
	/* What the endpoint's events have said. */
	bool connected, ended;
};

static bool is_raw, is_rejecting;
static struct side *client, *server;
static struct fid_pep *listener;
static struct fid_ep *context;
static struct fi_info *request;
static uint64_t last_id;

/* Opening and closing */

static struct fi_info *hints_for(bool shares_receives)
{
	struct fi_info *hints = bed_rma_hints();

	hints->caps = FI_MSG | FI_RMA | (is_raw ? 0 : FI_ATOMIC);
	hints->ep_attr->type = FI_EP_MSG;
	if (is_raw)
		hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	if (shares_receives)
		hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	return hints;
}

static struct side *open_side(bool shares_receives)
{
	struct fi_info *hints = hints_for(shares_receives);
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED };
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_FD };
	struct fi_cntr_attr counter = { .wait_obj = FI_WAIT_FD };
	struct side *side = bed_zeros(sizeof(*side));
	struct bed_node *node = &side->node;

	INSIST(bed_getinfo(world_addr(), NULL, FI_SOURCE, hints, &node->info));
	fi_freeinfo(hints);
	INSIST(rs_provider.fabric(node->info->fabric_attr, &node->fabric,
				  NULL));
	node->fabric->api_version = BED_VERSION;
	INSIST(fi_eq_open(node->fabric, &eq, &node->eq, NULL));
	INSIST(fi_domain(node->fabric, node->info, &node->domain, NULL));
	INSIST(fi_cq_open(node->domain, &cq, &node->cq, NULL));
	INSIST(fi_cntr_open(node->domain, &counter, &side->counter, NULL));
	bed_keep(node, &side->counter->fid);
	node->number = bed_nodes.count;
	bed_list_add(&bed_nodes, node);
	return side;
}

static void open_sides(void)
{
	size_t len = sizeof(server->node.name);
	struct bed_node *node;

	client = open_side(false);
	server = open_side(!is_raw);
	node = &server->node;
	context = NULL;
	if (!is_raw) {
		INSIST(fi_srx_context(node->domain, node->info->rx_attr,
				      &context, NULL));
		bed_keep(node, &context->fid);
	}
	INSIST(fi_passive_ep(node->fabric, node->info, &listener, NULL));
	bed_keep(node, &listener->fid);
	INSIST(fi_pep_bind(listener, &node->eq->fid, 0));
	INSIST(fi_listen(listener));
	INSIST(fi_getname(&listener->fid, &node->name, &len));
}

static void close_endpoint(struct side *side)
{
	if (side->node.ep)
		BED_MUST(fi_close(&side->node.ep->fid));
	side->node.ep = NULL;
	side->connected = false;
	side->ended = false;
}

static void open_endpoint(struct side *side, struct fi_info *info)
{
	struct bed_node *node = &side->node;

	INSIST(fi_endpoint(node->domain, info, &node->ep, NULL));
	INSIST(fi_ep_bind(node->ep, &node->eq->fid, 0));
	INSIST(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	INSIST(fi_ep_bind(node->ep, &side->counter->fid, FI_SEND | FI_RECV));
	if (side == server && context)
		INSIST(fi_ep_bind(node->ep, &context->fid, 0));
	INSIST(fi_enable(node->ep));
}

static void close_side(struct side *side)
{
	diverted_fi_freeinfo(side->node.info);
	side->node.info = NULL;
	bed_close(&side->node);
}

/* Connecting */

static void enter(enum attempts_stage stage)
{
	attempts_enter(stage | (is_raw ? RAW : 0));
}

static void read_event(struct side *side)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	uint32_t type;
	ssize_t len = fi_eq_read(side->node.eq, &type, &entry, sizeof(entry),
				 0);

	if (len == -FI_EAVAIL) {
		cr_assert_gt(fi_eq_readerr(side->node.eq, &error, 0), 0);
		if (!is_rejecting || error.err != FI_ECONNREFUSED)
			justify(&side->node, error.err, "an event");
		side->ended = true;
	} else if (len < 0) {
		cr_assert_eq(len, -FI_EAGAIN);
	} else if (type == FI_CONNREQ) {
		cr_assert_null(request);
		request = entry.info;
	} else if (type == FI_CONNECTED) {
		side->connected = true;
	} else {
		side->ended = true;
	}
}

static void poll_all(void)
{
	read_event(client);
	read_event(server);
	bed_poll();
}

#define UNTIL(condition) WORLD_UNTIL(condition, poll_all())

/* Returns whether the request has come. */
static bool dial(void)
{
	close_endpoint(client);
	close_endpoint(server);
	enter(DIALLING);
	open_endpoint(client, client->node.info);
	INSIST(fi_connect(client->node.ep, &server->node.name, "ask", 3));
	UNTIL(request || client->ended);
	cr_assert(request || fault_may_disconnect(), "no request has come");
	return request;
}

static void forget_request(void)
{
	diverted_fi_freeinfo(request);
	request = NULL;
}

static bool try_to_connect(void)
{
	if (!dial())
		return false;
	open_endpoint(server, request);
	forget_request();
	INSIST(fi_accept(server->node.ep, "yes", 3));
	UNTIL((client->connected || client->ended) &&
	      (server->connected || server->ended));
	return !client->ended && !server->ended;
}

static void connect_sides(void)
{
	while (!try_to_connect()) {
		cr_assert(fault_may_disconnect(), "connecting has failed");
		attempts_recover(RECOVERY_MSEC);
		if (fault_is_lasting())
			return;
	}
}

static void be_rejected(void)
{
	if (!dial())
		return;
	INSIST(fi_reject(listener, request->handle, "no", 2));
	forget_request();
	is_rejecting = true;
	UNTIL(client->ended);
	is_rejecting = false;
}

static void shut_down(void)
{
	if (!client->connected || !server->connected)
		return;
	INSIST(fi_shutdown(client->node.ep, 0));
	UNTIL(client->ended && server->ended);
}

/* Traffic */

static struct side *peer_of(const struct side *side)
{
	return side == client ? server : client;
}

static struct bed_op *post_recv(struct side *side, size_t len)
{
	void *buf = bed_zeros(len);
	struct bed_op *op;

	ATTEMPT(&side->node, op, fi_recv(side->node.ep, buf, len, NULL, 0, op));
	op->buf = buf;
	return op;
}

/*
 * Returns whether the message has arrived. The end of the connection cancels a
 * receive, unless that is the shared context's.
 */
static bool finish_recv(struct side *side, struct bed_op *recv, size_t len,
			uint64_t id)
{
	BED_UNTIL(recv->done || fault_may_disconnect());
	if (!recv->done)
		bed_poll_for(GRACE_MSEC);
	if (!recv->done && side == server && context)
		fi_cancel(&side->node.ep->fid, recv);
	if (bed_result(recv) == FI_ECANCELED && fault_may_disconnect())
		return false;
	if (succeeds(&side->node, recv))
		bed_received(recv, len, id);
	return !recv->entry.err;
}

static void pass(struct side *from, size_t len)
{
	uint64_t id = ++last_id;
	struct bed_node *node = &from->node;
	void *buf = bed_pattern(len, id);
	bool is_inject = len == 8, is_expected = id % 2;
	bool takes_memory = !is_expected || (from == client && context);
	size_t reports = node->anonymous_errors;
	struct bed_op *send,
		*recv = is_expected ? post_recv(peer_of(from), len) : NULL;

	if (is_inject)
		ATTEMPT(node, send, fi_inject(node->ep, buf, len, 0));
	else
		ATTEMPT(node, send, fi_send(node->ep, buf, len, NULL, 0, send));
	if (!is_expected) {
		bed_poll_for(1);
		recv = post_recv(peer_of(from), len);
	}
	if (!is_inject)
		succeeds(node, send);
	if (finish_recv(peer_of(from), recv, len, id) || send->entry.err ||
	    (takes_memory && len < LARGE && fault_may_drop_eager()))
		return;
	cr_assert(is_inject,
		  "a message is lost, though its send has succeeded");
	BED_UNTIL(node->anonymous_errors > reports);
}

/* Returns whether the chunk holds the latest pattern. */
static bool write_and_read(struct fi_rma_iov chunk)
{
	void *out = bed_pattern(chunk.len, ++last_id),
	     *in = bed_zeros(chunk.len);
	struct bed_node *node = &client->node;
	struct bed_op *write, *read;

	ATTEMPT(node, write,
		fi_write(node->ep, out, chunk.len, NULL, 0, chunk.addr,
			 chunk.key, write));
	succeeds(node, write);
	ATTEMPT(node, read,
		fi_read(node->ep, in, chunk.len, NULL, 0, chunk.addr, chunk.key,
			read));
	if (succeeds(node, read) && !write->entry.err)
		bed_check(in, chunk.len, last_id);
	return !write->entry.err;
}

static void swap_word(struct fi_rma_iov chunk)
{
	uint64_t *words = bed_zeros(2 * sizeof(*words));
	struct bed_op *op;

	ATTEMPT(&client->node, op,
		fi_fetch_atomic(client->node.ep, &words[0], 1, NULL, &words[1],
				NULL, 0, chunk.addr, chunk.key, FI_UINT64,
				FI_ATOMIC_WRITE, op));
	if (succeeds(&client->node, op))
		bed_check(&words[1], sizeof(*words), last_id);
}

static void use_region(void)
{
	struct fi_rma_iov chunk = { (uintptr_t)bed_zeros(LARGE), LARGE, 0 };
	struct fid_mr *mr;

	INSIST(fi_mr_reg(server->node.domain, (void *)(uintptr_t)chunk.addr,
			 LARGE, BED_REMOTE, 0, 0, 0, &mr, NULL));
	chunk.key = fi_mr_key(mr);
	if (write_and_read(chunk) && !is_raw)
		swap_word(chunk);
	BED_MUST(fi_close(&mr->fid));
}

static void use_grant(bool peer_invalidates)
{
	const struct fi_rdmastor_ep_ops *ops;
	struct fi_rdmastor_window *window;
	struct bed_op *recv, *send;

	BED_MUST(fi_open_ops(&server->node.ep->fid, FI_RDMASTOR_EP_OPS, 0,
			     (void **)&ops, NULL));
	INSIST(ops->grant(server->node.ep, bed_zeros(KIB), KIB, BED_REMOTE,
			  &window));
	pass(server, 1);
	if (write_and_read(window->chunk) && peer_invalidates) {
		recv = post_recv(server, 0);
		ATTEMPT(&client->node, send,
			fi_sendmsg(
				client->node.ep,
				&(struct fi_msg){ .context = send,
						  .data = window->chunk.key },
				FI_RDMASTOR_INVALIDATE | FI_COMPLETION));
		succeeds(&client->node, send);
		cr_assert(finish_recv(server, recv, 0, 0) || send->entry.err);
	}
	BED_MUST(bed_pools(&server->node)->revoke(window));
}

/* The client's close discards its operations, and the server's must end. */
static void close_in_flight(void)
{
	void *buf = bed_zeros(LARGE);
	struct bed_op *unmatched;

	ATTEMPT(&server->node, unmatched,
		fi_send(server->node.ep, buf, LARGE, NULL, 0, unmatched));
	close_endpoint(client);
	if (bed_result(unmatched) != FI_ECONNRESET)
		cr_assert(!succeeds(&server->node, unmatched));
	UNTIL(server->ended);
}

static void recover(void)
{
	bool may_have_ended = fault_may_disconnect();

	attempts_recover(RECOVERY_MSEC);
	poll_all();
	UNTIL(client->ended == server->ended || !server->node.ep);
	cr_assert(!client->ended || may_have_ended, "the connection has ended");
	if (client->ended && !fault_is_lasting())
		connect_sides();
	enter(CONNECTED);
}

/* Nothing more can be done once the shared context has broken for good. */
#define STEP(call)                         \
	do {                               \
		if (!fault_is_lasting()) { \
			call;              \
			recover();         \
		}                          \
	} while (0)

static void run(void)
{
	static const size_t lens[] = {
		0, 8, 8, 40 * KIB, 40 * KIB, LARGE, LARGE
	};

	bed_set("PEER_TIMEOUT", "3s");
	bed_set("CONNECT_TIMEOUT", "2s");
	bed_set("LINGER", "100");
	bed_set("MAX_PEERS", "4");
	bed_set("RX_RESERVE", "8");
	bed_set("WINDOWS", "4");
	/* A READ may find its key revoked before it finds the QP gone. */
	world_expect_access_errors();
	last_id = 0;

	open_sides();
	be_rejected();
	attempts_recover(RECOVERY_MSEC);
	STEP(connect_sides());
	for (size_t i = 0; i < BED_COUNT(lens); i++)
		STEP(pass(i % 3 ? client : server, lens[i]));
	STEP(use_region());
	if (is_raw && world_has_type_2_windows()) {
		STEP(use_grant(false));
		STEP(use_grant(true));
	}
	shut_down();
	attempts_recover(RECOVERY_MSEC);
	STEP(connect_sides());
	if (!fault_is_lasting())
		close_in_flight();
	close_side(client);
	close_side(server);
}

void scenario_connected(void)
{
	is_raw = false;
	run();
}

void scenario_raw(void)
{
	is_raw = true;
	run();
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The cases of RMA, atomics and registration. */
#include <rdma/fi_atomic.h>

#include "bench/bench.h"

enum operation {
	WRITE,
	READ,
	ADD,
	FETCH_ADD
};

/* The target's MR, over its "in" buffer, and what the initiator knows of it. */
static struct fid_mr *target_mr;
static struct {
	uint64_t address, key;
} remote;

/* Some providers' fi_write() ignores the endpoint's level of completion. */
static bool post_delivered_write(const struct end *end, size_t slot)
{
	size_t size = bench.work.size;
	void *desc = end->out.desc;
	const struct fi_msg_rma message = {
		.msg_iov = &(struct iovec){ end->out.bytes + slot * size,
					    size },
		.desc = &desc,
		.iov_count = 1,
		.addr = end->peer,
		.rma_iov = &(struct fi_rma_iov){ remote.address + slot * size,
						 size, remote.key },
		.rma_iov_count = 1,
		.context = &end->out.contexts[slot],
	};

	return FT_POSTED(fi_writemsg(end->ep, &message,
				     FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static inline bool post(const struct end *end, enum operation operation,
			size_t slot)
{
	size_t size = bench.work.size, words = size / sizeof(uint64_t);
	char *out = end->out.bytes + slot * size;
	char *in = end->in.bytes + slot * size;
	uint64_t address = remote.address + slot * size, key = remote.key;
	void *context = &end->out.contexts[slot];

	switch (operation) {
	case WRITE:
		if (sweep.verify)
			return post_delivered_write(end, slot);
		return FT_POSTED(fi_write(end->ep, out, size, end->out.desc,
					  end->peer, address, key, context));
	case READ:
		return FT_POSTED(fi_read(end->ep, in, size, end->in.desc,
					 end->peer, address, key, context));
	case ADD:
		return FT_POSTED(fi_atomic(end->ep, out, words, end->out.desc,
					   end->peer, address, key, FI_UINT64,
					   FI_SUM, context));
	default:
		return FT_POSTED(fi_fetch_atomic(
			end->ep, out, words, end->out.desc, in, end->in.desc,
			end->peer, address, key, FI_UINT64, FI_SUM, context));
	}
}

/* Takes the initiator's operands off, which should leave the old words. */
static void undo_sums(const struct end *initiator, const struct end *target)
{
	uint64_t *sums = (uint64_t *)target->in.bytes;
	const uint64_t *operands = (uint64_t *)target->out.bytes;
	size_t words = bench.work.window * bench.work.size / sizeof(*sums);

	fill_window(&target->out, initiator);
	for (size_t i = 0; i < words; i++)
		sums[i] -= operands[i];
}

static void prepare_payloads(const struct end *initiator,
			     const struct end *target)
{
	bench.round++;
	if (initiator->local)
		fill_window(&initiator->out, initiator);
	if (target->local)
		fill_window(&target->in, target);
	barrier();
}

static void verify_payloads(const struct end *initiator,
			    const struct end *target, enum operation operation)
{
	barrier();
	if (initiator->local && (operation == READ || operation == FETCH_ADD))
		verify_window(&initiator->in, target);
	if (!target->local)
		return;
	if (operation == ADD || operation == FETCH_ADD)
		undo_sums(initiator, target);
	verify_window(&target->in, operation == WRITE ? initiator : target);
}

/* Unless it verifies, a target runs ahead and makes progress in barrier(). */
static inline void access_window(const struct end *initiator,
				 const struct end *target,
				 enum operation operation)
{
	if (sweep.verify)
		prepare_payloads(initiator, target);
	if (initiator->local) {
		initiator->node->pending += bench.work.window;
		for (size_t slot = 0; slot < bench.work.window; slot++)
			while (!post(initiator, operation, slot))
				progress();
		drain();
	}
	if (sweep.verify)
		verify_payloads(initiator, target, operation);
}

void window_write(void)
{
	access_window(&bench.conn->client, &bench.conn->server, WRITE);
}

void window_read(void)
{
	access_window(&bench.conn->client, &bench.conn->server, READ);
}

void window_add(void)
{
	access_window(&bench.conn->client, &bench.conn->server, ADD);
}

void window_fetch_add(void)
{
	access_window(&bench.conn->client, &bench.conn->server, FETCH_ADD);
}

static void register_target(const struct end *target)
{
	if (target->local)
		target_mr = ft_mr_reg(&target->node->endpoint, target->in.bytes,
				      bench.work.size * bench.work.window,
				      FI_REMOTE_READ | FI_REMOTE_WRITE);
}

static void share_key(const struct end *target)
{
	if (target->local) {
		remote.address = ft_remote_address(&target->node->endpoint,
						   target->in.bytes);
		remote.key = fi_mr_key(target_mr);
	}
	ft_oob_share(target->node->role, &remote, sizeof(remote));
}

static struct result measure_access(const struct end *server)
{
	struct result result;

	if (server->local)
		fill_window(&server->in, server);
	register_target(server);
	share_key(server);
	result = measure(&bench.work, bench.test->window, 1);
	barrier();
	if (server->local)
		FT_CLOSE(target_mr);
	return result;
}

struct result run_rma(void)
{
	struct result result;

	begin_run(1);
	result = measure_access(&bench.conn->server);
	end_run();
	return result;
}

static bool can_add(const struct end *end, size_t words)
{
	size_t limit = 0;

	if (!end->local)
		return true;
	if (bench.test->window == window_fetch_add ?
		    fi_fetch_atomicvalid(end->ep, FI_UINT64, FI_SUM, &limit) :
		    fi_atomicvalid(end->ep, FI_UINT64, FI_SUM, &limit))
		return false;
	return words <= limit;
}

struct result run_atomic(void)
{
	struct result result = unsupported("no 64-bit sum of this size");
	size_t words = bench.work.size / sizeof(uint64_t);

	if (!words || bench.work.size % sizeof(uint64_t))
		return result;
	begin_run(1);
	if (ft_oob_agree(can_add(&bench.conn->client, words)))
		result = measure_access(&bench.conn->server);
	end_run();
	return result;
}

/* The client registers. To verify, the server writes through each new key. */
void window_register(void)
{
	const struct end *client = &bench.conn->client;

	register_target(client);
	if (sweep.verify) {
		share_key(client);
		access_window(&bench.conn->server, client, WRITE);
	}
	if (client->local)
		FT_CLOSE(target_mr);
}

struct result run_register(void)
{
	return bench.work.size ? run_pair() : unsupported("no empty regions");
}

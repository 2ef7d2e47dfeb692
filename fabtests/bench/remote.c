/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The cases that reach into the other side's memory, and registration. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "bench/measure.h"
#include "common/program.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

enum operation {
	WRITE,
	READ,
	ADD,
	FETCH_ADD
};

/* Some providers' fi_write() ignores the endpoint's level of completion. */
static bool post_delivered_write(const struct run *run, const struct end *end,
				 size_t slot)
{
	size_t size = run->shape.size;
	struct iovec local = { end->out.bytes + slot * size, size };
	struct fi_rma_iov remote = { run->target.address + slot * size, size,
				     run->target.key };
	void *descriptor = end->out.descriptor;
	struct fi_msg_rma message = {
		.msg_iov = &local,
		.desc = &descriptor,
		.iov_count = 1,
		.addr = end->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = &end->out.contexts[slot],
	};

	return ft_posted("fi_writemsg",
			 fi_writemsg(end->ep, &message,
				     FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static inline bool post(const struct run *run, const struct end *end,
			enum operation operation, size_t slot)
{
	size_t size = run->shape.size, words = size / sizeof(uint64_t);
	char *out = end->out.bytes + slot * size;
	char *in = end->in.bytes + slot * size;
	uint64_t address = run->target.address + slot * size;
	uint64_t key = run->target.key;
	void *context = &end->out.contexts[slot];

	switch (operation) {
	case WRITE:
		if (run->shape.verify)
			return post_delivered_write(run, end, slot);
		return ft_posted("fi_write",
				 fi_write(end->ep, out, size,
					  end->out.descriptor, end->peer,
					  address, key, context));
	case READ:
		return ft_posted("fi_read",
				 fi_read(end->ep, in, size, end->in.descriptor,
					 end->peer, address, key, context));
	case ADD:
		return ft_posted("fi_atomic",
				 fi_atomic(end->ep, out, words,
					   end->out.descriptor, end->peer,
					   address, key, FI_UINT64, FI_SUM,
					   context));
	default:
		return ft_posted("fi_fetch_atomic",
				 fi_fetch_atomic(end->ep, out, words,
						 end->out.descriptor, in,
						 end->in.descriptor, end->peer,
						 address, key, FI_UINT64,
						 FI_SUM, context));
	}
}

/* Takes the initiator's operands off, which should leave the old words. */
static void undo_sums(const struct run *run, const struct end *target,
		      const struct end *initiator)
{
	uint64_t *sums = (uint64_t *)target->in.bytes;
	const uint64_t *operands = (uint64_t *)target->out.bytes;
	size_t words = run->shape.window * run->shape.size / sizeof(*sums);

	run_fill(run, &target->out, initiator);
	for (size_t i = 0; i < words; i++)
		sums[i] -= operands[i];
}

static void prepare_payloads(struct run *run, const struct end *initiator,
			     const struct end *target)
{
	run->round++;
	if (initiator->here)
		run_fill(run, &initiator->out, initiator);
	if (target->here)
		run_fill(run, &target->in, target);
	rig_meet(run->rig);
}

static void verify_payloads(struct run *run, const struct end *initiator,
			    const struct end *target, enum operation operation)
{
	rig_meet(run->rig);
	if (initiator->here && (operation == READ || operation == FETCH_ADD))
		run_verify(run, &initiator->in, target);
	if (!target->here)
		return;
	if (operation == ADD || operation == FETCH_ADD)
		undo_sums(run, target, initiator);
	run_verify(run, &target->in, operation == WRITE ? initiator : target);
}

/* Unless it verifies, a target runs ahead and makes progress in rig_meet(). */
static inline void access_window(struct run *run, const struct end *initiator,
				 const struct end *target,
				 enum operation operation)
{
	if (run->shape.verify)
		prepare_payloads(run, initiator, target);
	if (initiator->here) {
		initiator->side->pending += run->shape.window;
		for (size_t slot = 0; slot < run->shape.window; slot++)
			while (!post(run, initiator, operation, slot))
				rig_wait(run->rig);
		rig_drain(run->rig);
	}
	if (run->shape.verify)
		verify_payloads(run, initiator, target, operation);
}

static void window_write(struct run *run)
{
	access_window(run, &run->link->client, &run->link->server, WRITE);
}

static void window_read(struct run *run)
{
	access_window(run, &run->link->client, &run->link->server, READ);
}

static void window_add(struct run *run)
{
	access_window(run, &run->link->client, &run->link->server, ADD);
}

static void window_fetch_add(struct run *run)
{
	access_window(run, &run->link->client, &run->link->server, FETCH_ADD);
}

static void expose(struct run *run, const struct end *end)
{
	if (end->here)
		run->region = run_register(run, end, &end->in, REMOTE_ACCESS);
}

static void share_key(struct run *run, const struct end *end)
{
	if (end->here) {
		if (run->rig->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
			run->target.address = (uintptr_t)end->in.bytes;
		run->target.key = fi_mr_key(run->region);
	}
	control_share(run->rig->control, end->side->role, &run->target,
		      sizeof(run->target));
}

static void withdraw(struct run *run, const struct end *end)
{
	if (end->here)
		ft_check("closing a region", fi_close(&run->region->fid));
}

static struct result measure_access(struct run *run, window_function *window)
{
	const struct end *server = &run->link->server;
	struct result result;

	if (server->here)
		run_fill(run, &server->in, server);
	expose(run, server);
	share_key(run, server);
	result = measure(run, window, 1);
	rig_meet(run->rig);
	withdraw(run, server);
	return result;
}

static struct result measure_rma(struct rig *rig, const struct shape *shape,
				 window_function *window)
{
	struct result result;
	struct run run;

	run_open_pair(&run, rig, shape);
	result = measure_access(&run, window);
	run_close(&run);
	return result;
}

struct result case_write(struct rig *rig, const struct shape *shape)
{
	return measure_rma(rig, shape, window_write);
}

struct result case_read(struct rig *rig, const struct shape *shape)
{
	return measure_rma(rig, shape, window_read);
}

static bool can_add(const struct end *end, bool fetch, size_t words)
{
	size_t limit = 0;

	if (!end->here)
		return true;
	if (fetch ? fi_fetch_atomicvalid(end->ep, FI_UINT64, FI_SUM, &limit) :
		    fi_atomicvalid(end->ep, FI_UINT64, FI_SUM, &limit))
		return false;
	return words <= limit;
}

static struct result measure_atomics(struct rig *rig, const struct shape *shape,
				     bool fetch)
{
	struct result result = { .unsupported = "no 64-bit sum of this size" };
	size_t words = shape->size / sizeof(uint64_t);
	struct run run;

	if (!words || shape->size % sizeof(uint64_t))
		return result;
	run_open_pair(&run, rig, shape);
	if (control_agree(rig->control,
			  can_add(&run.link->client, fetch, words)))
		result = measure_access(&run,
					fetch ? window_fetch_add : window_add);
	run_close(&run);
	return result;
}

struct result case_atomic(struct rig *rig, const struct shape *shape)
{
	return measure_atomics(rig, shape, false);
}

struct result case_fetch(struct rig *rig, const struct shape *shape)
{
	return measure_atomics(rig, shape, true);
}

/* The client registers. To verify, the server writes through each new key. */
static void window_register(struct run *run)
{
	const struct end *client = &run->link->client;

	expose(run, client);
	if (run->shape.verify) {
		share_key(run, client);
		access_window(run, &run->link->server, client, WRITE);
	}
	withdraw(run, client);
}

struct result case_register(struct rig *rig, const struct shape *shape)
{
	struct result result;
	struct run run;

	if (!shape->size)
		return (struct result){ .unsupported = "no empty regions" };
	run_open_pair(&run, rig, shape);
	result = measure(&run, window_register, 1);
	run_close(&run);
	return result;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Giving an endpoint its worker. Connected endpoints share that of their shared
 * receive context, or of their shared transmit context, or else of their CQ,
 * and so share one SRQ and its buffers.
 *
 * A write to an MR may arrive through any worker, so a counter that is bound to
 * an MR is bound to all of its domain's workers.
 */
#include <malloc.h>

#include "fi/ep.h"

/* Fewer workers than this leave too little to be worth a walk of the heap. */
#define FEWEST_TO_TRIM 8

/* In the process: those that are open, and their peak since the last trim. */
static atomic_size_t open_workers, peak_workers;

static void count_opened(void)
{
	size_t count = ++open_workers;

	if (count > peak_workers)
		peak_workers = count;
}

/*
 * free() keeps all that lies below the heap's top, which includes what
 * libibverbs had for each worker. So that is given back whenever half of many
 * have closed.
 */
static void count_closed(void)
{
	size_t count = --open_workers;

	if (count + rs_max(count, FEWEST_TO_TRIM) > peak_workers)
		return;
	peak_workers = count;
	malloc_trim(0);
}

static int bind_cntr(struct rs_fi_cntr *cntr, struct rs_worker *worker)
{
	rs_guard_inner(&worker->lock);
	return rs_cq_binding_get(&cntr->core.wait, worker) ? 0 : -FI_ENOMEM;
}

/* The counter or the worker is closing, so no endpoint uses the binding. */
static void unbind_cntr(struct rs_fi_cntr *cntr, struct rs_worker *worker)
{
	rs_guard_inner(&worker->lock);
	rs_cq_binding_remove(&cntr->core.wait, worker);
}

int rs_fi_workers_bind(struct rs_fi_cntr *cntr)
{
	struct rs_fi_domain *domain = cntr->domain;
	struct rs_worker *worker;
	int err = 0;

	rs_guard_domain(domain);
	rs_list_append_once(&domain->mr_cntrs, &cntr->on_domain);
	rs_list_for_each(worker, &domain->core.workers, struct rs_worker, link)
		if (bind_cntr(cntr, worker))
			err = -FI_ENOMEM;
	return err;
}

void rs_fi_workers_unbind(struct rs_fi_cntr *cntr)
{
	struct rs_fi_domain *domain = cntr->domain;
	struct rs_worker *worker;

	rs_guard_domain(domain);
	if (rs_list_linked(&cntr->on_domain))
		rs_list_for_each(worker, &domain->core.workers,
				 struct rs_worker, link)
			unbind_cntr(cntr, worker);
	rs_list_remove(&cntr->on_domain);
}

/* With a device the name is rdma_cm's, which shared memory then follows. */
int rs_fi_worker_bind(struct rs_worker *worker, const union rs_addr *name)
{
	if (rs_addr_port(name) && !rs_addr_compare(name, &worker->name))
		return 0;
	if (!rs_rail_has_device(&worker->domain->rail))
		return rs_shm_bind(worker, name);
	return rs_rc_bind(worker, name) ?: rs_shm_bind(worker, &worker->name);
}

int rs_fi_worker_set_name(struct rs_fi_ep *ep, const void *from, size_t len)
{
	union rs_addr name;
	int err = rs_fi_make_name(ep->domain, from, len, &name);

	if (err)
		return err;
	err = rs_fi_worker_bind(&ep->proto->worker, &name);
	if (err)
		rs_explain_binding(&name, err);
	else
		ep->proto->worker.is_host_only = rs_fi_is_loopback(from, len);
	return err;
}

/* This is where a worker gets its transports, the nearest first. */
static int open_ifaces(struct rs_worker *worker, const union rs_addr *name)
{
	struct rs_rail *rail = &worker->domain->rail;
	bool has_device = rs_rail_has_device(rail);
	int err = 0;

	if (worker->type == RS_EP_RAW && !has_device) {
		rs_alert("raw endpoints need an RDMA device\n");
		return -FI_ENODEV;
	}
	worker->name = *name;
	if (worker->type != RS_EP_RAW && (worker->options->shm || !has_device))
		err = rs_shm_open(worker);
	if (!err && has_device)
		err = rs_rc_open(worker, rail);
	return err;
}

static int create(struct rs_fi_ep *ep)
{
	struct rs_proto *proto = rs_calloc_aligned(sizeof(*proto));
	struct rs_fi_cntr *cntr;
	int err = proto ? rs_proto_open(proto, &ep->domain->core, ep->type) :
			  -FI_ENOMEM;

	if (!err && (err = open_ifaces(&proto->worker, &ep->domain->addr)))
		rs_proto_close(proto);
	if (err) {
		free(proto);
		return err;
	}
	/* If a binding fails, the progress thread polls instead. */
	rs_list_for_each(cntr, &ep->domain->mr_cntrs, struct rs_fi_cntr,
			 on_domain)
		bind_cntr(cntr, &proto->worker);
	ep->proto = proto;
	return 0;
}

/*
 * A full worker takes no more endpoints, unless the user has set
 * FI_RDMASTOR_MAX_PEERS. Nor does a broken one.
 */
static bool has_room(struct rs_proto *proto)
{
	const struct rs_options *options = proto->worker.options;
	size_t most = options->max_peers;

	if (proto->worker.type == RS_EP_RAW)
		most /= rs_options_raw_share(options);
	if (!options->has_max_peers && proto->users >= most)
		return false;
	rs_guard_inner(&proto->worker.lock);
	return !proto->worker.fault;
}

static struct rs_proto *find(const struct rs_fi_ep *ep, const void *shared_by)
{
	struct rs_proto *proto;

	if (ep->srx)
		return ep->srx->proto;
	if (ep->lender)
		return ep->lender->proto;
	if (!shared_by)
		return NULL;
	rs_list_for_each(proto, &ep->domain->core.workers, struct rs_proto,
			 worker.link)
		if (proto->shared_by == shared_by &&
		    proto->worker.type == ep->type && has_room(proto))
			return proto;
	return NULL;
}

int rs_fi_worker_get(struct rs_fi_ep *ep, const void *shared_by)
{
	ep->proto = find(ep, shared_by);
	if (!ep->proto) {
		int err = create(ep);

		if (err)
			return err;
		ep->proto->shared_by = shared_by;
		count_opened();
	}
	ep->proto->users++;
	return 0;
}

/* Returns whether it has closed the worker. */
static bool put(struct rs_fi_ep *ep)
{
	struct rs_worker *worker = &ep->proto->worker;
	struct rs_fi_cntr *cntr;

	rs_guard_domain(ep->domain);
	rs_assert(ep->proto->users);
	if (--ep->proto->users)
		return false;
	rs_list_for_each(cntr, &ep->domain->mr_cntrs, struct rs_fi_cntr,
			 on_domain)
		unbind_cntr(cntr, worker);
	if (worker->options->stats)
		rs_stats_print(&worker->stats,
			       rs_addr_format(&worker->name).text);
	rs_proto_close(ep->proto);
	free(ep->proto);
	return true;
}

void rs_fi_worker_put(struct rs_fi_ep *ep)
{
	if (put(ep))
		count_closed();
}

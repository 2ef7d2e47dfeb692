/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/link.h"

#include <netdb.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

/* Another thread may take a signal, so no sleep is longer than this. */
#define NAP_MSEC 100
/* Sleeping costs several system calls, and a reply is often nearer. */
#define POLLS_BEFORE_SLEEP 16
/* The requests that follow from one batch of replies share a doorbell. */
#define REPLY_BATCH 16

struct link {
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	uint64_t replies;
	/* Read from the queue, and of those passed on. */
	size_t arrived, taken;
	struct fi_cq_msg_entry batch[REPLY_BATCH];
	size_t reply_size;
	char receives[];
};

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

static int find_device(struct fabric *fabric, const char *port)
{
	struct fi_info *hints = fi_allocinfo();
	int err;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("rdmastor");
	err = fi_getinfo(FI_VERSION(1, 17), fabric->host, port, 0, hints,
			 &fabric->info);
	fi_freeinfo(hints);
	return err;
}

/* Takes the first of the host's addresses that an RDMA port reaches. */
static int find_server(struct fabric *fabric, const char *host,
		       const char *port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *all;
	int err = getaddrinfo(host, NULL, &hints, &all);

	if (err)
		return fail("cannot find the host %s: %s", host,
			    gai_strerror(err));
	for (struct addrinfo *at = all; at && !fabric->info; at = at->ai_next)
		if (!getnameinfo(at->ai_addr, at->ai_addrlen, fabric->host,
				 sizeof(fabric->host), NULL, 0, NI_NUMERICHOST))
			find_device(fabric, port);
	freeaddrinfo(all);
	if (!fabric->info)
		return fail(
			"no RDMA port reaches %s, or libfabric cannot find rdmastor: try \"fi_info -p rdmastor\", and check FI_PROVIDER_PATH",
			host);
	snprintf(fabric->name, sizeof(fabric->name), "%s port %s", fabric->host,
		 port);
	return 0;
}

int fabric_open(struct fabric *fabric, const char *host, const char *port)
{
	void *pools = NULL;
	int err;

	*fabric = (struct fabric){ 0 };
	if (find_server(fabric, host, port))
		return -1;
	err = fi_fabric(fabric->info->fabric_attr, &fabric->fid, NULL);
	if (!err)
		err = fi_domain(fabric->fid, fabric->info, &fabric->domain,
				NULL);
	if (!err)
		err = fi_open_ops(&fabric->domain->fid, FI_RDMASTOR_POOL_OPS, 0,
				  &pools, NULL);
	fabric->pools = pools;
	return err ? fail("cannot open %s: %s", fabric->info->domain_attr->name,
			  fi_strerror(-err)) :
		     0;
}

void fabric_close(struct fabric *fabric)
{
	CLOSE(fabric->domain);
	if (fabric->fid)
		fi_close(&fabric->fid->fid);
	fi_freeinfo(fabric->info);
}

static int open_endpoint(struct link *link, struct fabric *fabric)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG,
				      .wait_obj = FI_WAIT_UNSPEC };
	int err = fi_eq_open(fabric->fid, &eq_attr, &link->eq, NULL);

	if (!err)
		err = fi_cq_open(fabric->domain, &cq_attr, &link->cq, NULL);
	if (!err)
		err = fi_endpoint(fabric->domain, fabric->info, &link->ep,
				  NULL);
	if (!err)
		err = fi_ep_bind(link->ep, &link->eq->fid, 0);
	if (!err)
		err = fi_ep_bind(link->ep, &link->cq->fid,
				 FI_TRANSMIT | FI_SELECTIVE_COMPLETION);
	if (!err)
		err = fi_ep_bind(link->ep, &link->cq->fid, FI_RECV);
	return err ? err : fi_enable(link->ep);
}

static int post_receive(struct link *link, void *buffer)
{
	return (int)fi_recv(link->ep, buffer, link->reply_size,
			    fi_mr_desc(link->mr), 0, buffer);
}

/* Registering them is optional, and saves a look into the cache each time. */
static int post_receives(struct link *link, struct fabric *fabric, size_t count)
{
	int err = fi_mr_reg(fabric->domain, link->receives,
			    count * link->reply_size, FI_RECV, 0, 0, 0,
			    &link->mr, NULL);

	for (size_t i = 0; !err && i < count; i++)
		err = post_receive(link, link->receives + i * link->reply_size);
	return err;
}

static int may_wait(double deadline)
{
	if (check_signals())
		return -FI_EINTR;
	return now() < deadline ? 0 : -FI_ETIMEDOUT;
}

static int read_refusal(struct link *link, struct greeting *answer)
{
	struct fi_eq_err_entry error = { 0 };

	if (fi_eq_readerr(link->eq, &error, 0) < 0)
		return -FI_EIO;
	if (error.err_data)
		memcpy(answer, error.err_data,
		       MIN(error.err_data_size, sizeof(*answer)));
	return -error.err;
}

static int await_answer(struct link *link, double deadline,
			struct greeting *answer)
{
	/* An answer's private data is padded to 196 bytes. */
	char entry[sizeof(struct fi_eq_cm_entry) + 256] = { 0 };
	ssize_t result;
	uint32_t event;

	do {
		int err = may_wait(deadline);

		if (err)
			return err;
		result = fi_eq_sread(link->eq, &event, entry, sizeof(entry),
				     NAP_MSEC, 0);
	} while (result == -FI_EAGAIN || result == -FI_EINTR);
	if (result == -FI_EAVAIL)
		return read_refusal(link, answer);
	if (result < 0)
		return (int)result;
	memcpy(answer, entry + offsetof(struct fi_eq_cm_entry, data),
	       sizeof(*answer));
	return event == FI_CONNECTED ? 0 : -FI_ECONNRESET;
}

int link_open(struct fabric *fabric, const struct link_params *params,
	      struct link **opened, struct greeting *answer)
{
	/* The spare one is what a broken connection cancels, waking us up. */
	size_t count = params->max_requests + 1;
	struct link *link = calloc(1,
				   sizeof(*link) + count * params->reply_size);
	int err;

	*answer = (struct greeting){ 0 };
	if (!link)
		return -FI_ENOMEM;
	link->reply_size = params->reply_size;
	err = open_endpoint(link, fabric);
	if (!err)
		err = post_receives(link, fabric, count);
	if (!err)
		err = fi_connect(link->ep, fabric->info->dest_addr,
				 &params->greeting, sizeof(params->greeting));
	if (!err)
		err = await_answer(link, params->deadline, answer);
	if (!err)
		err = link_allow(link, 1);
	if (err)
		link_close(link);
	else
		*opened = link;
	return err;
}

void link_close(struct link *link)
{
	if (!link)
		return;
	CLOSE(link->ep);
	CLOSE(link->mr);
	CLOSE(link->cq);
	CLOSE(link->eq);
	free(link);
}

/* The reply is the only completion that matters. */
int link_send(struct link *link, const void *request, size_t len)
{
	const struct iovec bytes = { (void *)request, len };
	const struct fi_msg message = { .msg_iov = &bytes, .iov_count = 1 };
	uint64_t more = link->taken < link->arrived ? FI_MORE : 0;

	return (int)fi_sendmsg(link->ep, &message, FI_INJECT | more);
}

int link_allow(struct link *link, uint32_t count)
{
	uint64_t sends = link->replies + count;

	return fi_setopt(&link->ep->fid, FI_OPT_ENDPOINT,
			 FI_RDMASTOR_OPT_PEER_CREDITS, &sends, sizeof(sends));
}

static int read_error(struct link *link)
{
	struct fi_cq_err_entry error = { 0 };

	if (fi_cq_readerr(link->cq, &error, 0) < 0)
		return -FI_EIO;
	return error.err == FI_ECANCELED ? -FI_ECONNRESET : -error.err;
}

static int await_replies(struct link *link, double deadline)
{
	ssize_t result = fi_cq_read(link->cq, link->batch, REPLY_BATCH);

	for (int i = 0; result == -FI_EAGAIN && i < POLLS_BEFORE_SLEEP; i++) {
		sched_yield();
		result = fi_cq_read(link->cq, link->batch, REPLY_BATCH);
	}
	while (result == -FI_EAGAIN || result == -FI_EINTR) {
		int err = may_wait(deadline);

		if (err == -FI_EINTR)
			return err;
		/* A process that was stopped finds its reply after the
		 * deadline. */
		result = fi_cq_sread(link->cq, link->batch, REPLY_BATCH, NULL,
				     err ? 0 : NAP_MSEC);
		if (err && (result == -FI_EAGAIN || result == -FI_EINTR))
			return err;
	}
	if (result == -FI_EAVAIL)
		return read_error(link);
	if (result < 0)
		return (int)result;
	link->arrived = (size_t)result;
	link->taken = 0;
	return 0;
}

ssize_t link_receive(struct link *link, void *reply, double deadline)
{
	struct fi_cq_msg_entry entry;
	int err = check_signals() ? -FI_EINTR : 0;

	if (!err && link->taken == link->arrived)
		err = await_replies(link, deadline);
	if (err)
		return err;
	entry = link->batch[link->taken++];
	/* A write with CQ data takes a receive, and has a length of its own. */
	if (!(entry.flags & FI_RECV) || entry.len > link->reply_size)
		return -EPROTO;
	memcpy(reply, entry.op_context, entry.len);
	link->replies++;
	err = post_receive(link, entry.op_context);
	return err ? err : (ssize_t)entry.len;
}

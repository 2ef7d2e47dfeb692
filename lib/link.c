/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/link.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include <rdma/fi_cm.h>

#define REPLY_BATCH 16
/* A 32nd is posted at once: a bind and a send for each of a burst's requests.
 */
#define SEND_QUEUE_SIZE ((size_t)32 * 2 * MAX_DEPTH)

struct link {
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	/* NULL unless the server is to invalidate keys. */
	const struct fi_rdmastor_ep_ops *ops;
	/* The EQ while it connects, and then the CQ. Its descriptor is in
	 * epoll. */
	struct fid *watched;
	int watched_fd, epoll_fd;
	uint64_t replies;
	/* Read from the queue, and of those passed on. */
	size_t arrived, taken;
	struct fi_cq_msg_entry batch[REPLY_BATCH];
	size_t reply_size;
	char receives[];
};

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

static int resolve(const char *host, int family, struct addrinfo **all,
		   struct error *error)
{
	const struct addrinfo hints = { .ai_family = family,
					.ai_socktype = SOCK_STREAM };
	int err = getaddrinfo(host, NULL, &hints, all);

	return err ? error_set(error, ENXIO, "cannot find the host %s: %s",
			       host, gai_strerror(err)) :
		     0;
}

static void find_device(struct fabric *fabric, const char *port,
			const struct addrinfo *source, bool is_quiet)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	hints->tx_attr->size = SEND_QUEUE_SIZE;
	hints->tx_attr->inject_size = LINK_MAX_REQUEST;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("rdmastor");
	if (source) {
		hints->addr_format = FI_SOCKADDR;
		hints->src_addr = source->ai_addr;
		hints->src_addrlen = source->ai_addrlen;
	}
	if (fi_getinfo(FI_VERSION(1, 17), fabric->host, port,
		       is_quiet ? FI_RDMASTOR_QUIET : 0, hints, &fabric->info))
		fabric->info = NULL;
	hints->src_addr = NULL;
	fi_freeinfo(hints);
}

/* Takes the first of the host's addresses that an RDMA port reaches. */
static int find_server(struct fabric *fabric, const struct address *address,
		       const struct addrinfo *source, bool is_quiet,
		       struct error *error)
{
	struct addrinfo *all;

	if (resolve(address->host, source ? source->ai_family : AF_UNSPEC, &all,
		    error))
		return -error->number;
	for (struct addrinfo *at = all; at && !fabric->info; at = at->ai_next)
		if (!getnameinfo(at->ai_addr, at->ai_addrlen, fabric->host,
				 sizeof(fabric->host), NULL, 0, NI_NUMERICHOST))
			find_device(fabric, address->port, source, is_quiet);
	freeaddrinfo(all);
	snprintf(fabric->name, sizeof(fabric->name), "%s port %s", fabric->host,
		 address->port);
	if (fabric->info)
		return 0;
	return error_set(
		error, ENETUNREACH,
		"no RDMA port%s%s reaches %s, or rdmastor is missing or has a bad setting: try \"fi_info -p rdmastor\", and check FI_PROVIDER_PATH",
		source ? " at " : "", address->source, address->host);
}

/* libfabric's own numbers start where errno's end. */
static int open_domain(struct fabric *fabric, struct error *error)
{
	int err = fi_fabric(fabric->info->fabric_attr, &fabric->fid, NULL);
	void *pools = NULL;

	if (!err)
		err = fi_domain(fabric->fid, fabric->info, &fabric->domain,
				NULL);
	if (!err)
		err = fi_open_ops(&fabric->domain->fid, FI_RDMASTOR_POOL_OPS, 0,
				  &pools, NULL);
	fabric->pools = pools;
	if (!err)
		return 0;
	return error_set(error, -err < FI_ERRNO_OFFSET ? -err : EIO,
			 "cannot open %s: %s", fabric->info->domain_attr->name,
			 fi_strerror(-err));
}

int fabric_open(struct fabric *fabric, const struct address *address,
		bool is_quiet, struct error *error)
{
	struct addrinfo *source = NULL;
	int err = 0;

	*fabric = (struct fabric){ 0 };
	if (*address->source)
		err = resolve(address->source, AF_UNSPEC, &source, error);
	if (!err)
		err = find_server(fabric, address, source, is_quiet, error);
	if (!err)
		err = open_domain(fabric, error);
	if (source)
		freeaddrinfo(source);
	if (err)
		fabric_close(fabric);
	return err;
}

void fabric_close(struct fabric *fabric)
{
	CLOSE(fabric->domain);
	if (fabric->fid)
		fi_close(&fabric->fid->fid);
	fi_freeinfo(fabric->info);
	fabric->domain = NULL;
	fabric->fid = NULL;
	fabric->info = NULL;
	fabric->pools = NULL;
}

static int open_endpoint(struct link *link, struct fabric *fabric)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG,
				      .wait_obj = FI_WAIT_FD };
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

static void stop_watching(struct link *link)
{
	if (link->watched)
		epoll_ctl(link->epoll_fd, EPOLL_CTL_DEL, link->watched_fd,
			  NULL);
	link->watched = NULL;
}

static int watch(struct link *link, struct fid *queue)
{
	struct epoll_event event = { .events = EPOLLIN };
	int err;

	stop_watching(link);
	err = fi_control(queue, FI_GETWAIT, &link->watched_fd);
	if (err)
		return err;
	if (epoll_ctl(link->epoll_fd, EPOLL_CTL_ADD, link->watched_fd, &event))
		return -errno;
	link->watched = queue;
	return 0;
}

static struct greeting invite(struct link *link, const struct fabric *fabric,
			      const struct link_params *params)
{
	struct greeting greeting = params->greeting;
	const struct fi_rdmastor_ep_ops *ops;

	if (!params->wants_invalidation ||
	    fi_open_ops(&link->ep->fid, FI_RDMASTOR_EP_OPS, 0, (void **)&ops,
			NULL) ||
	    ops->size < sizeof(*ops) ||
	    ops->check_map(link->ep, fabric->info->dest_addr))
		return greeting;
	link->ops = ops;
	for (size_t i = 0; i < LINK_GREETING_SIZE; i++)
		greeting.bytes[i] |= params->invitation.bytes[i];
	return greeting;
}

int link_open(struct fabric *fabric, const struct link_params *params,
	      int epoll_fd, struct link **opened)
{
	/* The spare one is what a broken connection cancels, waking us up. */
	size_t count = params->max_requests + 1;
	struct link *link = calloc(1,
				   sizeof(*link) + count * params->reply_size);
	int err;

	if (!link)
		return -FI_ENOMEM;
	link->fabric = fabric->fid;
	link->epoll_fd = epoll_fd;
	link->reply_size = params->reply_size;
	err = open_endpoint(link, fabric);
	if (!err)
		err = post_receives(link, fabric, count);
	if (!err)
		err = watch(link, &link->eq->fid);
	if (!err) {
		const struct greeting greeting = invite(link, fabric, params);

		err = fi_connect(link->ep, fabric->info->dest_addr, &greeting,
				 sizeof(greeting));
	}
	if (err)
		link_close(link);
	else
		*opened = link;
	return err;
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

int link_connected(struct link *link, struct greeting *answer)
{
	/* An answer's private data is padded to 196 bytes. */
	char entry[sizeof(struct fi_eq_cm_entry) + 256] = { 0 };
	uint32_t event;
	int err = (int)fi_eq_read(link->eq, &event, entry, sizeof(entry), 0);

	if (err < 0)
		return err == -FI_EAVAIL ? read_refusal(link, answer) : err;
	memcpy(answer, entry + offsetof(struct fi_eq_cm_entry, data),
	       sizeof(*answer));
	err = event == FI_CONNECTED ? link_allow(link, 1) : -FI_ECONNRESET;
	return err ? err : watch(link, &link->cq->fid);
}

void link_close(struct link *link)
{
	if (!link)
		return;
	stop_watching(link);
	/* A plain close would wait for the server. */
	if (link->ep)
		fi_shutdown(link->ep, FI_RDMASTOR_ABORT);
	CLOSE(link->ep);
	CLOSE(link->mr);
	CLOSE(link->cq);
	CLOSE(link->eq);
	free(link);
}

int link_map(struct link *link, const struct fi_rdmastor_map_attr *attr,
	     struct fi_rdmastor_mapping **mapping)
{
	return link->ops ? link->ops->map(link->ep, attr, mapping) :
			   -FI_EOPNOTSUPP;
}

/* The reply is the only completion that matters. */
int link_send(struct link *link, const void *request, size_t len, bool has_more)
{
	const struct iovec bytes = { (void *)request, len };
	const struct fi_msg message = { .msg_iov = &bytes, .iov_count = 1 };

	return (int)fi_sendmsg(link->ep, &message,
			       FI_INJECT | (has_more ? FI_MORE : 0));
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

static int read_batch(struct link *link)
{
	/* A short batch has just emptied the queue, so one look is saved. */
	const bool is_empty = link->arrived && link->arrived < REPLY_BATCH;
	ssize_t count = is_empty ?
				-FI_EAGAIN :
				fi_cq_read(link->cq, link->batch, REPLY_BATCH);

	link->arrived = (size_t)MAX(count, 0);
	link->taken = 0;
	return count == -FI_EAVAIL ? read_error(link) : (int)MIN(count, 0);
}

ssize_t link_receive(struct link *link, void *reply)
{
	int err = link->taken == link->arrived ? read_batch(link) : 0;
	struct fi_cq_msg_entry entry;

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

bool link_arm(struct link *link)
{
	return !fi_trywait(link->fabric, &link->watched, 1);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "endpoint.h"

#include <string.h>

#include <rdma/fi_cm.h>

#include "base/log.h"
#include "base/os.h"

struct fi_info *endpoint_offers(void)
{
	struct fi_info *hints = fi_allocinfo(), *offers = NULL;

	if (hints) {
		hints->caps = FI_MSG;
		hints->ep_attr->type = FI_EP_RDM;
		hints->fabric_attr->prov_name = strdup(rs_provider.name);
		rs_provider.getinfo(fi_version(), NULL, NULL, 0, hints,
				    &offers);
		fi_freeinfo(hints);
	}
	return offers;
}

static struct rs_domain *domain_of(const struct endpoint *endpoint)
{
	return &rs_container_of(endpoint->domain, struct rs_fi_domain, fid)
			->core;
}

int endpoint_open(struct endpoint *endpoint, struct fi_info *offer,
		  bool allows_shm)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	int err;

	*endpoint = (struct endpoint){ 0 };
	/* libfabric's part. */
	offer->fabric_attr->api_version = fi_version();
	err = rs_provider.fabric(offer->fabric_attr, &endpoint->fabric, NULL);
	if (!err)
		err = fi_domain(endpoint->fabric, offer, &endpoint->domain,
				NULL);
	if (!err && !allows_shm)
		domain_of(endpoint)->options.shm = false;
	if (!err)
		err = fi_av_open(endpoint->domain, &av_attr, &endpoint->av,
				 NULL);
	if (!err)
		err = fi_cq_open(endpoint->domain, &cq_attr, &endpoint->cq,
				 NULL);
	if (!err)
		err = fi_endpoint(endpoint->domain, offer, &endpoint->ep, NULL);
	if (!err)
		err = fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0);
	if (!err)
		err = fi_ep_bind(endpoint->ep, &endpoint->cq->fid,
				 FI_TRANSMIT | FI_RECV);
	return err ? err : fi_enable(endpoint->ep);
}

void endpoint_close(struct endpoint *endpoint)
{
	if (endpoint->ep)
		fi_close(&endpoint->ep->fid);
	if (endpoint->cq)
		fi_close(&endpoint->cq->fid);
	if (endpoint->av)
		fi_close(&endpoint->av->fid);
	if (endpoint->domain)
		fi_close(&endpoint->domain->fid);
	if (endpoint->fabric)
		fi_close(&endpoint->fabric->fid);
	*endpoint = (struct endpoint){ 0 };
}

const struct rs_domain *endpoint_domain(const struct endpoint *endpoint)
{
	return domain_of(endpoint);
}

struct rs_worker *endpoint_worker(const struct endpoint *endpoint)
{
	return &rs_container_of(endpoint->ep, struct rs_fi_ep, fid)
			->proto->worker;
}

size_t endpoint_fill(struct endpoint *endpoint, size_t most, int *err)
{
	struct rs_worker *worker = endpoint_worker(endpoint);
	size_t count = 0;

	*err = 0;
	rs_lock(&worker->lock);
	while (count < most && !(*err = rs_rc_try_conn(worker)))
		count++;
	rs_unlock(&worker->lock);
	return count;
}

static int await_completion(struct endpoint *endpoint, uint64_t deadline)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(endpoint->cq, &entry, 1)) == -FI_EAGAIN) {
		if (rs_now() > deadline)
			return -ETIMEDOUT;
		rs_pause();
	}
	if (count == -FI_EAVAIL && fi_cq_readerr(endpoint->cq, &error, 0) > 0)
		return -error.err;
	return count < 0 ? (int)count : 0;
}

static int transfer(struct endpoint *endpoint, const union rs_addr *peer,
		    const char *from, char *to, size_t len)
{
	const struct rs_options *options = &endpoint_domain(endpoint)->options;
	uint64_t deadline = rs_now() +
			    (options->connect_timeout + options->peer_timeout) *
				    RS_MSEC;
	fi_addr_t addr;
	int err = 0;

	if (peer && fi_av_insert(endpoint->av, peer, 1, &addr, 0, NULL) != 1)
		return -FI_EADDRNOTAVAIL;
	if (to)
		err = (int)fi_recv(endpoint->ep, to, len, NULL, FI_ADDR_UNSPEC,
				   NULL);
	if (!err && peer)
		err = (int)fi_send(endpoint->ep, from, len, NULL, addr, NULL);
	for (int left = !!peer + !!to; !err && left; left--)
		err = await_completion(endpoint, deadline);
	return err;
}

int endpoint_transfer(struct endpoint *endpoint, const union rs_addr *peer,
		      bool receives, size_t len)
{
	char *bytes = calloc(2, len);
	int err = -ENOMEM;

	if (bytes) {
		for (size_t i = 0; i < len; i++)
			bytes[i] = (char)(1 + i % 101);
		err = transfer(endpoint, peer, bytes,
			       receives ? bytes + len : NULL, len);
	}
	if (!err && receives && memcmp(bytes, bytes + len, len) != 0)
		err = -EBADMSG;
	/* After a failure, the provider may still hold the bytes. */
	if (err)
		endpoint_close(endpoint);
	free(bytes);
	return err;
}

int endpoint_echo(struct endpoint *endpoint)
{
	union rs_addr self;
	size_t size = sizeof(self);

	return fi_getname(&endpoint->ep->fid, &self, &size) ?:
							      endpoint_transfer(
								      endpoint, &self, true,
								      endpoint_domain(endpoint)->options.eager_limit +
									      1);
}

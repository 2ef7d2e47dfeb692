/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/endpoint.h"

#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "common/program.h"

#define API_VERSION FI_VERSION(1, 17)

void ft_check(const char *call, ssize_t result)
{
	if (result < 0)
		ft_fail("%s: %s", call, fi_strerror((int)-result));
}

/* Asks for what MPI does: ordered messages from unregistered memory. */
static struct fi_info *find_provider(const struct ft_endpoint_options *options)
{
	struct fi_info *info, *hints = fi_allocinfo();
	int result;

	if (!hints)
		ft_fail("out of memory");
	hints->caps = FI_MSG | FI_TAGGED;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = options->threading;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	if (options->rma) {
		hints->caps |= FI_RMA;
		hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR |
					      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	}
	if (options->provider)
		hints->fabric_attr->prov_name = strdup(options->provider);

	result = fi_getinfo(API_VERSION, options->source, NULL,
			    options->source ? FI_SOURCE : 0, hints, &info);
	fi_freeinfo(hints);
	if (result)
		ft_fail("no endpoint from %s at %s: %s; FI_LOG_LEVEL=warn may say why",
			options->provider ? options->provider : "any provider",
			options->source ? options->source : "any address",
			fi_strerror(-result));
	return info;
}

void ft_endpoint_open(struct ft_endpoint *endpoint,
		      const struct ft_endpoint_options *options)
{
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct fi_info *info = find_provider(options);

	endpoint->info = info;
	ft_check("fi_fabric",
		 fi_fabric(info->fabric_attr, &endpoint->fabric, NULL));
	ft_check("fi_domain",
		 fi_domain(endpoint->fabric, info, &endpoint->domain, NULL));
	ft_check("fi_av_open",
		 fi_av_open(endpoint->domain, &av_attr, &endpoint->av, NULL));
	cq_attr.size = info->tx_attr->size + info->rx_attr->size;
	ft_check("fi_cq_open",
		 fi_cq_open(endpoint->domain, &cq_attr, &endpoint->cq, NULL));
	ft_check("fi_endpoint",
		 fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL));
	ft_check("fi_ep_bind", fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0));
	ft_check("fi_ep_bind", fi_ep_bind(endpoint->ep, &endpoint->cq->fid,
					  FI_TRANSMIT | FI_RECV));
	ft_check("fi_enable", fi_enable(endpoint->ep));
}

void ft_endpoint_close(struct ft_endpoint *endpoint)
{
	ft_check("closing the endpoint", fi_close(&endpoint->ep->fid));
	ft_check("closing the CQ", fi_close(&endpoint->cq->fid));
	ft_check("closing the AV", fi_close(&endpoint->av->fid));
	ft_check("closing the domain", fi_close(&endpoint->domain->fid));
	ft_check("closing the fabric", fi_close(&endpoint->fabric->fid));
	fi_freeinfo(endpoint->info);
}

struct ft_name ft_endpoint_name(const struct ft_endpoint *endpoint)
{
	struct ft_name name = { 0 };
	size_t size = sizeof(name.bytes);

	ft_check("fi_getname",
		 fi_getname(&endpoint->ep->fid, name.bytes, &size));
	return name;
}

fi_addr_t ft_endpoint_add_peer(struct ft_endpoint *endpoint,
			       const struct ft_name *name)
{
	fi_addr_t peer;

	if (fi_av_insert(endpoint->av, name->bytes, 1, &peer, 0, NULL) != 1)
		ft_fail("fi_av_insert refused the peer's name");
	return peer;
}

static const char *operation_name(uint64_t flags)
{
	if (flags & FI_READ)
		return "read";
	return flags & FI_RECV ? "receive" : "send";
}

static _Noreturn void fail_with_completion(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	char detail[256] = "";

	ft_check("fi_cq_readerr", fi_cq_readerr(cq, &error, 0));
	ft_fail("a %s failed: %s (%s)", operation_name(error.flags),
		fi_strerror(error.err),
		fi_cq_strerror(cq, error.prov_errno, error.err_data, detail,
			       sizeof(detail)));
}

size_t ft_endpoint_poll(struct ft_endpoint *endpoint,
			struct fi_cq_tagged_entry entries[FT_POLL_BATCH])
{
	ssize_t count = fi_cq_read(endpoint->cq, entries, FT_POLL_BATCH);

	if (count == -FI_EAGAIN)
		return 0;
	if (count == -FI_EAVAIL)
		fail_with_completion(endpoint->cq);
	ft_check("fi_cq_read", count);
	return (size_t)count;
}

bool ft_posted(const char *call, ssize_t result)
{
	if (result == -FI_EAGAIN)
		return false;
	ft_check(call, result);
	return true;
}

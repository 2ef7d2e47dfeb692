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

struct fi_info *ft_hints(const struct ft_endpoint_options *options)
{
	struct fi_info *hints = ft_copy_info(NULL);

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
	if (options->domain)
		hints->domain_attr->name = strdup(options->domain);
	return hints;
}

int ft_getinfo(const char *source, const struct fi_info *hints,
	       struct fi_info **info)
{
	return fi_getinfo(API_VERSION, source, NULL, source ? FI_SOURCE : 0,
			  hints, info);
}

void ft_no_provider(const struct ft_endpoint_options *options, int result)
{
	ft_fail("no endpoint from %s at %s%s%s: %s; FI_LOG_LEVEL=warn may say why",
		options->provider ? options->provider : "any provider",
		options->source ? options->source : "any address",
		options->domain ? " in domain " : "",
		options->domain ? options->domain : "", fi_strerror(-result));
}

struct fi_info *ft_copy_info(const struct fi_info *info)
{
	struct fi_info *copy = fi_dupinfo(info);

	if (!copy)
		ft_fail("out of memory");
	return copy;
}

struct fid_ep *ft_endpoint_enable(struct ft_endpoint *endpoint,
				  struct fi_info *info)
{
	struct fid *peers = endpoint->av ? &endpoint->av->fid :
					   &endpoint->eq->fid;
	struct fid_ep *ep;

	ft_check("fi_endpoint", fi_endpoint(endpoint->domain, info, &ep, NULL));
	ft_check("fi_ep_bind", fi_ep_bind(ep, peers, 0));
	ft_check("fi_ep_bind",
		 fi_ep_bind(ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV));
	ft_check("fi_enable", fi_enable(ep));
	return ep;
}

void ft_endpoint_open_as(struct ft_endpoint *endpoint, struct fi_info *info,
			 const struct ft_endpoint *lender)
{
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq_attr = {
		.size = info->tx_attr->size + info->rx_attr->size,
		/* The verbs provider has no tagged format. */
		.format = info->caps & FI_TAGGED ? FI_CQ_FORMAT_TAGGED :
						   FI_CQ_FORMAT_CONTEXT,
	};

	*endpoint = (struct ft_endpoint){ .info = info, .borrows = lender };
	if (lender) {
		endpoint->fabric = lender->fabric;
		endpoint->domain = lender->domain;
	} else {
		ft_check("fi_fabric",
			 fi_fabric(info->fabric_attr, &endpoint->fabric, NULL));
		ft_check("fi_domain", fi_domain(endpoint->fabric, info,
						&endpoint->domain, NULL));
	}
	ft_check("fi_cq_open",
		 fi_cq_open(endpoint->domain, &cq_attr, &endpoint->cq, NULL));
	if (info->ep_attr->type == FI_EP_MSG) {
		ft_check("fi_eq_open", fi_eq_open(endpoint->fabric, &eq_attr,
						  &endpoint->eq, NULL));
		return;
	}
	ft_check("fi_av_open",
		 fi_av_open(endpoint->domain, &av_attr, &endpoint->av, NULL));
	endpoint->ep = ft_endpoint_enable(endpoint, info);
}

void ft_endpoint_open(struct ft_endpoint *endpoint,
		      const struct ft_endpoint_options *options)
{
	struct fi_info *info, *hints = ft_hints(options);
	int result = ft_getinfo(options->source, hints, &info);

	fi_freeinfo(hints);
	if (result)
		ft_no_provider(options, result);
	ft_endpoint_open_as(endpoint, info, NULL);
}

void ft_endpoint_close(struct ft_endpoint *endpoint)
{
	if (endpoint->ep)
		ft_check("closing the endpoint", fi_close(&endpoint->ep->fid));
	ft_check("closing the CQ", fi_close(&endpoint->cq->fid));
	if (endpoint->av)
		ft_check("closing the AV", fi_close(&endpoint->av->fid));
	else
		ft_check("closing the EQ", fi_close(&endpoint->eq->fid));
	if (!endpoint->borrows) {
		ft_check("closing the domain",
			 fi_close(&endpoint->domain->fid));
		ft_check("closing the fabric",
			 fi_close(&endpoint->fabric->fid));
	}
	fi_freeinfo(endpoint->info);
}

struct ft_name ft_name_of(struct fid *fid)
{
	struct ft_name name = { 0 };
	size_t size = sizeof(name.bytes);

	ft_check("fi_getname", fi_getname(fid, name.bytes, &size));
	return name;
}

struct ft_name ft_endpoint_name(const struct ft_endpoint *endpoint)
{
	return ft_name_of(&endpoint->ep->fid);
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
	if (flags & FI_ATOMIC)
		return "remote atomic";
	if (flags & FI_READ)
		return "read";
	if (flags & FI_WRITE)
		return "write";
	return flags & FI_RECV ? "receive" : "send";
}

void ft_poll_failed(struct fid_cq *cq, ssize_t result)
{
	struct fi_cq_err_entry error = { 0 };
	char detail[256] = "";

	if (result != -FI_EAVAIL)
		ft_check("fi_cq_read", result);
	ft_check("fi_cq_readerr", fi_cq_readerr(cq, &error, 0));
	ft_fail("a %s failed: %s (%s)", operation_name(error.flags),
		fi_strerror(error.err),
		fi_cq_strerror(cq, error.prov_errno, error.err_data, detail,
			       sizeof(detail)));
}

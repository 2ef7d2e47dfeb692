/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/fabric.h"

const char *ft_provider, *ft_source, *ft_domain;

void ft_check(const char *call, ssize_t result)
{
	if (result < 0)
		ft_call_failed(call, fi_strerror((int)-result));
}

struct fi_info *ft_hints(uint64_t caps, enum fi_threading threading)
{
	struct fi_info *hints = FT_NONNULL(fi_allocinfo());

	hints->caps = FI_MSG | FI_TAGGED | caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = threading;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	if (caps & (FI_RMA | FI_ATOMIC))
		hints->domain_attr->mr_mode = FT_REMOTE_MR_MODES;
	if (ft_provider)
		hints->fabric_attr->prov_name = strdup(ft_provider);
	if (ft_domain)
		hints->domain_attr->name = strdup(ft_domain);
	return hints;
}

int ft_try_getinfo(const struct fi_info *hints, struct fi_info **info)
{
	return fi_getinfo(FT_API_VERSION, ft_source, NULL,
			  ft_source ? FI_SOURCE : 0, hints, info);
}

void ft_no_provider(int result)
{
	ft_fail("no endpoint from %s at %s%s%s: %s; FI_LOG_LEVEL=warn may say why",
		ft_provider ? ft_provider : "any provider",
		ft_source ? ft_source : "any address",
		ft_domain ? " in domain " : "", ft_domain ? ft_domain : "",
		fi_strerror(-result));
}

struct fi_info *ft_getinfo(const char *node, const char *service,
			   uint64_t flags, struct fi_info *hints)
{
	struct fi_info *info;
	int result = fi_getinfo(FT_API_VERSION, node, service, flags, hints,
				&info);

	fi_freeinfo(hints);
	if (result)
		ft_no_provider(result);
	return info;
}

static struct fid_ep *enable(struct ft_endpoint *endpoint, struct fi_info *info)
{
	struct fid_ep *ep;

	FT_CHECK(fi_endpoint(endpoint->domain, info, &ep, NULL));
	FT_CHECK(fi_ep_bind(
		ep, endpoint->av ? &endpoint->av->fid : &endpoint->eq->fid, 0));
	FT_CHECK(fi_ep_bind(ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV));
	FT_CHECK(fi_enable(ep));
	return ep;
}

struct ft_endpoint ft_open(struct fi_info *info,
			   const struct ft_endpoint *sibling,
			   struct fi_cq_attr *cq_attr)
{
	struct ft_endpoint new = { .info = info, .shares_domain = sibling };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr polled = {
		.size = info->tx_attr->size + info->rx_attr->size,
		/* The verbs provider has no tagged format. */
		.format = info->caps & FI_TAGGED ? FI_CQ_FORMAT_TAGGED :
						   FI_CQ_FORMAT_CONTEXT,
	};

	if (sibling) {
		new.fabric = sibling->fabric;
		new.domain = sibling->domain;
	} else {
		FT_CHECK(fi_fabric(info->fabric_attr, &new.fabric, NULL));
		FT_CHECK(fi_domain(new.fabric, info, &new.domain, NULL));
	}
	FT_CHECK(fi_cq_open(new.domain, cq_attr ? cq_attr : &polled, &new.cq,
			    NULL));
	if (info->ep_attr->type == FI_EP_MSG) {
		FT_CHECK(fi_eq_open(new.fabric, &eq_attr, &new.eq, NULL));
	} else {
		FT_CHECK(fi_av_open(new.domain, &av_attr, &new.av, NULL));
		new.ep = enable(&new, info);
	}
	return new;
}

struct ft_endpoint ft_open_rdm(uint64_t caps, enum fi_threading threading)
{
	return ft_open(ft_getinfo(ft_source, NULL, ft_source ? FI_SOURCE : 0,
				  ft_hints(caps, threading)),
		       NULL, NULL);
}

void ft_close(struct ft_endpoint *endpoint)
{
	if (endpoint->ep)
		FT_CLOSE(endpoint->ep);
	if (endpoint->pep)
		FT_CLOSE(endpoint->pep);
	FT_CLOSE(endpoint->cq);
	if (endpoint->av)
		FT_CLOSE(endpoint->av);
	else
		FT_CLOSE(endpoint->eq);
	if (!endpoint->shares_domain) {
		FT_CLOSE(endpoint->domain);
		FT_CLOSE(endpoint->fabric);
	}
	fi_freeinfo(endpoint->info);
}

struct ft_name ft_getname(struct ft_endpoint *endpoint)
{
	struct ft_name name = { 0 };
	size_t size = sizeof(name.bytes);

	if (!endpoint->ep && !endpoint->pep) {
		FT_CHECK(fi_passive_ep(endpoint->fabric, endpoint->info,
				       &endpoint->pep, NULL));
		FT_CHECK(fi_pep_bind(endpoint->pep, &endpoint->eq->fid, 0));
		FT_CHECK(fi_listen(endpoint->pep));
	}
	FT_CHECK(fi_getname(endpoint->ep ? &endpoint->ep->fid :
					   &endpoint->pep->fid,
			    name.bytes, &size));
	return name;
}

fi_addr_t ft_av_insert(struct ft_endpoint *endpoint, const void *name)
{
	fi_addr_t peer;

	ft_expect(fi_av_insert(endpoint->av, name, 1, &peer, 0, NULL) == 1,
		  "fi_av_insert refused the peer's name");
	return peer;
}

fi_addr_t ft_av_insert_local(struct ft_endpoint *endpoint,
			     struct ft_endpoint *peer)
{
	struct ft_name name = ft_getname(peer);

	return ft_av_insert(endpoint, &name);
}

struct fid_ep *ft_connect(struct ft_endpoint *endpoint,
			  const struct ft_name *listener, const void *data,
			  size_t size)
{
	struct fi_info *info = FT_NONNULL(fi_dupinfo(endpoint->info));
	struct fid_ep *ep;

	/* The verbs provider connects to this, and ignores fi_connect()'s. */
	free(info->dest_addr);
	info->dest_addr = memcpy(ft_alloc(1, sizeof(*listener)), listener,
				 sizeof(*listener));
	if (!info->dest_addrlen)
		info->dest_addrlen = info->src_addrlen;
	ep = enable(endpoint, info);
	FT_CHECK(fi_connect(ep, listener, data, size));
	fi_freeinfo(info);
	return ep;
}

struct fid_ep *ft_accept(struct ft_endpoint *endpoint, struct fi_info *request,
			 const void *data, size_t size)
{
	struct fid_ep *ep = enable(endpoint, request);

	FT_CHECK(fi_accept(ep, data, size));
	return ep;
}

struct fid_mr *ft_mr_reg(const struct ft_endpoint *endpoint, void *buffer,
			 size_t size, uint64_t access)
{
	/* Two keys that are a wrap apart are never in use at once. */
	static _Atomic uint16_t next_key;
	struct fid_mr *mr;

	FT_CHECK(fi_mr_reg(endpoint->domain, buffer, MAX(size, 1), access, 0,
			   next_key++, 0, &mr, NULL));
	if (endpoint->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		FT_CHECK(fi_mr_bind(mr, &endpoint->ep->fid, 0));
		FT_CHECK(fi_mr_enable(mr));
	}
	return mr;
}

uint64_t ft_remote_address(const struct ft_endpoint *endpoint,
			   const void *buffer)
{
	bool is_virtual = endpoint->info->domain_attr->mr_mode &
			  FI_MR_VIRT_ADDR;

	return is_virtual ? (uintptr_t)buffer : 0;
}

bool ft_next_completion(struct fid_cq *cq, struct fi_cq_err_entry *entry)
{
	ssize_t result;

	/* An error entry begins like an entry of any format. */
	*entry = (struct fi_cq_err_entry){ 0 };
	result = fi_cq_read(cq, entry, 1);
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(cq, entry, 0);
	/* Another thread may have taken the error first. */
	if (result != -FI_EAGAIN)
		ft_check("reading the CQ", result);
	return result > 0;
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
	FT_CHECK(fi_cq_readerr(cq, &error, 0));
	ft_fail("a %s failed: %s (%s)", operation_name(error.flags),
		fi_strerror(error.err),
		fi_cq_strerror(cq, error.prov_errno, error.err_data, detail,
			       sizeof(detail)));
}

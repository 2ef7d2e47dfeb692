/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "interop/side.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_errno.h>

#define ALL_ACCESS                                                 \
	(FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | \
	 FI_REMOTE_WRITE)

const char *side_provider(const struct side *side)
{
	return side->is_raw ? "rdmastor" : "verbs";
}

static void find_provider(struct side *side)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		ft_fail("out of memory");
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	hints->domain_attr->cq_data_size = sizeof(uint32_t);
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(side_provider(side));
	if (fi_getinfo(FI_VERSION(1, 17), side->meeting->address, NULL,
		       side->listens ? FI_SOURCE : 0, hints, &side->info))
		ft_fail("no endpoint from %s at %s; FI_PROVIDER must not hide it",
			side_provider(side), side->meeting->address);
	fi_freeinfo(hints);
}

void side_open(struct side *side)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_DATA,
				      .wait_obj = FI_WAIT_UNSPEC };

	find_provider(side);
	ft_check("fi_fabric",
		 fi_fabric(side->info->fabric_attr, &side->fabric, NULL));
	ft_check("fi_eq_open",
		 fi_eq_open(side->fabric, &eq_attr, &side->eq, NULL));
	ft_check("fi_domain",
		 fi_domain(side->fabric, side->info, &side->domain, NULL));
	ft_check("fi_cq_open",
		 fi_cq_open(side->domain, &cq_attr, &side->cq, NULL));

	side->memory = ft_alloc(1, sizeof(*side->memory));
	ft_check("fi_mr_reg",
		 fi_mr_reg(side->domain, side->memory, sizeof(*side->memory),
			   ALL_ACCESS, 0, 0, 0, &side->mr, NULL));
	if (side->info->domain_attr->mr_mode & FI_MR_LOCAL)
		side->desc = fi_mr_desc(side->mr);
}

void side_open_endpoint(struct side *side, struct fi_info *info)
{
	ft_check("fi_endpoint",
		 fi_endpoint(side->domain, info, &side->ep, NULL));
	ft_check("fi_ep_bind", fi_ep_bind(side->ep, &side->eq->fid, 0));
	ft_check("fi_ep_bind",
		 fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	ft_check("fi_enable", fi_enable(side->ep));
}

void side_close(struct side *side)
{
	struct fid *const objects[] = { &side->ep->fid, &side->mr->fid,
					&side->cq->fid, &side->domain->fid,
					&side->eq->fid, &side->fabric->fid };

	for (size_t i = 0; i < FT_ARRAY_SIZE(objects); i++)
		ft_check("fi_close", fi_close(objects[i]));
	fi_freeinfo(side->info);
	free(side->memory);
}

void side_meet(const struct side *side)
{
	pthread_barrier_wait(&side->meeting->barrier);
}

struct fi_cq_data_entry side_complete(const struct side *side, uint64_t flags)
{
	struct fi_cq_data_entry entry;
	struct fi_cq_err_entry error = { 0 };
	ssize_t result = fi_cq_sread(side->cq, &entry, 1, NULL, PATIENCE_MS);

	if (result == -FI_EAVAIL && fi_cq_readerr(side->cq, &error, 0) > 0)
		result = -error.err;
	if (result < 0)
		ft_fail("%s: no completion with the flags %#" PRIx64 ": %s",
			side_provider(side), flags, fi_strerror((int)-result));
	if ((entry.flags & (flags | FI_REMOTE_CQ_DATA)) != flags)
		ft_fail("%s: a completion has the flags %#" PRIx64
			", not %#" PRIx64,
			side_provider(side), entry.flags, flags);
	return entry;
}

void side_expect_payload(const struct side *side, const char *what,
			 const void *bytes, size_t size, uint64_t seed)
{
	size_t offset = ft_payload_mismatch(bytes, size, seed);

	if (offset < size)
		ft_fail("%s: %s of %zu bytes is wrong at %zu",
			side_provider(side), what, size, offset);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext_rdmastor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRY(call) check(call, #call)

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;

static void check(ssize_t result, const char *call)
{
	if (result >= 0)
		return;
	fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
	exit(1);
}

static void open_endpoint(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fi_av_attr av_attr = { .type = FI_AV_MAP };
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };

	TRY(hints ? 0 : -FI_ENOMEM);
	hints->fabric_attr->prov_name = strdup("rdmastor");
	hints->caps = FI_RMA;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	TRY(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &info));
	TRY(fi_fabric(info->fabric_attr, &fabric, NULL));
	TRY(fi_domain(fabric, info, &domain, NULL));
	TRY(fi_av_open(domain, &av_attr, &av, NULL));
	TRY(fi_cq_open(domain, &cq_attr, &cq, NULL));
	TRY(fi_endpoint(domain, info, &ep, NULL));
	TRY(fi_ep_bind(ep, &av->fid, 0));
	TRY(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	TRY(fi_enable(ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

/* A server would get the chunk in a request. */
static void serve(const struct fi_rma_iov *chunk)
{
	static const char reply[] = "one key";
	struct fi_cq_entry entry;
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);
	fi_addr_t self;
	ssize_t count;

	TRY(fi_getname(&ep->fid, name, &len));
	TRY(fi_av_insert(av, name, 1, &self, 0, NULL));
	TRY(fi_write(ep, reply, sizeof(reply), NULL, self, chunk->addr,
		     chunk->key, NULL));
	while ((count = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		;
	TRY(count);
}

int main(void)
{
	struct fi_rdmastor_pool_ops *pools;
	struct fi_rdmastor_mapping *mapping;
	struct iovec pieces[2];
	struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = pieces,
		.piece_count = 2,
		.access = FI_REMOTE_WRITE,
	};
	size_t page_size = (size_t)getpagesize();
	void *pages[2], *ops;

	open_endpoint();
	TRY(fi_open_ops(&domain->fid, FI_RDMASTOR_POOL_OPS, 0, &ops, NULL));
	pools = ops;

	/* The last four bytes of one page, then all of another. */
	TRY(pools->alloc_pages(domain, pages, 2));
	pieces[0] = (struct iovec){ (char *)pages[1] + page_size - 4, 4 };
	pieces[1] = (struct iovec){ pages[0], page_size };

	TRY(pools->map(domain, &attr, &mapping));
	serve(&mapping->chunks[0]);
	TRY(pools->release(mapping));
	printf("[%.4s][%s]\n", (char *)pieces[0].iov_base,
	       (char *)pieces[1].iov_base);

	TRY(pools->free_pages(domain, pages, 2));
	TRY(fi_close(&ep->fid));
	TRY(fi_close(&cq->fid));
	TRY(fi_close(&av->fid));
	TRY(fi_close(&domain->fid));
	TRY(fi_close(&fabric->fid));
	return 0;
}

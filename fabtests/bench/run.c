/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/run.h"

#include <stdlib.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common/payload.h"
#include "common/program.h"

struct fid_mr *run_register(const struct run *run, const struct end *end,
			    const struct buffer *buffer, uint64_t access)
{
	static uint32_t last_key;
	size_t size = run->shape.size * run->shape.window;
	struct fid_mr *mr;

	/* Two keys that are a wrap apart are never in use at once. */
	last_key = last_key % UINT16_MAX + 1;
	ft_check("fi_mr_reg",
		 fi_mr_reg(end->side->endpoint.domain, buffer->bytes,
			   size ? size : 1, access, 0, last_key, 0, &mr, NULL));
	if (run->rig->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		ft_check("fi_mr_bind", fi_mr_bind(mr, &end->ep->fid, 0));
		ft_check("fi_mr_enable", fi_mr_enable(mr));
	}
	return mr;
}

static void open_buffer(const struct run *run, const struct end *end,
			struct buffer *buffer)
{
	const struct fi_info *info = run->rig->info;
	size_t window = run->shape.window;
	uint64_t access = FI_SEND | FI_RECV;

	*buffer = (struct buffer){
		.bytes = ft_alloc(window, run->shape.size),
		.contexts = ft_alloc(window + 1, sizeof(*buffer->contexts)),
	};
	if (!(info->domain_attr->mr_mode & FI_MR_LOCAL))
		return;
	if (info->caps & (FI_RMA | FI_ATOMIC))
		access |= FI_READ | FI_WRITE;
	buffer->mr = run_register(run, end, buffer, access);
	buffer->descriptor = fi_mr_desc(buffer->mr);
}

static void close_buffer(struct buffer *buffer)
{
	if (buffer->mr)
		ft_check("closing a region", fi_close(&buffer->mr->fid));
	free(buffer->bytes);
	free(buffer->contexts);
}

static void open_end(const struct run *run, struct end *end, size_t index)
{
	end->first_tag = index * run->shape.window;
	if (!end->here)
		return;
	open_buffer(run, end, &end->out);
	open_buffer(run, end, &end->in);
	/* Untouched memory is all one page of zeros, which flatters a cache. */
	run_fill(run, &end->out, end);
}

static void close_end(struct end *end)
{
	if (!end->here)
		return;
	close_buffer(&end->out);
	close_buffer(&end->in);
}

void run_open(struct run *run, struct rig *rig, const struct shape *shape,
	      size_t links)
{
	struct link *link = rig->links;

	*run = (struct run){
		.rig = rig,
		.shape = *shape,
		.tagged = rig->info->caps & FI_TAGGED,
		.link = link,
		.links = links,
	};
	for (size_t i = 0; i < links; i++, link = link->next) {
		open_end(run, &link->client, i);
		open_end(run, &link->server, i);
		rig_watch(rig, link->client.side);
	}
	rig_watch(rig, run->link->server.side);
	rig_meet(rig);
}

void run_open_pair(struct run *run, struct rig *rig, const struct shape *shape)
{
	if (!rig->links)
		link_establish(rig, rig_add_client(rig), rig->server);
	run_open(run, rig, shape, 1);
}

void run_close(struct run *run)
{
	struct link *link = run->link;

	rig_meet(run->rig);
	run->rig->polled = NULL;
	for (size_t i = 0; i < run->links; i++, link = link->next) {
		close_end(&link->client);
		close_end(&link->server);
	}
}

static uint64_t seed(const struct run *run, const struct end *author,
		     size_t slot)
{
	return ft_scramble(2 * run->round + author->side->role) +
	       author->first_tag + slot;
}

void run_fill(const struct run *run, const struct buffer *buffer,
	      const struct end *author)
{
	size_t size = run->shape.size;

	for (size_t slot = 0; slot < run->shape.window; slot++)
		ft_payload_fill(buffer->bytes + slot * size, size,
				seed(run, author, slot));
}

void run_verify(const struct run *run, const struct buffer *buffer,
		const struct end *author)
{
	size_t size = run->shape.size;

	for (size_t slot = 0; slot < run->shape.window; slot++) {
		size_t wrong = ft_payload_mismatch(buffer->bytes + slot * size,
						   size,
						   seed(run, author, slot));

		if (wrong != size)
			ft_fail("%s: byte %zu of %zu is wrong", run->shape.name,
				wrong, size);
	}
}

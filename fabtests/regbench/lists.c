/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "regbench/lists.h"

#include <stdlib.h>

#include "common/endpoint.h"
#include "common/payload.h"
#include "common/program.h"
#include "regbench/buffer.h"

static void allocate(struct lists *lists, const struct pools *pools)
{
	size_t page_size = buffer_page_size();
	char *buffer;

	lists->pages = ft_alloc(lists->page_count, sizeof(*lists->pages));
	if (lists->layout->pooled) {
		ft_check("alloc_pages",
			 pools->ops->alloc_pages(pools->domain, lists->pages,
						 lists->page_count));
		return;
	}
	buffer = buffer_map(lists->page_count * page_size);
	for (size_t i = 0; i < lists->page_count; i++)
		lists->pages[i] = buffer + i * page_size;
}

void lists_open(struct lists *lists, const struct pools *pools,
		const struct list_layout *layout, size_t length)
{
	size_t step = layout->scattered ? 2 : 1, page_size = buffer_page_size();
	size_t piece_count = LIST_COUNT * length;

	*lists = (struct lists){
		.layout = layout,
		.length = length,
		.pieces = ft_alloc(piece_count, sizeof(*lists->pieces)),
		.page_count = piece_count * step,
	};
	allocate(lists, pools);
	for (size_t i = 0; i < piece_count; i++) {
		lists->pieces[i] = (struct iovec){ lists->pages[i * step],
						   page_size };
		ft_payload_fill(lists->pieces[i].iov_base, page_size, i);
	}
}

void lists_close(struct lists *lists, const struct pools *pools)
{
	if (lists->layout->pooled)
		ft_check("free_pages",
			 pools->ops->free_pages(pools->domain, lists->pages,
						lists->page_count));
	else
		buffer_unmap(lists->pages[0],
			     lists->page_count * buffer_page_size());
	free(lists->pages);
	free(lists->pieces);
}

const struct iovec *lists_pieces(const struct lists *lists, size_t list)
{
	return lists->pieces + list * lists->length;
}

bool lists_allow(const struct lists *lists, enum fi_rdmastor_way way)
{
	if (way == FI_RDMASTOR_WAY_MERGE)
		return !lists->layout->scattered || lists->length == 1;
	return way != FI_RDMASTOR_WAY_ALIAS || lists->layout->pooled;
}

void lists_verify(const struct lists *lists, size_t list, const char *copy)
{
	size_t page_size = buffer_page_size();

	for (size_t i = 0; i < lists->length; i++) {
		size_t wrong = ft_payload_mismatch(copy + i * page_size,
						   page_size,
						   list * lists->length + i);

		if (wrong != page_size)
			ft_fail("%s: byte %zu of page %zu of %zu is wrong",
				lists->layout->name, wrong, i, lists->length);
	}
}

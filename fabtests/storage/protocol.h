/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a client and the server say to each other. They share a byte order. */
#ifndef FT_STORAGE_PROTOCOL_H
#define FT_STORAGE_PROTOCOL_H

#include <rdma/fi_rma.h>
#include <stdint.h>

#define STORAGE_PAGE_SIZE ((size_t)4096)
#define STORAGE_PAGES ((size_t)16)
#define STORAGE_LIST_SIZE (STORAGE_PAGES * STORAGE_PAGE_SIZE)

struct storage_reply {
	uint32_t round;
};

struct storage_request {
	uint32_t client;
	uint32_t round;
	/* Decides the order of the pages. */
	uint32_t number;
	/*
	 * If not 0, the client is to be stalled with this many requests at the
	 * server. The server starts none of them until it has them all.
	 */
	uint32_t doomed;
	struct fi_rma_iov pages[STORAGE_PAGES];
};

/* Which of the client's pages is @index in the list. No two of them merge. */
static inline size_t storage_page(const struct storage_request *request,
				  size_t index)
{
	return (request->number + 7 * index) % STORAGE_PAGES;
}

static inline uint64_t storage_page_seed(uint32_t client, size_t page)
{
	return client * STORAGE_PAGES + page;
}

#endif

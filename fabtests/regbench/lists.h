/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A few page lists that recur, as those of a storage client's cache do. */
#ifndef FT_REGBENCH_LISTS_H
#define FT_REGBENCH_LISTS_H

#include <stdbool.h>

#include "regbench/pools.h"

#define LIST_COUNT 4
#define LIST_MAX_PAGES 256

struct list_layout {
	const char *name;
	const char *summary;
	bool pooled;
	bool scattered;
};

struct lists {
	const struct list_layout *layout;
	size_t length; /* pages in each list */
	struct iovec *pieces;
	/* All that was allocated, which includes the gaps. */
	void **pages;
	size_t page_count;
};

/* Gives each page a payload of its own. */
void lists_open(struct lists *lists, const struct pools *pools,
		const struct list_layout *layout, size_t length);
void lists_close(struct lists *lists, const struct pools *pools);

const struct iovec *lists_pieces(const struct lists *lists, size_t list);
bool lists_allow(const struct lists *lists, enum fi_rdmastor_way way);

/* Ends the program unless @copy holds that list's pages, in order. */
void lists_verify(const struct lists *lists, size_t list, const char *copy);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Aliases: scattered pages, mapped a second time side by side, so that one MR
 * covers them. A "run" is a contiguous piece of a page list. Making an alias
 * costs an mremap() for each run, so aliases of the page pool are cached, and
 * with them their MRs. Nothing tells us when other shared memory changes, so an
 * alias of that ends with its use.
 */
#ifndef RS_MR_ALIAS_H
#define RS_MR_ALIAS_H

#include "mr/pages.h"

#define RS_ALIAS_MISSES 512

struct rs_alias {
	struct rs_node node;
	struct rs_list idle;
	size_t refs;
	bool cached;
	struct rs_range area;
	/* The bytes within @area that correspond to the runs. */
	struct iovec view;
	size_t count;
	struct iovec runs[];
};

struct rs_aliases {
	struct rs_mr_pools *pools;
	const struct rs_pages *pages;
	struct rs_table table;
	/* Least recently used first. */
	struct rs_list idle;
	/* The runs of all cached aliases: each takes a VMA. */
	size_t runs;
	/* Lists that have missed the cache, and how often. */
	struct rs_alias_miss {
		uint64_t hash;
		unsigned int count;
	} misses[RS_ALIAS_MISSES];
};

/* A list of runs, no two of them adjacent. */
struct rs_run_list {
	const struct iovec *runs;
	size_t count;
	size_t bytes;
	uint64_t hash;
};

int rs_aliases_init(struct rs_aliases *aliases, struct rs_mr_pools *pools,
		    const struct rs_pages *pages);
void rs_aliases_destroy(struct rs_aliases *aliases);

/* Whether the runs meet at page boundaries. If so, it also sets the hash. */
bool rs_alias_fits(const struct rs_mr_pools *pools, struct rs_run_list *list);

/* A cached alias, or NULL. It takes no reference. */
struct rs_alias *rs_alias_find(struct rs_aliases *aliases,
			       const struct rs_run_list *list);
void rs_alias_hold(struct rs_alias *alias);

/* Counts a miss. Returns whether an alias would be cached, and used again. */
bool rs_alias_would_pay(struct rs_aliases *aliases,
			const struct rs_run_list *list);

/* Gives a reference. Fails with -EOPNOTSUPP if the memory is not shared. */
int rs_alias_create(struct rs_aliases *aliases, const struct rs_run_list *list,
		    struct rs_alias **alias);
void rs_alias_put(struct rs_aliases *aliases, struct rs_alias *alias);

#endif

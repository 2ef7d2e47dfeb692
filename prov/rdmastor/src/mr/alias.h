/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Aliases: scattered pages, mapped a second time side by side, so that one
 * region covers them. Making one costs a system call for each run, so those of
 * the page pool's pages are kept, with their pins. Nothing tells us when other
 * shared memory changes, so an alias of that ends with its use.
 */
#ifndef RS_MR_ALIAS_H
#define RS_MR_ALIAS_H

#include "base/table.h"
#include "mr/pages.h"

#define RS_ALIAS_SIGHTINGS 512

struct rs_alias {
	struct rs_node node;
	struct rs_list idle;
	size_t refs;
	bool cached;
	struct rs_range area;
	/* The bytes that stand for the runs. */
	struct iovec view;
	size_t count;
	struct iovec runs[];
};

struct rs_aliases {
	struct rs_table table;
	/* Least recently used first. */
	struct rs_list idle;
	/* The runs of all that are cached: each is a mapping to the kernel. */
	size_t runs;
	/* Lists that were not cached, and how often they have come. */
	struct rs_sighting {
		uint64_t hash;
		unsigned int count;
	} sightings[RS_ALIAS_SIGHTINGS];
};

/* A list of runs, no two of them adjacent. */
struct rs_run_list {
	const struct iovec *runs;
	size_t count;
	size_t bytes;
	uint64_t hash;
};

int rs_aliases_init(struct rs_aliases *aliases);
void rs_aliases_destroy(struct rs_mr_pools *pools, struct rs_aliases *aliases);

/* Whether the runs meet at page boundaries. If so, it also sets the hash. */
bool rs_alias_fits(const struct rs_mr_pools *pools, struct rs_run_list *list);

/* A cached alias, or NULL. It is not yet held. */
struct rs_alias *rs_alias_find(struct rs_aliases *aliases,
			       const struct rs_run_list *list);
void rs_alias_hold(struct rs_alias *alias);

/* Counts a sighting. Returns whether an alias would be kept, and used again. */
bool rs_alias_would_pay(struct rs_aliases *aliases, const struct rs_pages *pool,
			const struct rs_run_list *list);

/* Gives a held alias. Fails with -EOPNOTSUPP if the memory is not shared. */
int rs_alias_create(struct rs_mr_pools *pools, struct rs_aliases *aliases,
		    const struct rs_pages *pool, const struct rs_run_list *list,
		    struct rs_alias **alias);
void rs_alias_put(struct rs_mr_pools *pools, struct rs_aliases *aliases,
		  struct rs_alias *alias);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Ranges of addresses, and an index of ranges that do not overlap. */
#ifndef RS_BASE_RANGE_H
#define RS_BASE_RANGE_H

#include <sys/uio.h>

#include "base/util.h"

/* From @start up to, but not including, @end. */
struct rs_range {
	uintptr_t start;
	uintptr_t end;
};

/* A tsearch() tree of pointers to its users' ranges. Zeroed, it is empty. */
struct rs_range_index {
	void *root;
};

#define RS_EVERY_ADDRESS ((struct rs_range){ 0, UINTPTR_MAX })

static inline struct rs_range rs_range_at(const volatile void *start,
					  size_t len)
{
	return (struct rs_range){ (uintptr_t)start, (uintptr_t)start + len };
}

static inline struct rs_range rs_range_of(struct iovec iov)
{
	return rs_range_at(iov.iov_base, iov.iov_len);
}

static inline size_t rs_range_len(struct rs_range range)
{
	return range.end - range.start;
}

static inline bool rs_range_covers(struct rs_range outer, struct rs_range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

struct rs_range *rs_range_search(const struct rs_range_index *index,
				 struct rs_range range);

/* Any range in the index that overlaps @range, or NULL. */
static inline struct rs_range *rs_range_find(const struct rs_range_index *index,
					     struct rs_range range)
{
	return index->root ? rs_range_search(index, range) : NULL;
}

/* @range is not empty, and overlaps none in the index. */
int rs_range_insert(struct rs_range_index *index, struct rs_range *range);
void rs_range_remove(struct rs_range_index *index, struct rs_range *range);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/range.h"

#include <errno.h>
#include <search.h>

/* Overlapping ranges compare equal. Among others this is a total order. */
static int compare(const void *first, const void *second)
{
	const struct rs_range *a = first, *b = second;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

struct rs_range *rs_range_search(const struct rs_range_index *index,
				 struct rs_range range)
{
	struct rs_range **found = tfind(&range, &index->root, compare);

	return found ? *found : NULL;
}

int rs_range_insert(struct rs_range_index *index, struct rs_range *range)
{
	rs_assert(range->start < range->end && !rs_range_find(index, *range));
	return tsearch(range, &index->root, compare) ? 0 : -ENOMEM;
}

void rs_range_remove(struct rs_range_index *index, struct rs_range *range)
{
	tdelete(range, &index->root, compare);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Tag matching: posted receives against unexpected messages, the "arrivals".
 *
 * Both are hashed by tag and source. MPI libraries never post a wholly exact
 * tag, since they ignore a protocol bit or two, so the hash leaves out the few
 * bits that receives have been seen to ignore. A receive that ignores more is a
 * wildcard, and goes on a list.
 *
 * A message therefore has three candidates: the oldest match among receives for
 * its source, among those for any source, and among the wildcards. Sequence
 * numbers pick the one that was posted first.
 *
 * Most messages match the oldest receive, so a receive is indexed only once a
 * message has passed over it. The indexed receives are thus the oldest. If none
 * of them matches, the search walks the rest, and indexes those that it passes.
 */
#ifndef RS_PROTO_MATCH_H
#define RS_PROTO_MATCH_H

#include "base/table.h"

/* What a receive accepts. A NULL source is any. */
struct rs_pattern {
	uint64_t tag;
	uint64_t ignore;
	void *source;
};

struct rs_posted {
	struct rs_list order;
	/* In the table, or by its link on the list of wildcards. */
	struct rs_node node;
	struct rs_pattern pattern;
	/* Zero until it is indexed. */
	uint64_t sequence;
};

struct rs_arrival {
	struct rs_list order;
	struct rs_node by_tag;
	struct rs_node by_source;
	uint64_t tag;
	void *source;
};

struct rs_matcher {
	/* The tag bits that the hash leaves out. */
	uint64_t unhashed;
	uint64_t sequence;

	struct rs_list posted;
	/* The first receive that is not indexed, or else the list's head. */
	struct rs_list *unindexed;
	struct rs_table directed;
	struct rs_table undirected;
	struct rs_list wildcards;

	struct rs_list arrivals;
	struct rs_table by_tag;
	struct rs_table by_source;
};

/* @matcher is zeroed. Destroy it even if this fails. */
int rs_match_init(struct rs_matcher *matcher);
void rs_match_destroy(struct rs_matcher *matcher);

/* The slow paths of the inline functions below. */
void rs_match_unindex(struct rs_matcher *matcher, struct rs_posted *posted);
struct rs_posted *rs_match_search(struct rs_matcher *matcher, uint64_t tag,
				  const void *source);

static inline bool rs_pattern_accepts(const struct rs_pattern *pattern,
				      uint64_t tag, const void *source)
{
	return !((pattern->tag ^ tag) & ~pattern->ignore) &&
	       (!pattern->source || pattern->source == source);
}

static inline void rs_match_post(struct rs_matcher *matcher,
				 struct rs_posted *posted)
{
	posted->sequence = 0;
	rs_list_append(&matcher->posted, &posted->order);
	if (matcher->unindexed == &matcher->posted)
		matcher->unindexed = &posted->order;
}

static inline void rs_match_unpost(struct rs_matcher *matcher,
				   struct rs_posted *posted)
{
	if (matcher->unindexed == &posted->order)
		matcher->unindexed = posted->order.next;
	else if (posted->sequence)
		rs_match_unindex(matcher, posted);
	rs_list_unlink(&posted->order);
}

/* The oldest receive that accepts a message. It stays posted. */
static inline struct rs_posted *rs_match_find(struct rs_matcher *matcher,
					      uint64_t tag, const void *source)
{
	struct rs_posted *oldest;

	if (rs_list_empty(&matcher->posted))
		return NULL;
	oldest = rs_list_first(&matcher->posted, struct rs_posted, order);
	if (rs_likely(rs_pattern_accepts(&oldest->pattern, tag, source)))
		return oldest;
	return rs_match_search(matcher, tag, source);
}

void rs_match_add_arrival(struct rs_matcher *matcher,
			  struct rs_arrival *arrival);
void rs_match_remove_arrival(struct rs_matcher *matcher,
			     struct rs_arrival *arrival);
/* The oldest message that @pattern accepts. It stays where it is. */
struct rs_arrival *rs_match_find_arrival(struct rs_matcher *matcher,
					 const struct rs_pattern *pattern);

#endif

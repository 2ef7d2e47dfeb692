/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/match.h"

#include <errno.h>

/* Tags that differ only in unhashed bits collide, so there must be few. */
#define MAX_UNHASHED_BITS 8

int rs_match_init(struct rs_matcher *matcher)
{
	rs_list_init(&matcher->posted);
	matcher->unindexed = &matcher->posted;
	rs_list_init(&matcher->wildcards);
	rs_list_init(&matcher->arrivals);
	if (rs_table_init(&matcher->directed) ||
	    rs_table_init(&matcher->undirected) ||
	    rs_table_init(&matcher->by_tag) ||
	    rs_table_init(&matcher->by_source))
		return -ENOMEM;
	return 0;
}

void rs_match_destroy(struct rs_matcher *matcher)
{
	rs_table_destroy(&matcher->directed);
	rs_table_destroy(&matcher->undirected);
	rs_table_destroy(&matcher->by_tag);
	rs_table_destroy(&matcher->by_source);
}

static inline uint64_t key_for(const struct rs_matcher *matcher, uint64_t tag,
			       const void *source)
{
	return rs_hash_pair(tag & ~matcher->unhashed, (uintptr_t)source);
}

static inline bool is_wildcard(const struct rs_matcher *matcher,
			       const struct rs_pattern *pattern)
{
	return pattern->ignore & ~matcher->unhashed;
}

static inline struct rs_table *table_for(struct rs_matcher *matcher,
					 const struct rs_pattern *pattern)
{
	return pattern->source ? &matcher->directed : &matcher->undirected;
}

static inline void index_posted(struct rs_matcher *matcher,
				struct rs_posted *posted)
{
	const struct rs_pattern *pattern = &posted->pattern;

	if (is_wildcard(matcher, pattern))
		rs_list_append(&matcher->wildcards, &posted->node.link);
	else
		rs_table_insert(table_for(matcher, pattern), &posted->node,
				key_for(matcher, pattern->tag,
					pattern->source));
}

void rs_match_unindex(struct rs_matcher *matcher, struct rs_posted *posted)
{
	if (is_wildcard(matcher, &posted->pattern))
		rs_list_unlink(&posted->node.link);
	else
		rs_table_remove(table_for(matcher, &posted->pattern),
				&posted->node);
}

static void index_arrival(struct rs_matcher *matcher,
			  struct rs_arrival *arrival)
{
	rs_table_insert(&matcher->by_tag, &arrival->by_tag,
			key_for(matcher, arrival->tag, NULL));
	rs_table_insert(&matcher->by_source, &arrival->by_source,
			key_for(matcher, arrival->tag, arrival->source));
}

static void unindex_arrival(struct rs_matcher *matcher,
			    struct rs_arrival *arrival)
{
	rs_table_remove(&matcher->by_tag, &arrival->by_tag);
	rs_table_remove(&matcher->by_source, &arrival->by_source);
}

/* Drops @ignore from the hash, oldest entry first. It runs once for a bit. */
static void rehash_without(struct rs_matcher *matcher, uint64_t ignore)
{
	struct rs_arrival *arrival;
	struct rs_posted *posted;

	if (__builtin_popcountll(matcher->unhashed | ignore) >
	    MAX_UNHASHED_BITS)
		return;
	rs_list_for_each(posted, &matcher->posted, struct rs_posted, order)
		if (posted->sequence)
			rs_match_unindex(matcher, posted);
	matcher->unhashed |= ignore;
	rs_list_for_each(posted, &matcher->posted, struct rs_posted, order)
		if (posted->sequence)
			index_posted(matcher, posted);
	rs_list_for_each(arrival, &matcher->arrivals, struct rs_arrival,
			 order) {
		unindex_arrival(matcher, arrival);
		index_arrival(matcher, arrival);
	}
}

/* The first match on @list, if that is older than @best; otherwise @best. */
static inline struct rs_posted *older_match(const struct rs_list *list,
					    uint64_t tag, const void *source,
					    struct rs_posted *best)
{
	struct rs_posted *posted;

	rs_list_for_each(posted, list, struct rs_posted, node.link) {
		if (best && posted->sequence > best->sequence)
			break;
		if (rs_pattern_accepts(&posted->pattern, tag, source))
			return posted;
	}
	return best;
}

static RS_NEVER_INLINE struct rs_posted *
search_unindexed(struct rs_matcher *matcher, uint64_t tag, const void *source)
{
	for (; matcher->unindexed != &matcher->posted;
	     matcher->unindexed = matcher->unindexed->next) {
		struct rs_posted *posted = rs_container_of(
			matcher->unindexed, struct rs_posted, order);

		if (rs_pattern_accepts(&posted->pattern, tag, source))
			return posted;
		if (rs_unlikely(is_wildcard(matcher, &posted->pattern)))
			rehash_without(matcher, posted->pattern.ignore);
		rs_assert(!posted->sequence);
		posted->sequence = ++matcher->sequence;
		index_posted(matcher, posted);
	}
	return NULL;
}

struct rs_posted *rs_match_search(struct rs_matcher *matcher, uint64_t tag,
				  const void *source)
{
	struct rs_posted *best = NULL;

	if (matcher->directed.count)
		best = older_match(
			rs_table_bucket(&matcher->directed,
					key_for(matcher, tag, source)),
			tag, source, best);
	if (matcher->undirected.count)
		best = older_match(rs_table_bucket(&matcher->undirected,
						   key_for(matcher, tag, NULL)),
				   tag, source, best);
	best = older_match(&matcher->wildcards, tag, source, best);
	if (best || matcher->unindexed == &matcher->posted)
		return best;
	best = rs_container_of(matcher->unindexed, struct rs_posted, order);
	return rs_pattern_accepts(&best->pattern, tag, source) ?
		       best :
		       search_unindexed(matcher, tag, source);
}

void rs_match_add_arrival(struct rs_matcher *matcher,
			  struct rs_arrival *arrival)
{
	rs_list_append(&matcher->arrivals, &arrival->order);
	index_arrival(matcher, arrival);
}

void rs_match_remove_arrival(struct rs_matcher *matcher,
			     struct rs_arrival *arrival)
{
	rs_list_unlink(&arrival->order);
	unindex_arrival(matcher, arrival);
}

/* @offset is that of the member which links an arrival into @list. */
static struct rs_arrival *first_accepted(const struct rs_list *list,
					 size_t offset,
					 const struct rs_pattern *pattern)
{
	for (struct rs_list *at = list->next; at != list; at = at->next) {
		struct rs_arrival *arrival = (void *)((char *)at - offset);

		if (rs_pattern_accepts(pattern, arrival->tag, arrival->source))
			return arrival;
	}
	return NULL;
}

struct rs_arrival *rs_match_find_arrival(struct rs_matcher *matcher,
					 const struct rs_pattern *pattern)
{
	uint64_t key;

	if (rs_list_empty(&matcher->arrivals))
		return NULL;
	if (is_wildcard(matcher, pattern))
		rehash_without(matcher, pattern->ignore);
	if (is_wildcard(matcher, pattern))
		return first_accepted(&matcher->arrivals,
				      offsetof(struct rs_arrival, order),
				      pattern);

	key = key_for(matcher, pattern->tag, pattern->source);
	if (pattern->source)
		return first_accepted(
			rs_table_bucket(&matcher->by_source, key),
			offsetof(struct rs_arrival, by_source.link), pattern);
	return first_accepted(rs_table_bucket(&matcher->by_tag, key),
			      offsetof(struct rs_arrival, by_tag.link),
			      pattern);
}

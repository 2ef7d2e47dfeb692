/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Tag matching: posted receives against messages that have arrived.
 *
 * Both sides are hashed by tag and source. MPI libraries never post a wholly
 * exact tag, since they ignore a protocol bit or two, so the hash leaves out
 * the few "loose" bits that receives have been seen to ignore. A receive that
 * ignores more is a wildcard, and goes on a list.
 *
 * A message therefore has three candidates: the oldest match among receives
 * for its source, among those for any source, and among the wildcards.
 * Sequence numbers pick the one that was posted first.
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
	uint64_t loose;
	uint64_t sequence;

	struct rs_list posted;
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

void rs_match_post(struct rs_matcher *matcher, struct rs_posted *posted);
void rs_match_unpost(struct rs_matcher *matcher, struct rs_posted *posted);
/* The oldest receive that accepts a message. It stays where it is. */
struct rs_posted *rs_match_find(struct rs_matcher *matcher, uint64_t tag,
				const void *source);

void rs_match_add_arrival(struct rs_matcher *matcher,
			  struct rs_arrival *arrival);
void rs_match_remove_arrival(struct rs_matcher *matcher,
			     struct rs_arrival *arrival);
/* The oldest message that @pattern accepts. It stays where it is. */
struct rs_arrival *rs_match_find_arrival(struct rs_matcher *matcher,
					 const struct rs_pattern *pattern);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the tests of progress share, in both worlds. */
#ifndef RS_PROGRESS_RIG_H
#define RS_PROGRESS_RIG_H

#include "api/sizes.h"
#include "bed/rma.h"

/* A node with RMA and a descriptor to wait on. @port may be NULL. */
struct bed_node *rig_open_at(const char *port, enum fi_progress progress);
struct bed_node *rig_open(void);

const char *rig_port(const struct bed_node *node);

/* Posts a receive that only @from can match. */
struct bed_op *rig_recv_from(struct bed_node *node, struct bed_node *from,
			     size_t len, uint64_t tag);

/* Polls until the first byte of a pattern has landed in the op's buffer. */
void rig_await_first_byte(const struct bed_op *op);

/* Cuts @whole into @count equal chunks. */
struct fi_rma_iov *rig_split(struct fi_rma_iov whole, size_t count);

const struct fi_rdmastor_ep_ops *rig_ep_ops(struct bed_node *node);
struct fi_rdmastor_room rig_room(struct bed_node *node, struct bed_node *peer);

struct rs_worker *rig_worker(const struct bed_node *node);
/* Between these two, not even its progress thread works. Not when simulated. */
void rig_freeze(const struct bed_node *node);
void rig_thaw(const struct bed_node *node);

/*
 * Waits for @ops, none of which has ended yet. Each must end once, with an
 * error that names @peer.
 */
void rig_expect_blame(struct bed_node *node, const struct bed_node *peer,
		      struct bed_op *const *ops, size_t count);

#define RIG_EXPECT_BLAME(node, peer, ...)                            \
	do {                                                         \
		struct bed_op *const ops_[] = { __VA_ARGS__ };       \
		rig_expect_blame(node, peer, ops_, BED_COUNT(ops_)); \
	} while (0)

#endif

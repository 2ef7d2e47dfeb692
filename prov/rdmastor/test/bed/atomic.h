/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The bed's part for atomics. */
#ifndef RS_BED_ATOMIC_H
#define RS_BED_ATOMIC_H

#include <rdma/fi_atomic.h>

#include "bed/rma.h"

/* The operand bytes of one base or fetch operation; a compare has half. */
#define BED_ATOMIC_BYTES ((size_t)16256)

enum bed_family {
	BED_BASE,
	BED_FETCH,
	BED_COMPARE,
	BED_FAMILIES,
};

/* An operation on @count elements at the start of @target. */
struct bed_atomic {
	enum bed_family family;
	enum fi_datatype type;
	enum fi_op op;
	size_t count;
	struct fi_rma_iov target;
	const void *operand, *compare;
	void *result;
	uint64_t flags, data;
};

struct bed_node *bed_open_atomic(void);

/* Asks the family's fi_atomicvalid(). */
int bed_atomic_valid(struct bed_node *node, const struct bed_atomic *atomic,
		     size_t *count);

/* Makes the family's fi_atomicmsg() call once, with a piece on each side. */
ssize_t bed_try_atomic(struct bed_node *from, struct bed_node *to,
		       const struct bed_atomic *atomic, void *context);

/* Posts it with a new context and FI_COMPLETION, as often as it takes. */
struct bed_op *bed_atomic(struct bed_node *from, struct bed_node *to,
			  struct bed_atomic atomic);

/*
 * Adds @amount to the FI_UINT64 at @target, or with BED_COMPARE swaps it for
 * a zero. The result's buf gets the old value, except with BED_BASE.
 */
struct bed_op *bed_add(struct bed_node *from, struct bed_node *to,
		       enum bed_family family, struct fi_rma_iov target,
		       uint64_t amount);

/* Waits for a bed_add(), and returns the old value. */
uint64_t bed_fetched(struct bed_op *op);

#endif

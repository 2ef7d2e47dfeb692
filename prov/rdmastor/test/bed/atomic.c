/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bed/atomic.h"

struct bed_node *bed_open_atomic(void)
{
	return bed_open(.hints = bed_hints_with(FI_ATOMIC));
}

int bed_atomic_valid(struct bed_node *node, const struct bed_atomic *atomic,
		     size_t *count)
{
	if (atomic->family == BED_BASE)
		return fi_atomicvalid(node->ep, atomic->type, atomic->op,
				      count);
	if (atomic->family == BED_FETCH)
		return fi_fetch_atomicvalid(node->ep, atomic->type, atomic->op,
					    count);
	return fi_compare_atomicvalid(node->ep, atomic->type, atomic->op,
				      count);
}

ssize_t bed_try_atomic(struct bed_node *from, struct bed_node *to,
		       const struct bed_atomic *atomic, void *context)
{
	const struct fi_ioc operand = { (void *)atomic->operand,
					atomic->count };
	const struct fi_ioc compare = { (void *)atomic->compare,
					atomic->count };
	struct fi_ioc result = { atomic->result, atomic->count };
	const struct fi_rma_ioc target = { atomic->target.addr, atomic->count,
					   atomic->target.key };
	const struct fi_msg_atomic msg = { .msg_iov = &operand,
					   .iov_count = 1,
					   .addr = bed_addr(from, to),
					   .rma_iov = &target,
					   .rma_iov_count = 1,
					   .datatype = atomic->type,
					   .op = atomic->op,
					   .context = context,
					   .data = atomic->data };

	if (atomic->family == BED_BASE)
		return fi_atomicmsg(from->ep, &msg, atomic->flags);
	if (atomic->family == BED_FETCH)
		return fi_fetch_atomicmsg(from->ep, &msg, &result, NULL, 1,
					  atomic->flags);
	return fi_compare_atomicmsg(from->ep, &msg, &compare, NULL, 1, &result,
				    NULL, 1, atomic->flags);
}

struct bed_op *bed_atomic(struct bed_node *from, struct bed_node *to,
			  struct bed_atomic atomic)
{
	struct bed_op *op = bed_op();

	op->buf = atomic.result;
	atomic.flags |= FI_COMPLETION;
	BED_POST(bed_try_atomic(from, to, &atomic, op));
	return op;
}

struct bed_op *bed_add(struct bed_node *from, struct bed_node *to,
		       enum bed_family family, struct fi_rma_iov target,
		       uint64_t amount)
{
	uint64_t *words = bed_zeros(3 * sizeof(*words));
	const struct bed_atomic atomic = {
		.family = family,
		.type = FI_UINT64,
		.op = family == BED_COMPARE ? FI_CSWAP : FI_SUM,
		.count = 1,
		.target = target,
		.operand = &words[0],
		.compare = &words[1],
		.result = &words[2],
	};

	words[0] = amount;
	return bed_atomic(from, to, atomic);
}

uint64_t bed_fetched(struct bed_op *op)
{
	bed_wait(op);
	return *(uint64_t *)op->buf;
}

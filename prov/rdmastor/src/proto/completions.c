/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/completions.h"

int rs_completions_open(struct rs_completions *cq, struct rs_mutex *shared,
			bool can_wait)
{
	rs_list_init(&cq->done);
	rs_pool_init(&cq->ops, sizeof(struct rs_op));
	return rs_bell_open(&cq->bell, shared, can_wait);
}

void rs_completions_close(struct rs_completions *cq)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &cq->done, struct rs_op, link)
		rs_pool_put(&cq->ops, op);
	rs_pool_destroy(&cq->ops);
	rs_bell_close(&cq->bell);
}

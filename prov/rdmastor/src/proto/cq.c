/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/cq.h"

#define DEFAULT_LIMIT 65536
/* Readers keep no count, so the list is measured this often as it fills. */
#define MEASUREMENTS 16

int rs_cq_open(struct rs_cq *cq, struct rs_mutex *shared, size_t size,
	       bool can_wait)
{
	cq->limit = rs_max(size, (size_t)DEFAULT_LIMIT);
	rs_list_init(&cq->done);
	rs_pool_init(&cq->ops, sizeof(struct rs_op));
	return rs_wait_open(&cq->wait, shared, can_wait);
}

void rs_cq_close(struct rs_cq *cq)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &cq->done, struct rs_op, link)
		rs_pool_put(&cq->ops, op);
	rs_pool_destroy(&cq->ops);
	rs_wait_close(&cq->wait);
}

static bool holds_more_than(const struct rs_cq *cq, size_t count)
{
	const struct rs_list *at = cq->done.next;

	for (; count && at != &cq->done; count--)
		at = at->next;
	return at != &cq->done;
}

static void measure(struct rs_cq *cq)
{
	if (!holds_more_than(cq, cq->limit))
		cq->overdraft = 0;
	cq->is_full = holds_more_than(cq, cq->limit + cq->overdraft);
	cq->oldest = cq->done.next;
}

bool rs_cq_add_unsolicited(struct rs_cq *cq)
{
	rs_guard_inner(&cq->wait.lock);
	if (++cq->unsolicited % ((cq->limit + cq->overdraft) / MEASUREMENTS) ==
	    0)
		measure(cq);
	return cq->is_full;
}

static bool can_make_room(struct rs_cq *cq, size_t max)
{
	size_t room = cq->limit + cq->overdraft;
	bool is_being_read = cq->oldest != cq->done.next;

	cq->oldest = cq->done.next;
	if (is_being_read ||
	    (cq->overdraft + DEFAULT_LIMIT) * sizeof(struct rs_op) > max)
		return !holds_more_than(cq, room - room / 4);
	cq->overdraft += DEFAULT_LIMIT;
	return true;
}

bool rs_cq_make_room(struct rs_cq *cq, size_t max)
{
	rs_guard_inner(&cq->wait.lock);
	cq->is_full = cq->is_full && !can_make_room(cq, max);
	return !cq->is_full;
}

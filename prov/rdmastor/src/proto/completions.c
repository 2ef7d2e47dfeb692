/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/completions.h"

#define DEFAULT_LIMIT 65536
/* Readers keep no count, so the queue is walked, this often as it fills. */
#define MEASUREMENTS 16

int rs_completions_open(struct rs_completions *cq, struct rs_mutex *shared,
			bool can_wait)
{
	cq->limit = DEFAULT_LIMIT;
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

static bool holds_more_than(const struct rs_completions *cq, size_t count)
{
	const struct rs_list *at = cq->done.next;

	for (; count && at != &cq->done; count--)
		at = at->next;
	return at != &cq->done;
}

static void measure(struct rs_completions *cq)
{
	if (!holds_more_than(cq, cq->limit))
		cq->overdraft = 0;
	cq->is_full = holds_more_than(cq, cq->limit + cq->overdraft);
	cq->oldest = cq->done.next;
}

bool rs_completions_add_unsolicited(struct rs_completions *cq)
{
	bool is_full;

	rs_lock_inner(&cq->bell.lock);
	if (++cq->unsolicited % ((cq->limit + cq->overdraft) / MEASUREMENTS) ==
	    0)
		measure(cq);
	is_full = cq->is_full;
	rs_unlock_inner(&cq->bell.lock);
	return is_full;
}

static bool can_make_room(struct rs_completions *cq, size_t most)
{
	size_t room = cq->limit + cq->overdraft;
	bool is_being_read = cq->oldest != cq->done.next;

	cq->oldest = cq->done.next;
	if (is_being_read ||
	    (cq->overdraft + DEFAULT_LIMIT) * sizeof(struct rs_op) > most)
		return !holds_more_than(cq, room - room / 4);
	cq->overdraft += DEFAULT_LIMIT;
	return true;
}

bool rs_completions_make_room(struct rs_completions *cq, size_t most)
{
	bool has_room;

	rs_lock_inner(&cq->bell.lock);
	has_room = !cq->is_full || can_make_room(cq, most);
	cq->is_full = !has_room;
	rs_unlock_inner(&cq->bell.lock);
	return has_room;
}

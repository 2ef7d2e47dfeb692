/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Several endpoints on one domain, queue or counter. */
#include "api/sizes.h"
#include "bed/atomic.h"
#include "bed/events.h"

#define MEMBERS 4

static struct bed_node *members[MEMBERS];
static struct fid_cntr *received;

/* The last has a queue of its own. */
static void open_members(void)
{
	for (size_t i = 0; i < MEMBERS; i++) {
		members[i] = bed_open(.hints = bed_hints_with(FI_ATOMIC),
				      .wait_obj = FI_WAIT_FD,
				      .sibling = i ? members[0] : NULL,
				      .share_cq = i && i < MEMBERS - 1,
				      .leave_disabled = true);
		if (!i)
			received = bed_cntr(members[0], 0, FI_WAIT_FD);
		BED_MUST(fi_ep_bind(members[i]->ep, &received->fid, FI_RECV));
		bed_enable(members[i]);
	}
}

/* All use one tag, so a message that strays takes another's place. */
static void exchange_among_all(size_t len)
{
	struct bed_op *recvs[MEMBERS][MEMBERS];

	BED_MUST(fi_cntr_set(received, 0));
	for (size_t to = 0; to < MEMBERS; to++) {
		for (size_t from = 0; from < MEMBERS; from++) {
			struct bed_op *op = recvs[to][from] = bed_op();

			op->buf = bed_zeros(len);
			BED_POST(fi_trecv(members[to]->ep, op->buf, len, NULL,
					  bed_addr(members[to], members[from]),
					  1, 0, op));
			bed_send(members[from], members[to], len, 1,
				 to * MEMBERS + from);
		}
	}
	BED_MUST(
		fi_cntr_wait(received, MEMBERS * MEMBERS, WORLD_PATIENCE_MSEC));
	for (size_t i = 0; i < MEMBERS * MEMBERS; i++)
		bed_received(recvs[i / MEMBERS][i % MEMBERS], len, i);
	bed_await_count(received, MEMBERS * MEMBERS, 0);
}

BED_TEST(sharing, endpoints_keep_their_messages_apart_and_share_their_keys, 6)
{
	struct bed_node *peer = bed_open_atomic();
	uint64_t *word = bed_zeros(8);
	struct fi_rma_iov chunk;

	open_members();
	WITH_SIZES(exchange_among_all, 8, LARGE);
	chunk = bed_register(members[0], word, 8, BED_REMOTE)->chunk;
	for (size_t i = 0; i < MEMBERS; i++) {
		cr_assert_eq(bed_fetched(bed_add(peer, members[i], BED_FETCH,
						 chunk, 1)),
			     i);
		cr_assert_eq(
			bed_fetched(bed_read(peer, members[i], &chunk, 1, 0)),
			i + 1);
	}
}

BED_TEST(sharing, one_may_close_while_the_queue_holds_its_entries, 12)
{
	struct bed_node *peer = bed_open();
	struct bed_op *recv, *kept;

	open_members();
	for (size_t i = 0; i < MEMBERS; i++)
		members[i]->away = true;
	kept = bed_recv(members[2], LARGE, 1);
	bed_recv(members[1], 8, 1);
	bed_recv(members[1], 8, 2);
	bed_send(peer, members[1], 8, 1, 1);
	bed_send(peer, members[2], LARGE, 1, 2);
	bed_await_count(received, 2, 0);
	bed_close(members[1]);

	members[0]->away = false;
	bed_received(kept, LARGE, 2);
	recv = bed_recv(members[2], 8, 3);
	BED_UNTIL(bed_may_sleep(members[0], &members[0]->cq->fid));
	bed_send(peer, members[2], 8, 3, 3);
	cr_assert(bed_wakes(&members[0]->cq->fid, WORLD_PATIENCE_MSEC));
	bed_received(recv, 8, 3);
}

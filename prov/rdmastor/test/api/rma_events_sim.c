/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What only a virtual clock can show about FI_RMA_EVENT. */
#include "bed/events.h"
#include "bed/rma.h"

/* Well before the progress thread would poll for the target. */
#define PROMPT_MSEC 100

static void count_promptly(struct bed_node *from, struct bed_node *to,
			   struct fi_rma_iov chunk, struct fid_cntr *cntr)
{
	for (int sleeps = 0; sleeps < 2; sleeps++) {
		uint64_t start, count = fi_cntr_read(cntr) + 1;

		bed_transfer(from, to, 8);
		bed_poll_for(PROMPT_MSEC);
		to->away = true;
		start = world_msec();
		bed_write(from, to, &chunk, 1, 0, count);
		if (sleeps) {
			bed_may_sleep(from, &from->cq->fid);
			BED_MUST(fi_cntr_wait(cntr, count, PROMPT_MSEC));
		}
		BED_UNTIL(fi_cntr_read(cntr) == count);
		cr_assert_lt(world_msec() - start, PROMPT_MSEC);
		to->away = false;
	}
}

BED_TEST(rma_events, a_regions_counter_progresses_every_endpoint_of_its_domain,
	 6)
{
	struct bed_node *a = bed_open(.hints = bed_rma_hints(),
				      .wait_obj = FI_WAIT_FD);
	struct bed_node *b = bed_open(.hints = bed_hints_with(FI_RMA_EVENT));
	struct fid_cntr *cntr = bed_cntr(b, 0, FI_WAIT_UNSPEC);
	struct bed_region *region = bed_register(b, bed_zeros(8), 8,
						 BED_REMOTE);
	struct bed_node *later;

	BED_MUST(fi_mr_bind(region->mr, &cntr->fid, FI_REMOTE_WRITE));
	count_promptly(a, b, region->chunk, cntr);
	later = bed_open(.hints = bed_hints_with(FI_RMA_EVENT), .sibling = b);
	count_promptly(a, later, region->chunk, cntr);

	/* Either may be closed before the other. */
	bed_close(later);
	bed_deregister(region);
	BED_MUST(fi_cntr_open(b->domain, &(struct fi_cntr_attr){ 0 }, &cntr,
			      NULL));
	region = bed_register(b, bed_zeros(8), 8, BED_REMOTE);
	BED_MUST(fi_mr_bind(region->mr, &cntr->fid, FI_REMOTE_WRITE));
	bed_deregister(region);
	BED_MUST(fi_close(&cntr->fid));
	bed_transfer(a, b, 8);
}

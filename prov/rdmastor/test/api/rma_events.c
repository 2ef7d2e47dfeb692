/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* FI_RMA_EVENT: a target counts the accesses of its peers. */
#include "api/sizes.h"
#include "bed/atomic.h"
#include "bed/events.h"

#define FLOOD 200

static struct bed_node *a, *b;
static struct fid_cntr *reads, *writes;
static struct bed_region *region;
static char *memory;

/* The initiator has not asked for events, and need not. */
static void open_pair(void)
{
	a = bed_open_atomic();
	b = bed_open(.hints = bed_hints_with(FI_ATOMIC | FI_RMA_EVENT),
		     .leave_disabled = true);
	reads = bed_cntr(b, FI_REMOTE_READ, FI_WAIT_UNSPEC);
	writes = bed_cntr(b, FI_REMOTE_WRITE, FI_WAIT_UNSPEC);
	bed_enable(b);
	memory = bed_zeros(MIB);
	region = bed_register(b, memory, MIB, BED_REMOTE);
}

static struct fi_rma_iov part(size_t offset, size_t len)
{
	return (struct fi_rma_iov){ region->chunk.addr + offset, len,
				    region->chunk.key };
}

/* Waits for exactly these, and starts again from zero. */
static void expect(uint64_t read_count, uint64_t write_count)
{
	bed_await_count(reads, read_count, 0);
	bed_await_count(writes, write_count, 0);
	BED_MUST(fi_cntr_set(reads, 0));
	BED_MUST(fi_cntr_set(writes, 0));
}

static void count_write_and_read(size_t len)
{
	const struct fi_rma_iov halves[] = { part(0, len / 2),
					     part(len / 2, len - len / 2) };
	struct bed_op *read;

	bed_write(a, b, halves, 2, 0, len);
	expect(0, 1);
	bed_check(memory, len, len);

	/* The count tells the target that it may take its memory back. */
	read = bed_read(a, b, halves, 2, 0);
	expect(1, 0);
	bed_fill(memory, len, 1);
	bed_wait(read);
	bed_check(read->buf, len, len);
}

BED_WINDOW_TEST(rma_events, each_access_counts_once_when_it_is_over, 3)
{
	fi_addr_t to;

	open_pair();
	WITH_SIZES(count_write_and_read, EACH_KIND, MIB);
	bed_add(a, b, BED_BASE, region->chunk, 1);
	expect(0, 1);
	bed_add(a, b, BED_FETCH, region->chunk, 1);
	bed_add(a, b, BED_COMPARE, region->chunk, 1);
	expect(2, 0);

	to = bed_addr(a, b);
	BED_POST(fi_inject_write(a->ep, memory, 8, to, region->chunk.addr,
				 region->chunk.key));
	BED_POST(fi_inject_writedata(a->ep, memory, 8, 5, to,
				     region->chunk.addr, region->chunk.key));
	expect(0, 2);

	/* A large message is read too, but not by the application. */
	bed_transfer(b, a, MIB);
	bed_transfer(a, b, MIB);
	bed_refused(bed_add(a, b, BED_BASE, part(MIB, 8), 1));
	expect(0, 0);
	cr_assert_eq(b->remote_writes, 1);
}

BED_TEST(rma_events, a_region_counts_the_changes_to_itself, 6)
{
	struct bed_region *counted;
	struct fid_cntr *changes;
	struct fi_rma_iov both[2];
	char *buf = bed_zeros(LARGE);

	open_pair();
	changes = bed_cntr(b, 0, FI_WAIT_UNSPEC);
	counted = bed_register(b, buf, LARGE, BED_REMOTE);
	cr_expect_lt(fi_mr_bind(counted->mr, &changes->fid, FI_SEND), 0);
	cr_expect_lt(fi_mr_bind(counted->mr, &b->av->fid, FI_REMOTE_WRITE), 0);
	cr_expect_lt(fi_mr_bind(counted->mr, &bed_cntr(a, 0, FI_WAIT_NONE)->fid,
				FI_REMOTE_WRITE),
		     0);
	BED_MUST(fi_mr_bind(counted->mr, &changes->fid, FI_REMOTE_WRITE));
	BED_MUST(fi_mr_enable(counted->mr));
	cr_assert_eq(fi_close(&changes->fid), -FI_EBUSY);

	bed_write(a, b, &counted->chunk, 1, 0, 1);
	BED_MUST(fi_cntr_wait(changes, 1, WORLD_PATIENCE_MSEC));
	bed_check(buf, LARGE, 1);
	bed_add(a, b, BED_BASE, counted->chunk, 1);
	bed_add(a, b, BED_FETCH, counted->chunk, 1);
	bed_await_count(changes, 3, 0);

	bed_wait(bed_read(a, b, &counted->chunk, 1, 0));
	both[0] = part(0, 8);
	bed_write(a, b, both, 1, 0, 1);
	expect(2, 3);
	bed_await_count(changes, 3, 0);

	both[1] = counted->chunk;
	bed_write(a, b, both, 2, 0, 1);
	expect(0, 1);
	bed_await_count(changes, 4, 0);
}

BED_TEST(rma_events, a_flood_is_counted_at_minimum_credits_by_a_sleeper, 6)
{
	bed_set_minimum_credits();
	open_pair();
	for (size_t i = 0; i < FLOOD; i++) {
		const struct fi_rma_iov range = part(KIB * i, KIB);

		bed_write(a, b, &range, 1, 0, i);
		bed_read(a, b, &range, 1, 0);
	}
	b->away = true;
	BED_UNTIL(!fi_cntr_wait(writes, FLOOD, 1));
	for (size_t i = 0; i < FLOOD; i++)
		bed_check(memory + KIB * i, KIB, i);
	expect(FLOOD, FLOOD);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads and writes, in every form. */
#include <string.h>

#include "api/sizes.h"
#include "bed/rma.h"

#define DATA UINT64_C(0xfedcba9876543210)
#define RMA_IOV_LIMIT 1024

static struct bed_node *a, *b;

/* A region of b's, with a byte on each side that nothing may change. */
struct target {
	char *buf;
	struct fi_rma_iov chunk;
};

static void open_pair(void)
{
	a = bed_open_rma();
	b = bed_open_rma();
}

static struct target new_target(size_t len)
{
	struct target target = { .buf = (char *)bed_zeros(len + 2) + 1 };

	target.chunk =
		bed_register(b, target.buf - 1, len + 2, BED_REMOTE)->chunk;
	target.chunk.addr++;
	target.chunk.len = len;
	return target;
}

static void check_target(const struct target *target, uint64_t id)
{
	bed_check(target->buf, target->chunk.len, id);
	cr_assert(!target->buf[-1] && !target->buf[target->chunk.len]);
}

static void completed_as(struct bed_op *op, uint64_t direction)
{
	uint64_t flags = bed_wait(op)->flags;

	cr_assert_eq(flags, FI_RMA | direction, "the flags are %#lx", flags);
}

static void write_and_read_back(size_t len)
{
	struct bed_op *write = bed_op(), *read = bed_op();
	struct target target = new_target(len);
	void *out = bed_pattern(len, len), *in = bed_zeros(len);

	BED_POST(fi_write(a->ep, out, len, NULL, bed_addr(a, b),
			  target.chunk.addr, target.chunk.key, write));
	completed_as(write, FI_WRITE);
	BED_POST(fi_read(a->ep, in, len, NULL, bed_addr(a, b),
			 target.chunk.addr, target.chunk.key, read));
	completed_as(read, FI_READ);
	bed_check(in, len, len);
	check_target(&target, len);
}

BED_WINDOW_TEST(rma, every_size_is_written_and_read, 6)
{
	open_pair();
	WITH_SIZES(write_and_read_back, EACH_THRESHOLD);
	cr_assert(!a->remote_writes && !b->remote_writes);
}

BED_WINDOW_TEST(rma, an_endpoint_reaches_its_own_memory, 3)
{
	a = b = bed_open_rma();
	WITH_SIZES(write_and_read_back, EACH_KIND);
}

/* Four allocations, of which one is empty. */
static void split(struct iovec iov[4], size_t len)
{
	const size_t lens[] = { len / 3, 0, len / 2, len - len / 3 - len / 2 };

	for (size_t i = 0; i < 4; i++)
		iov[i] = (struct iovec){ bed_zeros(lens[i]), lens[i] };
}

static void use_vectors(size_t len)
{
	struct bed_op *write = bed_op(), *read = bed_op();
	struct target target = new_target(len);
	struct iovec out[4], in[4];

	split(out, len);
	split(in, len);
	bed_fill_pieces(out, 4, 1);
	BED_POST(fi_writev(a->ep, out, NULL, 4, bed_addr(a, b),
			   target.chunk.addr, target.chunk.key, write));
	completed_as(write, FI_WRITE);
	BED_POST(fi_readv(a->ep, in, NULL, 4, bed_addr(a, b), target.chunk.addr,
			  target.chunk.key, read));
	completed_as(read, FI_READ);
	bed_check_pieces(in, 4, 1);
	check_target(&target, 1);
}

BED_WINDOW_TEST(rma, local_vectors, 3)
{
	open_pair();
	WITH_SIZES(use_vectors, EACH_KIND, MIB + 1);
}

/* The chunks run backwards through two regions, and some are empty. */
static void use_chunks(size_t count)
{
	const size_t stride = 200;
	struct target targets[] = { new_target(count * stride),
				    new_target(count * stride) };
	struct fi_rma_iov *chunks = bed_zeros(count * sizeof(*chunks));
	struct iovec *places = bed_zeros(count * sizeof(*places)), local[4];
	const struct fi_msg_rma msg = { .msg_iov = local,
					.iov_count = 4,
					.rma_iov = chunks,
					.rma_iov_count = count };

	for (size_t i = 0; i < count; i++) {
		const struct target *target = &targets[i % 2];
		size_t offset = (count - 1 - i) * stride;
		size_t len = i % 7 == 1 ? 0 : 1 + world_random(stride);

		chunks[i] = (struct fi_rma_iov){ target->chunk.addr + offset,
						 len, target->chunk.key };
		places[i] = (struct iovec){ target->buf + offset, len };
	}
	split(local, bed_pieces_len(places, count));
	bed_fill_pieces(local, 4, 1);
	completed_as(bed_rma(a, b, BED_WRITE, msg, FI_DELIVERY_COMPLETE),
		     FI_WRITE);
	bed_check_pieces(places, count, 1);

	bed_fill_pieces(places, count, 2);
	completed_as(bed_rma(a, b, BED_READ, msg, 0), FI_READ);
	bed_check_pieces(local, 4, 2);
}

BED_WINDOW_TEST(rma, remote_vectors, 3)
{
	open_pair();
	WITH_SIZES(use_chunks, 1, 2, 5, 33, RMA_IOV_LIMIT);
}

BED_TEST(rma, remote_vectors_with_every_credit_at_its_minimum, 3)
{
	bed_set_minimum_credits();
	open_pair();
	WITH_SIZES(use_chunks, 2, 100);
}

/* A fenced read finds all that was written before it. */
static void check_after_fence(const struct target *target, uint64_t id)
{
	struct bed_op *read = bed_read(a, b, &target->chunk, 1, FI_FENCE);

	bed_wait(read);
	bed_check(read->buf, target->chunk.len, id);
	check_target(target, id);
}

static void inject(size_t len)
{
	struct target target = new_target(len);
	const struct iovec iov = { bed_pattern(len, 1), len };
	const struct fi_msg_rma msg = { .msg_iov = &iov,
					.iov_count = 1,
					.rma_iov = &target.chunk,
					.rma_iov_count = 1 };
	struct bed_op *write;

	BED_POST(fi_inject_write(a->ep, iov.iov_base, len, bed_addr(a, b),
				 target.chunk.addr, target.chunk.key));
	bed_fill(iov.iov_base, len, 2);
	check_after_fence(&target, 1);

	write = bed_rma(a, b, BED_WRITE, msg, FI_INJECT);
	bed_fill(iov.iov_base, len, 3);
	completed_as(write, FI_WRITE);
	check_after_fence(&target, 2);
}

BED_WINDOW_TEST(rma, an_injected_buffer_is_free_on_return, 6)
{
	open_pair();
	/* The first has to wait for the connection. */
	WITH_SIZES(inject, 8, 0, AROUND(256), INJECT_SIZE);
}

static void await_data(const struct target *target, size_t nth, uint64_t id)
{
	BED_UNTIL(b->remote_writes >= nth);
	check_target(target, id);
	cr_assert_eq(b->remote_writes, nth);
	cr_assert_eq(b->remote_write.flags,
		     FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	cr_assert_eq(b->remote_write.len, target->chunk.len);
	cr_assert_eq(b->remote_write.data, DATA + id);
}

static void write_with_data(size_t len)
{
	struct target target = new_target(len);
	const struct fi_rma_iov halves[] = {
		{ target.chunk.addr, len / 2, target.chunk.key },
		{ target.chunk.addr + len / 2, len - len / 2,
		  target.chunk.key },
	};
	const struct iovec iov = { bed_pattern(len, 2), len };
	const struct fi_msg_rma msg = { .msg_iov = &iov,
					.iov_count = 1,
					.rma_iov = halves,
					.rma_iov_count = 2,
					.data = DATA + 2 };
	struct bed_op *write = bed_op();
	size_t seen = b->remote_writes;
	void *buf = bed_pattern(len, 1);

	BED_POST(fi_writedata(a->ep, buf, len, NULL, DATA + 1, bed_addr(a, b),
			      target.chunk.addr, target.chunk.key, write));
	await_data(&target, ++seen, 1);
	completed_as(write, FI_WRITE);

	write = bed_rma(a, b, BED_WRITE, msg, FI_REMOTE_CQ_DATA);
	await_data(&target, ++seen, 2);
	completed_as(write, FI_WRITE);

	if (len > INJECT_SIZE)
		return;
	bed_fill(buf, len, 3);
	BED_POST(fi_inject_writedata(a->ep, buf, len, DATA + 3, bed_addr(a, b),
				     target.chunk.addr, target.chunk.key));
	memset(buf, 0, len);
	await_data(&target, ++seen, 3);
}

BED_WINDOW_TEST(rma, cq_data_follows_the_bytes_and_takes_no_receive, 6)
{
	struct bed_op *recv = bed_op(), *tagged;

	open_pair();
	BED_POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, recv));
	tagged = bed_recv(b, 8, 0);
	WITH_SIZES(write_with_data, EACH_KIND, MIB + 1);
	cr_assert(!recv->done && !tagged->done && !a->remote_writes);
}

BED_TEST(rma, both_sides_flood_with_every_credit_at_its_minimum, 12)
{
	enum {
		COUNT = 100
	};
	struct bed_op *writes[2][COUNT], *reads[2][COUNT];
	struct bed_region *sources[2], *sinks[2];
	struct bed_node *nodes[2];

	bed_set_minimum_credits();
	for (size_t side = 0; side < 2; side++) {
		nodes[side] = bed_open_rma();
		sources[side] = bed_register(nodes[side],
					     bed_pattern(FRAME_SIZE, side),
					     FRAME_SIZE, FI_REMOTE_READ);
		sinks[side] = bed_register(nodes[side], bed_zeros(100), 100,
					   FI_REMOTE_WRITE);
	}
	for (size_t i = 0; i < (size_t)2 * COUNT; i++) {
		size_t from = i % 2, to = !from;

		reads[from][i / 2] = bed_read(nodes[from], nodes[to],
					      &sources[to]->chunk, 1, 0);
		writes[from][i / 2] = bed_write(nodes[from], nodes[to],
						&sinks[to]->chunk, 1,
						FI_REMOTE_CQ_DATA, 1);
	}
	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < COUNT; i++) {
			bed_wait(writes[side][i]);
			bed_wait(reads[side][i]);
			bed_check(reads[side][i]->buf, FRAME_SIZE, !side);
		}
		BED_UNTIL(nodes[side]->remote_writes == COUNT);
	}
}

BED_TEST(rma, a_descriptor_is_accepted_though_not_needed, 3)
{
	struct bed_op *write = bed_op(), *read = bed_op();
	void *buf = bed_pattern(LARGE, 1), *desc;
	struct target target;

	open_pair();
	target = new_target(LARGE);
	desc = fi_mr_desc(bed_register(a, buf, LARGE, FI_READ | FI_WRITE)->mr);
	BED_POST(fi_write(a->ep, buf, LARGE, desc, bed_addr(a, b),
			  target.chunk.addr, target.chunk.key, write));
	bed_wait(write);
	check_after_fence(&target, 1);

	bed_fill(target.buf, LARGE, 2);
	BED_POST(fi_read(a->ep, buf, LARGE, desc, bed_addr(a, b),
			 target.chunk.addr, target.chunk.key, read));
	bed_wait(read);
	bed_check(buf, LARGE, 2);
}

BED_TEST(rma, read_only_memory_can_be_written_from, 3)
{
	char *buf = bed_pages(16, MAP_PRIVATE);
	struct bed_op *write = bed_op();
	struct target target;

	open_pair();
	target = new_target(16 * PAGE);
	bed_fill(buf, 16 * PAGE, 1);
	cr_assert(!mprotect(buf, 16 * PAGE, PROT_READ));
	BED_POST(fi_write(a->ep, buf, 16 * PAGE, NULL, bed_addr(a, b),
			  target.chunk.addr, target.chunk.key, write));
	bed_wait(write);
	check_after_fence(&target, 1);
}

BED_TEST(rma, selective_completion_reports_only_errors_unasked, 3)
{
	struct bed_op *silent = bed_op(), *refused = bed_op();
	void *buf = bed_pattern(8, 1);
	struct target target;

	a = bed_open(.hints = bed_rma_hints(),
		     .bind_flags = FI_SELECTIVE_COMPLETION);
	b = bed_open_rma();
	target = new_target(8);
	BED_POST(fi_write(a->ep, buf, 8, NULL, bed_addr(a, b),
			  target.chunk.addr, target.chunk.key, silent));
	check_after_fence(&target, 1);
	cr_assert_not(silent->done);

	world_expect_access_errors();
	BED_POST(fi_write(a->ep, buf, 8, NULL, bed_addr(a, b),
			  target.chunk.addr + 8, target.chunk.key, refused));
	bed_refused(refused);
}

BED_TEST(rma, bad_arguments_are_refused_and_do_no_harm, 1)
{
	struct fi_rma_iov *chunks =
		bed_zeros((RMA_IOV_LIMIT + 1) * sizeof(*chunks));
	struct iovec iov[5] = { { bed_pattern(LARGE, 1), 8 } };
	struct fi_msg_rma msg = { .msg_iov = iov,
				  .rma_iov = chunks,
				  .context = bed_op() };
	struct target target;

	open_pair();
	target = new_target(LARGE);
	msg.addr = bed_addr(a, b);
	for (enum bed_direction way = BED_READ; way <= BED_WRITE; way++) {
		const struct {
			size_t local, remote, len, second_len;
		} bad[] = {
			{ 1, 1, 7, 0 },
			{ 1, 1, 9, 0 },
			{ 5, 1, 8, 0 },
			{ 1, 0, 8, 0 },
			{ 1, RMA_IOV_LIMIT + 1, 8, 0 },
			{ 1, 2, 9, SIZE_MAX },
		};

		for (size_t i = 0; i < BED_COUNT(bad); i++) {
			chunks[0] = chunks[1] = target.chunk;
			chunks[0].len = bad[i].len;
			chunks[1].len = bad[i].second_len;
			msg.iov_count = bad[i].local;
			msg.rma_iov_count = bad[i].remote;
			cr_expect_eq(bed_try_rma(a, way, &msg, 0), -FI_EINVAL,
				     "case %zu", i);
		}
	}
	cr_expect_lt(fi_inject_write(a->ep, iov->iov_base, INJECT_SIZE + 1,
				     msg.addr, target.chunk.addr,
				     target.chunk.key),
		     0);
	cr_expect_eq(fi_read(a->ep, iov->iov_base, 8, NULL, msg.addr + 1,
			     target.chunk.addr, target.chunk.key, msg.context),
		     -FI_EINVAL);

	bed_transfer(a, b, 8);
	cr_assert_not(((struct bed_op *)msg.context)->done);
	bed_check_zeros(target.buf, LARGE);
	bed_check(iov->iov_base, LARGE, 1);
}

BED_WINDOW_TEST(rma, an_endpoint_may_close_with_accesses_in_flight, 6)
{
	struct bed_op *read;
	struct target target;

	open_pair();
	target = new_target(MIB);
	bed_fill(target.buf, MIB, 1);
	bed_transfer(a, b, 0);
	bed_write(a, b, &target.chunk, 1, FI_DELIVERY_COMPLETE, 1);
	read = bed_read(a, b, &target.chunk, 1, 0);
	bed_read(a, b, &target.chunk, 1, FI_FENCE);
	bed_close(a);

	/* The buffer is its owner's again. */
	memset(read->buf, 0, MIB);
	a = bed_open_rma();
	check_after_fence(&target, 1);
	bed_check_zeros(read->buf, MIB);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A key gives just what was granted, for just as long, however it was made. */
#include <string.h>

#include "api/exposure.h"
#include "api/sizes.h"

static struct bed_node *peer, *owner;

static void open_pair(void)
{
	peer = bed_open_rma();
	owner = bed_open_rma();
}

static void with_each_means(void (*test)(struct exposure *memory))
{
	open_pair();
	for (enum means means = 0; means < MEANS; means++) {
		struct exposure memory = exposure_new(owner, means, 1);

		test(&memory);
	}
}

static void check_readable(const struct exposure *memory, uint64_t id)
{
	bed_check_remote(peer, owner, memory->chunks, memory->chunk_count, id);
}

static void overwrite(const struct exposure *memory, uint64_t id)
{
	bed_wait(bed_write(peer, owner, memory->chunks, memory->chunk_count,
			   FI_DELIVERY_COMPLETE, id));
}

static void check_all_refused(const struct exposure *memory,
			      enum bed_direction direction)
{
	for (size_t i = 0; i < memory->chunk_count; i++)
		bed_check_refused(peer, owner, direction, memory->chunks[i]);
}

static void use_after_release(struct exposure *memory)
{
	exposure_open(memory, BED_REMOTE);
	check_readable(memory, 1);
	overwrite(memory, 2);
	exposure_close(memory);

	check_all_refused(memory, BED_WRITE);
	check_all_refused(memory, BED_READ);
	exposure_check(memory, 2);
}

BED_WINDOW_TEST(keys, die_on_release, 6)
{
	with_each_means(use_after_release);
}

static void use_after_new_exposure(struct exposure *memory)
{
	struct exposure old;

	exposure_open(memory, BED_REMOTE);
	check_readable(memory, 1);
	exposure_close(memory);
	old = *memory;

	exposure_open(memory, BED_REMOTE);
	check_all_refused(&old, BED_READ);
	/* A copy or an alias may lie elsewhere this time. */
	for (size_t i = 0; i < old.chunk_count; i++)
		old.chunks[i].addr = memory->chunks[i].addr;
	check_all_refused(&old, BED_WRITE);
	check_readable(memory, 1);
	exposure_close(memory);
	exposure_check(memory, 1);
}

BED_WINDOW_TEST(keys, stay_dead_when_the_buffer_is_exposed_anew, 6)
{
	/* The new key then comes from the window that had the old one. */
	bed_set("WINDOWS", "1");
	with_each_means(use_after_new_exposure);
}

static void use_without_the_right(struct exposure *memory)
{
	/* Whatever this leaves in a cache has had both rights. */
	exposure_open(memory, BED_REMOTE);
	exposure_close(memory);

	exposure_open(memory, FI_REMOTE_READ);
	check_all_refused(memory, BED_WRITE);
	check_readable(memory, 1);
	exposure_close(memory);
	exposure_check(memory, 1);

	exposure_open(memory, FI_REMOTE_WRITE);
	check_all_refused(memory, BED_READ);
	overwrite(memory, 2);
	exposure_close(memory);
	exposure_check(memory, 2);
}

BED_WINDOW_TEST(keys, have_only_the_rights_asked_for, 6)
{
	with_each_means(use_without_the_right);
}

static void use_beyond_the_range(struct exposure *memory)
{
	struct fi_rma_iov last;

	exposure_open(memory, BED_REMOTE);
	last = memory->chunks[memory->chunk_count - 1];
	for (enum bed_direction way = BED_READ; way <= BED_WRITE; way++) {
		const struct fi_rma_iov beyond[] = {
			{ last.addr, last.len + 1, last.key },
			{ last.addr + last.len, 1, last.key },
			{ last.addr - 1, 2, last.key },
		};

		for (size_t i = 0; i < BED_COUNT(beyond); i++)
			bed_check_refused(peer, owner, way, beyond[i]);
	}
	check_readable(memory, 1);
	exposure_close(memory);
	exposure_check(memory, 1);
}

BED_WINDOW_TEST(keys, reach_not_one_byte_beyond_their_range, 6)
{
	with_each_means(use_beyond_the_range);
}

BED_WINDOW_TEST(keys, gain_nothing_from_a_wider_key_over_the_same_bytes, 3)
{
	char *buf = bed_pattern(LARGE, 1);
	struct bed_region *wide, *narrow;
	struct fi_rma_iov beyond;

	open_pair();
	wide = bed_register(owner, buf, LARGE, BED_REMOTE);
	narrow = bed_register(owner, buf, 100, FI_REMOTE_READ);
	beyond = narrow->chunk;
	beyond.len++;
	bed_check_refused(peer, owner, BED_READ, beyond);
	bed_check_refused(peer, owner, BED_WRITE, narrow->chunk);

	bed_deregister(wide);
	bed_check_refused(peer, owner, BED_READ, wide->chunk);
	bed_check_remote(peer, owner, &narrow->chunk, 1, 1);
	bed_check(buf, LARGE, 1);
}

/* The access is split into these many pieces at each end. */
struct shape {
	size_t local, remote;
	/* The remote piece that ends beyond the region. */
	size_t bad_index;
};

static void overrun(struct fi_rma_iov whole, enum bed_direction direction,
		    struct shape shape)
{
	struct fi_rma_iov *chunks = bed_zeros(shape.remote * sizeof(*chunks));
	size_t len = whole.len + 1, step = len / shape.remote;
	char *buf = direction == BED_READ ? bed_zeros(len) :
					    bed_pattern(len, 2);
	const char *there = bed_pattern(whole.len, 1);
	size_t done = 0;
	struct iovec iov[4];
	const struct fi_msg_rma msg = { .msg_iov = iov,
					.iov_count = shape.local,
					.rma_iov = chunks,
					.rma_iov_count = shape.remote };

	for (size_t i = 0; i < shape.local; i++) {
		size_t start = i * len / shape.local;

		iov[i] = (struct iovec){ buf + start,
					 (i + 1) * len / shape.local - start };
	}
	for (size_t i = 0; i < shape.remote; i++)
		chunks[(shape.bad_index + 1 + i) % shape.remote] =
			(struct fi_rma_iov){ whole.addr + i * step,
					     i + 1 < shape.remote ?
						     step :
						     len - i * step,
					     whole.key };

	/* Earlier pieces are accesses of their own, and write what is there. */
	for (size_t i = 0; i < shape.bad_index; i++) {
		memcpy(buf + done, there + (chunks[i].addr - whole.addr),
		       chunks[i].len);
		done += chunks[i].len;
	}

	bed_refused(bed_rma(peer, owner, direction, msg, 0));
	if (direction == BED_READ)
		bed_check_zeros(buf + done, len - done);
}

static void overrun_regions(size_t len, const struct shape *shapes,
			    size_t count)
{
	const struct iovec pieces[] = { { bed_zeros(len / 2), len / 2 },
					{ bed_zeros(len / 2), len / 2 } };

	world_expect_access_errors();
	bed_fill_pieces(pieces, 2, 1);
	for (size_t used = 1; used <= 2; used++) {
		struct bed_region *region =
			bed_register_pieces(owner, pieces, used, BED_REMOTE);

		for (size_t i = 0; i < count; i++) {
			overrun(region->chunk, BED_READ, shapes[i]);
			overrun(region->chunk, BED_WRITE, shapes[i]);
		}
		bed_transfer(peer, owner, 8);
		bed_check_pieces(pieces, 2, 1);
	}
}

static void overrun_one_chunk(size_t len)
{
	static const struct shape shapes[] = { { 1, 1, 0 }, { 4, 1, 0 } };

	overrun_regions(len, shapes, BED_COUNT(shapes));
}

BED_WINDOW_TEST(keys, an_overrun_of_any_size_changes_nothing, 3)
{
	open_pair();
	WITH_SIZES(overrun_one_chunk, 100, LARGE, 4 * MIB);
}

BED_WINDOW_TEST(keys, an_overrun_in_a_list_changes_nothing_from_there_on, 3)
{
	static const struct shape shapes[] = { { 1, 2, 1 },
					       { 3, 3, 0 },
					       { 4, 40, 17 } };

	open_pair();
	overrun_regions(LARGE, shapes, BED_COUNT(shapes));
}

#define IN_FLIGHT 12

static struct bed_op *start_something(const struct fi_rma_iov *chunk,
				      uint64_t tag)
{
	static const size_t lens[] = { EACH_KIND };
	size_t len = lens[world_random(BED_COUNT(lens))];

	switch (world_random(4)) {
	case 0:
		return bed_read(peer, owner, chunk, 1, 0);
	case 1:
		return bed_write(peer, owner, chunk, 1, FI_DELIVERY_COMPLETE,
				 1);
	case 2:
		return bed_write(peer, owner, chunk, 1, FI_FENCE, 1);
	default:
		bed_recv(owner, len, tag);
		return bed_send(peer, owner, len, tag, tag);
	}
}

BED_WINDOW_TEST(keys, a_refusal_ends_all_else_in_flight_exactly_once, 24)
{
	size_t bad_index = world_random(IN_FLIGHT);
	struct bed_region *live, *dead;
	struct bed_op *ops[IN_FLIGHT];

	open_pair();
	live = bed_register(owner, bed_pattern(LARGE, 1), LARGE, BED_REMOTE);
	dead = bed_register(owner, bed_zeros(8), 8, BED_REMOTE);
	bed_deregister(dead);
	world_expect_access_errors();
	for (size_t i = 0; i < IN_FLIGHT; i++)
		ops[i] = i == bad_index ?
				 bed_read(peer, owner, &dead->chunk, 1, 0) :
				 start_something(&live->chunk, i);

	bed_refused(ops[bad_index]);
	for (size_t i = 0; i < IN_FLIGHT; i++)
		cr_assert(bed_result(ops[i]) != FI_EACCES || i == bad_index,
			  "operation %zu is blamed for %zu", i, bad_index);
	bed_check_remote(peer, owner, &live->chunk, 1, 1);
	bed_transfer(owner, peer, LARGE);
}

BED_WINDOW_TEST(keys, a_refused_inject_is_reported_and_spares_other_peers, 3)
{
	struct bed_node *other = bed_open_rma();
	char *buf = bed_pattern(8, 1);
	struct bed_region *region;
	struct bed_op *send;

	open_pair();
	region = bed_register(owner, buf, 8, FI_REMOTE_READ);
	send = bed_send(owner, other, LARGE, 1, 1);
	world_expect_access_errors();
	BED_POST(fi_inject_writedata(peer->ep, bed_pattern(8, 2), 8, 1,
				     bed_addr(peer, owner), region->chunk.addr,
				     region->chunk.key));
	BED_UNTIL(peer->anonymous_errors);

	bed_received(bed_recv(other, LARGE, 1), LARGE, 1);
	bed_wait(send);
	bed_transfer(peer, owner, 8);
	bed_check(buf, 8, 1);
	cr_assert(peer->anonymous_errors == 1 && !owner->remote_writes);
}

static void use_through_a_second_endpoint(struct exposure *memory)
{
	struct bed_node *second = bed_open(.hints = bed_rma_hints(),
					   .leave_disabled = true);
	size_t len = sizeof(second->name);
	struct fid_ep *ep;

	exposure_open(memory, FI_REMOTE_READ);
	BED_MUST(fi_endpoint(owner->domain, owner->info, &ep, NULL));
	BED_MUST(fi_ep_bind(ep, &owner->av->fid, 0));
	BED_MUST(fi_ep_bind(ep, &owner->cq->fid, FI_TRANSMIT | FI_RECV));
	BED_MUST(fi_enable(ep));
	/* The node only lends its name to the endpoint. */
	BED_MUST(fi_getname(&ep->fid, &second->name, &len));
	bed_close(second);

	bed_check_remote(peer, second, memory->chunks, memory->chunk_count, 1);
	BED_MUST(fi_close(&ep->fid));
	check_readable(memory, 1);
	exposure_close(memory);
}

BED_WINDOW_TEST(keys, work_at_every_endpoint_of_their_domain, 3)
{
	struct exposure memory;

	open_pair();
	memory = exposure_new(owner, BY_GRANT, 1);
	use_through_a_second_endpoint(&memory);
	memory = exposure_new(owner, BY_MR_REGV, 1);
	use_through_a_second_endpoint(&memory);
}

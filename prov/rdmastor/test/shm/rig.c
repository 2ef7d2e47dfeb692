/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "shm/rig.h"

#include <sys/resource.h>

#include "core/worker.h"

#define EXPOSED_LEN (96 * KIB)
#define EXPOSED_ID 0x77
#define WORK_TAG 0x100

struct bed_node *home, *peer, *bystander;

static const size_t work_lens[WORK_KINDS] = { EACH_KIND, 300 * KIB };

void need_no_device(void)
{
	if (world_has_device())
		runner_omit("a node with no device", "that would take over");
}

void open_home(void)
{
	home = rig_open();
	bystander = rig_open();
	bed_transfer(bystander, home, 8);
}

void connect_peer(void (*prepare)(void))
{
	peer = peer_start_with(home, NULL, prepare);
	peer_greet(home, peer);
}

struct rs_stats stats_of(const struct bed_node *node)
{
	rs_guard(&rig_worker(node)->lock);
	return rig_worker(node)->stats;
}

void check_bystander(void)
{
	static const size_t lens[] = { 8, 5000, LARGE };

	for (size_t i = 0; i < BED_COUNT(lens); i++) {
		bed_transfer(bystander, home, lens[i]);
		bed_transfer(home, bystander, lens[i]);
	}
	cr_assert_eq(stats_of(bystander).connections, 1,
		     "the bystander had to connect again");
}

/* It learns home's chunk from the notes, and leaves its own there. */
static void works(struct bed_node *self, struct bed_node *other)
{
	const struct fi_rma_iov chunk = peer_notes->chunk;
	struct work work;

	peer_notes->chunk = work_expose(self);
	signal_home();
	work = work_post(self, other, chunk);
	cr_assert_eq(work_await(&work), 0);
	work_check(&work);
}

void check_peer(void)
{
	struct work work;

	peer_notes->chunk = work_expose(home);
	peer_begin(works);
	await_signal();
	work = work_post(home, peer, peer_notes->chunk);
	cr_assert_eq(work_await(&work), 0);
	work_check(&work);
	peer_finish();
}

void signal_home(void)
{
	peer_notes->has_signalled = true;
}

void await_signal(void)
{
	WORLD_UNTIL(peer_notes->has_signalled, world_idle());
	peer_notes->has_signalled = false;
}

struct fi_rma_iov work_expose(struct bed_node *node)
{
	return bed_register(node, bed_pattern(EXPOSED_LEN, EXPOSED_ID),
			    EXPOSED_LEN, BED_REMOTE)
		->chunk;
}

/*
 * The write brings the bytes that are there, so the read may come at
 * any time.
 */
struct work work_post(struct bed_node *self, struct bed_node *other,
		      struct fi_rma_iov chunk)
{
	struct work work;

	for (size_t i = 0; i < WORK_KINDS; i++) {
		work.recvs[i] = rig_recv_from(self, other, work_lens[i],
					      WORK_TAG + i);
		work.sends[i] = bed_send(self, other, work_lens[i],
					 WORK_TAG + i, i);
	}
	work.write = bed_write(self, other, &chunk, 1, 0, EXPOSED_ID);
	work.read = bed_read(self, other, &chunk, 1, 0);
	return work;
}

size_t work_await(const struct work *work)
{
	size_t failures = !!bed_result(work->read) + !!bed_result(work->write);

	for (size_t i = 0; i < WORK_KINDS; i++)
		failures += !!bed_result(work->sends[i]) +
			    !!bed_result(work->recvs[i]);
	return failures;
}

void work_check(const struct work *work)
{
	for (size_t i = 0; i < WORK_KINDS; i++)
		if (!work->recvs[i]->entry.err)
			bed_received(work->recvs[i], work_lens[i], i);
	if (!work->read->entry.err)
		bed_check(work->read->buf, EXPOSED_LEN, EXPOSED_ID);
}

#define DESCRIPTOR_LIMIT 128

static int hoard[DESCRIPTOR_LIMIT];
static size_t hoarded;

void leave_spare(size_t spare)
{
	struct rlimit limit;

	SYS(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = DESCRIPTOR_LIMIT;
	SYS(setrlimit(RLIMIT_NOFILE, &limit));
	while ((hoard[hoarded] = dup(STDERR_FILENO)) >= 0)
		hoarded++;
	cr_assert_geq(hoarded, spare);
	/* The lowest, since the provider takes high ones as a warning. */
	for (size_t i = 0; i < spare; i++)
		close(hoard[i]);
	hoarded -= spare;
	memmove(hoard, hoard + spare, hoarded * sizeof(*hoard));
}

void end_shortage(void)
{
	while (hoarded)
		close(hoard[--hoarded]);
}

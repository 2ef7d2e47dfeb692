/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One endpoint, with one peer in shared memory and one behind the device. */
#include <sys/resource.h>

#include "shm/rig.h"
#include "shm/shm.h"

#define MESSAGES 24
#define ANY_TAG UINT64_MAX

static struct bed_node *near, *far;

static void open_three(void)
{
	world_need_device("it uses both transports");
	world_mix_transports();
	bed_set("SHM", "0");
	far = rig_open();
	bed_set("SHM", "1");
	home = rig_open();
	near = rig_open();
}

static void expect_transports(void)
{
	const struct rs_stats stats = stats_of(home);

	cr_assert_eq(stats.connections, 2);
	cr_assert_eq(stats.shm_connections, 1);
	cr_assert(stats.shm_frames_sent &&
		  stats.shm_frames_sent < stats.frames_sent);
	cr_assert_eq(stats_of(far).shm_frames_sent, 0);
	cr_assert_eq(stats_of(near).shm_frames_sent,
		     stats_of(near).frames_sent);
}

static size_t len_of(size_t i)
{
	static const size_t lens[] = { EACH_KIND };

	return lens[i % BED_COUNT(lens)];
}

/* Message i has the tag and the pattern i, and the even ones come from afar. */
static struct bed_op *send_nth(size_t i)
{
	return bed_send(i % 2 ? near : far, home, len_of(i), i, i);
}

static struct bed_op *recv_any(void)
{
	struct bed_op *op = bed_op();

	op->buf = bed_zeros(LARGE);
	BED_POST(fi_trecv(home->ep, op->buf, LARGE, NULL, FI_ADDR_UNSPEC, 0,
			  ANY_TAG, op));
	return op;
}

static void expect_nth(struct bed_op *recv, size_t i)
{
	cr_assert_eq(bed_wait(recv)->tag, i);
	bed_received(recv, len_of(i), i);
}

static void check_order(void)
{
	struct bed_op *recvs[MESSAGES], *sends[MESSAGES];
	size_t next[2] = { 0, 1 };

	/* The oldest receive takes the next message, by either path. */
	for (size_t i = 0; i < MESSAGES; i++)
		recvs[i] = recv_any();
	for (size_t i = 0; i < MESSAGES; i++) {
		bed_wait(send_nth(i));
		expect_nth(recvs[i], i);
	}

	/* A receive takes the oldest message, by either path. */
	for (size_t i = 0; i < MESSAGES; i++) {
		sends[i] = send_nth(i);
		bed_await_unexpected(home, i);
	}
	for (size_t i = 0; i < MESSAGES; i++) {
		expect_nth(recv_any(), i);
		bed_wait(sends[i]);
	}

	/* When both send at once, each one's messages keep their order. */
	for (size_t i = 0; i < MESSAGES; i++) {
		recvs[i] = recv_any();
		sends[i] = send_nth(i);
	}
	for (size_t i = 0; i < MESSAGES; i++) {
		size_t *expected = &next[bed_wait(recvs[i])->tag % 2];

		expect_nth(recvs[i], *expected);
		*expected += 2;
	}
	for (size_t i = 0; i < MESSAGES; i++)
		bed_wait(sends[i]);
}

static void connect_and_check(bool home_connects, bool peers_connect)
{
	struct bed_node *others[2];

	open_three();
	others[0] = far;
	others[1] = near;
	for (size_t i = 0; i < BED_COUNT(others); i++) {
		if (home_connects)
			bed_send(home, others[i], 8, 1, 1);
		if (peers_connect)
			bed_send(others[i], home, 8, 1, 1);
	}
	for (size_t i = 0; i < BED_COUNT(others); i++) {
		if (home_connects)
			bed_received(bed_recv(others[i], 8, 1), 8, 1);
		if (peers_connect)
			bed_received(bed_recv(home, 8, 1), 8, 1);
	}
	check_order();
	expect_transports();
}

BED_TEST(mixed, wildcards_keep_their_order_when_home_connects, 1)
{
	connect_and_check(true, false);
}

BED_TEST(mixed, wildcards_keep_their_order_when_the_peers_connect, 1)
{
	connect_and_check(false, true);
}

BED_TEST(mixed, wildcards_keep_their_order_when_all_connect_at_once, 100)
{
	connect_and_check(true, true);
}

BED_TEST(mixed, a_local_peer_that_starts_late_is_reached_by_shared_memory, 250)
{
	struct bed_op *send;

	open_three();
	bed_transfer(home, far, 8);
	bed_close(near);
	send = bed_send(home, near, 8, 1, 1);
	bed_poll_for(20 + world_random(100));
	near = bed_reopen(near);
	bed_received(bed_recv(near, 8, 1), 8, 1);
	bed_wait(send);
	expect_transports();
}

BED_TEST(mixed, one_key_serves_both_until_it_is_closed, 1)
{
	struct bed_region *region;

	open_three();
	region = bed_register(home, bed_zeros(LARGE), LARGE, BED_REMOTE);
	bed_wait(bed_write(near, home, &region->chunk, 1, FI_DELIVERY_COMPLETE,
			   1));
	bed_check_remote(far, home, &region->chunk, 1, 1);
	bed_wait(bed_write(far, home, &region->chunk, 1, FI_DELIVERY_COMPLETE,
			   2));
	bed_check_remote(near, home, &region->chunk, 1, 2);
	bed_transfer(home, far, 8);
	expect_transports();

	bed_deregister(region);
	bed_check_refused(near, home, BED_READ, region->chunk);
	bed_check_refused(far, home, BED_READ, region->chunk);
}

BED_TEST(mixed, the_device_takes_over_from_a_socket_that_hangs_up, 1)
{
	const int listener = rs_shm_socket_create();
	struct bed_op *send;
	union rs_addr name;
	int line;

	open_three();
	BED_MUST(rs_addr_set(&name, &far->name, sizeof(far->name)));
	BED_MUST(rs_shm_socket_bind(listener, RS_SHM_RDM_SPACE, &name));
	SYS(listen(listener, 1));
	send = bed_send(home, far, LARGE, 1, 1);
	BED_UNTIL((line = rs_shm_socket_accept(listener)) >= 0);
	rs_shm_socket_close(line);
	bed_received(bed_recv(far, LARGE, 1), LARGE, 1);
	bed_wait(send);
	rs_shm_socket_close(listener);
	bed_transfer(home, near, 8);
	expect_transports();
}

enum caller {
	HOME,
	PEER,
	BOTH,
	CALLERS
};

/* Returns whether the connection is in shared memory all the same. */
static bool connect_with_few_descriptors(size_t spare, enum caller caller)
{
	bool is_shared;

	home = rig_open();
	peer = peer_start(home);
	peer_notes->len = 8;
	leave_spare(spare);
	if (caller == BOTH)
		bed_send(home, peer, 8, 1, 1);
	if (caller != HOME) {
		peer_run(peer_posts_send);
		bed_received(bed_recv(home, 8, PEER_ID), 8, PEER_ID);
	}
	peer_greet(home, peer);
	end_shortage();
	cr_assert_eq(stats_of(home).connections, 1);
	is_shared = stats_of(home).shm_connections;
	peer_kill();
	bed_close(home);
	return is_shared;
}

/* Each step of the handshake fails in turn, at either end. */
BED_TEST(mixed, the_device_takes_over_when_descriptors_run_out, 100)
{
	world_need_device("it uses both transports");
	world_mix_transports();
	bed_set("SHM", "1");
	for (enum caller caller = HOME; caller < CALLERS; caller++) {
		size_t spare = 0;

		while (!connect_with_few_descriptors(spare, caller))
			cr_assert_lt(++spare, MOST_SPARE);
		cr_assert_gt(spare, 1);
	}
}

BED_TEST(mixed, the_device_takes_over_before_the_last_descriptors_go, 1)
{
	struct rlimit limit;

	open_three();
	leave_spare(0);
	SYS(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur += MOST_SPARE;
	SYS(setrlimit(RLIMIT_NOFILE, &limit));
	bed_transfer(home, near, 8);
	end_shortage();
	cr_assert_eq(stats_of(home).shm_connections, 0);
}

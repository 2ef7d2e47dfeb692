/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An ordinary user, with the usual lock limit. The limit is a process's, so the
 * peers live in a child.
 */
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/os.h"
#include "stale/rig.h"

#define LOCK_LIMIT (8 * MIB)
#define NOBODY 65534
#define PEERS 64
#define LARGE (64 * KIB)
#define OVERSIZE (32 * MIB)

#define MAX_SENDS 3000
/* Either number is far beyond the lock limit. */
#define SENDS (world_is_brief() ? (size_t)500 : MAX_SENDS)
/* Just too large to be eager. They overlap a little, as a halo's would. */
#define SEND_LEN (49 * KIB)
#define SEND_STRIDE (48 * KIB)

/* Shared with the child. */
static struct {
	struct sockaddr_storage subject, peers[PEERS];
	atomic_bool subject_named, subject_done;
	atomic_size_t peers_named;
} * board;

/* This process's node, and how it knows the other process's. */
static struct bed_node *self;
static fi_addr_t others[PEERS];

static void become_ordinary(void)
{
	struct rlimit limit = { LOCK_LIMIT, LOCK_LIMIT };
	char *excess = host_map(LOCK_LIMIT + PAGE, PRIVATE_ANONYMOUS, -1);

	SYS(setrlimit(RLIMIT_MEMLOCK, &limit));
	SYS(setgroups(0, NULL));
	SYS(setgid(NOBODY));
	SYS(setuid(NOBODY));
	cr_assert(mlock(excess, LOCK_LIMIT + PAGE), "the limit does not hold");
	SYS(munmap(excess, LOCK_LIMIT + PAGE));
}

static fi_addr_t insert(struct bed_node *node,
			const struct sockaddr_storage *name)
{
	fi_addr_t addr;

	cr_assert_eq(fi_av_insert(node->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

static pid_t start_subject(void (*peer_body)(void), size_t peers)
{
	pid_t child;

	board = (void *)host_map(sizeof(*board), MAP_SHARED | MAP_ANONYMOUS,
				 -1);
	child = host_fork(peer_body);
	become_ordinary();
	self = bed_open(0);
	board->subject = self->name;
	board->subject_named = true;
	for (size_t i = 0; i < peers; i++) {
		WORLD_UNTIL(board->peers_named > i, world_sleep(10));
		others[i] = insert(self, &board->peers[i]);
	}
	return child;
}

static void end_subject(pid_t child)
{
	board->subject_done = true;
	host_join(child);
}

/* The only peer is under the same limit. */
static void start_peer(void)
{
	become_ordinary();
	self = bed_open(0);
	board->peers[0] = self->name;
	board->peers_named++;
	WORLD_UNTIL(board->subject_named, world_sleep(1));
	others[0] = insert(self, &board->subject);
}

static void end_peer(void)
{
	BED_UNTIL(board->subject_done);
}

static struct bed_op *post_send(struct bed_node *node, fi_addr_t to,
				const void *buf, size_t len, uint64_t tag)
{
	struct bed_op *op = bed_op();

	BED_POST(fi_tsend(node->ep, buf, len, NULL, to, tag, op));
	return op;
}

static void receive(void *buf, size_t len, uint64_t tag)
{
	struct bed_op *op = bed_op();

	BED_POST(
		fi_trecv(self->ep, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0, op));
	cr_assert_eq(bed_wait(op)->len, len);
}

/* Both ways at once, so that each end is at its limit when the other asks. */
static void swap_huge(uint64_t sent_id, uint64_t received_id)
{
	struct bed_op *recv = bed_recv(self, OVERSIZE, 0);
	struct fi_rdmastor_counters counters;

	bed_wait(post_send(self, others[0], bed_pattern(OVERSIZE, sent_id),
			   OVERSIZE, 0));
	bed_received(recv, OVERSIZE, received_id);
	counters = rig_counters(self);
	cr_assert_gt(counters.cache_evictions, 0);
	cr_assert_leq(counters.pinned_bytes, LOCK_LIMIT);
}

static void peer_swaps_huge(void)
{
	start_peer();
	swap_huge(2, 1);
	end_peer();
}

BED_TEST(limits, four_times_the_limit_goes_both_ways, 1)
{
	pid_t child = start_subject(peer_swaps_huge, 1);

	swap_huge(1, 2);
	end_subject(child);
}

/* Sends are slices of one pattern, which the receiver inherits. */
static char *slices;

static void peer_matches_the_last_first(void)
{
	char *buf = bed_zeros(SEND_LEN);

	start_peer();
	for (size_t i = 0; i < SENDS; i++) {
		size_t tag = (i + SENDS - 1) % SENDS;

		receive(buf, SEND_LEN, tag);
		cr_assert(!memcmp(buf, slices + tag * SEND_STRIDE, SEND_LEN),
			  "send %zu", tag);
	}
	end_peer();
}

BED_TEST(limits, the_last_of_many_large_sends_is_matched_first, 1)
{
	static struct bed_op *sends[MAX_SENDS];
	pid_t child;

	slices = bed_pattern(SENDS * SEND_STRIDE + SEND_LEN, 1);
	child = start_subject(peer_matches_the_last_first, 1);
	for (size_t i = 0; i < SENDS; i++)
		sends[i] = post_send(self, others[0], slices + i * SEND_STRIDE,
				     SEND_LEN, i);
	for (size_t i = 0; i < SENDS; i++)
		bed_wait(sends[i]);
	end_subject(child);
}

static void peer_echoes(void)
{
	char *buf = bed_zeros(LARGE);

	start_peer();
	while (!board->subject_done) {
		struct bed_op *recv = bed_op();

		BED_POST(fi_trecv(self->ep, buf, LARGE, NULL, FI_ADDR_UNSPEC, 0,
				  0, recv));
		BED_UNTIL(recv->done || board->subject_done);
		if (recv->done)
			bed_wait(post_send(self, others[0], buf, LARGE, 0));
	}
}

/* Twice, since the second may find what the first has left in the cache. */
static void expect_echo(const char *out, char *in)
{
	for (int i = 0; i < 2; i++) {
		memset(in, 0, LARGE);
		bed_wait(post_send(self, others[0], out, LARGE, 0));
		receive(in, LARGE, 0);
		cr_assert(!memcmp(in, out, LARGE));
	}
}

/* Opened for reading alone, so that the kernel can never make it writable. */
static const char *map_read_only(int flags)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	const char *file = mmap(NULL, LARGE, PROT_READ, flags, fd, 0);

	SYS(file);
	close(fd);
	return file;
}

BED_TEST(limits, stack_static_and_read_only_memory_will_do, 1)
{
	/* As an array with its last byte named, it costs clang-tidy minutes. */
	static const struct {
		char first, middle[LARGE - 2], last;
	} constant = { .first = 1, .last = 2 };
	static char data[LARGE] = { 1 }, bss[LARGE];
	const char *private_file = map_read_only(MAP_PRIVATE);
	const char *shared_file = map_read_only(MAP_SHARED);
	char *sealed = host_map_apart(LARGE);
	pid_t child = start_subject(peer_echoes, 1);
	char stack[LARGE];

	bed_fill(stack, LARGE, 1);
	expect_echo(stack, bss);
	bed_fill(bss, LARGE, 2);
	expect_echo(bss, data);
	bed_fill(data, LARGE, 3);
	expect_echo(data, stack);
	expect_echo((const char *)&constant, stack);
	expect_echo(private_file, stack);
	expect_echo(shared_file, stack);

	/* Read-only at first, and written once that has been sent. */
	SYS(mprotect(sealed, LARGE, PROT_READ));
	expect_echo(sealed, stack);
	SYS(mprotect(sealed, LARGE, READ_WRITE));
	expect_echo(data, sealed);
	expect_echo(sealed, stack);
	end_subject(child);
}

/* These have no limit: together they stand for many processes. */
static void peers_answer(void)
{
	struct bed_node *peers[PEERS];

	for (size_t i = 0; i < PEERS; i++) {
		peers[i] = bed_open(0);
		peers[i]->away = true;
		board->peers[i] = peers[i]->name;
		board->peers_named++;
	}
	WORLD_UNTIL(board->subject_named, world_sleep(1));
	for (size_t i = 0; i < PEERS; i++)
		others[i] = insert(peers[i], &board->subject);

	for (size_t turn = 0; turn < 2 * PEERS; turn++) {
		size_t len = turn < PEERS ? 1 : LARGE;
		char *buf = bed_zeros(len);

		self = peers[turn % PEERS];
		self->away = false;
		receive(buf, len, 0);
		bed_wait(post_send(self, others[turn % PEERS], buf, len, 0));
		self->away = true;
	}
	end_peer();
}

static void echo_off_each_peer(char *out, char *in, size_t len)
{
	for (size_t i = 0; i < PEERS; i++) {
		bed_fill(out, len, i);
		bed_wait(post_send(self, others[i], out, len, 0));
		receive(in, len, 0);
		bed_check(in, len, i);
	}
}

BED_TEST(limits, sixty_four_peers_leave_room_for_pinned_transfers, 1)
{
	char *out = host_map_apart(LARGE), *in = host_map_apart(LARGE);
	const char *stats;
	pid_t child;

	bed_set("STATS", "1");
	child = start_subject(peers_answer, PEERS);
	echo_off_each_peer(out, in, 1);
	echo_off_each_peer(out, in, LARGE);
	cr_assert_geq(rig_counters(self).cache_hits, 2 * (PEERS - 1));
	cr_assert_geq(rig_counters(self).pinned_bytes, 2 * LARGE);
	end_subject(child);

	bed_capture_stderr();
	bed_close(self);
	stats = bed_captured_stderr();
	cr_assert(strstr(stats, " connections=64 "), "%s", stats);
	cr_assert(strstr(stats, " bytes_bounced=0 "), "%s", stats);
}

/* As in a container without root: it has every capability, and none counts. */
static void look_from_a_user_namespace(void)
{
	struct rlimit limit = { LOCK_LIMIT, LOCK_LIMIT };
	char *excess = host_map(LOCK_LIMIT + PAGE, PRIVATE_ANONYMOUS, -1);

	SYS(setrlimit(RLIMIT_MEMLOCK, &limit));
	cr_assert_eq(rs_memlock_limit(), SIZE_MAX, "the tests need root");
	SYS(unshare(CLONE_NEWUSER));
	cr_assert(mlock(excess, LOCK_LIMIT + PAGE), "the limit does not hold");
	cr_assert_eq(rs_memlock_limit(), LOCK_LIMIT);
}

BED_TEST(limits, root_of_a_user_namespace_knows_that_it_is_bound, 1)
{
	host_join(host_fork(look_from_a_user_namespace));
}

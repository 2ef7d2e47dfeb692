/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the tests of shared memory share. "home" is the node under test, "peer"
 * stands for a child process to which things happen, and "bystander" is another
 * of home's peers, which must notice nothing.
 */
#ifndef RS_SHM_RIG_H
#define RS_SHM_RIG_H

#include "bed/real.h"
#include "progress/peer.h"
#include "stale/host.h"
#include "stat/stats.h"

/* Many times what a ring holds. */
#define HUGE (4 * MIB)

#define SHM_TEST(suite, name, seeds)                     \
	static void suite##_##name##_shm(void);          \
	BED_TEST(suite, name, seeds)                     \
	{                                                \
		world_need_shm("the suite is about it"); \
		bed_set("LINGER", "10");                 \
		suite##_##name##_shm();                  \
	}                                                \
	static void suite##_##name##_shm(void)

extern struct bed_node *home, *peer, *bystander;

/* For a test in which the device would take over from shared memory. */
void need_no_device(void);

/* Opens home and the bystander, and connects them. */
void open_home(void);
/* Starts the peer, and connects it. @prepare is as for peer_start_with(). */
void connect_peer(void (*prepare)(void));

struct rs_stats stats_of(const struct bed_node *node);

/* Messages of each kind pass both ways between home and the bystander. */
void check_bystander(void);
/* The same with the peer, and RMA too. */
void check_peer(void);

/* For a step that never returns: it tells the test that it has got so far. */
void signal_home(void);
/* Waits for that, and makes no call meanwhile. */
void await_signal(void);

/* More descriptors than an endpoint or a connection takes. */
#define MOST_SPARE 24
/* Between these two, the process can open only so many more descriptors. */
void leave_spare(size_t spare);
void end_shortage(void);

/* Messages of each kind both ways, a read and a write, all posted at once. */
#define WORK_KINDS 6
struct work {
	struct bed_op *sends[WORK_KINDS], *recvs[WORK_KINDS], *read, *write;
};

/* Each side calls this once, and the other then uses the chunk. */
struct fi_rma_iov work_expose(struct bed_node *node);
struct work work_post(struct bed_node *self, struct bed_node *other,
		      struct fi_rma_iov chunk);
/* Waits until all of it has ended, and returns how many operations failed. */
size_t work_await(const struct work *work);
/* What has succeeded must have brought the right bytes. */
void work_check(const struct work *work);

#endif

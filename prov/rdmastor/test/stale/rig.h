/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Two nodes, and each use to which one of them can put a buffer. */
#ifndef RS_STALE_RIG_H
#define RS_STALE_RIG_H

#include <rdma/fi_ext_rdmastor.h>

#include "stale/host.h"

#define RIG_LARGEST (256 * KIB)

enum rig_mode {
	RIG_CACHED,
	/* By FI_RDMASTOR_MR_CACHE_SIZE=0. */
	RIG_CACHE_OFF,
	/* By the kernel. */
	RIG_MONITOR_REFUSED,
};

enum rig_use {
	RIG_SEND,
	RIG_RECEIVE,
	RIG_READ_INTO,
	RIG_WRITE_FROM,
	/* The peer's RMA, after fi_mr_reg(). */
	RIG_BE_READ,
	RIG_BE_WRITTEN,
	RIG_USE_COUNT
};

extern const char *const rig_use_names[RIG_USE_COUNT];

struct rig {
	enum rig_mode mode;
	/* The node whose buffers are under test, and the other. */
	struct bed_node *subject, *peer;
};

extern struct rig rig;

void rig_open(enum rig_mode mode);
/* One more node, which is thread-safe and has RMA. */
struct bed_node *rig_open_node(void);

/* Defines a test for each mode, whose body finds the rig open. */
#define RIG_TEST(suite, name)                                         \
	static void suite##_##name##_rig(void);                       \
	RIG_TEST_IN(suite, name, cached, RIG_CACHED)                  \
	RIG_TEST_IN(suite, name, cache_off, RIG_CACHE_OFF)            \
	RIG_TEST_IN(suite, name, no_userfaultfd, RIG_MONITOR_REFUSED) \
	static void suite##_##name##_rig(void)

#define RIG_TEST_IN(suite, name, suffix, mode) \
	BED_TEST(suite, name##_##suffix, 1)    \
	{                                      \
		rig_open(mode);                \
		suite##_##name##_rig();        \
	}

struct fi_rdmastor_counters rig_counters(const struct bed_node *node);
struct fid_mr *rig_register(struct bed_node *node, void *buf, size_t len,
			    uint64_t access);

/* Moves new bytes from or to @buf, and returns whether all arrived. */
bool rig_carry(enum rig_use use, void *buf, size_t len);

/* Carries twice, and checks that the second hits exactly if it should. */
void rig_warm(enum rig_use use, void *buf, size_t len, bool cacheable);

/* Waits for the monitor, if there is one, so that the cache is consulted. */
void rig_settle(void);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Two processes that take turns, and sleep in between. */
#include "progress/peer.h"
#include "progress/sleeper.h"

/* Of one rally. In each, both sides may sleep. */
#define EXCHANGES 500

/* Returns how often it slept. */
static size_t rally(struct bed_node *self, struct bed_node *other, bool serves)
{
	struct sleeper sleeper = sleeper_open(self);
	fi_addr_t addr = bed_addr(self, other);
	size_t ball;

	for (size_t i = 0; i < EXCHANGES; i++) {
		BED_MUST(fi_trecv(self->ep, &ball, sizeof(ball), NULL, addr, 1,
				  0, &ball));
		if (serves)
			BED_MUST(fi_tinject(self->ep, &i, sizeof(i), addr, 1));
		sleeper_await(&sleeper, &ball);
		cr_assert_eq(ball, i);
		if (!serves)
			BED_MUST(fi_tinject(self->ep, &i, sizeof(i), addr, 1));
	}
	sleeper_close(&sleeper);
	return sleeper.sleeps;
}

static void returns_the_ball(struct bed_node *self, struct bed_node *home)
{
	peer_notes->count = rally(self, home, false);
}

BED_TEST(wakeups, none_of_thousands_is_missed, 1)
{
	struct bed_node *home = rig_open(), *peer = peer_start(home);
	size_t sleeps = 0;

	/* An answer that is there in time spares its sleep. */
	while (sleeps < (world_is_brief() ? 2000 : 10000)) {
		peer_begin(returns_the_ball);
		sleeps += rally(home, peer, true);
		peer_finish();
		sleeps += peer_notes->count;
	}
	cr_log_info("%zu sleeps", sleeps);
}

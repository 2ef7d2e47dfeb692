/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Searches every state that two peers can reach under the rules of credits.h,
 * with any mix of messages, growth, shrinking and recalls, in any order.
 */
#include <criterion/criterion.h>

#include "base/table.h"
#include "rc/credits.h"

#define MAX_WINDOW 5
#define MAX_STATES 2000000

struct packed_update {
	uint8_t flags, grant, handback;
};

struct end {
	uint8_t held, window, granted, consumed, owed, recall, answer_due;
	/* The frames on their way to this end. */
	uint8_t inbound;
	struct packed_update wire[MAX_WINDOW];
};

struct state {
	struct end end[2];
};

struct found {
	struct rs_node node;
	struct state state;
};

enum move {
	MESSAGE,
	GROW,
	SHRINK,
	RECALL,
	NOOP,
	RECEIVE,
	REPOST,
	MOVES
};
/* From here on, the provider moves with no prompting. */
#define FIRST_OWN_MOVE NOOP

static struct rs_credits unpack(const struct end *end)
{
	return (struct rs_credits){ .held = end->held,
				    .window = end->window,
				    .granted = end->granted,
				    .consumed = end->consumed,
				    .owed = end->owed,
				    .recall = end->recall,
				    .answer_due = end->answer_due };
}

static void repack(struct end *end, const struct rs_credits *credits)
{
	end->held = credits->held;
	end->window = credits->window;
	end->granted = credits->granted;
	end->consumed = credits->consumed;
	end->owed = credits->owed;
	end->recall = credits->recall;
	end->answer_due = credits->answer_due;
}

/* RS_CREDIT_SHORT only prompts growth, which the search tries anyway. */
static void send_frame(struct rs_credits *credits, struct end *to)
{
	struct rs_credit_update update = rs_credits_spend(credits, false);

	if (to->inbound >= to->granted)
		cr_assert_fail("a frame was sent with no buffer granted");
	to->wire[to->inbound++] = (struct packed_update){ update.flags,
							  update.grant,
							  update.handback };
}

static void receive_frame(struct rs_credits *credits, struct end *end)
{
	const struct packed_update *first = end->wire;

	if (rs_credits_receive(credits, (struct rs_credit_update){
						first->flags, first->grant,
						first->handback }))
		cr_assert_fail("an honest frame was refused");
	memmove(end->wire, end->wire + 1, --end->inbound * sizeof(*first));
	end->wire[end->inbound] = (struct packed_update){ 0 };
}

static bool try_move(struct state *state, int who, enum move move,
		     unsigned int max_window)
{
	struct end *end = &state->end[who];
	struct rs_credits credits = unpack(end);
	bool can_send = rs_credits_can_send(&credits);
	bool resizable = rs_credits_resizable(&credits);

	if ((move == MESSAGE && can_send) ||
	    (move == NOOP && can_send && rs_credits_noop_due(&credits)))
		send_frame(&credits, &state->end[!who]);
	else if (move == RECEIVE && end->inbound)
		receive_frame(&credits, end);
	else if (move == REPOST && credits.consumed)
		rs_credits_reposted(&credits);
	else if (move == GROW && resizable && credits.window < max_window)
		rs_credits_grow(&credits, 1);
	else if (move == RECALL && resizable &&
		 credits.window > RS_MIN_RX_CREDITS)
		rs_credits_recall(&credits);
	else if (move != SHRINK || !resizable ||
		 !rs_credits_shrink(&credits, 1))
		return false;
	repack(end, &credits);
	return true;
}

static void check_conserved(const struct end *sender,
			    const struct end *receiver)
{
	unsigned int travelling = receiver->inbound;

	for (int i = 0; i < receiver->inbound; i++)
		travelling += receiver->wire[i].handback;
	for (int i = 0; i < sender->inbound; i++)
		travelling += sender->wire[i].grant;
	if (receiver->granted != sender->held + travelling ||
	    receiver->window < RS_MIN_RX_CREDITS ||
	    receiver->window !=
		    receiver->granted + receiver->consumed + receiver->owed)
		cr_assert_fail("credits were made or lost");
}

static struct search {
	struct rs_table seen;
	struct found *states;
	size_t count;
} search;

static size_t intern(const struct state *state)
{
	uint64_t words[sizeof(*state) / 8 + 1] = { 0 }, key = 0;
	struct rs_node *node = NULL;

	memcpy(words, state, sizeof(*state));
	for (size_t i = 0; i < RS_ARRAY_SIZE(words); i++)
		key = rs_hash_pair(words[i], key ^ key >> 29);
	while ((node = rs_table_find(&search.seen, key, node))) {
		struct found *found = rs_container_of(node, struct found, node);

		if (!memcmp(&found->state, state, sizeof(*state)))
			return found - search.states;
	}
	if (search.count == MAX_STATES)
		cr_assert_fail("too many states");
	search.states[search.count].state = *state;
	rs_table_insert(&search.seen, &search.states[search.count].node, key);
	return search.count++;
}

/* Where nothing is left to happen, either end must be free to send. */
static void check_rest(const struct state *state)
{
	for (int who = 0; who < 2; who++) {
		struct rs_credits credits = unpack(&state->end[who]);

		if (!rs_credits_can_send(&credits) ||
		    !rs_credits_resizable(&credits))
			cr_assert_fail("an end is stuck, holding %u",
				       credits.held);
	}
}

enum mark {
	UNSEEN,
	ON_PATH,
	SETTLES
};

/* Left alone, the peers fall silent in any order: NOOPs form no cycle. */
static void check_settles(size_t start, uint8_t *marks)
{
	struct {
		size_t index;
		int tried;
		bool moved;
	} path[256] = { { .index = start } };
	const int own_moves = 2 * (MOVES - FIRST_OWN_MOVE);

	for (int depth = 0; depth >= 0;) {
		struct state next = search.states[path[depth].index].state;
		int try = path[depth].tried++;
		size_t index;

		marks[path[depth].index] = try < own_moves ? ON_PATH : SETTLES;
		if (try == own_moves) {
			if (!path[depth--].moved)
				check_rest(&next);
			continue;
		}
		if (!try_move(&next, try % 2, FIRST_OWN_MOVE + try / 2, 0))
			continue;
		path[depth].moved = true;
		index = intern(&next);
		if (marks[index] == ON_PATH || depth + 1 == RS_ARRAY_SIZE(path))
			cr_assert_fail("NOOPs prompt each other for ever");
		if (marks[index] == UNSEEN)
			path[++depth] = (__typeof__(path[0])){ .index = index };
	}
}

static size_t search_all(const unsigned int max_window[2])
{
	struct rs_credits first;
	struct state start = { 0 };
	uint8_t *marks;

	search = (struct search){ .states = calloc(MAX_STATES,
						   sizeof(struct found)) };
	cr_assert(!rs_table_init(&search.seen));
	rs_credits_init(&first);
	repack(&start.end[0], &first);
	repack(&start.end[1], &first);
	intern(&start);

	for (size_t i = 0; i < search.count; i++) {
		for (int try = 0; try < 2 * MOVES; try++) {
			struct state next = search.states[i].state;

			if (!try_move(&next, try % 2, try / 2,
				      max_window[try % 2]))
				continue;
			check_conserved(&next.end[0], &next.end[1]);
			check_conserved(&next.end[1], &next.end[0]);
			intern(&next);
		}
	}
	marks = calloc(MAX_STATES, 1);
	for (size_t i = 0; i < search.count; i++)
		if (marks[i] == UNSEEN)
			check_settles(i, marks);

	cr_log_info("%zu states", search.count);
	free(marks);
	free(search.states);
	rs_table_destroy(&search.seen);
	return search.count;
}

Test(credits, two_peers_never_deadlock_or_chatter)
{
	static const unsigned int windows[][2] = { { 3, 3 },
						   { 4, 4 },
						   { 5, 5 } };
	size_t states = 0;

	for (size_t i = 0; i < RS_ARRAY_SIZE(windows); i++)
		states += search_all(windows[i]);
	cr_assert_gt(states, 100000);
}

/* What the search shows for small windows rests on these two bounds. */
Test(credits, a_noop_is_due_for_a_stuck_peer_but_not_for_one_noop)
{
	for (unsigned int window = RS_MIN_RX_CREDITS;
	     window <= RS_MAX_RX_CREDITS; window++) {
		struct rs_credits credits = { .window = window, .owed = 1 };

		cr_assert(!rs_credits_noop_due(&credits));
		credits.owed = window - 1;
		cr_assert(rs_credits_noop_due(&credits));
	}
}

Test(credits, false_news_is_refused_and_changes_nothing)
{
	static const struct rs_credit_update lies[] = {
		{ .grant = RS_MAX_RX_CREDITS },
		{ .handback = 1 },
		{ .flags = RS_CREDIT_ANSWER },
		{ .flags = 0x8 },
	};
	struct rs_credits credits;

	rs_credits_init(&credits);
	for (size_t i = 0; i < RS_ARRAY_SIZE(lies); i++)
		cr_assert_eq(rs_credits_receive(&credits, lies[i]), -EPROTO);
	for (unsigned int i = 0; i < RS_MIN_RX_CREDITS; i++)
		cr_assert(!rs_credits_receive(&credits,
					      (struct rs_credit_update){ 0 }));
	cr_assert_eq(rs_credits_receive(&credits,
					(struct rs_credit_update){ 0 }),
		     -EPROTO);
	cr_assert_eq(credits.held, RS_MIN_RX_CREDITS);
}

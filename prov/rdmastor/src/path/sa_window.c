/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "path/sa_window.h"

#include "base/os.h"

/* The window is kept in fractions of a query. */
#define ONE UINT64_C(1024)
#define FIRST_WINDOW 2

#define FIRST_TIMEOUT (1000 * RS_MSEC)
#define SHORTEST_TIMEOUT (250 * RS_MSEC)
#define LONGEST_TIMEOUT (16000 * RS_MSEC)
#define MOST_DOUBLINGS 5
#define LONGEST_ROUND_TRIP (2000 * RS_MSEC)
/* Such an answer has stood in a queue, and more queries would only join it. */
#define SLOW_ANSWER (100 * RS_MSEC)

static void synchronise(struct rs_sa_window *sa_window)
{
	rs_segment_sync(
		rs_container_of(sa_window, struct rs_path_segment, sa_window));
}

/* A ticket's upper half is of the key's hash, and its lower half is its end. */
static uint32_t now_in_msec(void)
{
	return (uint32_t)(rs_now() / RS_MSEC);
}

static uint64_t make_ticket(uint64_t hash)
{
	return (hash >> 32 | 1) << 32 |
	       (uint32_t)(now_in_msec() + RS_TICKET_MSEC);
}

/* An end that has passed wraps round, to far beyond any that was really set. */
static bool is_held(uint64_t ticket)
{
	return ticket &&
	       (uint32_t)((uint32_t)ticket - now_in_msec()) <= RS_TICKET_MSEC;
}

static bool is_asked_before(struct rs_sa_window *sa_window, uint64_t hash,
			    size_t end)
{
	for (size_t i = 0; i < end; i++) {
		uint64_t ticket = sa_window->tickets[i];

		if (ticket >> 32 == (hash >> 32 | 1) && is_held(ticket))
			return true;
	}
	return false;
}

bool rs_sa_window_is_asked(struct rs_sa_window *sa_window, uint64_t hash)
{
	synchronise(sa_window);
	return is_asked_before(sa_window, hash, RS_PATH_TICKETS);
}

static uint64_t window_of(const struct rs_sa_window *sa_window)
{
	uint64_t window = sa_window->window;

	return window ? rs_min(rs_max(window, ONE), RS_PATH_TICKETS * ONE) :
			FIRST_WINDOW * ONE;
}

unsigned int rs_sa_window_size(const struct rs_sa_window *sa_window)
{
	return (unsigned int)(window_of(sa_window) / ONE);
}

/* Tickets beyond a window that has shrunk still count. */
static bool has_room(struct rs_sa_window *sa_window)
{
	unsigned int held = 0;

	for (size_t i = 0; i < RS_PATH_TICKETS; i++)
		held += is_held(sa_window->tickets[i]);
	return held < rs_sa_window_size(sa_window);
}

enum rs_admission rs_sa_window_take(struct rs_sa_window *sa_window,
				    uint64_t hash, struct rs_ticket_hold *hold)
{
	size_t index = 0;

	synchronise(sa_window);
	if (!has_room(sa_window))
		return RS_WINDOW_FULL;
	if (is_asked_before(sa_window, hash, RS_PATH_TICKETS))
		return RS_ASKED_ALREADY;
	while (is_held(sa_window->tickets[index]))
		if (++index == RS_PATH_TICKETS)
			return RS_WINDOW_FULL;
	*hold = (struct rs_ticket_hold){ sa_window, index, make_ticket(hash) };
	sa_window->tickets[index] = hold->value;
	synchronise(sa_window);
	if (sa_window->tickets[index] != hold->value)
		return RS_WINDOW_FULL;
	/* Of two who have raced for one key, the later in line gives way. */
	if (!is_asked_before(sa_window, hash, index))
		return RS_ADMITTED;
	rs_sa_window_release(hold);
	return RS_ASKED_ALREADY;
}

/* A ticket that has lapsed may be another's by now, and is then left alone. */
static void exchange(struct rs_ticket_hold *hold, uint64_t value)
{
	uint64_t *ticket = &hold->sa_window->tickets[hold->index];

	synchronise(hold->sa_window);
	if (*ticket != hold->value || *ticket == value)
		return;
	*ticket = value;
	hold->value = value;
	synchronise(hold->sa_window);
}

void rs_sa_window_renew(struct rs_ticket_hold *hold)
{
	exchange(hold, make_ticket(hold->value));
}

void rs_sa_window_release(struct rs_ticket_hold *hold)
{
	exchange(hold, 0);
}

/* These are estimates, so an update that is lost to a race does no harm. */
void rs_sa_window_answered(struct rs_sa_window *sa_window, uint64_t sent_at)
{
	uint64_t took = rs_now() - sent_at + 1, before, window;

	synchronise(sa_window);
	before = rs_min(sa_window->round_trip, LONGEST_ROUND_TRIP);
	window = window_of(sa_window);
	if (took > SLOW_ANSWER)
		rs_sa_window_dropped(sa_window, sent_at);
	else
		sa_window->window = window + ONE * ONE / window;
	/*
	 * It rises at once and falls slowly, since a needless retry adds to the
	 * load.
	 */
	sa_window->round_trip = rs_max(took, before - before / 8);
	synchronise(sa_window);
}

void rs_sa_window_dropped(struct rs_sa_window *sa_window, uint64_t sent_at)
{
	synchronise(sa_window);
	if (sent_at < sa_window->cut_at && sa_window->cut_at <= rs_now())
		return;
	sa_window->cut_at = rs_now();
	sa_window->window = window_of(sa_window) / 2;
	synchronise(sa_window);
}

uint64_t rs_sa_window_timeout(const struct rs_sa_window *sa_window)
{
	uint64_t round_trip = rs_min(sa_window->round_trip, LONGEST_ROUND_TRIP);

	return round_trip ? rs_max(4 * round_trip, SHORTEST_TIMEOUT) :
			    FIRST_TIMEOUT;
}

uint64_t rs_sa_backoff(uint64_t span, unsigned int doublings)
{
	span = rs_min(span << rs_min(doublings, MOST_DOUBLINGS),
		      LONGEST_TIMEOUT);
	return span + rs_random() % (span / 2);
}

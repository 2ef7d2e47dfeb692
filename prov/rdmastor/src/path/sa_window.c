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
/* A slower answer has been queued at the SA, which means congestion. */
#define SLOW_ANSWER (100 * RS_MSEC)

static void sync_window(struct rs_sa_window *sa_window)
{
	rs_segment_sync(
		rs_container_of(sa_window, struct rs_path_segment, sa_window));
}

/* A token is 32 bits of the key's hash, above its expiry time in ms. */
static uint32_t now_in_msec(void)
{
	return (uint32_t)(rs_now() / RS_MSEC);
}

static uint64_t token_value(uint64_t hash)
{
	return (hash >> 32 | 1) << 32 |
	       (uint32_t)(now_in_msec() + RS_SA_TOKEN_MSEC);
}

/* For an expiry in the past, the difference wraps to a huge value. */
static bool is_live(uint64_t word)
{
	return word &&
	       (uint32_t)((uint32_t)word - now_in_msec()) <= RS_SA_TOKEN_MSEC;
}

static bool is_asked_below(struct rs_sa_window *sa_window, uint64_t hash,
			   size_t end)
{
	for (size_t i = 0; i < end; i++) {
		uint64_t word = sa_window->tokens[i];

		if (word >> 32 == (hash >> 32 | 1) && is_live(word))
			return true;
	}
	return false;
}

bool rs_sa_window_is_asked(struct rs_sa_window *sa_window, uint64_t hash)
{
	sync_window(sa_window);
	return is_asked_below(sa_window, hash, RS_SA_TOKENS);
}

static uint64_t window_of(const struct rs_sa_window *sa_window)
{
	uint64_t window = sa_window->window;

	return window ? rs_clamp(window, ONE, RS_SA_TOKENS * ONE) :
			FIRST_WINDOW * ONE;
}

unsigned int rs_sa_window_size(const struct rs_sa_window *sa_window)
{
	return (unsigned int)(window_of(sa_window) / ONE);
}

/* Tokens beyond a window that has shrunk still count. */
static bool has_room(struct rs_sa_window *sa_window)
{
	unsigned int held = 0;

	for (size_t i = 0; i < RS_SA_TOKENS; i++)
		held += is_live(sa_window->tokens[i]);
	return held < rs_sa_window_size(sa_window);
}

enum rs_admission rs_sa_window_take(struct rs_sa_window *sa_window,
				    uint64_t hash, struct rs_sa_token *token)
{
	size_t index = 0;
	uint64_t value;

	rs_assert(!token->sa_window);
	sync_window(sa_window);
	if (!has_room(sa_window))
		return RS_WINDOW_FULL;
	if (is_asked_below(sa_window, hash, RS_SA_TOKENS))
		return RS_ASKED_ALREADY;
	while (is_live(sa_window->tokens[index]))
		if (++index == RS_SA_TOKENS)
			return RS_WINDOW_FULL;
	sa_window->tokens[index] = value = token_value(hash);
	sync_window(sa_window);
	if (sa_window->tokens[index] != value)
		return RS_WINDOW_FULL;
	*token = (struct rs_sa_token){ sa_window, index, value };
	/* If two have raced for one key, the higher index gives way. */
	if (!is_asked_below(sa_window, hash, index))
		return RS_ADMITTED;
	rs_sa_window_release(token);
	return RS_ASKED_ALREADY;
}

/* An expired token may be another process's by now, and is then left alone. */
static void exchange(struct rs_sa_token *token, uint64_t value)
{
	uint64_t *word = &token->sa_window->tokens[token->index];

	sync_window(token->sa_window);
	if (*word != token->value || *word == value)
		return;
	*word = token->value = value;
	sync_window(token->sa_window);
}

void rs_sa_window_renew(struct rs_sa_token *token)
{
	if (token->sa_window)
		exchange(token, token_value(token->value));
}

void rs_sa_window_release(struct rs_sa_token *token)
{
	if (token->sa_window)
		exchange(token, 0);
	token->sa_window = NULL;
}

/* These are estimates, so an update that is lost to a race does no harm. */
void rs_sa_window_answered(struct rs_sa_window *sa_window, uint64_t sent_at)
{
	uint64_t took = rs_now() - sent_at + 1, before, window;

	sync_window(sa_window);
	before = rs_min(sa_window->round_trip, LONGEST_ROUND_TRIP);
	window = window_of(sa_window);
	if (took > SLOW_ANSWER)
		rs_sa_window_dropped(sa_window, sent_at);
	else
		sa_window->window = window + ONE * ONE / window;
	/* It rises at once and falls slowly: a needless retry adds load. */
	sa_window->round_trip = rs_max(took, before - before / 8);
	sync_window(sa_window);
}

void rs_sa_window_dropped(struct rs_sa_window *sa_window, uint64_t sent_at)
{
	sync_window(sa_window);
	if (sent_at < sa_window->cut_at && sa_window->cut_at <= rs_now())
		return;
	sa_window->cut_at = rs_now();
	sa_window->window = window_of(sa_window) / 2;
	sync_window(sa_window);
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

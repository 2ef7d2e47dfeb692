/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The window of SA queries that all processes of a node may have outstanding.
 *
 * A query needs a token: a word in the shared segment, with a hash of the key
 * and an expiry time. Another process that wants the same key sees the token,
 * and waits for the record. The holder keeps renewing it, so one that dies
 * blocks others for at most RS_SA_TOKEN_MSEC. A token is taken by writing it
 * and reading it back. Two processes that do so within a microsecond may both
 * succeed, which only costs one more query.
 *
 * As in TCP, the window grows by one for each window of answers, and halves on
 * a drop, a busy reply or a slow answer, once for all the queries that were out
 * at the time. Drops alone would come too late: OpenSM drops only when it is
 * ten seconds behind.
 */
#ifndef RS_PATH_SA_WINDOW_H
#define RS_PATH_SA_WINDOW_H

#include "path/cache.h"

#define RS_SA_TOKEN_MSEC 250

struct rs_sa_token {
	/* NULL unless the token is held. */
	struct rs_sa_window *sa_window;
	size_t index;
	uint64_t value;
};

enum rs_admission {
	RS_ADMITTED,
	RS_ASKED_ALREADY,
	RS_WINDOW_FULL,
};

bool rs_sa_window_is_asked(struct rs_sa_window *sa_window, uint64_t hash);
enum rs_admission rs_sa_window_take(struct rs_sa_window *sa_window,
				    uint64_t hash, struct rs_sa_token *token);
/* Both do nothing unless the token is held. */
void rs_sa_window_renew(struct rs_sa_token *token);
void rs_sa_window_release(struct rs_sa_token *token);

/* Reports the outcome of a query that was sent at @sent_at. */
void rs_sa_window_answered(struct rs_sa_window *sa_window, uint64_t sent_at);
void rs_sa_window_dropped(struct rs_sa_window *sa_window, uint64_t sent_at);

/* These two do not reread the segment. */
unsigned int rs_sa_window_size(const struct rs_sa_window *sa_window);
/* How long to wait for an answer, before any back-off. */
uint64_t rs_sa_window_timeout(const struct rs_sa_window *sa_window);
/* @span doubled so many times, within limits, plus up to 50% of jitter. */
uint64_t rs_sa_backoff(uint64_t span, unsigned int doublings);

#endif

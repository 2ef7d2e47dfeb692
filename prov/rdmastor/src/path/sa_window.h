/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The window of path queries that a node may have outstanding.
 *
 * A query needs a ticket: one shared word, which says what is being asked and
 * until when. So a process that wants the same sees that, and waits for the
 * record. The holder keeps renewing it, and one that dies holds it for no more
 * than RS_TICKET_MSEC. A ticket is taken by writing it and reading it back. Two
 * who do so within a microsecond may both succeed, which costs one more query.
 *
 * The window grows by one for each window of answers, and halves on a drop, a
 * busy reply or a slow answer, once for all the queries that were out at the
 * time. OpenSM drops only when it is ten seconds behind, which is too late.
 */
#ifndef RS_PATH_SA_WINDOW_H
#define RS_PATH_SA_WINDOW_H

#include "path/cache.h"

#define RS_TICKET_MSEC 250

struct rs_ticket_hold {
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
				    uint64_t hash, struct rs_ticket_hold *hold);
void rs_sa_window_renew(struct rs_ticket_hold *hold);
void rs_sa_window_release(struct rs_ticket_hold *hold);

/* How a query went that was sent at @sent_at. */
void rs_sa_window_answered(struct rs_sa_window *sa_window, uint64_t sent_at);
void rs_sa_window_dropped(struct rs_sa_window *sa_window, uint64_t sent_at);

/* These two go by what the last of the calls above has read. */
unsigned int rs_sa_window_size(const struct rs_sa_window *sa_window);
/* How long to wait for an answer, before any back-off. */
uint64_t rs_sa_window_timeout(const struct rs_sa_window *sa_window);
/* @span, doubled that often within limits, and up to half as much again. */
uint64_t rs_sa_backoff(uint64_t span, unsigned int doublings);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stalls a client of any provider that uses verbs, from outside the provider.
 * A stopped process would not do, since its device goes on answering READs.
 */
#ifndef FT_STORAGE_STALL_H
#define FT_STORAGE_STALL_H

/* The longest stall, in milliseconds, that retries and keepalives sit out. */
#define STALL_LIMIT_MS 8000

struct stall {
	/* The one that last carried a message; NULL without verbs. */
	struct ibv_qp *_Atomic qp;
};

/* Until the next call, what this thread sends is @stall's client's. */
void stall_watch(struct stall *stall);

/* The client's QP falls silent for good, and the client does not notice. */
void stall_begin(struct stall *stall);

/* All stalled clients may now notice, and so connect again. */
void stall_end_all(void);

/* The most clients that can be stalled at once. */
#define STALL_MAX_CLIENTS 1024

#endif

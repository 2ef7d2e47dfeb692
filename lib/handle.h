/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The half of a handle that both protocols share. It checks a request, and cuts
 * it into parts that the server can take. A protocol sees only parts, and ends
 * each with part_done() or part_fail(), from a handler.
 */
#ifndef LIB_HANDLE_H
#define LIB_HANDLE_H

#include "lib/loop.h"

struct part {
	struct rdmastor *handle;
	struct request *request;
	enum rdmastor_op op;
	bool is_stable;
	/* What is left to do. */
	uint64_t offset, length;
	SLIST_ENTRY(part) in_free;
};

struct handle_ops {
	/* Of the protocol's structure, which starts with the part. */
	size_t part_size;
	/* Only queues it. After a short transfer it is started again. */
	void (*start)(struct part *part);
	/* Fails a part that was started, at once. */
	void (*cancel)(struct part *part, const struct error *error);
	/* With the loop locked, and no part started. Unlocks, and frees. */
	void (*close)(struct rdmastor *handle);
};

struct rdmastor {
	const struct handle_ops *ops;
	struct loop *loop;
	/* Where the tools' pages come from. */
	struct fabric *fabric;
	struct rdmastor_info info;
	bool may_read;
	/* A request must lie within the size. */
	bool has_fixed_size;

	struct request *requests;
	char *parts;
	STAILQ_HEAD(request_list, request) unused, unstarted, finished;
	SLIST_HEAD(, part) free_parts;
	/* Submitted, and not finished. */
	unsigned int busy;
	/* The last is either of the others. */
	bool is_idle, can_reap, ends_wait;
	/* Of the failures that each thread has reaped last. */
	SLIST_HEAD(, reason) reasons;

	/*
	 * Unstable writes are numbered as they finish, and are reaped in that
	 * order. These are the last that has finished, been reaped, been
	 * flushed or lost, and been lost.
	 */
	uint64_t written, reaped, settled, lost;
	/* How often the server may have lost its cache. */
	uint64_t cache_epoch;
	/* How often that has cost writes, and of those the reported times. */
	uint64_t losses, reported_losses;
};

/* The protocol has zeroed it, and set the ops, the loop and the depth. */
int handle_init(struct rdmastor *handle);
void handle_destroy(struct rdmastor *handle);
/* The server may have lost the unstable writes that no flush has covered. */
void handle_lose_unflushed(struct rdmastor *handle);

/* The first @len bytes that are left. */
void part_span(const struct part *part, size_t len, struct span *span);
/* @is_at_end says that a read has met the end of the file. */
void part_done(struct part *part, uint64_t moved, bool is_at_end);
void part_fail(struct part *part, const struct error *error);

#endif

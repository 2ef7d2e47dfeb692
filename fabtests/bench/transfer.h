/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Measures tagged messages between two endpoints that one thread drives. With
 * no second thread to spin, a clock that counts instructions gives the cost of
 * sender and receiver together.
 */
#ifndef FT_BENCH_TRANSFER_H
#define FT_BENCH_TRANSFER_H

#include "common/pair.h"

struct bench_case {
	const char *name;
	size_t size;
	size_t window;	   /* messages under way at once */
	size_t iterations; /* messages in a sample */
	bool reverse;	   /* the receive posted last matches first */
};

/* Returns the median nanoseconds for one message. */
double bench_measure(struct ft_pair *pair, const struct bench_case *shape,
		     bool verify);

#endif

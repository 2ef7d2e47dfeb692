/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Measures tagged messages between two endpoints that one thread drives. With
 * no second thread to spin, a clock that counts instructions gives the cost of
 * sender and receiver together.
 */
#ifndef FT_BENCH_TRANSFER_H
#define FT_BENCH_TRANSFER_H

#include "common/endpoint.h"

struct bench_case {
	const char *name;
	size_t size;
	size_t window;	   /* messages under way at once */
	size_t iterations; /* messages in a sample */
	bool reverse;	   /* the receive posted last matches first */
};

struct bench_pair {
	struct ft_endpoint sender;
	struct ft_endpoint receiver;
	fi_addr_t to_receiver;
};

void bench_pair_open(struct bench_pair *pair,
		     const struct ft_endpoint_options *options);
void bench_pair_close(struct bench_pair *pair);

/* Returns the median nanoseconds for one message. */
double bench_measure(struct bench_pair *pair, const struct bench_case *shape,
		     bool verify);

#endif

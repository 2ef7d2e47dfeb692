/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A job's start, simulated in virtual time: every process connects to every
 * other, and each connection needs a path. The provider's own resolver,
 * SA window, cache and hw/sa.c run for each process; the kernel and the subnet
 * administrator (SA) are models. docs/performance.md has the method.
 */
#ifndef STORM_H
#define STORM_H

#include "base/util.h"

enum storm_variant {
	STORM_NOTHING,
	STORM_LIMIT,
	STORM_TABLES,
	STORM_ALL,
	STORM_SHARING,
	STORM_VARIANTS,
};

struct storm_setup {
	enum storm_variant variant;
	uint64_t nodes;
	uint64_t per_node;
	/* How many of the nodes really run, or 0 for all. */
	uint64_t sample;
	/* Hosts that the subnet has beyond the job's. */
	uint64_t bystanders;
	uint64_t seed;

	/* How many each process connects to, or 0 for all. */
	uint64_t peers;
	/* The time between a process's connects. */
	uint64_t post_usec;
	bool is_scattered;

	/* Single queries a second. Tables slow down in proportion. */
	uint64_t rate;
	/* A limit on the queries that wait, besides OpenSM's own, or 0. */
	uint64_t queue;
	bool ignores_tables;
	/* Before 2021, Linux sent a query only once. */
	bool is_old_kernel;
};

struct storm_result {
	uint64_t lookups;
	uint64_t failed;
	/* All that reach the SA, with tables and the kernel's repeats. */
	uint64_t queries;
	uint64_t tables;
	uint64_t drops;
	/* Nanoseconds: until the last lookup ends, and of work for the SA. */
	uint64_t time;
	uint64_t work;
};

extern const struct storm_setup storm_defaults;

struct storm_result storm_run(const struct storm_setup *setup);

/* The time that one query for each lookup takes, if none is lost or repeated.
 */
uint64_t storm_plain_time(const struct storm_setup *setup,
			  const struct storm_result *result);

#endif

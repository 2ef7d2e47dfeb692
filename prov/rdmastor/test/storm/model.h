/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the parts of the storm know of each other. */
#ifndef STORM_MODEL_H
#define STORM_MODEL_H

#include "base/os.h"
#include "path/resolver.h"
#include "storm.h"

#define USEC UINT64_C(1000)
#define SECOND (1000 * RS_MSEC)

/* The provider's defaults. */
#define CONNECT_TIMEOUT (30 * SECOND)
#define PATH_LIFETIME (60 * SECOND)

struct timer {
	struct rs_list link;
	uint64_t at;
	void (*fire)(struct timer *timer);
};

/* A query in the kernel's hands. It ends at @timer, with "is_answered" or not.
 */
struct query {
	struct timer timer;
	uint64_t answer_at;
	uint64_t interval;
	unsigned int sends_left;
	bool is_table;
	bool is_answered;
	void (*end)(struct query *query);
};

struct process {
	size_t rank;
	struct timer timer;
	uint64_t start;
	size_t stride;
	/* Its connects that have begun, and that have their addresses. */
	size_t posted;
	size_t addressed;
	uint64_t busy_until;

	struct rs_sa_port port;
	struct rs_path_cache cache;
	struct rs_sa sa;
	struct rs_demand demand;
	struct rs_stats stats;
	struct rs_resolver resolver;
	struct rs_list lookups;
	/* What umad_recv() will give. */
	struct rs_list inbox;
};

/* storm.c: the run under way */
struct storm {
	struct storm_setup setup;
	struct storm_result result;
	struct process *processes;
	uint64_t began;
};

extern struct storm storm;

/* Ends the program, unless the simulation can go on. */
void insist(bool holds, const char *what);
void *allocate(size_t size);
void count_lookup(bool has_path);

/* clock.c, which also has rs_now() and rs_random() */
void clock_reset(uint64_t seed);
/* Until no timer is left. */
void clock_run(void);
void timer_init(struct timer *timer, void (*fire)(struct timer *timer));
/* RS_NEVER stops it. */
void timer_set(struct timer *timer, uint64_t at);

/* subnet.c */
void subnet_reset(void);
size_t subnet_hosts(void);
union ibv_gid gid_of(size_t host);
size_t host_of(const union ibv_gid *gid);
struct ibv_path_record path_between(size_t from, size_t to);
/* As umad sends one, and as rdma_resolve_route() does. The caller sets "end".
 */
void query_send(struct query *query, unsigned int msec);
void query_route(struct query *query, unsigned int msec);

/* process.c */
/* With a @sibling, it shares that one's cache. */
void process_start(struct process *process, size_t rank,
		   const struct process *sibling);
/* When its thread would come to an event that rdma_cm raised now. */
uint64_t process_next_free(const struct process *process);
void process_destroy(struct process *process);

/* lookup.c */
void lookup_begin(struct process *process, size_t host);
/* Runs the resolver and handles its ready requests. Returns when to do so
 * again. */
uint64_t lookups_run(struct process *process);
void lookups_fail(struct process *process);

/* bare.c: a lookup with no cache and no limit */
void bare_lookup_begin(uint64_t give_up_at);

/* umad.c */
void umad_discard(struct process *process);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The SA, and the kernel's part in asking it.
 *
 * The SA is one server that takes queries in order, and cannot tell a repeat or
 * one whose sender has given up. So the time of an answer is known as soon as
 * its query arrives. Where only a sample of the nodes runs, each query stands
 * for several.
 */
#include "model.h"

/* OpenSM's CPU time for a record of a table, over that for a single query. */
#define RECORD_COST (1.45 / 19.4)
/* OpenSM drops what comes while queries wait this long (max_msg_fifo_timeout).
 */
#define LONGEST_WAIT (10 * SECOND)
#define TRANSIT (40 * USEC)
/* Linux divides rdma_resolve_route()'s timeout among this many repeats. */
#define KERNEL_REPEATS 10

#define SUBNET_PREFIX UINT64_C(0xfe80000000000000)
#define FIRST_GUID UINT64_C(0x100001)
#define LONGEST_QUEUE 65536

static struct {
	uint64_t query_cost;
	uint64_t table_cost;
	uint64_t busy_until;
	/* When the last "room" queries that it took end, the oldest at "next".
	 */
	uint64_t ends[LONGEST_QUEUE];
	size_t room;
	size_t next;
} sa;

size_t subnet_hosts(void)
{
	return storm.setup.nodes + storm.setup.bystanders;
}

void subnet_reset(void)
{
	const struct storm_setup *setup = &storm.setup;

	memset(&sa, 0, sizeof(sa));
	sa.query_cost = SECOND * setup->nodes / setup->sample / setup->rate;
	sa.table_cost = (uint64_t)((double)sa.query_cost *
				   (1 + RECORD_COST * (double)subnet_hosts()));
	sa.room = (setup->queue * setup->sample + setup->nodes - 1) /
		  setup->nodes;
	insist(sa.room <= LONGEST_QUEUE, "the queue is too long");
}

union ibv_gid gid_of(size_t host)
{
	return (union ibv_gid){ .global = { htobe64(SUBNET_PREFIX),
					    htobe64(FIRST_GUID + host) } };
}

size_t host_of(const union ibv_gid *gid)
{
	return be64toh(gid->global.interface_id) - FIRST_GUID;
}

struct ibv_path_record path_between(size_t from, size_t to)
{
	return (struct ibv_path_record){
		.dgid = gid_of(to),
		.sgid = gid_of(from),
		.dlid = htobe16((uint16_t)(to + 1)),
		.slid = htobe16((uint16_t)(from + 1)),
		.reversible_numpath = RS_PATH_REVERSIBLE,
		.pkey = htobe16(UINT16_MAX),
		.mtu = RS_PATH_EXACTLY | IBV_MTU_2048,
		.rate = RS_PATH_EXACTLY | IBV_RATE_10_GBPS,
	};
}

static bool is_full(void)
{
	return sa.busy_until > rs_now() + LONGEST_WAIT ||
	       sa.ends[sa.next] > rs_now();
}

/* Returns when the answer is back, or RS_NEVER. */
static uint64_t submit(bool is_table)
{
	uint64_t cost = is_table ? sa.table_cost : sa.query_cost;

	storm.result.queries++;
	storm.result.tables += is_table;
	if (is_full() || (is_table && storm.setup.ignores_tables)) {
		storm.result.drops++;
		return RS_NEVER;
	}
	storm.result.work += cost;
	sa.busy_until = rs_max(sa.busy_until, rs_now()) + cost;
	if (sa.room) {
		sa.ends[sa.next] = sa.busy_until;
		sa.next = (sa.next + 1) % sa.room;
	}
	return sa.busy_until + TRANSIT;
}

/* The answer to any of its sends will do. */
static void step(struct timer *timer)
{
	struct query *query = rs_container_of(timer, struct query, timer);

	query->is_answered = rs_now() >= query->answer_at;
	if (query->is_answered || !query->sends_left) {
		query->end(query);
		return;
	}
	query->sends_left--;
	query->answer_at = rs_min(query->answer_at, submit(query->is_table));
	timer_set(timer, rs_min(query->answer_at, rs_now() + query->interval));
}

static void begin(struct query *query, uint64_t interval, unsigned int sends)
{
	query->answer_at = RS_NEVER;
	query->interval = interval;
	query->sends_left = sends;
	timer_init(&query->timer, step);
	step(&query->timer);
}

void query_send(struct query *query, unsigned int msec)
{
	begin(query, msec * RS_MSEC, 1);
}

void query_route(struct query *query, unsigned int msec)
{
	if (storm.setup.is_old_kernel)
		query_send(query, msec);
	else
		begin(query, msec / KERNEL_REPEATS * RS_MSEC,
		      1 + KERNEL_REPEATS);
}

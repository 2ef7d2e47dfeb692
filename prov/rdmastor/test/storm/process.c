/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A process. Its application starts one connect after another, which notes the
 * demand. Its service thread gets their addresses later and more slowly, a few
 * at a time, and only then asks for their paths. Apart from that, the thread
 * runs when the resolver says, and when rdma_cm has an event.
 */
#include "model.h"

/* These three are assumptions. */
#define START_SPREAD RS_MSEC
#define ADDRESS_DELAY (100 * USEC)
#define ADDRESS_WORK (25 * USEC)
/* As in conn/service.c. */
#define EVENTS_PER_RUN 4

static size_t job_size(void)
{
	return storm.setup.nodes * storm.setup.per_node;
}

static size_t host_of_peer(const struct process *process, size_t index)
{
	return (process->rank + (index + 1) * process->stride) % job_size() /
	       storm.setup.per_node;
}

static uint64_t posted_at(const struct process *process, size_t index)
{
	return process->start + index * storm.setup.post_usec * USEC;
}

static uint64_t next_address_at(const struct process *process)
{
	if (process->addressed == storm.setup.peers)
		return RS_NEVER;
	return rs_max(posted_at(process, process->addressed) + ADDRESS_DELAY,
		      process->busy_until);
}

uint64_t process_next_free(const struct process *process)
{
	uint64_t since = rs_sub_sat(rs_now(), process->start + ADDRESS_DELAY);
	size_t raised =
		rs_min(since / rs_max(storm.setup.post_usec * USEC, 1) + 1,
		       storm.setup.peers);

	return rs_max(process->busy_until, rs_now()) +
	       rs_sub_sat(raised, process->addressed) * ADDRESS_WORK;
}

static void take_addresses(struct process *process)
{
	size_t count = 0;

	for (; count < EVENTS_PER_RUN && next_address_at(process) <= rs_now();
	     count++) {
		size_t host = host_of_peer(process, process->addressed++);

		if (storm.setup.variant == STORM_NOTHING)
			bare_lookup_begin(process->start + CONNECT_TIMEOUT);
		else
			lookup_begin(process, host);
	}
	if (count)
		process->busy_until = rs_now() + count * ADDRESS_WORK;
}

static void serve(struct timer *timer)
{
	struct process *process = rs_container_of(timer, struct process, timer);
	uint64_t next;

	while (process->posted < storm.setup.peers &&
	       posted_at(process, process->posted) <= rs_now())
		rs_demand_note(&process->demand,
			       host_of_peer(process, process->posted++));
	take_addresses(process);
	if (rs_now() >= process->start + CONNECT_TIMEOUT)
		lookups_fail(process);
	next = lookups_run(process);
	timer_set(timer, rs_min(next, next_address_at(process)));
}

static bool are_coprime(size_t a, size_t b)
{
	while (b) {
		size_t rest = a % b;

		a = b;
		b = rest;
	}
	return a == 1;
}

static size_t choose_stride(void)
{
	size_t stride = storm.setup.is_scattered ? rs_random() % job_size() : 1;

	while (!are_coprime(stride, job_size()))
		stride++;
	return stride;
}

/* Fewer slots than a real one, to save memory; but as there, none runs out. */
static void create_cache(struct rs_path_cache *cache)
{
	size_t slots = 256;

	while (slots < RS_SHARED_PATH_SLOTS && slots < 4 * subnet_hosts())
		slots *= 2;
	insist(!rs_path_cache_create(cache, slots, PATH_LIFETIME),
	       "out of memory");
}

void process_start(struct process *process, size_t rank,
		   const struct process *sibling)
{
	size_t host = rank / storm.setup.per_node;

	*process = (struct process){
		.rank = rank,
		.start = rs_now() + rs_random() % START_SPREAD,
		.stride = choose_stride(),
		.port = { .number = (int)(process - storm.processes),
			  .gid = gid_of(host),
			  .pkey = RS_PKEY_MASK,
			  .lid = (uint16_t)(host + 1) },
		.resolver = { .cache = sibling ? sibling->resolver.cache :
						 &process->cache,
			      .demand = &process->demand,
			      .stats = &process->stats },
	};
	rs_list_init(&process->lookups);
	rs_list_init(&process->inbox);
	if (!sibling)
		create_cache(&process->cache);
	insist(!rs_resolver_init(&process->resolver), "out of memory");
	if (storm.setup.variant == STORM_TABLES ||
	    storm.setup.variant == STORM_ALL) {
		insist(!rs_sa_open(&process->sa, &process->port),
		       "out of memory");
		process->resolver.sa = &process->sa;
	}
	timer_init(&process->timer, serve);
	timer_set(&process->timer, next_address_at(process));
}

void process_destroy(struct process *process)
{
	rs_resolver_destroy(&process->resolver);
	umad_discard(process);
	if (process->resolver.sa)
		rs_sa_close(&process->sa);
}

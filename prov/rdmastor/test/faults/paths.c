/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A failure at each call in turn, for the path code that the main sweep does
 * not reach on RoCE: umad, the segment, tables and stale records.
 */
#include <netinet/in.h>
#include <stdio.h>

#include "faults/allocations.h"
#include "faults/attempts.h"
#include "paths/asker.h"

#define HOST 7
#define MANY 40
#define RECOVERY_MSEC 4000

static void (*arm)(unsigned int nth);
static unsigned int point;
static bool has_struck;

static void fail_device_call(unsigned int nth)
{
	sim_fail_call(NULL, nth);
}

static void disarm(void)
{
	has_struck = injected_call();
	attempts_reset();
	arm(0);
}

static void ask_for_a_table(struct asker *asker)
{
	arm(point);
	asker_resolve(asker, MANY);
	disarm();
}

static void run_table(void)
{
	asker_run(ask_for_a_table);
}

/* A send that fails must not keep the next one from its peer. */
static void send_once(struct bed_node *from, struct bed_node *to)
{
	struct bed_op *send;

	attempts_enter(CONNECTING);
	ATTEMPT(from, send,
		fi_tsend(from->ep, NULL, 0, NULL, bed_addr(from, to), 0, send));
	if (succeeds(from, send))
		return;
	attempts_recover(RECOVERY_MSEC);
	if (!fault_is_lasting())
		bed_transfer(from, to, 8);
}

static void connect_by_a_stale_record(void)
{
	struct bed_node *nodes[3];

	bed_set("PATH_DIR", folder());
	bed_set("LINGER", "100");
	bed_set("MAX_PEERS", "4");
	bed_set("RX_RESERVE", "0");
	bed_set("WINDOWS", "4");
	for (size_t i = 0; i < BED_COUNT(nodes); i++)
		nodes[i] = bed_open(0);
	((struct sockaddr_in *)&nodes[0]->name)->sin_addr.s_addr +=
		htonl(HOST - 1);
	bed_addr(nodes[2], nodes[0]);
	bed_transfer(nodes[1], nodes[0], 8);
	sim_subnet()->lids[HOST]++;

	arm(point);
	send_once(nodes[2], nodes[0]);
	disarm();
	for (size_t i = 0; i < BED_COUNT(nodes); i++) {
		diverted_fi_freeinfo(nodes[i]->info);
		nodes[i]->info = NULL;
	}
}

static void run_with_umad(void)
{
	sim_use_infiniband();
	folder_empty();
	bed_run(connect_by_a_stale_record);
}

static void run_without_umad(void)
{
	sim_use_infiniband()->forbids_umad = true;
	folder_empty();
	bed_run(connect_by_a_stale_record);
}

static void sweep(const char *what, void (*run)(void))
{
	uint64_t seed = sim_seed();

	for (point = 1, has_struck = true; has_struck; point++) {
		run();
		sim_stop();
		allocations_check_none();
		sim_start(seed);
	}
	fprintf(stderr, "%s: failed each of %u calls\n", what, point - 2);
	cr_assert_gt(point, 3, "hardly any call was made to fail");
}

static void sweep_all(void)
{
	sweep("a table", run_table);
	sweep("a stale path", run_with_umad);
	sweep("a stale path, without umad", run_without_umad);
}

WORLD_TEST(path_sweep, each_device_call_fails, 1)
{
	arm = fail_device_call;
	sweep_all();
}

WORLD_TEST(path_sweep, each_allocation_fails, 1)
{
	arm = allocations_fail;
	sweep_all();
}
